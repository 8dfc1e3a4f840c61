package haproxy

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/problem"
)

// Machine is what the config depends on besides the apps, and can change while the balancer runs.
type Machine struct {
	// Certs are the files and folders of the shared HTTPS frontend.
	Certs []string
	ACME  ACMECerts
	Busy  []BusyPort
	// Holders is what [Config.Holders] returned for the running config, or nil.
	Holders *Holders
	// Shifts has the percentages that replace the TRAFFIC_PERCENT of some apps, by id.
	Shifts map[string]float64
}

// A BusyPort is an address that HAProxy cannot listen on.
type BusyPort struct {
	Addr netip.AddrPort
	// Why completes "the port …", as in "is in use by another program".
	Why string
}

// A Config is all apps rendered together. It is never changed once made.
type Config struct {
	Document *conf.Document
	// Problems are conflicts between apps, also over file descriptors, and problems
	// of the global templates.
	Problems []problem.Problem
	// Notice says how the config was adjusted to this machine's limits. It is not
	// a problem of any label or template.
	Notice string
	// Fault is set when a global template cannot be rendered. The document then
	// lacks the apps that use it, and must not be loaded.
	Fault *TemplateError
	// Routes are the services in the config, in the order of their routing rules.
	Routes []Route

	renderer *Renderer
	// The apps as Render got them, after admit, and after fit. The last are laid out.
	given, admitted, apps []*App
	shortage              shortage
	// layoutProblems are the Problems that no task changes.
	layoutProblems []problem.Problem
	machine        Machine
	won            []holdings
	// contested is set if two apps ask for the same, so that the holders matter.
	contested bool
	// hasSharers is set if the guards of a service matter even while it is not served.
	hasSharers bool
	passesTLS  bool
	// backendAt holds the index of each service's backend in the document's
	// sections.
	backendAt map[*entry]int
}

// A Route says how traffic reaches one service.
type Route struct {
	// Backend names the service.
	Backend, AppID string
	Index          int
	// Binds are the addresses of its own frontend, if that is in the config.
	Binds []netip.AddrPort
	// ByVHost and ByAppID say which shared frontends lead to it.
	ByVHost, ByAppID bool
	// VHosts and Path are the service's own, without those that stay with another app.
	VHosts, Path []string
	// Mapped is set when its vhosts are in the map, and Custom when labels replace its routing rules.
	Mapped, Custom bool
}

// Render combines apps, which must be sorted by id, into a config. If previous
// is given and only tasks have changed since, it replaces just their backends.
//
// An app whose services are Awaited gets empty backends, unless its routes would
// take requests from an app that has tasks.
func (r *Renderer) Render(apps []*App, machine Machine, previous *Config) *Config {
	before := cmp.Or(previous, &Config{})
	machine.Holders = cmp.Or(machine.Holders, noHolders)
	admitted := r.admit(apps, machine.Holders, before)
	fitted, short := r.fit(admitted, before.shortage)
	c := previous.patch(fitted, machine)
	if c == nil {
		c = r.layOut(fitted, machine)
		c.layoutProblems = c.Problems
	}
	c.given, c.admitted, c.shortage = apps, admitted, short
	c.Problems = append(slices.Clip(c.layoutProblems), short.problems...)
	return c
}

// patch swaps the backends that changed, or returns nil if anything else did.
func (c *Config) patch(apps []*App, machine Machine) *Config {
	if c == nil || len(apps) != len(c.apps) || !sameMachine(machine, c.machine) || c.contested && machine.Holders != c.machine.Holders {
		return nil
	}
	patched := *c
	patched.apps, patched.machine = apps, machine
	checksChanged := false
	for i, app := range apps {
		if app == c.apps[i] {
			continue
		}
		if !sameButForTasks(app, c.apps[i]) || c.hasSharers && len(app.parts) < len(app.services) {
			return nil
		}
		for n, p := range app.parts {
			checksChanged = checksChanged || p.checkEntries != c.apps[i].parts[n].checkEntries
			if at, ok := c.backendAt[p.entry]; ok {
				if patched.Document == c.Document {
					patched.Document = &conf.Document{Sections: slices.Clone(c.Document.Sections), Maps: c.Document.Maps}
				}
				copy(patched.Document.Sections[at:], p.backend)
			}
		}
	}
	if checksChanged {
		others := slices.DeleteFunc(slices.Clone(c.Document.Maps), func(m conf.Map) bool { return m.Name == conf.CheckMap })
		patched.Document = &conf.Document{Sections: patched.Document.Sections, Maps: append(others, checkMap(apps))}
	}
	return &patched
}

func sameMachine(a, b Machine) bool {
	return slices.Equal(a.Certs, b.Certs) && a.ACME.equal(b.ACME) && slices.Equal(a.Busy, b.Busy) && maps.Equal(a.Shifts, b.Shifts)
}

func sameButForTasks(a, b *App) bool {
	samePart := func(x, y part) bool {
		// A backend that listens may have been left out, so its index is not known. The layout also adds to it.
		return x.entry == y.entry && !slices.ContainsFunc(x.backend, listens) && slices.EqualFunc(x.backend, y.backend, (*conf.Section).NamedAs)
	}
	return a.fault == nil && b.fault == nil && slices.Equal(a.Problems, b.Problems) &&
		slices.Equal(a.backendNames(), b.backendNames()) && slices.EqualFunc(a.parts, b.parts, samePart)
}
