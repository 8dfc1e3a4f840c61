package inspect

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/conf"
)

// splitFor returns the split that a backend's request for a URL belongs to, or nil.
func (e *Explanation) splitFor(backend *conf.Section, u *url.URL) *conf.SplitRoute {
	if backend == nil {
		return nil
	}
	_, service := e.serviceOf(backend.Name)
	vhosts := slices.DeleteFunc(matchingVHosts(strings.Join(service.VHosts, " "), u), func(vhost string) bool {
		_, port, _ := strings.Cut(vhost, ":")
		return port != "" && port != u.Port()
	})
	exact := slices.ContainsFunc(vhosts, func(vhost string) bool { return !strings.HasPrefix(vhost, "*") })
	splits := slices.DeleteFunc(conf.SplitsOf(e.doc), func(s conf.SplitRoute) bool {
		return !s.Has(backend.Name) || len(matchingVHosts(s.VHost, u)) == 0 || exact && (s.VHost[0] == '*' || !slices.Contains(vhosts, s.VHost)) ||
			matches("beg", u.EscapedPath(), s.Path, s.AnyCase) != yes
	})
	if len(splits) == 0 {
		return nil
	}
	return new(slices.MaxFunc(splits, func(a, b conf.SplitRoute) int {
		return cmp.Or(cmp.Compare(len(a.VHost), len(b.VHost)), cmp.Compare(len(a.Path), len(b.Path)))
	}))
}

// describeSplit lists the facts of each side, and returns what happens to a request now.
func (e *Explanation) describeSplit(s conf.SplitRoute) string {
	parts, working := make([]string, len(s.Sides)), conf.SplitRoute{}
	for i, side := range s.Sides {
		var servers int
		if backend := sectionNamed(e.doc, side.Backend, "backend"); backend != nil {
			parts[i], servers = e.describeAndCount(backend)
		}
		if servers > 0 {
			working.Sides = append(working.Sides, side)
		}
	}
	if working.Sides == nil {
		working = s
	}
	for i, side := range s.Sides {
		parts[i] = fmt.Sprintf("%v%% %s", working.Percent(side.Backend), parts[i])
	}
	if len(working.Sides) < len(s.Sides) {
		e.facts.Row("note", "once every side has a task in service, "+e.Describe(s))
	} else {
		e.facts.Row("note", "a side with no task in service gives its requests to the largest that has one")
	}
	if s.Sticky {
		e.facts.Row("note", "a cookie keeps each client on its side")
	}
	e.doubtShares()
	return "is split: " + strings.Join(parts, "; ")
}

// listSplits adds a line for each route that a backend shares.
func (e *Explanation) listSplits(backend string) (found bool) {
	for _, s := range conf.SplitsOf(e.doc) {
		if s.Has(backend) {
			found = true
			e.facts.Row("split", e.Describe(s))
		}
	}
	return found
}

func (e *Explanation) doubtShares() {
	if e.running == nil {
		e.facts.Row("note", "these are the shares of the labels; `ctl shift` may have changed them on a running balancer, so ask it with -l")
	}
}
