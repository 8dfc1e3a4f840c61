package apply

import (
	"time"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/internal/proxy/plan"
)

// A Monitor hears what the applier does, for the log and the metrics. Several
// goroutines call it, and it must not wait.
type Monitor interface {
	// Reloading announces a reload, but not its retries. running may be nil.
	Reloading(reason string, running, next *conf.Document)
	Changed(Change)
	// SetServing says that an HAProxy of ours has started or died.
	SetServing(bool)
	// SetError is called for each failed attempt. ClearError is called when the work
	// succeeds, whether or not it failed before.
	SetError(topic problem.Topic, message string)
	ClearError(topic problem.Topic, message string)
}

// What can fail.
const (
	TopicCheck   problem.Topic = "validate"
	TopicWrite   problem.Topic = "write"
	TopicReload  problem.Topic = "reload"
	TopicProcess problem.Topic = "haproxy"
	TopicDrift   problem.Topic = "drift"
)

// Topics lists them all.
var Topics = []problem.Topic{TopicCheck, TopicWrite, TopicReload, TopicProcess, TopicDrift}

// A Change is one that HAProxy has confirmed.
type Change struct {
	Kind ChangeKind
	// Ops are those of ServersChanged, and Reason says why HAProxy was Reloaded, what was
	// Reconciled, or which MapsChanged.
	Ops    []plan.ServerOp
	Reason string
	// CertOps are those of CertsChanged.
	CertOps []plan.CertOp
	// Delay is the time since Trigger.ChangedAt, or 0 if that was not given.
	Delay time.Duration
}

// A ChangeKind is the way in which a change reached HAProxy.
type ChangeKind int

// The kinds of change.
const (
	ServersChanged ChangeKind = iota
	Reloaded
	// Started means that HAProxy has started from the last good config.
	Started
	Reconciled
	CertsChanged
	MapsChanged
)

func since(t time.Time) time.Duration {
	if t.IsZero() {
		return 0
	}
	return time.Since(t)
}
