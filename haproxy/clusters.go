package haproxy

import (
	"fmt"
	"slices"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/appid"
	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/problem"
)

// The apps of the main cluster win whatever an app of another asks for too, against any holder or weight.

func (p *placement) isMain() bool { return appid.IsMain(p.service.AppID) }

// outranks reports whether p wins by its cluster alone.
func (p *placement) outranks(other *placement) bool { return p.isMain() && !other.isMain() }

// keepRoutesWithMain takes a route from each service of another cluster that would get requests
// which the main cluster asks for, or answer them. A longer path is a route of its own. A sharer takes only by a higher
// weight, since its guards and its ports are those of a base service that may be gone by now.
func (l *layout) keepRoutesWithMain() {
	if !slices.ContainsFunc(l.routed, func(p *placement) bool { return !p.isMain() }) {
		return
	}
	mainByHost := map[string][]*placement{}
	for _, p := range l.routed {
		for _, host := range p.service.VHosts {
			if p.isMain() && !p.backendless && !p.isSharer() {
				mainByHost[host] = append(mainByHost[host], p)
			}
		}
	}
	for _, p := range l.routed {
		if p.isMain() {
			continue
		}
		var lost []route
		for r := range p.routes() {
			rivals, takes := mainByHost[r.host], func(main *placement) bool { return p.takesFrom(main, r) }
			if rivals == nil && !p.isSharer() { // a host would stop matching the port that another vhost names, on any path
				rivals, takes = mainByHost[withoutPort(r.host)], func(*placement) bool { return true }
			}
			if i := slices.IndexFunc(rivals, takes); i >= 0 {
				lost = append(lost, r)
				l.warn(p.service, routeLabel(p.service), fmt.Sprintf(
					"%s would take requests from %s, and the cluster of -m wins a route; change the vhost or the path of one of them",
					problem.Quote(r.host+r.path), rivals[i].service.AppID))
			}
		}
		l.takeRoutes(p, lost)
	}
	l.dropUnrouted()
}

// takesFrom reports whether p's route is one of main's too, or is wider than one and comes first.
func (p *placement) takesFrom(main *placement, r route) bool {
	answers := p.service.Auth != nil || p.service.RedirectToHTTPS && !main.service.RedirectToHTTPS
	comesFirst := precedence(p, main) < 0 || answers && !p.isSharer()
	paths, anyCase, plain := conf.PathPrefixes(main.service.Path)
	if !plain { // it may match any path
		return comesFirst
	}
	fold := func(path string) string {
		if anyCase || r.anyCase {
			path = strings.ToLower(path)
		}
		return strings.TrimPrefix(path, "/") // no path is the same as "/"
	}
	own := fold(r.path)
	return slices.ContainsFunc(paths, func(path string) bool {
		rest, covered := strings.CutPrefix(fold(path), own)
		return covered && (rest == "" && !p.isSharer() || rest != "" && comesFirst)
	})
}
