// Package status is where the balancer's goroutines post what they know, for
// the log, the status page and the metrics to read.
package status

import (
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/marathonlb/marathon-lb/internal/balancer/pipeline"
	"github.com/marathonlb/marathon-lb/internal/certs"
	"github.com/marathonlb/marathon-lb/internal/problem"
)

// A Snapshot is the balancer's state at one moment. Nothing in it changes afterwards.
type Snapshot struct {
	// Marathon is the host in use.
	Marathon  string
	Streaming bool
	// LastSync is when Marathon last gave a whole list that we believed.
	LastSync time.Time
	// Ready is set while HAProxy runs a config from Marathon.
	Ready bool
	// Build is the latest one, or nil before the first.
	Build *pipeline.Result
	// Problems are those of the build and of the balancer itself, errors first.
	Problems []problem.Problem
	// Changes are the most recent ones, oldest first.
	Changes []Change
	Certs   []certs.Cert
}

// A Kind is the way in which a change reached HAProxy.
type Kind string

// The kinds of change.
const (
	Runtime Kind = "runtime"
	Reload  Kind = "reload"
)

// A Change is one update that HAProxy has confirmed.
type Change struct {
	At   time.Time
	Kind Kind
	// Reason says why a reload was needed, or which servers changed.
	Reason string
	// Delay is the time since we heard of the change, or 0 where it had no such cause.
	Delay time.Duration
}

// A Topic is a part of the balancer that can fail.
type Topic string

// The topics of trouble.
const (
	FetchApps Topic = "fetch_apps"
	FetchPods Topic = "fetch_pods"
	Stream    Topic = "stream"
	DNS       Topic = "dns"
	Validate  Topic = "validate"
	Write     Topic = "write"
	Reloading Topic = "reload"
	Process   Topic = "haproxy"
	Drift     Topic = "drift"
)

var topics = []Topic{FetchApps, FetchPods, Stream, DNS, Validate, Write, Reloading, Process, Drift}

const keptChanges = 100

// A Board holds the balancer's state, and logs each problem once. It is safe for concurrent use.
type Board struct {
	log     logrus.FieldLogger
	metrics *metrics
	onReady func()

	mu                          sync.Mutex
	now                         Snapshot
	buildProblems, certProblems []problem.Problem
	troubles                    map[Topic][]string
}

// NewBoard returns an empty board. It calls onReady, if that is not nil, when HAProxy first serves.
func NewBoard(log logrus.FieldLogger, onReady func()) *Board {
	if onReady == nil {
		onReady = func() {}
	}
	b := &Board{log: log, onReady: sync.OnceFunc(onReady), troubles: map[Topic][]string{}}
	b.metrics = newMetrics(b)
	return b
}

// Snapshot returns the present state.
func (b *Board) Snapshot() Snapshot {
	b.mu.Lock()
	defer b.mu.Unlock()
	snapshot := b.now
	snapshot.Problems = slices.Concat(b.buildProblems, b.certProblems)
	for _, texts := range b.troubles {
		snapshot.Problems = append(snapshot.Problems, problem.Fail("", "", texts[len(texts)-1]))
	}
	snapshot.Problems = problem.Sorted(snapshot.Problems)
	return snapshot
}

func (b *Board) update(change func(*Snapshot)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	change(&b.now)
}

// Synced notes a whole list from a Marathon host.
func (b *Board) Synced(host string, at time.Time) {
	b.update(func(s *Snapshot) { s.Marathon, s.LastSync = host, at })
}

// SetStreaming notes whether the event stream is open.
func (b *Board) SetStreaming(open bool) { b.update(func(s *Snapshot) { s.Streaming = open }) }

// SetReady notes whether HAProxy runs a config from Marathon.
func (b *Board) SetReady(ready bool) {
	b.update(func(s *Snapshot) { s.Ready = ready })
	if ready {
		b.onReady()
	}
}

// Serving notes that HAProxy serves, if only the last good config. A service
// manager that waited for Marathon instead would end us during its outage.
func (b *Board) Serving() { b.onReady() }

// SetBuild posts a build, and logs the problems that are new.
func (b *Board) SetBuild(result *pipeline.Result) {
	b.mu.Lock()
	known := b.now.Build == result
	b.mu.Unlock()
	if known {
		return
	}
	problems := result.Problems()
	b.update(func(s *Snapshot) {
		if notice := result.Config.Notice; notice != "" && (s.Build == nil || s.Build.Config.Notice != notice) {
			b.log.Warn(notice)
		}
		b.logNew(b.buildProblems, problems)
		s.Build, b.buildProblems = result, problems
	})
}

// SetCerts posts the certificates, and logs the problems that are new.
func (b *Board) SetCerts(set certs.Set) {
	b.update(func(s *Snapshot) {
		b.logNew(b.certProblems, set.Problems)
		s.Certs, b.certProblems = set.Certs, set.Problems
	})
}

func (b *Board) logNew(before, after []problem.Problem) {
	if slices.Equal(before, after) {
		return
	}
	known, failing := make(map[problem.Problem]bool, len(before)), map[string]bool{}
	for _, p := range before {
		known[p] = true
	}
	for _, p := range after {
		failing[p.App] = failing[p.App] || p.Severity == problem.Error
		if !known[p] {
			b.logProblem(p)
		}
	}
	for _, p := range before {
		if p.Severity == problem.Error && p.App != "" && !failing[p.App] {
			failing[p.App] = true
			b.log.Infof("%s: its error is gone", p.App)
		}
	}
}

func (b *Board) logProblem(p problem.Problem) {
	if p.Severity == problem.Error {
		b.log.Error(p.String())
	} else {
		b.log.Warn(p.String())
	}
}

// Applied notes a change that HAProxy has confirmed.
func (b *Board) Applied(change Change) {
	b.metrics.applied(change)
	b.update(func(s *Snapshot) {
		s.Changes = append(slices.Clone(s.Changes[max(0, len(s.Changes)-keptChanges+1):]), change)
	})
}

// localPort finds our end of a connection in an error, which differs on each attempt.
var localPort = regexp.MustCompile(`\S+:\d+->`)

// Trouble counts a failure, and shows it as a problem until Recovered. While it
// lasts, each different text is logged once.
func (b *Board) Trouble(topic Topic, text string) {
	const mostTexts = 16 // failures that never repeat a text must not grow the list
	b.metrics.failures.WithLabelValues(string(topic)).Inc()
	text = localPort.ReplaceAllString(text, "")
	b.mu.Lock()
	defer b.mu.Unlock()
	texts := b.troubles[topic]
	if i := slices.Index(texts, text); i >= 0 {
		texts = slices.Delete(texts, i, i+1)
	} else {
		b.log.Error(text)
	}
	b.troubles[topic] = append(texts[max(0, len(texts)-mostTexts+1):], text)
}

// Recovered ends a topic's trouble, and logs the text if there was any.
func (b *Board) Recovered(topic Topic, text string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.troubles[topic] != nil {
		delete(b.troubles, topic)
		b.log.Info(text)
	}
}
