package haproxy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/labels"
)

// guardLabels are those that keep requests from a service, the weightiest first. The sides of a split must agree on them.
var guardLabels = [...]string{"AUTH", "BACKEND_NETWORK_ALLOWED_ACL", "BIND_OPTIONS", "REDIRECT_TO_HTTPS"}

// guards are a service's values of the guardLabels. One that is not in use is empty.
type guards struct {
	service *labels.MarathonService
	values  [len(guardLabels)]string
}

func (o Options) guardsOf(s *labels.MarathonService) guards {
	var password, clientCerts, redirect string
	if s.Auth != nil {
		password = fmt.Sprint(*s.Auth)
	}
	if o.GroupByVHost && slices.Contains(s.BindOptions, "verify") {
		clientCerts = strings.Join(s.BindOptions, " ")
	}
	if s.RedirectToHTTPS {
		redirect = "true"
	}
	return guards{s, [...]string{password, strings.Join(distinct(s.AllowedNetworks), " "), clientCerts, redirect}}
}

// given counts a label that has an error as in use, with a value that no other service has.
func (g guards) given(problems []problem.Problem) guards {
	for _, p := range problems {
		for i, label := range guardLabels {
			if p.Severity == problem.Error && p.Label == g.service.Label(label) {
				g.values[i] = "invalid"
			}
		}
	}
	return g
}

func (g guards) same(other guards) bool { return g.values == other.values }

// lacks reports whether the other has a guard that g does not have in the same way.
func (g guards) lacks(other guards) bool {
	for i, value := range other.values {
		if value != "" && value != g.values[i] {
			return true
		}
	}
	return false
}

// strictest goes by the weightiest guard that only some have, and then takes the oldest definition.
func strictest(all []guards) guards {
	return slices.MaxFunc(all, func(a, b guards) int {
		return cmp.Or(slices.CompareFunc(a.values[:], b.values[:], func(x, y string) int { return one(x != "") - one(y != "") }),
			b.service.ConfiguredAt.Compare(a.service.ConfiguredAt))
	})
}

// guardsFor returns those that each sharer of a split must have. A base service that is not served still sets
// them, except that the sharers may add to them if none has just those.
func (o Options) guardsFor(s *split) guards {
	if s.base != nil {
		return o.guardsOf(s.base.service)
	}
	sharers := make([]guards, len(s.sharers))
	for i, p := range s.sharers {
		sharers[i] = o.guardsOf(p.service)
	}
	if len(s.unserved) > 0 {
		base := strictest(s.unserved)
		sharers = slices.DeleteFunc(sharers, func(g guards) bool { return g.lacks(base) })
		if len(sharers) == 0 || slices.ContainsFunc(sharers, base.same) {
			return base
		}
	}
	return strictest(sharers)
}

// whyNoShare completes "because …", or is empty if the sharer may have its part of the split.
func (o Options) whyNoShare(p *placement, s *split) string {
	switch {
	case s.base == nil:
	case s.base.rules.custom:
		return s.base.service.AppID + " has labels that replace its routing rules; remove those, or this label"
	case s.base.service.Mode != labels.HTTP:
		return s.base.service.AppID + " is in tcp mode; remove this label"
	}
	var differing []string
	own, wanted := o.guardsOf(p.service), o.guardsFor(s)
	for i, label := range guardLabels {
		if own.values[i] != wanted.values[i] {
			differing = append(differing, label)
		}
	}
	if differing == nil {
		return ""
	}
	return fmt.Sprintf("it differs from %s in %s; give both the same value", wanted.service.AppID, strings.Join(differing, " and "))
}
