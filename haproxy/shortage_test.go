package haproxy

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/marathonlb/marathon-lb/labels"
)

// checkedApp has tasks that HAProxy checks.
func checkedApp(id string, port, tasks int, pairs ...string) labels.App {
	app := sampleApp(id, port, tasks, append(pairs, "STICKY", "true")...)
	for i := range app.Tasks {
		app.Tasks[i].Ports = []int{20000 + i}
	}
	return app
}

func TestDescriptorsAreCountedAsHAProxyDoes(t *testing.T) {
	const server = "  server {serverName} {host}:{port} "
	for name, c := range map[string]struct {
		head   string
		labels []string
		want   cost
	}{
		"a listener":              {want: cost{1, 0, 0}},
		"a check":                 {labels: []string{"BACKEND_SERVER_OPTIONS", server + "check cookie c check"}, want: cost{1, 3, 1}},
		"with its own port":       {labels: []string{"BACKEND_SERVER_OPTIONS", server + "check port 1"}, want: cost{1, 6, 2}},
		"and an agent":            {labels: []string{"BACKEND_SERVER_OPTIONS", server + "check agent-check agent-port 1"}, want: cost{1, 9, 3}},
		"checks from the head":    {head: "defaults\n  default-server check\n", want: cost{1, 3, 1}},
		"or from the backend":     {labels: []string{"BACKEND_HEAD", "  default-server check"}, want: cost{1, 3, 1}},
		"servers of no task":      {labels: []string{"BACKEND_HEAD", "  server b :1 check backup\n  server-template t 3-7 :1 check"}, want: cost{7, 0, 0}},
		"lists and ranges":        {labels: []string{"FRONTEND_HEAD", "  bind :100-199,abns@x"}, want: cost{102, 0, 0}},
		"a socket for each group": {head: "global\n  nbthread 4\n  thread-groups 2\n", want: cost{2, 0, 0}},
		"or each thread":          {labels: []string{"BIND_OPTIONS", "shards by-thread"}, want: cost{8, 0, 0}},
	} {
		r := rendererWith(t, Options{DescriptorLimit: 1024, CPUs: 8}, "HEAD", c.head)
		if got := r.App(servicesOf(sampleApp("/a", 10000, 3, c.labels...)), nil).cost; got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestLargestAppsBearAShortage(t *testing.T) {
	tasks := func(n int) cost { return cost{1, n, 1} }
	for name, c := range map[string]struct {
		costs []cost
		room  int
		want  []int
	}{
		"one large app":         {[]cost{tasks(3), tasks(100), {fixed: 1}}, 50, []int{4, 45, 1}},
		"two share alike":       {[]cost{tasks(60), tasks(100), tasks(1)}, 51, []int{25, 24, 2}},
		"the last get nothing":  {[]cost{tasks(3), tasks(3), tasks(3)}, 5, []int{2, 2, 0}},
		"many listeners":        {[]cost{{fixed: 45}, tasks(9), tasks(9)}, 50, []int{0, 10, 10}},
		"only whole tasks":      {[]cost{{3, 30, 3}}, 11, []int{9}},
		"no room, even for one": {[]cost{tasks(1)}, -5, []int{0}},
	} {
		var apps []*App
		for _, cost := range c.costs {
			apps = append(apps, &App{cost: cost, services: make([]labels.MarathonService, 1)})
		}
		if got := shares(apps, c.room); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestShortageChangesOnlyServersAndForgetsItsPast(t *testing.T) {
	r, random := rendererWith(t, Options{DescriptorLimit: 512}), rand.New(rand.NewPCG(1, 1))
	room, apps, short := r.budget.room(512), make([]*App, 5), 0
	render := func(i, tasks int) {
		apps[i] = r.App(servicesOf(checkedApp(fmt.Sprint("/app", i), 10000+i, tasks)), apps[i])
	}
	for i := range apps {
		render(i, 1)
	}
	config := r.Render(slices.Clone(apps), Machine{}, nil)
	for step := range 100 {
		before, wanted := config, len(apps)
		render(random.IntN(len(apps)), 1+random.IntN(100))
		for _, app := range apps {
			wanted += len(app.services[0].Servers)
		}
		config, short = r.Render(slices.Clone(apps), Machine{}, before), short+one(wanted > room)
		text := printed(config)
		if fresh := printed(r.Render(apps, Machine{}, nil)); text != fresh {
			t.Fatalf("step %d gave\n%s\nand afresh\n%s", step, text, fresh)
		}
		if used := len(apps) + strings.Count(text, " check "); used != min(wanted, room) || (len(config.Problems) > 0) != (wanted > room) {
			t.Fatalf("step %d uses %d of %d for %d, with the problems %v", step, used, room, wanted, config.Problems)
		}
		for i, s := range config.Document.Sections {
			if s != before.Document.Sections[i] && s.Kind != "backend" {
				t.Fatalf("step %d replaced %s %s", step, s.Kind, s.Name)
			}
		}
	}
	if short < 10 || short > 90 {
		t.Errorf("%d steps were short of descriptors", short)
	}
}

func TestDrainingTasksAreCutFirst(t *testing.T) {
	app := checkedApp("/a", 10000, 400)
	for i := range 200 {
		app.Tasks[i].Draining = true
	}
	text := printed(configOf(rendererWith(t, Options{DescriptorLimit: 512}), app))
	if all, draining := strings.Count(text, " check "), strings.Count(text, " disabled"); all == 400 || all-draining != 200 {
		t.Errorf("%d servers, of which %d drain", all, draining)
	}
}
