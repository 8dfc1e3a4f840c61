package loop

import (
	"net/netip"
	"slices"
	"strings"
	"sync"

	"github.com/marathonlb/marathon-lb/internal/appid"
	"github.com/marathonlb/marathon-lb/internal/balancer/pipeline"
	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/proxy/plan"
	"github.com/marathonlb/marathon-lb/labels"
)

// fatesIn tells what has become of the task behind a running server. It goes by names
// and addresses, since a config that was read from disk shows nothing else.
func fatesIn(build *pipeline.Result) plan.FateOf {
	// Two ids can give one name, such as /a/b and /a_b.
	tasksByApp := sync.OnceValue(func() map[string][]labels.Task {
		tasks := make(map[string][]labels.Task, len(build.Apps))
		for _, app := range build.Apps {
			name := appid.Flat(app.Definition.ID)
			tasks[name] = append(tasks[name], app.Tasks...)
		}
		return tasks
	})
	return func(backend string, server conf.Server) plan.Fate {
		at, isIP := server.AddrPort()
		if !isIP || !strings.Contains(server.Name, labels.ServerName(at.Addr().String(), at)) {
			return plan.Alive // a template's own server, not a task
		}
		return fateAt(at, tasksByApp()[pipeline.AppPart(backend)])
	}
}

func fateAt(at netip.AddrPort, tasks []labels.Task) plan.Fate {
	isIn := func(task labels.Task) bool { return task.Why() == "" }
	fate := plan.Dead
	for _, task := range tasks {
		switch {
		case task.Addr != at.Addr() || !slices.Contains(task.Ports, int(at.Port())):
		case isIn(task):
			return plan.Alive
		case slices.ContainsFunc(tasks, isIn):
			fate = plan.Dying
		}
	}
	return fate
}
