package marathon

import "time"

// An App is a Marathon app or pod, reduced to what routing needs and in one
// shape whichever Marathon version and network mode described it.
type App struct {
	ID  string
	Pod bool
	// Labels holds only the labels whose name starts with HAPROXY, in any case.
	Labels    map[string]string
	Instances int
	// IPPerTask is set in container mode, where tasks are dialled on their own address.
	IPPerTask bool
	// Ports are indexed by the n of a HAPROXY_{n}_ label.
	Ports        []Port
	HealthChecks []HealthCheck
	// AwaitsReadiness is set while an app that has a readiness check is being deployed.
	AwaitsReadiness bool
	ScaledAt        time.Time
	ConfiguredAt    time.Time
	Tasks           []Task
	// Malformed says which field did not decode. If it is set, only ID and
	// Labels are filled in, as far as they could be read.
	Malformed string
}

// A Port is one port definition, port mapping, discovery port or pod endpoint.
type Port struct {
	// Service is the service port, or 0 where Marathon gives none.
	Service int
	// Container is the container or discovery port, or 0 where there is none.
	Container int
	// UDP is set if the port is UDP only.
	UDP bool
	// NoHostPort is set for a port mapping that has no hostPort.
	NoHostPort bool
	// Endpoint is the name of a pod's endpoint.
	Endpoint string
	// Name is the name of an app's port, if it has one.
	Name string `json:",omitzero"`
}

// A HealthCheck is one of an app's checks, with Marathon's defaults filled in.
type HealthCheck struct {
	Protocol string
	Path     string // empty if not given
	Port     int    // 0 if not given
	// PortIndex is an index into App.Ports, or -1 if not given.
	PortIndex int

	GracePeriodSeconds     int
	IntervalSeconds        int
	TimeoutSeconds         int
	DelaySeconds           int
	MaxConsecutiveFailures int
}

// A Task is a task of an app or an instance of a pod.
type Task struct {
	ID string
	// State is a Mesos state such as TASK_RUNNING, or empty if Marathon gave none.
	State string
	// Host is the agent's name or address.
	Host string
	// IP is the task's first address if the app is IPPerTask, and empty otherwise.
	IP string
	// Ports holds the port to dial for each of App.Ports, or 0 where the task has none.
	Ports []int
	// Healthy is Yes if any health result is alive, and Unknown if there is none.
	Healthy Verdict
	// Failing is set if any health result of an app's task is not alive. Marathon calls such
	// a task unhealthy.
	Failing bool
	// Ready is the result of the readiness check.
	Ready     Verdict
	StartedAt time.Time
	// Version is the version of the app that launched the task.
	Version time.Time
	// Outdated is set for a task that an earlier definition launched. IP and Ports are then
	// read by the app's present one, and may be wrong; see [Task.Under].
	Outdated *Allocation
}

// An Allocation is the address and the host ports of a task, as Marathon lists them.
type Allocation struct {
	IP        string
	HostPorts []int
	// Endpoints names each of HostPorts, for an instance of a pod.
	Endpoints []string
}

// A Verdict is the result of a health or readiness check, which may not have
// reported yet.
type Verdict int8

// The outcomes of a check.
const (
	Unknown Verdict = iota
	Yes
	No
)
