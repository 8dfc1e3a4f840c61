package labels

import (
	"fmt"

	"github.com/marathonlb/marathon-lb/internal/conf"
)

// The limits of one app. Every reload has HAProxy read all apps, so a huge one would hold up the others.
const (
	maxPorts  = 2000
	maxVHosts = 2000
	// maxRoutes bounds the pairs of a vhost and a path.
	maxRoutes = 10000
)

var tooManyPorts = fmt.Sprintf("exposes more than %d ports, the limit for one app; "+
	"hide some with their ENABLED labels, or split the app", maxPorts)

// A tally counts the vhosts and routes of an app's services.
type tally struct{ vhosts, routes int }

// add counts a draft, or fails it if that would pass a limit.
func (t *tally) add(d *draft) {
	paths, _, _ := conf.PathPrefixes(d.Path)
	switch next := (tally{t.vhosts + len(d.VHosts), t.routes + len(d.VHosts)*len(paths)}); {
	case d.Port == 0:
	case next.vhosts > maxVHosts:
		d.key = d.Label("VHOST")
		d.fail(fmt.Errorf("brings the app to %d vhosts, and the limit over all its ports is %d; "+
			"use a wildcard such as *.example.test, or split the app", next.vhosts, maxVHosts))
	case next.routes > maxRoutes:
		if d.key = d.Label("PATH"); len(d.Path) == 0 {
			d.key = d.Label("VHOST")
		}
		d.fail(fmt.Errorf("brings the app to %d pairs of a vhost and a path, and the limit over all its ports is %d; "+
			"use shorter prefixes or a wildcard, or split the app", next.routes, maxRoutes))
	default:
		*t = next
	}
}
