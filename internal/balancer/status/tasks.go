package status

import (
	"cmp"
	"maps"
	"slices"

	"github.com/marathonlb/marathon-lb/internal/balancer/inspect"
	"github.com/marathonlb/marathon-lb/internal/conf"
)

// A Task has the state that the running config gives it, and HAProxy's verdict.
type Task struct {
	inspect.Task
	// Pending is set if the next reload will change its state.
	Pending bool    `json:"pending"`
	HAProxy Verdict `json:"haproxy"`
}

const (
	outWaiting     = "it waits for a reload"
	outNotInConfig = "the service is not in the config"
)

// tasks returns the tasks of a service as it runs. Earlier ones lend their ids to servers that are still there.
func (v *view) tasks(s *Service, wanted inspect.Service, earlier []inspect.Task) []Task {
	tasks := make([]Task, len(wanted.Tasks))
	for i, task := range wanted.Tasks {
		if tasks[i].Task = task; !wanted.InConfig && task.State != inspect.Out {
			tasks[i].State, tasks[i].Reason = inspect.Out, outNotInConfig
		}
	}
	var running, next *conf.Section
	if s.InConfig {
		running = v.runningBackends[s.Backend]
	}
	if wanted.InConfig {
		next = v.wantedBackends[wanted.Backend]
	}
	if running != next {
		tasks = asRunning(tasks, serversByAddress(running), serversByAddress(next), earlier)
	}
	if s.InConfig {
		verdicts := v.Servers.verdicts(s.Backend)
		for i := range tasks { // those in service come first, and an address has one verdict to give
			tasks[i].HAProxy = verdicts[tasks[i].Address]
			delete(verdicts, tasks[i].Address)
		}
	}
	return tasks
}

// asRunning corrects the tasks of a wanted backend where the running one has other servers.
func asRunning(tasks []Task, running, wanted map[string]conf.Server, earlier []inspect.Task) []Task {
	for i := range tasks {
		task := &tasks[i]
		now, next := stateIn(running, task.Address), stateIn(wanted, task.Address)
		switch {
		case now == inspect.In && next != inspect.In:
			task.State, task.Reason, task.Pending = now, "", true
		case now != inspect.In && task.State == inspect.In && next == inspect.In:
			task.State, task.Reason, task.Pending = inspect.Out, outWaiting, true
		case now == inspect.Out && task.State == inspect.Draining:
			task.State = now
		}
		if task.State != inspect.Out {
			delete(running, task.Address)
		}
	}
	earlierIDs := idsByAddress(earlier)
	for _, address := range slices.Sorted(maps.Keys(running)) {
		if stateIn(running, address) == inspect.In && stateIn(wanted, address) != inspect.In {
			id := cmp.Or(earlierIDs[address], running[address].Name)
			tasks = append(tasks, Task{Task: inspect.Task{ID: id, Address: address, State: inspect.In}, Pending: true})
		}
	}
	return tasks
}

func stateIn(servers map[string]conf.Server, address string) inspect.TaskState {
	switch server, ok := servers[address]; {
	case !ok:
		return inspect.Out
	case server.Drained:
		return inspect.Draining
	}
	return inspect.In
}

// idsByAddress gives each address the id of its first task.
func idsByAddress(tasks []inspect.Task) map[string]string {
	ids := make(map[string]string, len(tasks))
	for _, task := range slices.Backward(tasks) {
		ids[task.Address] = task.ID
	}
	return ids
}

func serversByAddress(section *conf.Section) map[string]conf.Server {
	servers := map[string]conf.Server{}
	for _, server := range readBackend(section).Servers {
		servers[server.Address] = server
	}
	return servers
}

func readBackend(section *conf.Section) conf.Backend {
	if section == nil {
		return conf.Backend{}
	}
	return new(conf.BackendReader).Read(section)
}
