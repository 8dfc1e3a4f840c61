package deploy

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/labels"
)

const checkHint = "Correct the definition. If the balancers have other flags or templates, give those in --check-flags, or add --skip-check."

// check logs the new colour's problems, and fails if balancers would exclude it or cut off its requests.
// old is nil in a first deployment.
func (r *run) check(ctx context.Context, fresh app, old *app) error {
	for _, warning := range r.definition.warnings() {
		r.Log.Warn(warning)
	}
	if r.Check == nil {
		_, problems := labels.Services(fresh.App, labels.Options{Groups: []string{"*"}})
		for _, p := range problems {
			r.Log.Warn(p.String())
		}
		return nil
	}
	problems, err := r.Check(ctx, fresh.raw)
	// If the balancers serve a colour that has the same error here, they have something that the check lacks.
	var before []problem.Problem
	if err == nil && old != nil && problem.Fatal(problems) && quoteFirst(r.before, fault.rejectsLabels) == "" {
		before, err = r.Check(ctx, old.raw)
	}
	if err != nil {
		return fmt.Errorf("check the definition: %w; to do without, add --skip-check", err)
	}
	var errs []string
	for _, p := range problems {
		switch {
		case p.Severity != problem.Error:
			r.Log.Warn(p.String())
		case slices.ContainsFunc(before, func(b problem.Problem) bool { return b.Label == p.Label && b.Message == p.Message }):
			r.Log.Warnf("%s; going on, since %s has this error too", p, old.id())
		default:
			errs = append(errs, p.String())
		}
	}
	if len(errs) > 0 {
		return fmt.Errorf("a balancer would not serve %s, so nothing was changed:\n%s\n%s", fresh.id(), strings.Join(errs, "\n"), checkHint)
	}
	return nil
}
