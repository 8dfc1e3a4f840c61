// Package inspect answers "why is my app not served?". It builds the config as
// the balancer would, and reads the answers of `check`, `diff`, `explain` and the
// status page from the result. It never starts HAProxy, other than as `haproxy -c`.
package inspect

import (
	"context"

	"github.com/marathonlb/marathon-lb/haproxy"
	"github.com/marathonlb/marathon-lb/internal/balancer/loop"
	"github.com/marathonlb/marathon-lb/internal/balancer/pipeline"
	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/internal/proxy/apply"
	"github.com/marathonlb/marathon-lb/labels"
)

// An Inspector builds configs that nothing will run.
type Inspector struct {
	// Pipeline may name no group, and then every group counts.
	Pipeline pipeline.Options
	// Sandbox is nil where HAProxy cannot be asked, and Unvalidated then says why.
	Sandbox     *Sandbox
	Unvalidated string

	// holders is nil for a balancer that has just started.
	holders *haproxy.Holders
}

// An outcome is a build without the apps that HAProxy refuses.
type outcome struct {
	*pipeline.Result
	options pipeline.Options
	// doc is the config to follow. A running balancer's can differ from the build's own.
	doc *conf.Document
	// problems are by app, with the balancer's own under "".
	problems map[string][]problem.Problem
	routes   routes
}

// build returns the config that a balancer would end up with.
func (i Inspector) build(ctx context.Context, apps []*labels.App) (*outcome, error) {
	options := i.Pipeline
	if len(options.Labels.Groups) == 0 {
		options.Labels.Groups = []string{everyGroup}
	}
	cert, check := "cert.pem", apply.Check(nil)
	if i.Sandbox != nil {
		cert, check = i.Sandbox.cert, i.Sandbox.check
	}
	result, fault, err := loop.Check(ctx, options, pipeline.Memory{Holders: i.holders}, apps, cert, check)
	switch {
	case err != nil:
		return nil, err
	case fault != nil:
		return newOutcome(result, problem.Fail("", "", fault.Error())), nil
	}
	return newOutcome(result), nil
}

func newOutcome(result *pipeline.Result, more ...problem.Problem) *outcome {
	o := &outcome{
		Result: result, options: result.Options(), doc: result.Config.Document,
		problems: map[string][]problem.Problem{}, routes: routesOf(result),
	}
	for _, p := range append(more, result.Problems()...) {
		o.problems[p.App] = append(o.problems[p.App], p)
	}
	return o
}

// notes say where we know less than the balancer would.
func (i Inspector) notes() []string {
	if i.Sandbox == nil {
		return []string{"`haproxy -c` was not run, so an app that HAProxy would refuse counts as served: " + i.Unvalidated}
	}
	return i.Sandbox.notes()
}
