package runner

import (
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

type metrics struct {
	registry *prometheus.Registry
	duration prometheus.Histogram
	failures prometheus.Counter
	changes  *prometheus.CounterVec
	leader   prometheus.Gauge
}

func newMetrics(env *Env) *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	registry.MustRegister(&env.watches)
	with := promauto.With(registry)
	with.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "kube_sync_problems", Help: "Mistakes in objects that a user has to fix, and watches that have stopped working.",
	}, func() float64 { return float64(env.problems.count() + env.watches.countStale()) })
	return &metrics{
		registry: registry,
		duration: with.NewHistogram(prometheus.HistogramOpts{
			Name: "kube_sync_reconcile_duration_seconds", Help: "How long passes take.",
		}),
		failures: with.NewCounter(prometheus.CounterOpts{
			Name: "kube_sync_reconcile_failures_total", Help: "Passes that failed and are retried.",
		}),
		changes: with.NewCounterVec(prometheus.CounterOpts{
			Name: "kube_sync_changes_total", Help: "Changes made, by action.",
		}, []string{"action"}),
		leader: with.NewGauge(prometheus.GaugeOpts{
			Name: "kube_sync_leader", Help: "1 while this replica does the work.",
		}),
	}
}

func (e *Env) serve(address string) (stop func(), err error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("--listen: %w", err)
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(e.metrics.registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !e.ready.Load() {
			http.Error(w, "not ready: see the log", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }() // it ends only when closed
	return func() { _ = server.Close() }, nil
}
