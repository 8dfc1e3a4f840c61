// Package inspect answers "why is my app not served?". It builds the config as
// the balancer would, and reads the answers of `check`, `explain` and the status
// page from the result. It never starts HAProxy, other than as `haproxy -c`.
package inspect

import (
	"context"
	"errors"
	"fmt"

	"github.com/marathonlb/marathon-lb/haproxy"
	"github.com/marathonlb/marathon-lb/internal/balancer/pipeline"
	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/templates"
)

// An Inspector builds configs that nothing will run.
type Inspector struct {
	// Pipeline may name no group, and then every group counts.
	Pipeline pipeline.Options
	// Templates are those that the pipeline renders with.
	Templates *templates.Set
	// Sandbox is nil where HAProxy cannot be asked, and Unvalidated then says why.
	Sandbox     *Sandbox
	Unvalidated string
}

// An outcome is a build that HAProxy has nothing more to say about.
type outcome struct {
	*pipeline.Result
	options pipeline.Options
	// problems are by app, with the balancer's own under "".
	problems map[string][]problem.Problem
	routes   routes
}

// settle does what the balancer does before a reload: it builds, and builds
// again without the apps that HAProxy refuses.
func (i Inspector) settle(ctx context.Context, apps []*labels.App) (*outcome, error) {
	options := i.Pipeline
	if len(options.Labels.Groups) == 0 {
		options.Labels.Groups = []string{everyGroup}
	}
	builder, in := pipeline.New(options), pipeline.Input{Apps: apps, Certs: []string{"cert.pem"}, Findings: &pipeline.Findings{}}
	if i.Sandbox == nil {
		return newOutcome(builder.Build(in), options), nil
	}
	in.Certs = []string{i.Sandbox.cert}
	for {
		result := builder.Build(in)
		refusals, err := i.Sandbox.refusals(ctx, result)
		if fault, global := errors.AsType[*haproxy.TemplateError](err); global {
			return newOutcome(result, options, problem.Fail("", "", fault.Error())), nil
		} else if err != nil {
			return nil, fmt.Errorf("check the config: %w", err)
		}
		if len(refusals) == 0 {
			return newOutcome(result, options), nil
		}
		in.Findings = in.Findings.Refusing(refusals)
	}
}

func newOutcome(result *pipeline.Result, options pipeline.Options, more ...problem.Problem) *outcome {
	o := &outcome{Result: result, options: options, problems: map[string][]problem.Problem{}, routes: routesOf(result)}
	for _, p := range append(more, result.Problems()...) {
		o.problems[p.App] = append(o.problems[p.App], p)
	}
	return o
}

// notes say where the answer rests on less than the balancer would have.
func (i Inspector) notes() []string {
	if i.Sandbox == nil {
		return []string{"`haproxy -c` was not run, so an app that HAProxy would refuse counts as served: " + i.Unvalidated}
	}
	return i.Sandbox.notes()
}
