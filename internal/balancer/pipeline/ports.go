package pipeline

import (
	"crypto/sha1"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/marathonlb/marathon-lb/internal/appid"
	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/marathon"
)

// A portRange hands out service ports to the IP-per-task apps, for which
// Marathon has none. The same apps in the same order get the same ports.
type portRange struct {
	first, size int
	taken       map[int]bool
}

func newPortRange(first, last int) *portRange {
	if first == 0 {
		return &portRange{}
	}
	return &portRange{first: first, size: last - first + 1, taken: map[int]bool{}}
}

// assignPorts returns the service ports for each app, or nil for one that gets none.
//
// An app that waits for its first task must move no other app's port, now or
// then. So it gets the ports that it will get then, and only if they stay free.
func (o Options) assignPorts(apps []*App) [][]int {
	r, assigned := newPortRange(o.MinPort, o.MaxPort), make([][]int, len(apps))
	var waiting []int
	for i, app := range apps {
		switch def := app.merged.Definition; {
		case !needsPorts(def):
		case len(app.merged.Tasks) > 0 || o.KeepEmptyBackends:
			assigned[i] = r.assign(def)
		case app.merged.WantsTasks && o.Labels.Concerns(def.Labels):
			assigned[i], waiting = r.assign(def), append(waiting, i)
			r.release(assigned[i])
		}
	}
	for _, i := range waiting {
		if !r.claim(assigned[i]) {
			assigned[i] = nil
		}
	}
	return assigned
}

// TakesPorts reports whether an app is assigned service ports while it has tasks, whatever its groups.
func (o Options) TakesPorts(def *marathon.App) bool { return needsPorts(def) && !o.KeepEmptyBackends }

// needsPorts is false for an app of another cluster, which so never moves a port of the main one.
func needsPorts(def *marathon.App) bool {
	return def.IPPerTask && !def.Pod && appid.IsMain(def.ID) && !slices.ContainsFunc(def.Ports, func(p marathon.Port) bool { return p.Service != 0 })
}

// assign takes a service port for each of the app's ports, or 0 where the range is used up.
func (r *portRange) assign(def *marathon.App) []int {
	assigned, byContainer := make([]int, len(def.Ports)), map[int]int{}
	for i, port := range def.Ports {
		if twin, ok := byContainer[port.Container]; ok {
			assigned[i] = twin
		} else if len(r.taken) < r.size {
			assigned[i] = r.free(def.ID, port.Container)
			r.taken[assigned[i]], byContainer[port.Container] = true, assigned[i]
		}
	}
	return assigned
}

func (r *portRange) release(ports []int) {
	for _, port := range ports {
		delete(r.taken, port)
	}
}

// claim takes all the ports, or none.
func (r *portRange) claim(ports []int) bool {
	if slices.ContainsFunc(ports, func(port int) bool { return port == 0 || r.taken[port] }) {
		return false
	}
	for _, port := range ports {
		r.taken[port] = true
	}
	return true
}

func (r *portRange) free(appID string, taskPort int) int {
	const tries = 50
	for i := range tries {
		sum := sha1.Sum(fmt.Appendf(nil, "%s-%d-%d", appID, taskPort, i))
		if port := r.first + int(binary.BigEndian.Uint32(sum[:])%uint32(r.size)); !r.taken[port] {
			return port
		}
	}
	port := r.first
	for r.taken[port] {
		port++
	}
	return port
}

// portProblems reports the exposed ports that got no service port.
func (a *App) portProblems(o Options) (problems []problem.Problem) {
	for index, port := range a.assigned {
		if port == 0 && o.Labels.Hidden(a.Definition.Labels, index) == "" {
			problems = append(problems, problem.Warn(a.Definition.ID, "", fmt.Sprintf(
				"no service port is left for port index %d, so it is not exposed; widen --min-serv-port-ip-per-task and --max-serv-port-ip-per-task",
				index)))
		}
	}
	return problems
}
