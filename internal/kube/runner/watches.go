package runner

import (
	"context"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/marathonlb/marathon-lb/internal/kube/cluster"
)

var watchUp = prometheus.NewDesc("kube_sync_watch_up", "1 while a watch has listed its objects and follows their changes.",
	[]string{"resource", "namespace", "selector"}, nil)

// watches are the informers that run now. They are a prometheus.Collector.
type watches struct {
	mu      sync.Mutex
	running map[cluster.Informer]struct{}
}

// Start runs informers until the context ends or stop is called, and shows their
// health in the metrics meanwhile. It does not wait for them to end, since one that
// cannot reach the API server first sleeps through its backoff.
func (e *Env) Start(ctx context.Context, informers ...cluster.Informer) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	for _, informer := range informers {
		e.watches.add(informer)
		context.AfterFunc(ctx, func() { e.watches.remove(informer) })
		go informer.Run(ctx, e.Log)
	}
	return cancel
}

func (w *watches) add(informer cluster.Informer) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.running == nil {
		w.running = map[cluster.Informer]struct{}{}
	}
	w.running[informer] = struct{}{}
}

func (w *watches) remove(informer cluster.Informer) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.running, informer)
}

// states returns the worst state of the informers of each subject.
func (w *watches) states() map[cluster.Subject]cluster.State {
	w.mu.Lock()
	defer w.mu.Unlock()
	states := map[cluster.Subject]cluster.State{}
	for informer := range w.running {
		states[informer.Subject()] = max(states[informer.Subject()], informer.State())
	}
	return states
}

func (w *watches) countStale() (n int) {
	for _, state := range w.states() {
		if state == cluster.Stale {
			n++
		}
	}
	return n
}

func (w *watches) Describe(descriptions chan<- *prometheus.Desc) { descriptions <- watchUp }

func (w *watches) Collect(metrics chan<- prometheus.Metric) {
	for subject, state := range w.states() {
		up := 0.0
		if state == cluster.Current {
			up = 1
		}
		metrics <- prometheus.MustNewConstMetric(watchUp, prometheus.GaugeValue, up, subject.Resource, subject.Namespace, subject.Selector())
	}
}
