package status

import (
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/marathonlb/marathon-lb/internal/appid"
	"github.com/marathonlb/marathon-lb/internal/marathonapi"
	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/internal/source"
)

// A Cluster is how one source is doing.
type Cluster struct {
	// Name is empty for the main cluster.
	Name string
	// Marathon is the host in use.
	Marathon string
	// Up is set if the last fetch of the apps has succeeded.
	Up        bool
	Streaming bool
	// LastSync is when a whole list was last accepted.
	LastSync time.Time
	// HeldRemovals counts the served apps that a held list would remove.
	HeldRemovals int
}

// A Source is the monitor of one source. Each has its own errors, so that one
// cluster's recovery cannot hide another's failure.
type Source struct {
	errors *failures
	name   string

	mu      sync.Mutex
	cluster Cluster
}

// AddSource returns the monitor for the source of one more cluster.
func (t *Tracker) AddSource(name string) *Source {
	counter := t.metrics.failures
	if name != "" {
		counter = t.metrics.clusterFailures.MustCurryWith(prometheus.Labels{"cluster": name})
		for _, topic := range source.Topics {
			counter.WithLabelValues(string(topic))
		}
	}
	s := &Source{errors: newFailures(t.log, counter), name: name, cluster: Cluster{Name: name}}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sources = append(t.sources, s)
	return s
}

// SetError counts a failure, and shows it as a problem until ClearError.
func (s *Source) SetError(topic problem.Topic, message string) {
	s.errors.SetError(topic, marathonapi.AboutCluster(s.name, message))
	if topic == source.TopicApps {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.cluster.Up = false
	}
}

// ClearError ends a topic's failure.
func (s *Source) ClearError(topic problem.Topic, message string) {
	s.errors.ClearError(topic, marathonapi.AboutCluster(s.name, message))
}

// Synced notes a whole list from a Marathon host.
func (s *Source) Synced(host string, at time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cluster.Marathon, s.cluster.LastSync, s.cluster.Up = host, at, true
}

// SetStreaming notes whether the event stream is open.
func (s *Source) SetStreaming(open bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cluster.Streaming = open
}

// SetHeldRemovals notes how many served apps the source's held lists would remove.
func (s *Source) SetHeldRemovals(apps int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cluster.HeldRemovals = apps
}

func (s *Source) addTo(all *Snapshot, first bool) {
	all.Problems = append(all.Problems, s.errors.problems()...)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.name == "" {
		all.Cluster = s.cluster
	} else {
		all.NoMain = all.NoMain || first
		all.Others = append(all.Others, s.cluster)
	}
}

// The main cluster keeps its series without a label, on which alerts and joins rely.
var (
	clusterUp       = gauge("cluster_up", "1 while a cluster of --cluster answers.", "cluster")
	clusterLastSync = gauge("cluster_last_sync_timestamp_seconds", "When a cluster of --cluster last gave a whole list of apps; 0 before the first.", "cluster")
	clusterStreamUp = gauge("cluster_event_stream_up", "1 while the event stream of a cluster of --cluster is open.", "cluster")
	clusterHeld     = gauge("cluster_held_removals", "Served apps that a held list from a cluster of --cluster would remove.", "cluster")
	clusterServices = gauge("cluster_services", "Services of a cluster of --cluster in the running config.", "cluster")
)

func collectClusters(out chan<- prometheus.Metric, s Snapshot) {
	services := map[string]float64{}
	if s.Running != nil && len(s.Others) > 0 {
		for _, route := range s.Running.Config.Routes {
			services[appid.Cluster(route.AppID)]++
		}
	}
	for _, c := range s.Others {
		for desc, value := range map[*prometheus.Desc]float64{
			clusterUp: one(c.Up), clusterLastSync: unixSeconds(c.LastSync), clusterStreamUp: one(c.Streaming),
			clusterHeld: float64(c.HeldRemovals), clusterServices: services[c.Name],
		} {
			out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, c.Name)
		}
	}
}

func unixSeconds(t time.Time) float64 {
	if t.IsZero() {
		return 0
	}
	return float64(t.UnixMilli()) / 1000
}
