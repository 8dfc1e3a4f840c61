package pipeline

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	"github.com/marathonlb/marathon-lb/haproxy"
	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/marathon"
)

// A variant is an app read with one set of labels.
type variant struct {
	key      Key
	app      labels.App
	services []labels.MarathonService
	rendered *haproxy.App
	problems []problem.Problem
}

// A Key identifies a definition: all of an app that shapes its config, apart from tasks.
type Key struct {
	app string
	sum [16]byte
	// empty narrows the key to the time in which the app waits for a task.
	empty bool
}

func (k Key) whileEmpty() Key {
	k.empty = true
	return k
}

func keyOf(def *marathon.App, services []labels.MarathonService) Key {
	hash := sha256.New()
	for _, label := range slices.Sorted(maps.Keys(def.Labels)) {
		fmt.Fprintf(hash, "%q%q", label, def.Labels[label])
	}
	fmt.Fprint(hash, def.Ports, def.HealthChecks, def.Pod, def.IPPerTask)
	for i := range services { // a refusal for the CA file of an old version must end with its tasks
		fmt.Fprint(hash, services[i].CAFiles())
	}
	return Key{app: def.ID, sum: [16]byte(hash.Sum(nil))}
}

func (b *Builder) variant(app labels.App, previous *variant) *variant {
	v := &variant{app: app}
	v.services, v.problems = labels.Services(app, b.options.Labels)
	if len(v.services) == 0 {
		v.rendered = b.placeholder(app.Definition, v.problems)
		return v
	}
	var reusable *haproxy.App
	v.key = keyOf(app.Definition, v.services)
	if previous != nil && v.rendersAs(previous) {
		reusable = previous.rendered
	}
	v.rendered = b.options.Renderer.App(v.services, reusable)
	for _, p := range v.rendered.Problems {
		if p.App != "" { // the config reports those of global templates, once
			v.problems = append(v.problems, p)
		}
	}
	return v
}

// rendersAs reports whether two variants differ at most in their tasks.
func (v *variant) rendersAs(other *variant) bool {
	return v.key == other.key && v.app.Definition.ConfiguredAt.Equal(other.app.Definition.ConfiguredAt)
}

// placeholder gives an app whose labels do not parse its backends' names. Without
// them, a template that names one would be refused. It returns nil if there is none.
func (b *Builder) placeholder(broken *marathon.App, problems []problem.Problem) *haproxy.App {
	if !problem.Fatal(problems) {
		return nil
	}
	def := *broken
	def.Labels = maps.Clone(def.Labels)
	for _, p := range problems {
		if p.Severity == problem.Error {
			delete(def.Labels, p.Label)
		}
	}
	services, _ := labels.Services(labels.App{Definition: &def}, b.options.Labels)
	if len(services) == 0 {
		return nil
	}
	app := b.options.Renderer.App(services, nil)
	app.Problems = problems // or a guard that was left out above would seem not to be in use
	return app.Withheld()
}

func (v *variant) awaited() bool { return len(v.services) > 0 && v.services[0].Awaited }

// checkedKey returns the key that a check of the variant says something about. A
// backend without servers can be valid and not with them, or the other way round.
func (v *variant) checkedKey() Key {
	if v.awaited() {
		return v.key.whileEmpty()
	}
	return v.key
}

func (v *variant) refusedAsItIs(feedback *Feedback) bool {
	_, refused := feedback.Refused[v.checkedKey()]
	return refused
}

// problemsGiven returns the variant's problems, HAProxy's refusal among them.
func (v *variant) problemsGiven(feedback *Feedback) []problem.Problem {
	if refusal, refused := feedback.Refused[v.key]; refused {
		return append(slices.Clone(v.problems), refusal)
	}
	return v.problems
}

func (v *variant) ports() []int {
	ports := make([]int, len(v.services))
	for i := range v.services {
		ports[i] = v.services[i].Port
	}
	return ports
}

func (v *variant) portNames() (names []string) {
	for i := range v.services {
		if name := v.services[i].PortName; name != "" {
			names = append(names, name)
		}
	}
	return names
}
