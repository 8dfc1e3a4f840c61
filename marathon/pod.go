package marathon

import (
	"cmp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

const taskRunning = "TASK_RUNNING"

type podStatus struct {
	ID        string        `json:"id"`
	Spec      podSpec       `json:"spec"`
	Instances []podInstance `json:"instances"`
}

type podSpec struct {
	ID       string        `json:"id"`
	Labels   labels        `json:"labels"`
	Version  timestamp     `json:"version"`
	Networks []wireNetwork `json:"networks"`
	Scaling  struct {
		Instances optional[int] `json:"instances"`
	} `json:"scaling"`
	Containers []struct {
		Endpoints   []podEndpoint `json:"endpoints"`
		HealthCheck *podCheck     `json:"healthCheck"`
	} `json:"containers"`
}

type podEndpoint struct {
	Name      string   `json:"name"`
	Container uint16   `json:"containerPort"`
	Protocols []string `json:"protocol"`
}

type podCheck struct {
	HTTP *struct {
		Endpoint string `json:"endpoint"`
		Path     string `json:"path"`
		Scheme   string `json:"scheme"`
	} `json:"http"`
	TCP *struct {
		Endpoint string `json:"endpoint"`
	} `json:"tcp"`
	checkTiming
}

type podInstance struct {
	ID            string `json:"id"`
	Status        string `json:"status"`
	Host          string `json:"agentHostname"`
	SpecReference string `json:"specReference"`
	Networks      []struct {
		Addresses []string `json:"addresses"`
	} `json:"networks"`
	Containers []struct {
		Status    string    `json:"status"`
		Since     timestamp `json:"statusSince"`
		Endpoints []struct {
			Name     string `json:"name"`
			HostPort uint16 `json:"allocatedHostPort"`
		} `json:"endpoints"`
		Conditions []struct {
			Name   string `json:"name"`
			Value  string `json:"value"`
			Reason string `json:"reason"`
		} `json:"conditions"`
	} `json:"containers"`
}

func decodePodStatus(raw jsontext.Value) App {
	var status podStatus
	if err := unmarshalEntry(raw, &status); err != nil {
		return salvage(raw, err, true)
	}
	pod := status.Spec.app()
	if len(status.Instances)*len(pod.Ports) > maxEntryItems {
		return salvage(raw, errTooManyItems, true)
	}
	pod.ID = cmp.Or(status.ID, pod.ID)
	pod.Tasks = convert(status.Instances, func(in podInstance) Task { return in.task(&pod) })
	return pod
}

func decodePodSpec(raw jsontext.Value) App {
	var spec podSpec
	if err := unmarshalEntry(raw, &spec); err != nil {
		return salvage(raw, err, true)
	}
	return spec.app()
}

// app returns the pod without tasks.
func (s *podSpec) app() App {
	var endpoints []podEndpoint
	for _, c := range s.Containers {
		endpoints = append(endpoints, c.Endpoints...)
	}
	version := s.Version.time()
	pod := App{
		ID:           s.ID,
		Pod:          true,
		Labels:       s.Labels,
		Instances:    s.Scaling.Instances.or(1),
		IPPerTask:    networkMode(s.Networks) == containerMode,
		Ports:        convert(endpoints, podEndpoint.port),
		ScaledAt:     version,
		ConfiguredAt: version,
	}
	for _, c := range s.Containers {
		if c.HealthCheck != nil {
			pod.HealthChecks = append(pod.HealthChecks, c.HealthCheck.healthCheck(endpoints))
		}
	}
	return pod
}

func (e podEndpoint) port() Port {
	speaksMore := slices.ContainsFunc(e.Protocols, func(p string) bool { return !isUDP(p) })
	return Port{Container: int(e.Container), UDP: len(e.Protocols) > 0 && !speaksMore, Endpoint: e.Name}
}

func (c *podCheck) healthCheck(endpoints []podEndpoint) HealthCheck {
	index := func(name string) int {
		return slices.IndexFunc(endpoints, func(e podEndpoint) bool { return e.Name == name })
	}
	switch {
	case c.HTTP != nil:
		check := c.check("MESOS_"+strings.ToUpper(cmp.Or(c.HTTP.Scheme, "HTTP")), index(c.HTTP.Endpoint))
		check.Path = c.HTTP.Path
		return check
	case c.TCP != nil:
		return c.check("MESOS_TCP", index(c.TCP.Endpoint))
	}
	return c.check("COMMAND", -1)
}

func (in podInstance) task(pod *App) Task {
	_, version, _ := strings.Cut(in.SpecReference, "::versions/")
	task := Task{ID: in.ID, State: in.state(), Host: in.Host, Healthy: in.health(), Version: timestamp(version).time()}
	held := in.allocation()
	task.setAllocation(held, pod.IPPerTask, pod.ConfiguredAt)
	task.Ports = endpointPorts(pod, &held)
	for _, c := range in.Containers {
		if since := c.Since.time(); c.Status == taskRunning && since.After(task.StartedAt) {
			task.StartedAt = since
		}
	}
	return task
}

func (in podInstance) allocation() (held Allocation) {
	for _, network := range in.Networks {
		if held.IP == "" && len(network.Addresses) > 0 {
			held.IP = network.Addresses[0]
		}
	}
	for _, c := range in.Containers {
		for _, e := range c.Endpoints {
			held.Endpoints, held.HostPorts = append(held.Endpoints, e.Name), append(held.HostPorts, int(e.HostPort))
		}
	}
	return held
}

// endpointPorts returns the port to dial for each of a pod's endpoints. It goes by name,
// because the status lists endpoints in a different order than the spec.
func endpointPorts(pod *App, held *Allocation) []int {
	return convert(pod.Ports, func(port Port) int {
		if pod.IPPerTask && port.Container != 0 {
			return port.Container
		}
		if i := slices.Index(held.Endpoints, port.Endpoint); i >= 0 {
			return held.HostPorts[i]
		}
		return 0
	})
}

// state is that of the first container that does not run. It is never empty,
// which would count as running.
func (in podInstance) state() string {
	const staging, finished = "TASK_STAGING", "TASK_FINISHED"
	state := staging
	for _, c := range in.Containers {
		switch {
		case c.Status == taskRunning:
			state = taskRunning
		case c.Status != finished || len(c.Endpoints) > 0:
			return cmp.Or(c.Status, staging)
		case state != taskRunning:
			state = finished // a set-up container may end while the rest serve
		}
	}
	return state
}

func (in podInstance) health() Verdict {
	if in.Status == "STABLE" {
		return Yes
	}
	health := No
	for _, c := range in.Containers {
		for _, cond := range c.Conditions {
			if cond.Name != "healthy" || cond.Value == "true" {
				continue
			}
			if cond.Reason != "health-unreported-by-mesos" {
				return No
			}
			health = Unknown
		}
	}
	return health
}
