package marathonsim

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
)

// A check is what a health check asks of a task.
type check struct {
	// index is the port that it asks, or -1 if that is none of the task's.
	index int
	path  string // empty unless it speaks HTTP
	tls   bool
}

func fillCheck(def object) {
	def.fill(object{"gracePeriodSeconds": 300, "intervalSeconds": 60, "timeoutSeconds": 20, "maxConsecutiveFailures": 3, "delaySeconds": 15})
}

// checkedPath returns the path that a task sees. Marathon adds a missing slash.
func checkedPath(def object) string {
	path, _, _ := strings.Cut(def.text("path"), "?")
	return "/" + strings.TrimPrefix(path, "/")
}

func (sp *spec) readChecks(app object, n network) error {
	for i, def := range app.list("healthChecks") {
		fillCheck(def)
		def.fill(object{"protocol": "HTTP"})
		protocol, byMesos := strings.CutPrefix(def.text("protocol"), "MESOS_")
		c := check{index: -1, tls: protocol == "HTTPS"}
		if strings.HasPrefix(protocol, "HTTP") {
			c.path = checkedPath(def)
		}
		switch {
		case protocol == "COMMAND":
		case def.has("port"):
			c.index = n.indexOf(def.number("port"), byMesos)
		default:
			def.fill(object{"portIndex": 0})
			if c.index = def.number("portIndex"); c.index < 0 || c.index >= len(n.ports) {
				return invalid(fmt.Sprintf("/healthChecks(%d)", i), "Health check port indices must address an element of the ports array or container port mappings.")
			}
		}
		sp.checks = append(sp.checks, c)
	}
	for i, def := range app.list("readinessChecks") {
		if i > 0 {
			return invalid("/readinessChecks", "at most one readiness check is allowed")
		}
		def.fill(object{
			"name": "readinessCheck", "protocol": "HTTP", "path": "/", "portName": "http-api",
			"intervalSeconds": 30, "timeoutSeconds": 10, "httpStatusCodesForReady": []int{200}, "preserveLastResponse": false,
		})
		sp.readiness = def.text("name")
	}
	return nil
}

// indexOf finds the port that a check names by its number, or returns -1.
// Mesos runs its checks inside the container.
func (n network) indexOf(port int, byMesos bool) int {
	return slices.IndexFunc(n.specs(true), func(p portSpec) bool {
		if n.mode == Host || n.mode == Bridge && !byMesos {
			return p.host == port
		}
		return p.container == port
	})
}

func (sp *spec) readPodCheck(def object) check {
	fillCheck(def)
	var c check
	target := def.child("tcp")
	if web := def.child("http"); web != nil {
		target, c.path, c.tls = web, checkedPath(web), web.text("scheme") == "HTTPS"
	}
	c.index = slices.IndexFunc(sp.ports, func(p portSpec) bool { return p.name == target.text("endpoint") })
	return c
}

func (sp *spec) speaksTLS(index int) bool {
	return slices.Contains(sp.behaviour.TLSPorts, index) ||
		slices.ContainsFunc(sp.checks, func(c check) bool { return c.tls && c.index == index })
}

func hasPath(checks []check, path string) bool {
	return slices.ContainsFunc(checks, func(c check) bool { return c.path == path })
}

func asks(checks []check, index int, path string) bool {
	return slices.ContainsFunc(checks, func(c check) bool { return c.index == index && c.path == path })
}

// A program is all the versions that an app, or a deployment group, has had.
type program struct {
	checks atomic.Pointer[[]check] // written under the lock, and read without it
}

func (p *program) allChecks() []check {
	if checks := p.checks.Load(); checks != nil {
		return *checks
	}
	return nil
}

func (s *Sim) addToProgram(sp *spec) {
	p := s.programs[sp.program]
	if p == nil {
		p = &program{}
		s.programs[sp.program] = p
	}
	for _, c := range sp.checks {
		if known := p.allChecks(); !slices.Contains(known, c) {
			p.checks.Store(new(append(slices.Clip(known), c)))
		}
	}
}

// checksOnlyOthersAt reports whether a request is a health check of some version, but not of sp.
func (p *program) checksOnlyOthersAt(sp *spec, index int, path string) bool {
	switch all := p.allChecks(); {
	case path == "/": // ordinary requests go there too
		return false
	case hasPath(sp.checks, path):
		return asks(all, index, path) && !asks(sp.checks, index, path)
	default:
		return hasPath(all, path)
	}
}
