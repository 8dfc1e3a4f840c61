package pipeline

import (
	"crypto/sha1"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/labels"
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

// assign returns a service port for each of the app's ports, 0 where the range
// is used up, or nil if the app needs none.
func (r *portRange) assign(app labels.App, evenIfEmpty bool) []int {
	def := app.Definition
	if !def.IPPerTask || def.Pod || len(app.Tasks) == 0 && !evenIfEmpty ||
		slices.ContainsFunc(def.Ports, func(p marathon.Port) bool { return p.Service != 0 }) {
		return nil
	}
	assigned := make([]int, len(def.Ports))
	for i, port := range def.Ports {
		if twin := slices.IndexFunc(def.Ports[:i], func(p marathon.Port) bool { return p.Container == port.Container }); twin >= 0 {
			assigned[i] = assigned[twin]
		} else if len(r.taken) < r.size {
			assigned[i] = r.free(def.ID, port.Container)
			r.taken[assigned[i]] = true
		}
	}
	return assigned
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
