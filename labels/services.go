package labels

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/marathon"
)

// safeID holds for every id that Marathon accepts; a deployment group can be any text.
var safeID = regexp.MustCompile(`^/[A-Za-z0-9_.:-][A-Za-z0-9_./:-]*$`)

// Services returns the services that an app exposes, by port, those without a
// task included. If any problem is an error, it returns none.
func Services(app App, o Options) ([]MarathonService, []problem.Problem) {
	def := app.Definition
	switch {
	case !o.Concerns(def.Labels):
		return nil, nil
	case def.Malformed != "":
		return nil, []problem.Problem{problem.Fail(def.ID, "", "the definition cannot be read: "+def.Malformed)}
	case !safeID.MatchString(def.ID):
		return nil, []problem.Problem{problem.Fail(def.ID, idLabel(def),
			problem.Quote(def.ID)+" cannot name a backend; use only letters, digits and - _ . /")}
	}
	problems := lint(def)
	var drafts []*draft
	for index := range def.Ports {
		if o.Hidden(def.Labels, index) != "" {
			continue
		}
		d := newDraft(def, index, o)
		problems = append(problems, d.problems...)
		if d.Port != 0 {
			drafts = append(drafts, d)
		}
	}
	if problem.Fatal(problems) {
		return nil, problem.Sorted(problems)
	}
	services, twins := finish(drafts, app.Tasks)
	return services, problem.Sorted(append(problems, twins...))
}

func idLabel(def *marathon.App) string {
	if def.Labels[DeploymentGroup] != "" {
		return DeploymentGroup
	}
	return ""
}

// finish orders the services, gives them their servers, and keeps one per port.
func finish(drafts []*draft, tasks []Task) (services []MarathonService, problems []problem.Problem) {
	rank := func(d *draft) int {
		if d.app.Ports[d.Index].UDP { // yields to a TCP port of the same number
			return 2*d.Port + 1
		}
		return 2 * d.Port
	}
	slices.SortStableFunc(drafts, func(a, b *draft) int { return rank(a) - rank(b) })
	for _, d := range drafts {
		if last := len(services) - 1; last < 0 || services[last].Port != d.Port {
			d.Servers = servers(tasks, d.Index, d.checkIndex)
			services = append(services, d.MarathonService)
		} else if !d.app.Ports[d.Index].UDP {
			problems = append(problems, problem.Warn(d.AppID, d.Label("PORT"), fmt.Sprintf(
				"port index %d has service port %d already, so this one is not exposed; give it another", services[last].Index, d.Port)))
		}
	}
	return services, problems
}
