package haproxy

import (
	"cmp"
	"fmt"
	"slices"
	"sort"

	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/labels"
)

// A shortage is what the apps have lost to the descriptor limit. It is usually empty.
type shortage struct {
	cuts map[*App]cut
	// servers holds what is left of each service that has lost some.
	servers  map[*labels.MarathonService][]labels.Server
	problems []problem.Problem
}

// A cut is an app with only some of its tasks. With none, it is out of the config.
type cut struct {
	app   *App
	tasks int
}

// Servers returns the service's servers, without those that the descriptor limit keeps out.
func (c *Config) Servers(service *labels.MarathonService) []labels.Server {
	if servers, ok := c.shortage.servers[service]; ok {
		return servers
	}
	return service.Servers
}

// fit returns the apps with no more listeners and health checks than the limit
// has room for. It reuses the earlier cuts that still hold.
func (r *Renderer) fit(apps []*App, earlier shortage) ([]*App, shortage) {
	total, room := 0, r.budget.room(r.budget.limit)
	for _, app := range apps {
		total += app.cost.whole()
	}
	if total == 0 || total <= room {
		return apps, shortage{}
	}
	fitted, short := slices.Clone(apps), shortage{cuts: map[*App]cut{}, servers: map[*labels.MarathonService][]labels.Server{}}
	fix := fmt.Sprintf("because HAProxy lacks file descriptors for listeners and health checks; raise the limit from %d to %d with %s",
		r.budget.limit, r.budget.limitFor(total), r.budget.raiseWith)
	for i, share := range shares(apps, room) {
		app := apps[i]
		if share == app.cost.whole() {
			continue
		}
		c, ok := earlier.cuts[app]
		if tasks := app.cost.tasksWithin(share); !ok || c.tasks != tasks {
			c = cut{r.withTasks(app, tasks), tasks}
		}
		fitted[i] = c.app
		short.add(app, c, fix)
	}
	return fitted, short
}

func (s *shortage) add(app *App, c cut, fix string) {
	s.cuts[app] = c
	most := 0
	for i := range app.services {
		most = max(most, len(app.services[i].Servers))
		s.servers[&app.services[i]] = c.app.services[i].Servers
	}
	switch {
	case most == 0: // it has lost no traffic
	case c.tasks == 0:
		s.problems = append(s.problems, problem.Fail(app.id(), "", "the app is left out, "+fix))
	case c.tasks < most:
		s.problems = append(s.problems, problem.Warn(app.id(), "", fmt.Sprintf("only %d of its %d tasks are served, %s", c.tasks, most, fix)))
	}
}

// shares divides the room. Each app gets what it needs up to a ceiling that is the
// same for all, so the largest apps bear the shortage. What is left under the next
// higher ceiling goes to those that have tasks, and then to the oldest.
func shares(apps []*App, room int) []int {
	ceiling := sort.Search(room, func(below int) bool {
		total := 0
		for _, app := range apps {
			total += app.cost.within(below + 1)
		}
		return total > room
	})
	shares := make([]int, len(apps))
	var wanting []int
	for i, app := range apps {
		shares[i] = app.cost.within(ceiling)
		room -= shares[i]
		if app.cost.within(ceiling+1) > shares[i] {
			wanting = append(wanting, i)
		}
	}
	slices.SortStableFunc(wanting, func(i, j int) int {
		return cmp.Or(cmp.Compare(one(apps[i].awaited), one(apps[j].awaited)), apps[i].configuredAt().Compare(apps[j].configuredAt()))
	})
	for _, i := range wanting {
		if more := apps[i].cost.within(ceiling+1) - shares[i]; more <= room {
			shares[i], room = shares[i]+more, room-more
		}
	}
	return shares
}

func one(is bool) int {
	if is {
		return 1
	}
	return 0
}

func (c cost) whole() int { return c.fixed + c.checks }

// within returns what the app takes under a ceiling. That is nothing, unless one task fits.
func (c cost) within(ceiling int) int {
	if c.whole() <= ceiling {
		return c.whole()
	}
	if tasks := c.tasksWithin(ceiling); tasks > 0 {
		return c.fixed + tasks*c.perTask
	}
	return 0
}

// tasksWithin takes less than the whole cost.
func (c cost) tasksWithin(descriptors int) int {
	if c.perTask == 0 {
		return 0
	}
	return max(0, descriptors-c.fixed) / c.perTask
}

// withTasks renders an app with at most that many servers for each service. Ids
// choose them: those are spread over the agents, and stay while other tasks change.
func (r *Renderer) withTasks(app *App, tasks int) *App {
	services := slices.Clone(app.services)
	for i := range services {
		s := &services[i]
		ranked := slices.SortedFunc(slices.Values(s.Servers), byUse)
		s.Servers = slices.DeleteFunc(slices.Clone(s.Servers), func(server labels.Server) bool {
			return tasks < len(ranked) && byUse(server, ranked[tasks]) >= 0
		})
	}
	if tasks == 0 {
		return &App{services: services}
	}
	return r.App(services, app)
}

func byUse(a, b labels.Server) int {
	return cmp.Or(cmp.Compare(one(a.Draining), one(b.Draining)), cmp.Compare(a.ID, b.ID))
}
