package bench

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
)

// staging is how long a new app's first task takes to start.
const staging = 6 * time.Second

func middle[T cmp.Ordered](values []T) T {
	slices.Sort(values)
	return values[len(values)/2]
}

// median measures several times, each time with an idle proxy.
func (p *proxy) median(measure func(sample int) time.Duration) time.Duration {
	times := make([]time.Duration, p.samples)
	for i := range times {
		p.awaitIdle()
		times[i] = measure(i)
	}
	return middle(times)
}

// toTraffic makes a change in Marathon, and returns how long it was until the
// first of a run of answers that all show it. Requests are spaced by a fiftieth
// of the time so far, so that they take little from the proxy.
func (p *proxy) toTraffic(id string, change func() error, run int, shows func(rig.Response) bool) time.Duration {
	request, start := p.HTTP(rig.VHost(id), "/"), time.Now()
	rig.Must(p.b, change())
	var first time.Duration
	for seen := 0; seen < run; {
		response, err := request.Do()
		elapsed := time.Since(start)
		switch {
		case elapsed > time.Minute:
			p.b.Fatalf("the change to %s has not reached traffic: status %d, %v", id, response.Status, err)
		case err != nil || !shows(response):
			seen = 0
			time.Sleep(elapsed / 50)
		default:
			if seen++; seen == 1 {
				first = elapsed
			}
		}
	}
	return first
}

// notFrom accepts an answer from any task but these.
func notFrom(tasks ...marathonsim.Task) func(rig.Response) bool {
	return func(r rig.Response) bool {
		return r.Status == http.StatusOK && !slices.ContainsFunc(tasks, func(t marathonsim.Task) bool { return t.ID == r.Echo.TaskID })
	}
}

func from(id string) func(rig.Response) bool {
	return func(r rig.Response) bool { return r.Echo.AppID == id }
}

func (p *proxy) taskAdded(int) time.Duration {
	old := p.sim.Tasks(probe)
	return p.toTraffic(probe, func() error { return p.sim.Scale(probe, len(old)+1) }, 1, notFrom(old...))
}

// taskKilled lets the dying task go on answering, so that no retry can hide a request that reaches it.
func (p *proxy) taskKilled(int) time.Duration {
	tasks := p.sim.Tasks(probe)
	took := p.toTraffic(probe, func() error { return p.sim.KillAndScale(tasks[0].ID) }, 3*len(tasks), notFrom(tasks[0]))
	rig.Must(p.b, p.sim.EndGrace(tasks[0].ID))
	return took
}

func stagedApp(sample int) string { return fmt.Sprintf("/staged-%d", sample) }

func (p *proxy) firstTask(sample int) time.Duration {
	app := route{id: stagedApp(sample)}.app()
	app.Instances, app.Behaviour.ManualStart = 1, true
	rig.Must(p.b, p.sim.Deploy(app))
	time.Sleep(staging)
	info, _ := p.sim.Info(app.ID)
	return p.toTraffic(app.ID, func() error { return p.sim.StartTask(info.Tasks[0].ID) }, 1, from(app.ID))
}

// appDeleted deletes an app that firstTask has made. Its task goes on answering, as in taskKilled.
func (p *proxy) appDeleted(sample int) time.Duration {
	id := stagedApp(sample)
	task := p.sim.Tasks(id)[0]
	took := p.toTraffic(id, func() error { return p.sim.Delete(id) }, 3, func(r rig.Response) bool { return r.Echo.AppID != id })
	rig.Must(p.b, p.sim.EndGrace(task.ID))
	return took
}

func (p *proxy) newApp(sample int) time.Duration {
	app := route{id: fmt.Sprintf("/new-%d", sample)}.app()
	return p.toTraffic(app.ID, func() error { return p.sim.Deploy(app) }, 1, from(app.ID))
}

// bytesReadForRestarts crashes tasks of served apps, which Marathon replaces. It counts
// for as long as that lasts, or until the proxy has fetched the list that it puts off.
func (p *proxy) bytesReadForRestarts() float64 {
	const restarts, gap = 40, 500 * time.Millisecond
	p.awaitIdle()
	start, before := time.Now(), p.sim.BytesSent()
	for i := range restarts {
		time.Sleep(time.Until(start.Add(time.Duration(i) * gap)))
		rig.Must(p.b, p.sim.Crash(p.sim.Tasks(filler(i % p.fillers).id)[0].ID))
	}
	time.Sleep(time.Until(start.Add(max(restarts*gap, p.putsListOff))))
	return float64(p.sim.BytesSent() - before)
}
