package conf

// The names in the balancer's own lines that `explain` has to know too.
const (
	// RouteVariable holds the value of a request's entry in a route map.
	RouteVariable = "req.marathon_lb_route"
	// ProxyACL holds for a connection from a trusted proxy.
	ProxyACL = "marathon_lb_proxy"
	// RateFetch gives the rate of a client's requests to a service with a limit.
	RateFetch = "sc_http_req_rate(2)"
	// SplitACL holds for a request whose route is split.
	SplitACL = "marathon_lb_split"
	// SNIFrontend has the HTTPS port while TLS is passed through to some service.
	SNIFrontend = "marathon_tls_in"
)
