// Package source follows one Marathon cluster, and hands out snapshots of its apps.
//
// One goroutine, the follower, owns all that is known of the cluster. It decides what
// to fetch, and takes in events and answers. All that can be slow runs beside it.
package source

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/internal/schedule"
	"github.com/marathonlb/marathon-lb/internal/source/state"
	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/marathon"
)

// Marathon is a *marathon.Client.
type Marathon interface {
	Apps(context.Context) ([]marathon.App, error)
	App(ctx context.Context, id string) (marathon.App, error)
	Pods(context.Context) ([]marathon.App, error)
	Version(ctx context.Context, of *marathon.App, version time.Time) (marathon.App, error)
	AppsInCurrentStep(context.Context) ([]string, error)
	Follow(context.Context, func(marathon.Event))
	Host() string
}

// A Monitor hears how the source is doing, for the log, the status page and the metrics.
type Monitor interface {
	// Synced is called for each whole list of apps that is taken in.
	Synced(host string, at time.Time)
	SetStreaming(open bool)
	// SetHeldRemovals says how many served apps the held lists would remove.
	SetHeldRemovals(apps int)
	SetError(topic problem.Topic, message string)
	ClearError(topic problem.Topic, message string)
}

// What can fail.
const (
	TopicApps   problem.Topic = "fetch_apps"
	TopicPods   problem.Topic = "fetch_pods"
	TopicStream problem.Topic = "stream"
	TopicDNS    problem.Topic = "dns"
	// TopicRemoval is a list whose removals are held.
	TopicRemoval problem.Topic = "removal"
	// TopicRestore is one of several clusters that neither answers nor has saved apps.
	TopicRestore problem.Topic = "restore"
)

// Topics lists them all.
var Topics = []problem.Topic{TopicApps, TopicPods, TopicStream, TopicDNS, TopicRemoval, TopicRestore}

const defaultDoubt = 10 * time.Second

// Options are a source's parts and settings.
type Options struct {
	// Name is that of the cluster, and empty for the main one. Marathon must be [Named] so.
	Name     string
	Marathon Marathon
	// Several is set if the balancer follows other clusters too.
	Several bool
	// Lookup resolves the agents' names. If it is nil, the system does.
	Lookup Lookup
	// State says which tasks are served.
	State state.Options
	// PollInterval, if not 0, replaces the event stream.
	PollInterval time.Duration
	// Serving is set when an earlier run has left a config with servers. A doubtful
	// or partial first answer must not remove those.
	Serving bool
	// Unlisted counts the apps that this config serves, and those of them that have no task among apps. It may be nil.
	Unlisted func(apps []*labels.App) (unlisted, served int)
	// Saved may be nil.
	Saved *SavedApps
	// RemovalDelay is how long a mass removal is held. 0 holds none.
	RemovalDelay time.Duration
	// BeforeMassRemoval is called before the snapshot that carries one out. It may be nil.
	BeforeMassRemoval func()
	// DoubtFor is how long the source waits before it accepts an answer that may be
	// wrong: a list that is suddenly empty, or a start without the pods or the cluster. 0 means 10 s.
	DoubtFor time.Duration

	Monitor Monitor
	Log     logrus.FieldLogger
}

// A Snapshot is a cluster's apps and pods at one moment. Nothing in it changes afterwards.
type Snapshot struct {
	// Apps are in Marathon's order. One that has not changed is the same pointer as before.
	Apps []*labels.App
	// ChangedAt is when we first heard of what has changed since the last snapshot, or zero.
	ChangedAt time.Time
	// Resynced is set if a whole list of apps has been accepted since the last snapshot.
	Resynced bool
	// Stale is set while one of several clusters does not answer or sends no events, so that any of its tasks may be dead.
	Stale bool
	// Restored is set as well if it has not answered yet, and the apps are those of an earlier run.
	Restored bool
	// Awaited is set as well if there are none, and the cluster may be only slow.
	Awaited bool
}

// A Source is one cluster. Its methods are safe for concurrent use.
type Source struct {
	options  Options
	syncDue  schedule.Signal
	frozen   atomic.Bool
	fetchDue schedule.Signal
}

// New returns a source that has not fetched anything yet.
func New(options Options) *Source {
	options.DoubtFor = cmp.Or(options.DoubtFor, defaultDoubt)
	options.State.VersionWait = versionWait
	return &Source{options: options, syncDue: schedule.NewSignal(), fetchDue: schedule.NewSignal()}
}

// Name returns that of the cluster.
func (s *Source) Name() string { return s.options.Name }

// Sync fetches the whole lists now, and accepts them even if they are short. It does not wait.
func (s *Source) Sync() { s.syncDue.Notify() }

// Fetch is like Sync, but a short list is held as any other. It does not wait.
func (s *Source) Fetch() { s.fetchDue.Notify() }

// SetFrozen says whether to keep every served app that a list lacks, until an event says that
// it is gone. Sync then accepts no short list. It does not wait.
func (s *Source) SetFrozen(frozen bool) {
	if s.frozen.Swap(frozen) && !frozen {
		s.Fetch()
	}
}

// Run follows the cluster until ctx ends. It calls publish, which must not wait,
// with a snapshot after each change.
func (s *Source) Run(ctx context.Context, publish func(Snapshot)) {
	f := newFollower(s.options, publish)
	f.frozen = s.frozen.Load
	f.run(ctx, s.syncDue, s.fetchDue)
}
