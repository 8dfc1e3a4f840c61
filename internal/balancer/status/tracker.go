// Package status is where the balancer's goroutines post what they know, for
// the log, the status page and the metrics to read.
package status

import (
	"slices"
	"sync"

	"github.com/sirupsen/logrus"

	"github.com/marathonlb/marathon-lb/internal/balancer/orders"
	"github.com/marathonlb/marathon-lb/internal/balancer/pipeline"
	"github.com/marathonlb/marathon-lb/internal/certs"
	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/internal/proxy/apply"
)

// A Snapshot is the balancer's state at one moment. Nothing in it changes afterwards.
type Snapshot struct {
	// Cluster is the main one, and Others are those of --cluster.
	Cluster
	Others []Cluster
	// NoMain is set under --no-marathon.
	NoMain bool
	// Ready is set while HAProxy runs a config from Marathon, unless it looks hung or we are stopping.
	Ready       bool
	WhyNotReady string
	// Build is the latest one, or nil before the first. It is what we want HAProxy to run.
	Build *pipeline.Result
	// Running is the build whose routes HAProxy runs, or nil before the first.
	Running *pipeline.Result
	// Document is the very config that HAProxy runs, or nil. Its servers follow Build
	// where that takes no reload. Before the first build it is the last good config.
	Document *conf.Document
	// Waiting says why HAProxy does not run Build, and is empty if it does.
	Waiting string
	// Servers are those that HAProxy had when it was last asked, or nil if it does not tell.
	Servers Servers
	// Problems are those of the build, of unreachable apps and of the balancer itself, errors first.
	Problems []problem.Problem
	// Changes are the most recent ones, oldest first.
	Changes []Change
	Certs   []certs.Cert
	Orders  orders.Summary

	certProblems int
	watched      *findings
}

// A Tracker holds the balancer's state, and logs each problem once. It is the monitor
// of the loop and of the applier. It is safe for concurrent use.
type Tracker struct {
	*failures
	log       logrus.FieldLogger
	metrics   *metrics
	onServing func()

	mu                          sync.Mutex
	sources                     []*Source
	build, applied              *pipeline.Result
	outcome                     apply.Result // of the last attempt
	watched                     *findings
	certs                       []certs.Cert
	orders                      orders.Summary
	buildProblems, certProblems problemList
	changes                     []Change
	haproxy                     HAProxy // may be nil
	document                    func() *conf.Document
	haproxyDown, stopping       bool
}

// NewTracker returns an empty tracker. It calls onServing, if that is not nil, when HAProxy first serves.
func NewTracker(log logrus.FieldLogger, onServing func()) *Tracker {
	if onServing == nil {
		onServing = func() {}
	}
	t := &Tracker{log: log, onServing: sync.OnceFunc(onServing), watched: &findings{}, document: func() *conf.Document { return nil }}
	t.metrics = newMetrics(t)
	t.failures = newFailures(log, t.metrics.failures)
	return t
}

// Snapshot returns the present state.
func (t *Tracker) Snapshot() Snapshot {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := Snapshot{
		WhyNotReady: t.whyNotReady(), Build: t.build, Changes: t.changes, Certs: t.certs, Orders: t.orders,
		Document: t.document(), Servers: t.watched.servers, watched: t.watched, certProblems: len(t.certProblems.now),
		Problems: slices.Concat(t.buildProblems.now, t.certProblems.now, t.watched.problems, t.problems()),
	}
	s.Running, s.Waiting = t.running(s.Document)
	s.Ready = s.WhyNotReady == ""
	for i, source := range t.sources {
		source.addTo(&s, i == 0)
	}
	s.Problems = problem.Sorted(s.Problems)
	return s
}

// SetServing notes that HAProxy has started or died. The last good config counts as
// serving: a service manager that waited for Marathon would end us during its outage.
func (t *Tracker) SetServing(up bool) {
	t.mu.Lock()
	t.haproxyDown = !up
	t.mu.Unlock()
	if up {
		t.onServing()
	}
}

// SetBuild posts a build, and logs the problems that are new.
func (t *Tracker) SetBuild(result *pipeline.Result) {
	problems := result.Problems()
	t.mu.Lock()
	defer t.mu.Unlock()
	if notice := result.Config.Notice; notice != "" && (t.build == nil || t.build.Config.Notice != notice) {
		t.log.Warn(notice)
	}
	t.build = result
	t.buildProblems.replace(problems, t.log)
}

// SetCerts posts the certificates, and logs the problems that are new.
func (t *Tracker) SetCerts(set certs.Set) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.certs = set.Certs
	t.certProblems.replace(set.Problems, t.log)
}
