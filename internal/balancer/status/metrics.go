package status

import (
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/marathonlb/marathon-lb/internal/balancer/inspect"
	"github.com/marathonlb/marathon-lb/internal/balancer/pipeline"
	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/internal/proxy/apply"
	"github.com/marathonlb/marathon-lb/internal/source"
)

type metrics struct {
	tracker         *Tracker
	registry        *prometheus.Registry
	updates         *prometheus.CounterVec
	failures        *prometheus.CounterVec
	delay           *prometheus.HistogramVec
	clusterFailures *prometheus.CounterVec
}

func gauge(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("marathon_lb_"+name, help, labels, nil)
}

var (
	lastSync     = gauge("last_sync_timestamp_seconds", "When Marathon last gave a whole list of apps; 0 before the first.")
	streamUp     = gauge("event_stream_up", "1 while the event stream is open.")
	ready        = gauge("ready", "1 while HAProxy runs a config from Marathon, unless it looks hung or the balancer is stopping.")
	services     = gauge("services", "Services in the running config.")
	excluded     = gauge("excluded_apps", "Apps that an error keeps out of the config.")
	lastGood     = gauge("last_good_apps", "Apps served with their last good labels.")
	held         = gauge("held_removals", "Served apps that a held list from Marathon would remove.")
	problems     = gauge("problems", "Problems by severity.", "severity")
	oldWorkers   = gauge("old_workers", "Workers of HAProxy that a reload has replaced, and that still finish their connections.")
	unreachable  = gauge("app_unreachable", "1 for each exposed app that cannot be reached; absent for the others.", "app")
	backendInfo  = gauge("backend_info", "1 for each backend in the running config, named as in HAProxy's own metrics.", "proxy", "app", "vhosts")
	certProblems = gauge("certificate_problems", "Problems with certificates, such as one that is skipped, not renewed or expired.")
	certExpiry   = gauge("certificate_expiry_timestamp_seconds", "When a certificate of the HTTPS frontend expires.", "path")
)

func newMetrics(tracker *Tracker) *metrics {
	m := &metrics{
		tracker: tracker, registry: prometheus.NewRegistry(),
		updates: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "marathon_lb_updates_total", Help: "Changes that HAProxy has confirmed, by kind."}, []string{"kind"}),
		failures: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "marathon_lb_failures_total", Help: "Failed attempts, by what was attempted."}, []string{"kind"}),
		clusterFailures: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "marathon_lb_cluster_failures_total", Help: "Failed attempts to follow a cluster of --cluster, by what was attempted."}, []string{"cluster", "kind"}),
		delay: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "marathon_lb_event_to_applied_seconds", Help: "Time from hearing of a change until HAProxy confirmed it.",
			Buckets: prometheus.ExponentialBuckets(0.001, 2, 16)}, []string{"kind"}),
	}
	// A series that starts at 0 shows its first increase.
	for _, kind := range []Kind{Runtime, Reload} {
		m.updates.WithLabelValues(string(kind))
		m.delay.WithLabelValues(string(kind))
	}
	for _, topic := range slices.Concat(source.Topics, apply.Topics, []problem.Topic{topicTemplates, TopicState}) {
		m.failures.WithLabelValues(string(topic))
	}
	m.registry.MustRegister(m, m.updates, m.failures, m.clusterFailures, m.delay,
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

// Metrics returns the balancer's own Prometheus metrics.
func (t *Tracker) Metrics() prometheus.Gatherer { return t.metrics.registry }

func (m *metrics) applied(change Change) {
	m.updates.WithLabelValues(string(change.Kind)).Inc()
	if change.Delay > 0 {
		m.delay.WithLabelValues(string(change.Kind)).Observe(change.Delay.Seconds())
	}
}

func (m *metrics) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{lastSync, streamUp, ready, services, excluded, lastGood, held, problems, oldWorkers, unreachable, backendInfo, certProblems, certExpiry, frozen, drained, shareRatio} {
		out <- desc
	}
	for _, desc := range []*prometheus.Desc{clusterUp, clusterLastSync, clusterStreamUp, clusterHeld, clusterServices} {
		out <- desc
	}
}

func (m *metrics) Collect(out chan<- prometheus.Metric) {
	s := m.tracker.Snapshot()
	values := map[*prometheus.Desc]float64{
		lastSync: unixSeconds(s.LastSync), streamUp: one(s.Streaming), ready: one(s.Ready), services: 0, excluded: 0, lastGood: 0,
		certProblems: float64(s.certProblems), held: float64(s.HeldRemovals),
	}
	if s.NoMain { // or their alerts would never end
		delete(values, lastSync)
		delete(values, streamUp)
	}
	collectClusters(out, s)
	if s.Running != nil {
		values[services] = float64(len(s.Running.Config.Routes))
		collectBackends(out, s.Running)
		collectShares(out, s)
	}
	collectOrders(out, s.Orders)
	for _, app := range failingApps(s.watched.problems) {
		out <- prometheus.MustNewConstMetric(unreachable, prometheus.GaugeValue, 1, asLabel(app))
	}
	if s.Build != nil {
		for _, app := range s.Build.Apps {
			values[excluded] += one(app.Excluded)
			values[lastGood] += one(app.LastGood)
		}
	}
	if count, known := m.tracker.oldWorkers(); known {
		values[oldWorkers] = float64(count)
	}
	for desc, value := range values {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value)
	}
	bySeverity := map[problem.Severity]float64{problem.Error: 0, problem.Warning: 0}
	for _, p := range s.Problems {
		bySeverity[p.Severity]++
	}
	for severity, count := range bySeverity {
		out <- prometheus.MustNewConstMetric(problems, prometheus.GaugeValue, count, string(severity))
	}
	seen := map[string]bool{}
	for _, cert := range s.Certs {
		// A path that is not UTF-8 cannot be a label.
		metric, err := prometheus.NewConstMetric(certExpiry, prometheus.GaugeValue, float64(cert.NotAfter.Unix()), cert.Path)
		if err == nil && !cert.NotAfter.IsZero() && !seen[cert.Path] {
			seen[cert.Path] = true
			out <- metric
		}
	}
}

// collectBackends gives each backend one series, since a join in PromQL needs that.
func collectBackends(out chan<- prometheus.Metric, running *pipeline.Result) {
	for s := range inspect.Services(running) {
		if s.InConfig {
			out <- prometheus.MustNewConstMetric(backendInfo, prometheus.GaugeValue, 1, s.Backend, s.App, asLabel(strings.Join(s.VHosts, ",")))
		}
	}
}

func asLabel(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }

func one(is bool) float64 {
	if is {
		return 1
	}
	return 0
}
