package labels

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/marathonlb/marathon-lb/marathon"
)

// An OwnCheck is how the tasks of another version or colour are checked. Its
// fields mean what Check and CheckHost do in a MarathonService.
type OwnCheck struct {
	Check     *marathon.HealthCheck
	CheckHost string
}

// A version is a service as one definition has it. An index is negative if there is no such port.
type version struct {
	index, checkIndex int
	// check is nil if it is the service's.
	check *OwnCheck
	// transport is nil if it is the service's.
	transport *Transport
}

// versionsOf finds the service in the definition of each task. The key nil stands for the app's own.
func (d *draft) versionsOf(tasks []Task) map[*marathon.App]version {
	versions := map[*marathon.App]version{nil: {index: d.Index, checkIndex: d.checkIndex}}
	for _, task := range tasks {
		if _, known := versions[task.Definition]; !known {
			versions[task.Definition] = d.versionIn(task.Definition)
		}
	}
	return versions
}

// otherChecks returns them in an order that is the same on every balancer.
func otherChecks(versions map[*marathon.App]version) (checks []OwnCheck) {
	for _, v := range versions {
		if v.check != nil && v.check.Check != nil {
			checks = append(checks, *v.check)
		}
	}
	text := func(c OwnCheck) string { return fmt.Sprint(*c.Check, c.CheckHost) }
	slices.SortFunc(checks, func(a, b OwnCheck) int { return cmp.Compare(text(a), text(b)) })
	return checks
}

// versionIn finds the service in another definition of its app.
func (d *draft) versionIn(def *marathon.App) version {
	index := matchPort(d.app, d.Index, def)
	if index < 0 {
		return version{index: -1}
	}
	transport, ok := d.transportIn(def, index)
	if !ok {
		return version{index: -1}
	}
	other := &draft{app: def, checkIndex: -1, MarathonService: MarathonService{Index: index, Transport: transport}}
	other.readOnly(checkIndexLabel, checkHostLabel) // a bad value is ignored, since nobody can edit an old version
	other.chooseCheck()
	other.checkHandshake()
	v := version{index: index, checkIndex: other.checkIndex}
	if other.Transport != d.Transport {
		v.transport = new(other.Transport)
	}
	if other.CheckHost != d.CheckHost || (other.Check == nil) != (d.Check == nil) || d.Check != nil && *other.Check != *d.Check {
		v.check = &OwnCheck{other.Check, other.CheckHost}
	}
	return v
}

// PortOf returns the port on which one of the app's tasks serves the app's port of that index, or 0.
func (a App) PortOf(task Task, index int) int {
	if task.Definition != nil {
		index = matchPort(a.Definition, index, task.Definition)
	}
	return task.port(index)
}

// portTraits tell what a port is for, the surest first. A trait is empty if the port lacks it.
var portTraits = []func(def *marathon.App, index int) string{
	func(def *marathon.App, index int) string { return def.Ports[index].Endpoint },
	func(def *marathon.App, index int) string {
		if vhost := trim(def.Labels[portLabel(index, "VHOST")]); vhost != "" {
			return strings.ToLower(vhost) + " " + trim(def.Labels[portLabel(index, "PATH")])
		}
		return ""
	},
	func(def *marathon.App, index int) string {
		if label := trim(def.Labels[portLabel(index, "PORT")]); label != "" {
			return label
		}
		return portText(def.Ports[index].Service)
	},
	func(def *marathon.App, index int) string { return portText(def.Ports[index].Container) },
}

func portText(port int) string {
	if port == 0 {
		return ""
	}
	return strconv.Itoa(port)
}

// matchPort returns the index that one of a definition's ports has in another, or -1.
// An edit can put a new port in front, or swap two.
func matchPort(def *marathon.App, index int, other *marathon.App) int {
	if found := portLike(def, index, other); found >= 0 {
		return found
	}
	if index < len(other.Ports) && portLike(other, index, def) < 0 {
		return index
	}
	return -1
}

// portLike returns the port of other that shares the surest trait with def's, or -1.
func portLike(def *marathon.App, index int, other *marathon.App) int {
	for _, trait := range portTraits {
		want := trait(def, index)
		if want == "" {
			continue
		}
		isAlike := func(i int) bool { return trait(other, i) == want && other.Ports[i].UDP == def.Ports[index].UDP }
		if index < len(other.Ports) && isAlike(index) {
			return index
		}
		for i := range other.Ports {
			if isAlike(i) {
				return i
			}
		}
	}
	return -1
}

// SameRouting reports whether the tasks of two definitions are dialled and checked alike.
// A task of one then needs no Definition of its own in an app of the other.
func SameRouting(a, b *marathon.App) bool {
	return a.IPPerTask == b.IPPerTask && slices.Equal(a.Ports, b.Ports) && slices.Equal(a.HealthChecks, b.HealthChecks) && sameTransports(a, b)
}
