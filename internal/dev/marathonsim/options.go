package marathonsim

import (
	"cmp"
	"fmt"
	"strings"
	"time"
)

// Options describe a simulator. The zero value is one open Marathon 1.11 on a free port.
type Options struct {
	// Listen is the first node's loopback address, with or without a port.
	Listen string
	// BasePath is a prefix of every API path, such as /service/marathon.
	BasePath string
	// User and Password turn on basic auth.
	User, Password string
	// DCOS demands a token from a login with [Sim.DCOSCredential].
	DCOS bool
	// TLS serves HTTPS with certificates signed by [Sim.CAPEM]. Each node has a plain
	// HTTP port too, and a follower redirects subscribers to the leader's.
	TLS bool
	// DisableHTTP closes those plain ports, so that redirects keep to HTTPS.
	DisableHTTP bool
	// Legacy serves apps and tasks in the JSON shape of Marathon 1.4.
	Legacy bool
	// OldHabits acts as Marathon 1.5.8 and earlier do: app_terminated_event comes even
	// after an app of that id was created again; a follower proxies the stream, and sends
	// no headers before the first event; deployment events hold every app twice; no
	// leader means 503; and a relaunched instance gets a new id.
	OldHabits bool
	// NoTaskKilling is a Marathon without the task_killing feature: a task that is being
	// killed reads as running until it has ended, and no event tells of the kill.
	NoTaskKilling bool
	// ListEndedTasks keeps each app's last task to have ended in its list of tasks, in a
	// terminal state and without ports or version.
	ListEndedTasks bool
	// NoGzip ignores Accept-Encoding.
	NoGzip bool
	// KeptVersions is how many versions of an app or pod can be read: 50 by default.
	// Each scale counts as one, and those that tasks still run are not spared.
	KeptVersions int
	// MaxDeployments is how many running deployments make writes fail with 403: 100 by default.
	MaxDeployments int
	// ListDelay is how long the list of apps takes to start. See also [Delay].
	ListDelay time.Duration
	// WriteDelay is how long each write takes once its turn has come. See also [Sim.QueueWrites].
	WriteDelay time.Duration

	// ServicePort picks each service port given as 0. By default they count up from
	// 10000, which tests that run side by side cannot all bind.
	ServicePort func() int
	// StartDelay is how long a new task is staging. By default it runs at once.
	StartDelay time.Duration
	// ReusePorts gives the host port of a task that has ended to the next task of
	// another app, as Mesos can.
	ReusePorts bool
	// HostPort, if set, supplies the host ports of tasks, and implies ReusePorts.
	HostPort func() int
	// KillGrace is how long a killed task keeps accepting requests: 2 s by default.
	// An app's taskKillGracePeriodSeconds wins, and [Sim.EndGrace] cuts it short.
	KillGrace time.Duration

	// Heartbeat is the time between a stream's heartbeats: 10 s by default.
	Heartbeat time.Duration
	// EventQueue is how far a subscriber may lag before it is dropped: 1024 events by default.
	EventQueue int
}

func (o Options) check() error {
	if o.KeptVersions < 0 || o.MaxDeployments < 0 {
		return fmt.Errorf("%d kept versions and %d running deployments: want positive limits", o.KeptVersions, o.MaxDeployments)
	}
	return nil
}

func (o Options) withDefaults() Options {
	o.BasePath = strings.TrimRight("/"+strings.TrimLeft(o.BasePath, "/"), "/")
	o.KillGrace = cmp.Or(o.KillGrace, 2*time.Second)
	o.Heartbeat = cmp.Or(o.Heartbeat, 10*time.Second)
	o.EventQueue = cmp.Or(o.EventQueue, 1024)
	o.KeptVersions = cmp.Or(o.KeptVersions, 50)
	o.MaxDeployments = cmp.Or(o.MaxDeployments, 100)
	o.ReusePorts = o.ReusePorts || o.HostPort != nil
	return o
}
