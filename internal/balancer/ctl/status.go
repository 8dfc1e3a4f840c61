package ctl

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/marathonlb/marathon-lb/internal/balancer/inspect"
	"github.com/marathonlb/marathon-lb/internal/balancer/orders"
	"github.com/marathonlb/marathon-lb/internal/balancer/remote"
	"github.com/marathonlb/marathon-lb/internal/balancer/status"
	"github.com/marathonlb/marathon-lb/internal/problem"
)

// A page is the part of /_mlb/status that is printed.
type page struct {
	Version    string            `json:"version"`
	Marathon   string            `json:"marathon"`
	NoMarathon bool              `json:"noMarathon"`
	Ready      bool              `json:"ready"`
	Streaming  bool              `json:"streaming"`
	LastSync   time.Time         `json:"lastSync"`
	Waiting    string            `json:"waiting"`
	Orders     orders.Summary    `json:"orders"`
	Problems   []problem.Problem `json:"problems"`
	Services   []status.Service  `json:"services"`
	Clusters   []struct {
		Name      string    `json:"name"`
		Marathon  string    `json:"marathon"`
		Up        bool      `json:"up"`
		Streaming bool      `json:"streaming"`
		LastSync  time.Time `json:"lastSync"`
	} `json:"clusters"`
	Changes []struct {
		At     time.Time `json:"at"`
		Kind   string    `json:"kind"`
		Reason string    `json:"reason"`
	} `json:"changes"`
	Certificates []struct {
		Path     string    `json:"path"`
		Names    []string  `json:"names"`
		NotAfter time.Time `json:"notAfter"`
	} `json:"certificates"`
}

// Status prints the status of every balancer. One that has errors, or is not ready, is in Trouble.
func Status(ctx context.Context, fleet *remote.Fleet, out io.Writer) (Outcome, error) {
	return forEach(ctx, fleet, out, func(b remote.Balancer) report {
		var p page
		text, _, err := b.Text(ctx, "/_mlb/status")
		if err == nil && (json.Unmarshal([]byte(text), &p) != nil || p.Version == "") {
			err = fmt.Errorf("%s has no status of ours; name the stats port, which is 9090 by default", b)
		}
		if err != nil {
			return report{inspect.Printable(err.Error()) + "\n\n", Unknown}
		}
		var printed strings.Builder
		_ = p.sheet(b).Print(&printed) // a Builder does not fail
		r := report{text: printed.String() + "\n"}
		if !p.Ready || problem.Fatal(p.Problems) {
			r.outcome = Trouble
		}
		return r
	})
}

func (p page) sheet(b remote.Balancer) *inspect.Sheet {
	problems, services := map[string][]problem.Problem{}, map[string][]status.Service{}
	counts := map[problem.Severity]int{}
	for _, one := range p.Problems {
		problems[one.App] = append(problems[one.App], one)
		counts[one.Severity]++
	}
	for _, service := range p.Services {
		services[service.App] = append(services[service.App], service)
	}
	s := new(inspect.Sheet)
	s.Heading(fmt.Sprintf("%s: %s; errors: %d, warnings: %d", b, either(p.Ready, "ready", "not ready"), counts[problem.Error], counts[problem.Warning]))
	p.addOverview(s)
	s.Problems(problems[""])

	rank := func(app string) int { // apps in trouble come first
		if problem.Fatal(problems[app]) {
			return 0
		}
		return 2 - min(len(problems[app]), 1)
	}
	apps := slices.Concat(slices.Collect(maps.Keys(problems)), slices.Collect(maps.Keys(services)))
	slices.SortFunc(apps, func(a, b string) int { return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a, b)) })
	for _, app := range slices.Compact(apps) {
		if app != "" {
			addApp(s, app, problems[app], services[app])
		}
	}
	return s
}

func (p page) addOverview(s *inspect.Sheet) {
	s.Row("version", p.Version)
	if !p.NoMarathon {
		s.Row("marathon", following(p.Marathon, p.Streaming, p.LastSync))
	}
	for _, c := range p.Clusters {
		s.Row("cluster", fmt.Sprintf("%s is %s: %s", c.Name, either(c.Up, "up", "down"), following(c.Marathon, c.Streaming, c.LastSync)))
	}
	if p.Waiting != "" {
		s.Row("waiting", p.Waiting)
	}
	if p.Orders.Frozen {
		s.Row("order", frozenUntil(p.Orders.FrozenUntil))
	}
	for _, c := range p.Orders.FrozenClusters {
		s.Row("order", "the cluster "+c.Name+" is "+frozenUntil(c.Until))
	}
	for _, agent := range p.Orders.DrainedAgents {
		s.Row("order", "draining the agent "+agent)
	}
	for _, task := range p.Orders.DrainedTasks {
		s.Row("order", "draining the task "+task)
	}
	for _, shift := range p.Orders.Shifts {
		s.Row("order", fmt.Sprintf("%s is shifted to %v%%", shift.App, shift.Percent))
	}
	for _, c := range p.Certificates {
		s.Row("certificate", fmt.Sprintf("%s for %s, until %s", c.Path, strings.Join(c.Names, " "), stamp(c.NotAfter)))
	}
	const latest = 3
	for _, c := range p.Changes[:min(len(p.Changes), latest)] {
		s.Row("change", fmt.Sprintf("%s %s: %s", stamp(c.At), c.Kind, c.Reason))
	}
}

func frozenUntil(until *time.Time) string {
	if until == nil {
		return "frozen until `ctl thaw`"
	}
	return "frozen until " + stamp(*until)
}

func following(host string, streaming bool, lastSync time.Time) string {
	return fmt.Sprintf("%s; %s; last whole list: %s", cmp.Or(host, "no answer yet"), either(streaming, "following events", "no event stream"), stamp(lastSync))
}

func addApp(s *inspect.Sheet, app string, problems []problem.Problem, services []status.Service) {
	var states []string
	for _, service := range services {
		states = append(states, string(service.State)+either(service.Pending == "", "", " (pending: "+string(service.Pending)+")"))
	}
	s.Heading(app + ": " + cmp.Or(strings.Join(slices.Compact(states), ", "), "not served"))
	s.Problems(problems)
	for _, service := range services {
		s.Route(service.Route)
		for _, share := range service.Shares {
			s.Row("share", fmt.Sprintf("%v%% of %s%s", share.Percent, share.VHost, share.Path))
		}
		for _, task := range service.Tasks {
			notes := []string{task.ID, task.Reason, task.HAProxy.Check, either(task.Pending, "changes with the next reload", "")}
			s.Row("task", string(task.State), cmp.Or(task.HAProxy.Status, "-"), cmp.Or(task.Address, "-"),
				strings.Join(slices.DeleteFunc(notes, func(note string) bool { return note == "" }), "; "))
		}
	}
}

func stamp(t time.Time) string { return either(t.IsZero(), "none", t.UTC().Format(time.RFC3339)) }

func either(holds bool, yes, no string) string {
	if holds {
		return yes
	}
	return no
}
