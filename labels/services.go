package labels

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/marathonlb/marathon-lb/internal/appid"
	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/marathon"
)

// safeID matches every id that Marathon accepts. It is needed because a
// deployment group's id comes from a label, which can hold any text.
var safeID = regexp.MustCompile(`^(` + appid.ClusterPattern + `:)?/[A-Za-z0-9_.:-][A-Za-z0-9_./:-]*$`)

// Services returns the services that an app exposes, sorted by port. It
// includes those that have no task. If any problem is an error, it returns no
// services.
func Services(app App, o Options) ([]MarathonService, []problem.Problem) {
	def := app.Definition
	switch {
	case !o.Concerns(def.Labels):
		return nil, problem.Sorted(o.groupProblems(def))
	case def.Malformed != "":
		return nil, []problem.Problem{problem.Fail(def.ID, "", "the definition cannot be read: "+def.Malformed)}
	case !safeID.MatchString(def.ID):
		return nil, []problem.Problem{problem.Fail(def.ID, idLabel(def),
			problem.Quote(def.ID)+" cannot name a backend; use only letters, digits and - _ . /")}
	}
	problems := append(lint(def), o.groupProblems(def)...)
	drafts, draftProblems := draftsOf(def, o)
	problems = append(problems, draftProblems...)
	if problem.Fatal(problems) {
		return nil, problem.Sorted(problems)
	}
	services, duplicates := finish(drafts, app.Tasks)
	if app.WantsTasks && !slices.ContainsFunc(services, func(s MarathonService) bool { return len(s.Servers) > 0 }) {
		await(services, drafts)
	}
	return services, problem.Sorted(append(problems, duplicates...))
}

// draftsOf reads the labels of each exposed port.
func draftsOf(def *marathon.App, o Options) (drafts []*draft, problems []problem.Problem) {
	var counted tally
	templateKeys := templateKeysOf(def)
	for index := range def.Ports {
		if o.Hidden(def.Labels, index) != "" {
			continue
		}
		d := newDraft(def, index, templateKeys[index], o)
		counted.add(d)
		problems = append(problems, d.problems...)
		if d.Port != 0 || d.PortName != "" {
			drafts = append(drafts, d)
		}
		if len(drafts) > maxPorts {
			return nil, append(problems, problem.Fail(def.ID, "", tooManyPorts))
		}
	}
	return drafts, problems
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
		if d.app.Ports[d.Index].UDP { // a TCP port of the same number wins
			return 2*d.Port + 1
		}
		return 2 * d.Port
	}
	slices.SortStableFunc(drafts, func(a, b *draft) int { return rank(a) - rank(b) })
	for _, d := range drafts {
		if last := len(services) - 1; last < 0 || d.Port == 0 || services[last].Port != d.Port {
			reported := len(d.problems)
			versions := d.versionsOf(tasks)
			problems = append(problems, d.problems[reported:]...)
			d.Servers, d.OtherChecks = servers(tasks, versions), otherChecks(versions)
			services = append(services, d.MarathonService)
		} else if !d.app.Ports[d.Index].UDP {
			problems = append(problems, problem.Warn(d.AppID, d.Label("PORT"), fmt.Sprintf(
				"port index %d already has service port %d, so this port is not exposed; give it another service port", services[last].Index, d.Port)))
		}
	}
	return services, problems
}

// await marks the services of an app that has no task to serve.
func await(services []MarathonService, drafts []*draft) {
	checkPorts := make(map[int]int, len(drafts))
	for _, d := range drafts {
		checkPorts[d.Index] = d.sharedCheckPort()
	}
	for i := range services {
		services[i].Awaited, services[i].AwaitedCheckPort = true, checkPorts[services[i].Index]
	}
}
