package inspect

import (
	"net/url"
	"slices"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/labels"
)

// contenders returns the other apps that ask for a URL in the very way that one does:
// by the same vhost, path and weight. A running balancer leaves such a route with its holder.
func (e *Explanation) contenders(id string, u *url.URL) (others []string) {
	app := e.appOf(id)
	if app == nil {
		return nil
	}
	wanted := claimsOn(app.Services, u)
	for _, other := range e.Apps {
		if other != app && slices.ContainsFunc(claimsOn(other.Services, u), func(c claim) bool { return slices.Contains(wanted, c) }) {
			others = append(others, other.Definition.ID)
		}
	}
	return others
}

type claim struct {
	vhost, path string
	weight      int
}

// claimsOn returns the routes to a URL that services with tasks ask for.
func claimsOn(services []labels.MarathonService, u *url.URL) (claims []claim) {
	for _, s := range services {
		paths, anyCase, plain := conf.PathPrefixes(s.Path)
		if !plain || len(s.Servers) == 0 || s.TrafficPercent != nil {
			continue
		}
		for _, vhost := range matchingVHosts(strings.Join(s.VHosts, " "), u) {
			for _, path := range paths {
				if anyCase {
					path = strings.ToLower(path)
				}
				if matches("beg", u.EscapedPath(), path, anyCase) == yes {
					claims = append(claims, claim{vhost, path, s.Weight})
				}
			}
		}
	}
	return claims
}

// winnerOf returns the app that gets a request or answers it, or "".
func (e *Explanation) winnerOf(t *trace) string {
	if t.backend != nil {
		_, service := e.serviceOf(t.backend.Name)
		return service.App
	}
	if t.reply != nil {
		return t.reply.App
	}
	return ""
}

// portContenders returns the apps that lose a service port to another.
func portContenders(rivals []rival) (others []string) {
	for _, r := range rivals {
		if r.why == noFrontend {
			others = append(others, r.app.Definition.ID)
		}
	}
	return others
}

// doubtWinner says that only a running balancer knows which of some apps was there first.
func (e *Explanation) doubtWinner(contenders []string) {
	if e.running == nil && len(contenders) > 0 {
		e.sentence += ", unless a running balancer leaves it with another app"
		e.facts.Row("note", "it is also wanted by "+strings.Join(contenders, " and ")+
			", and stays with the app that has served it first; ask the balancer with -l")
	}
}
