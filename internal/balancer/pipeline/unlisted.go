package pipeline

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/appid"
	"github.com/marathonlb/marathon-lb/labels"
)

// AppPart returns a backend's name without its port. That is all that a config on disk tells of an app.
func AppPart(backend string) string { return backend[:max(0, strings.LastIndexByte(backend, '_'))] }

func appPartOf(app *labels.App) string {
	return appid.Flat(cmp.Or(GroupOf(app.Definition), app.Definition.ID))
}

// owners returns the apps whose backends have a server at one of a task's addresses.
func (e Inherited) owners(task labels.Task) (names []string) {
	for _, port := range task.Ports {
		names = append(names, e.servers[netip.AddrPortFrom(task.Addr, uint16(port))]...)
	}
	return names
}

// Serves reports whether the config has a server for an app's task.
func (e Inherited) Serves(app *labels.App, task labels.Task) bool {
	return slices.Contains(e.owners(task), appPartOf(app))
}

// Unlisted counts the cluster's apps that the config serves, and those of them that have no task among
// apps. It counts none if a task has the address of another app's server: such a config
// sends requests to the wrong app, which is worse than what keeping it could prevent.
func (e Inherited) Unlisted(apps []*labels.App) (unlisted, served int) {
	listed := map[string]bool{}
	for _, names := range e.servers {
		for _, name := range names {
			if appid.Cluster(name) == e.cluster {
				listed[name] = false
			}
		}
	}
	unlisted = len(listed)
	for _, app := range apps {
		name := appPartOf(app)
		if already, inConfig := listed[name]; inConfig && !already && len(app.Tasks) > 0 {
			listed[name] = true
			unlisted--
		}
		for _, task := range app.Tasks {
			if owners := e.owners(task); len(owners) > 0 && !slices.Contains(owners, name) {
				return 0, len(listed)
			}
		}
	}
	return unlisted, len(listed)
}
