package bench

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
)

const samples = 5

// median measures several times, each time with an idle proxy.
func (p *proxy) median(measure func(sample int) time.Duration) time.Duration {
	times := make([]time.Duration, samples)
	for i := range times {
		p.awaitIdle()
		times[i] = measure(i)
	}
	slices.Sort(times)
	return times[samples/2]
}

// toTraffic makes a change in Marathon, and returns how long it was until the
// first of a run of answers that all show it. Requests are spaced by a fiftieth
// of the time so far, so that they take little from the proxy.
func (p *proxy) toTraffic(id string, change func() error, run int, shows func(marathonsim.Echo) bool) time.Duration {
	request, start := p.HTTP(rig.VHost(id), "/"), time.Now()
	rig.Must(p.b, change())
	var first time.Duration
	for seen := 0; seen < run; {
		response, err := request.Do()
		elapsed := time.Since(start)
		switch {
		case elapsed > time.Minute:
			p.b.Fatalf("the change to %s has not reached traffic: status %d, %v", id, response.Status, err)
		case err != nil || response.Status != http.StatusOK || !shows(response.Echo):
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

func (p *proxy) taskAdded(int) time.Duration {
	old := p.sim.Tasks(probe)
	return p.toTraffic(probe, func() error { return p.sim.Scale(probe, len(old)+1) }, 1, func(e marathonsim.Echo) bool {
		return !slices.ContainsFunc(old, func(t marathonsim.Task) bool { return t.ID == e.TaskID })
	})
}

// taskKilled lets the dying task go on answering, so that no retry can hide a request that reaches it.
func (p *proxy) taskKilled(int) time.Duration {
	tasks := p.sim.Tasks(probe)
	victim := tasks[0].ID
	took := p.toTraffic(probe, func() error { return p.sim.KillAndScale(victim) }, 3*len(tasks),
		func(e marathonsim.Echo) bool { return e.TaskID != victim })
	rig.Must(p.b, p.sim.EndGrace(victim))
	return took
}

func (p *proxy) newApp(sample int) time.Duration {
	id := fmt.Sprintf("/new-%d", sample)
	return p.toTraffic(id, func() error { return p.sim.Deploy(app(id)) }, 1, func(e marathonsim.Echo) bool { return e.AppID == id })
}

// resync returns the time from SIGHUP until the whole list has been fetched and taken in.
func (p *proxy) resync(int) time.Duration {
	const lastSync = "marathon_lb_last_sync_timestamp_seconds"
	start := time.Now()
	p.Signal(syscall.SIGHUP)
	at := p.AwaitMetric(lastSync, func(at float64) bool { return at > float64(start.UnixMilli())/1000 })
	return time.UnixMilli(int64(at * 1000)).Sub(start)
}

// requestsPerSecond loads the vhost whose rule comes last.
func (p *proxy) requestsPerSecond() string {
	const clients, length = 16, 3 * time.Second
	p.awaitIdle()
	request, err := http.NewRequestWithContext(p.b.Context(), http.MethodGet, p.HTTP("", "/").URL, nil)
	rig.Must(p.b, err)
	request.Host = rig.VHost(probe)
	transport := &http.Transport{MaxIdleConnsPerHost: clients}
	defer transport.CloseIdleConnections()
	var (
		answered atomic.Int64
		running  sync.WaitGroup
	)
	end := time.Now().Add(length)
	for range clients {
		running.Go(func() {
			for time.Now().Before(end) {
				if response, err := transport.RoundTrip(request); err == nil {
					_, err = io.Copy(io.Discard, response.Body)
					if response.Body.Close(); err == nil && response.StatusCode == http.StatusOK {
						answered.Add(1)
					}
				}
			}
		})
	}
	running.Wait()
	return fmt.Sprintf("%.0f", float64(answered.Load())/length.Seconds())
}
