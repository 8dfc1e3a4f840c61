package pipeline

import (
	"bytes"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/marathonlb/marathon-lb/haproxy"
	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/marathon"
)

func options(t testing.TB, o haproxy.Options) Options {
	t.Helper()
	o.Version, o.Dir = conf.Oldest, "/etc/haproxy"
	renderer, err := haproxy.NewRenderer(o)
	if err != nil {
		t.Fatal(err)
	}
	return Options{
		Renderer: renderer, Labels: labels.Options{Groups: []string{"external"}, BindAddr: "127.0.0.1"},
		MinPort: 10050, MaxPort: 10100, KeepEmptyBackends: o.KeepEmptyBackends,
	}
}

// newApp returns an app in our group, which is IP-per-task if it has no service
// port. The labels are pairs of a name without HAPROXY_ and a value.
func newApp(id string, port, tasks int, pairs ...string) *labels.App {
	def := &marathon.App{
		ID: id, Instances: tasks, IPPerTask: port == 0, Ports: []marathon.Port{{Service: port, Container: 80}},
		Labels: map[string]string{"HAPROXY_GROUP": "external"},
	}
	for pair := range slices.Chunk(pairs, 2) {
		def.Labels["HAPROXY_"+pair[0]] = pair[1]
	}
	return withTasks(&labels.App{Definition: def}, tasks)
}

func withTasks(app *labels.App, n int) *labels.App {
	scaled := &labels.App{Definition: app.Definition}
	for i := range n {
		addr := netip.AddrFrom4([4]byte{127, 0, 0, byte(1 + i)})
		scaled.Tasks = append(scaled.Tasks, labels.Task{Addr: addr, Task: marathon.Task{
			ID: fmt.Sprint(app.Definition.ID, ".", i), State: "TASK_RUNNING", Host: addr.String(),
			Ports: slices.Repeat([]int{31000 + len(app.Definition.ID)}, len(app.Definition.Ports)),
		}})
	}
	return scaled
}

// A validator refuses each line that holds one of its words, and counts its checks.
type validator struct {
	words []string
	// use, if set, is refused in a config that lacks declaration.
	use, declaration string
	checks           int
}

func (j *validator) validate(_ context.Context, doc *conf.Document) (alerts []haproxy.Alert, err error) {
	j.checks++
	words := j.words
	if !bytes.Contains(doc.Bytes(), []byte(j.declaration)) {
		words = append(slices.Clip(words), j.use)
	}
	for i, line := range bytes.Split(doc.Bytes(), []byte("\n")) {
		for _, word := range words {
			if bytes.Contains(line, []byte(word)) {
				alerts = append(alerts, haproxy.Alert{Line: i + 1, Text: "no such thing as " + word})
			}
		}
	}
	return alerts, nil
}

// A run builds and learns as the balancer does.
type run struct {
	validator
	t        *testing.T
	builder  *Builder
	feedback *Feedback
}

func newRun(t *testing.T, o Options, refused ...string) *run {
	return &run{validator{words: refused}, t, New(o), &Feedback{}}
}

func (r *run) input(apps ...*labels.App) Input {
	return Input{Apps: apps, Certs: []string{"/etc/ssl/cert.pem"}, Feedback: r.feedback}
}

func (r *run) apply(apps ...*labels.App) *Result {
	r.t.Helper()
	for range 5 {
		result := r.builder.Build(r.input(apps...))
		alerts, _ := r.validate(r.t.Context(), result.Config.Document)
		if len(alerts) == 0 {
			r.feedback = result.Applied(r.feedback)
			return result
		}
		refusals, err := result.Isolate(r.t.Context(), r.validate, alerts)
		if err != nil {
			r.t.Fatal(err)
		}
		r.feedback = r.feedback.Refusing(refusals)
	}
	r.t.Fatal("refusals do not lead to a valid config")
	return nil
}

func (r *run) recheck(result *Result) {
	r.t.Helper()
	accepted, err := result.Recheck(r.t.Context(), r.validate)
	if err != nil {
		r.t.Fatal(err)
	}
	r.feedback = r.feedback.Accepting(accepted)
}

func text(result *Result) string { return string(result.Config.Document.Bytes()) }

func hasProblem(result *Result, words string) bool {
	return strings.Contains(fmt.Sprint(result.Problems()), words)
}
