package marathon

import (
	"cmp"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// A wireApp holds the fields that we use of an app from Marathon 1.3 or later.
type wireApp struct {
	ID        string        `json:"id"`
	Labels    labels        `json:"labels"`
	Instances optional[int] `json:"instances"`
	networking
	HealthChecks     []wireCheck `json:"healthChecks"`
	ReadinessChecks  []struct{}  `json:"readinessChecks"`
	Deployments      []struct{}  `json:"deployments"`
	ReadinessResults []struct {
		TaskID string `json:"taskId"`
		Ready  bool   `json:"ready"`
	} `json:"readinessCheckResults"`
	VersionInfo struct {
		Scaled     timestamp `json:"lastScalingAt"`
		Configured timestamp `json:"lastConfigChangeAt"`
	} `json:"versionInfo"`
	Tasks []wireTask `json:"tasks"`
}

type wireCheck struct {
	Protocol  string           `json:"protocol"`
	Path      string           `json:"path"`
	Port      uint16           `json:"port"`
	PortIndex optional[uint16] `json:"portIndex"`
	checkTiming
}

type wireTask struct {
	ID        string   `json:"id"`
	State     string   `json:"state"`
	Host      string   `json:"host"`
	Ports     []uint16 `json:"ports"`
	Addresses []struct {
		IP string `json:"ipAddress"`
	} `json:"ipAddresses"`
	Health []struct {
		Alive optional[bool] `json:"alive"`
	} `json:"healthCheckResults"`
	StartedAt timestamp `json:"startedAt"`
	Version   timestamp `json:"version"`
}

// An origin says whether Marathon has filled in a definition yet.
type origin int

const (
	asStored origin = iota
	asWritten
)

func decodeStoredApp(raw jsontext.Value) App { return new(wireApp).decode(raw, asStored) }

// decode fills w, which must be empty, from raw and returns the app.
func (w *wireApp) decode(raw jsontext.Value, from origin) App {
	if err := unmarshalEntry(raw, w); err != nil {
		return salvage(raw, err, false)
	}
	if from == asWritten {
		w.applyDefaults()
	}
	layout := w.layout()
	if len(w.Tasks)*len(layout.ports) > maxEntryItems {
		return salvage(raw, errTooManyItems, false)
	}
	app := App{
		ID:              w.ID,
		Labels:          w.Labels,
		Instances:       w.Instances.value,
		IPPerTask:       layout.ipPerTask,
		Ports:           layout.ports,
		HealthChecks:    convert(w.HealthChecks, wireCheck.healthCheck),
		AwaitsReadiness: len(w.ReadinessChecks) > 0 && len(w.Deployments) > 0,
		ScaledAt:        w.VersionInfo.Scaled.time(),
		ConfiguredAt:    w.VersionInfo.Configured.time(),
	}
	ready := w.readiness()
	app.Tasks = convert(w.Tasks, func(t wireTask) Task {
		task := t.task(layout, app.ConfiguredAt)
		task.Ready = ready[t.ID]
		return task
	})
	return app
}

// applyDefaults does what Marathon does to a definition when it is posted.
func (w *wireApp) applyDefaults() {
	w.Instances.value = w.Instances.or(1)
	// An empty list, unlike a missing one, asks for no port.
	if w.mode() == hostMode && w.PortDefinitions == nil && w.Ports == nil {
		w.Ports = []uint16{0}
	}
	for i, c := range w.HealthChecks {
		if c.Protocol != "COMMAND" && c.Port == 0 {
			w.HealthChecks[i].PortIndex.given = true
		}
	}
}

func (w *wireApp) readiness() map[string]Verdict {
	if len(w.ReadinessResults) == 0 {
		return nil
	}
	ready := make(map[string]Verdict, len(w.ReadinessResults))
	for _, r := range w.ReadinessResults {
		ready[r.TaskID] = verdict(r.Ready)
	}
	return ready
}

func (c wireCheck) healthCheck() HealthCheck {
	check := c.check(cmp.Or(c.Protocol, "HTTP"), -1)
	check.Path, check.Port = c.Path, int(c.Port)
	if c.PortIndex.given {
		check.PortIndex = int(c.PortIndex.value)
	}
	return check
}

func (t wireTask) task(layout portLayout, configuredAt time.Time) Task {
	task := Task{ID: t.ID, State: t.State, Host: t.Host, StartedAt: t.StartedAt.time(), Version: t.Version.time()}
	held := Allocation{HostPorts: convert(t.Ports, func(port uint16) int { return int(port) })}
	if len(t.Addresses) > 0 {
		held.IP = t.Addresses[0].IP
	}
	task.setAllocation(held, layout.ipPerTask, configuredAt)
	task.Ports = layout.dialPorts(held.HostPorts, task.Version.Before(configuredAt))
	for _, result := range t.Health {
		if result.Alive.given && task.Healthy != Yes {
			task.Healthy = verdict(result.Alive.value)
		}
		task.Failing = task.Failing || !result.Alive.or(true)
	}
	return task
}

// convert maps a list, and gives nil for an empty one: Marathon's versions
// differ in which of null, [] and nothing they write.
func convert[From, To any](list []From, f func(From) To) []To {
	if len(list) == 0 {
		return nil
	}
	out := make([]To, len(list))
	for i, item := range list {
		out[i] = f(item)
	}
	return out
}
