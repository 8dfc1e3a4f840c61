package pipeline

import (
	"net/netip"

	"github.com/marathonlb/marathon-lb/internal/balancer/orders"
	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/labels"
)

// Frozen returns the apps that it takes to build the result again, in Marathon's order.
func (r *Result) Frozen() (frozen []orders.FrozenApp) {
	served := map[*labels.App]bool{}
	for _, app := range r.Apps {
		for _, source := range app.Sources {
			served[source] = app.rendered != nil && app.rendered.Served()
		}
	}
	for _, app := range r.input {
		if def := app.Definition; r.options.MayServe(def.Labels) || needsPorts(def) {
			frozen = append(frozen, orders.FrozenApp{Definition: def, Served: served[app], HadTasks: len(app.Tasks) > 0})
		}
	}
	return frozen
}

// A DrainEffect is what draining some tasks does to a build.
type DrainEffect struct {
	Tasks   int
	Servers []orders.Server
	// Emptied holds the apps that lose their last task in service on some port.
	Emptied []string
}

// Draining returns the effect of draining the tasks that match.
func (r *Result) Draining(matches func(labels.Task) bool) (effect DrainEffect) {
	byBackend := map[string][]labels.Server{}
	for _, app := range r.Apps {
		drained := map[string]bool{}
		for _, task := range app.Tasks {
			if len(app.Services) > 0 && matches(task) {
				drained[task.ID] = true
			}
		}
		emptied := false
		for i := range app.Services {
			s, lost, kept := &app.Services[i], false, false
			for _, server := range s.Servers {
				if drained[server.TaskID] {
					byBackend[s.Backend()], lost = append(byBackend[s.Backend()], server), lost || !server.Draining
				} else {
					kept = kept || !server.Draining
				}
			}
			emptied = emptied || lost && !kept
		}
		if effect.Tasks += len(drained); emptied {
			effect.Emptied = append(effect.Emptied, app.Definition.ID)
		}
	}
	effect.Servers = namesIn(r.Config.Document, byBackend)
	return effect
}

// namesIn reads the names from the config, since a template may name servers as it likes.
func namesIn(doc *conf.Document, byBackend map[string][]labels.Server) (names []orders.Server) {
	for backend := range doc.Backends(conf.Version{}, func(s *conf.Section) bool { return byBackend[s.Name] != nil }) {
		hasAddr, hasName := map[netip.AddrPort]bool{}, map[string]bool{}
		for _, s := range byBackend[backend.Name] {
			hasAddr[s.Addr], hasName[s.Name] = true, true
		}
		for _, line := range backend.Servers {
			if addr, _ := line.AddrPort(); hasAddr[addr] || hasName[line.Name] {
				names = append(names, orders.Server{Backend: backend.Name, Name: line.Name})
			}
		}
	}
	return names
}
