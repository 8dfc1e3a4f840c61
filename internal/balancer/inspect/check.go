package inspect

import (
	"cmp"
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/balancer/pipeline"
	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/marathon"
)

const (
	everyGroup = "*"
	isBalancer = "FRAMEWORK_NAME names it as the balancer itself"
)

// A Subject is what Check checks.
type Subject struct {
	Apps []*labels.App
	// Files names the file of each app, by id. An app without one is live.
	Files map[string]string
}

// A checker combines the results of several builds into one report.
type checker struct {
	Inspector
	apps           map[string]*AppReport
	placeholders   map[int]bool // the service ports that we made up
	globalProblems []problem.Problem
}

// Check reports which of the apps a balancer would serve, and their problems.
func (i Inspector) Check(ctx context.Context, subject Subject) (*Report, error) {
	c := &checker{Inspector: i, apps: make(map[string]*AppReport, len(subject.Apps))}
	for _, apps := range splitByColour(c.prepare(subject)) {
		o, err := i.build(ctx, apps)
		if err != nil {
			return nil, err
		}
		c.globalProblems = append(c.globalProblems, o.problems[""]...)
		for _, app := range o.Apps {
			c.record(o, app)
		}
	}
	return c.report(subject), nil
}

// prepare starts a report for each app. It returns the apps to build, with
// placeholders for any tasks and service ports that they do not have yet.
func (c *checker) prepare(subject Subject) (built []*labels.App) {
	apps, groups := subject.Apps, c.Pipeline.Labels.Groups
	if len(subject.Files) > 0 {
		apps, c.placeholders = withPlaceholderPorts(subject, c.Pipeline)
	}
	for serial, app := range apps {
		def := app.Definition
		r := &AppReport{ID: def.ID, File: subject.Files[def.ID], ServedAs: cmp.Or(pipeline.GroupOf(def), def.ID), Verdict: Hidden}
		c.apps[def.ID] = r
		if r.ServedAs == "/"+c.Pipeline.FrameworkName {
			r.Notes = []string{isBalancer}
			continue
		}
		if len(groupsOf(def)) == 0 && def.Malformed == "" && !slices.Contains(groups, everyGroup) {
			if len(def.Labels) == 0 {
				r.Notes = []string{"it has no HAPROXY labels, so only a balancer with --group '*' serves it"}
				continue
			}
			if len(groups) == 0 { // the build takes every group then, and so misses none
				_, r.Problems = labels.Services(*app, c.Pipeline.Labels)
			}
		}
		app, added := withPlaceholderTasks(app, serial)
		r.idle = added && r.File == ""
		built = append(built, app)
	}
	return built
}

var groupLabel = regexp.MustCompile(`^HAPROXY_([0-9]+_)?GROUP$`)

func groupsOf(def *marathon.App) (groups []string) {
	for key, value := range def.Labels {
		for group := range strings.SplitSeq(value, ",") {
			if group = strings.TrimSpace(group); group != "" && groupLabel.MatchString(key) {
				groups = append(groups, group)
			}
		}
	}
	return groups
}

// splitByColour returns one list of apps per build, so that each colour of a
// deployment group is built without the others. The balancer reads only the old
// colour's labels, so a mistake in the new one's would otherwise stay hidden
// until the deployment ends.
func splitByColour(apps []*labels.App) [][]*labels.App {
	colours, builds := map[string][]*labels.App{}, 1
	for _, app := range apps {
		if group := pipeline.GroupOf(app.Definition); group != "" {
			colours[group] = append(colours[group], app)
			builds = max(builds, len(colours[group]))
		}
	}
	all := make([][]*labels.App, builds)
	for round := range all {
		all[round] = slices.DeleteFunc(slices.Clone(apps), func(app *labels.App) bool {
			group := colours[pipeline.GroupOf(app.Definition)]
			return group != nil && app != group[round%len(group)]
		})
	}
	return all
}

// record adds the result of one build to an app's report. An app that any build
// excludes stays excluded.
func (c *checker) record(o *outcome, app *pipeline.App) {
	r := c.apps[app.Sources[0].Definition.ID]
	for _, p := range o.problemsOf(app) {
		p.App = r.ID
		r.Problems = append(r.Problems, p)
	}
	if r.Verdict == Excluded {
		return
	}
	r.Routes, r.Notes = nil, o.hiddenPorts(app)
	for _, service := range o.routes.services(app) {
		if service.InConfig {
			r.Routes = append(r.Routes, c.hidePlaceholderPort(service.Route))
		}
	}
	switch {
	case len(r.Routes) > 0:
		r.Verdict = Served
	case problem.Fatal(r.Problems):
		r.Verdict = Excluded
	}
	if r.idle && r.Verdict == Served {
		r.Notes = append(r.Notes, "it has no task in service now, so these routes work only once it has one")
	}
}

// problemsOf returns an app's own problems, and its conflicts with other apps.
func (o *outcome) problemsOf(app *pipeline.App) []problem.Problem {
	problems := slices.Clone(app.Problems)
	for _, p := range o.problems[app.Definition.ID] {
		// An app and a deployment group can share an id, but not their own problems.
		if slices.Contains(o.Config.Problems, p) {
			problems = append(problems, p)
		}
	}
	return problem.Sorted(problems)
}

// hidePlaceholderPort sets a port that we made up to 0, so that nobody mistakes
// it for a real one.
func (c *checker) hidePlaceholderPort(route Route) Route {
	if c.placeholders[route.Port] {
		route.Binds = slices.Clone(route.Binds)
		for i, bind := range route.Binds {
			if host, ok := strings.CutSuffix(bind, hostPort("", route.Port)); ok {
				route.Binds[i] = host + ":0"
			}
		}
		route.Port, route.Backend = 0, ""
	}
	return route
}

func (c *checker) report(subject Subject) *Report {
	report := &Report{Problems: c.globalProblems, Notes: c.notes()}
	if c.Sandbox != nil {
		report.HAProxy = c.Sandbox.binary.Version.String()
	}
	for _, id := range slices.Sorted(maps.Keys(c.apps)) {
		app := c.apps[id]
		app.Problems = problem.Sorted(app.Problems)
		report.Apps, report.Problems = append(report.Apps, *app), append(report.Problems, app.Problems...)
	}
	report.Problems = problem.Sorted(report.Problems)
	if len(c.Pipeline.Labels.Groups) == 0 && len(report.Problems) > 0 && inSeveralGroups(subject.Apps) {
		report.Notes = append(report.Notes, "all groups were checked as if one balancer served them; add --group to see only the conflicts within one group")
	}
	return report
}

func inSeveralGroups(apps []*labels.App) bool {
	seen := map[string]bool{}
	for _, app := range apps {
		for _, group := range groupsOf(app.Definition) {
			seen[group] = true
		}
	}
	return len(apps) > 1 && len(seen) > 1
}
