package problem

// A Topic is a kind of work that can fail with no app at fault, such as fetching
// or reloading. Its value is the `kind` label of marathon_lb_failures_total.
type Topic string
