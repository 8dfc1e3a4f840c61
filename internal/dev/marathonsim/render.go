package marathonsim

import (
	"encoding/json"
	"fmt"
	"hash/crc32"
	"slices"
	"time"
)

// An embed is the set of optional parts that a caller asked for.
type embed int

const (
	embedTasks embed = 1 << iota
	embedReadiness
	embedFailure
	embedAll = embedTasks | embedReadiness | embedFailure
)

func readEmbed(values []string, prefix string) embed {
	var e embed
	for _, value := range values {
		e |= map[string]embed{prefix + "tasks": embedTasks, prefix + "readiness": embedReadiness, prefix + "lastTaskFailure": embedFailure}[value]
	}
	return e
}

// appStatus is what Marathon adds to a definition. A nil list is left out.
type appStatus struct {
	Instances      int               `json:"instances"`
	Version        string            `json:"version"`
	VersionInfo    versionInfo       `json:"versionInfo,omitzero"`
	TasksStaged    int               `json:"tasksStaged"`
	TasksRunning   int               `json:"tasksRunning"`
	TasksHealthy   int               `json:"tasksHealthy"`
	TasksUnhealthy int               `json:"tasksUnhealthy"`
	Deployments    []reference       `json:"deployments"`
	Tasks          []taskStatus      `json:"tasks,omitzero"`
	Readiness      []readinessResult `json:"readinessCheckResults,omitzero"`
	LastFailure    object            `json:"lastTaskFailure,omitzero"`
}

type versionInfo struct {
	LastScalingAt      string `json:"lastScalingAt"`
	LastConfigChangeAt string `json:"lastConfigChangeAt"`
}

type taskStatus struct {
	ID          string          `json:"id"`
	AppID       string          `json:"appId"`
	Host        string          `json:"host"`
	SlaveID     string          `json:"slaveId"`
	State       State           `json:"state"`
	Ports       []int           `json:"ports"`
	IPAddresses []ipAddress     `json:"ipAddresses"`
	StagedAt    string          `json:"stagedAt,omitzero"`
	StartedAt   json.RawMessage `json:"startedAt,omitzero"`
	Version     string          `json:"version,omitzero"`
	Health      []healthResult  `json:"healthCheckResults,omitzero"`
}

type ipAddress struct {
	IPAddress string `json:"ipAddress"`
	Protocol  string `json:"protocol"`
}

type healthResult struct {
	Alive               bool            `json:"alive"`
	ConsecutiveFailures int             `json:"consecutiveFailures"`
	FirstSuccess        json.RawMessage `json:"firstSuccess,omitzero"`
	LastSuccess         json.RawMessage `json:"lastSuccess,omitzero"`
	LastFailure         json.RawMessage `json:"lastFailure,omitzero"`
	InstanceID          string          `json:"instanceId"`
}

type readinessResult struct {
	Name   string `json:"name"`
	TaskID string `json:"taskId"`
	Ready  bool   `json:"ready"`
}

// appJSON returns the app as served. The bytes are shared and never change.
func (w *workload) appJSON(e embed, legacy bool) []byte {
	if w.cache[e] == nil {
		w.cache[e] = w.corrupt(join(w.spec.config, encode(w.appStatus(e, legacy))))
	}
	return w.cache[e]
}

func (w *workload) corrupt(app []byte) []byte {
	if len(w.corruption) == 0 {
		return app
	}
	def, _ := decode(app) // we encoded it
	for field, value := range w.corruption {
		def[field] = json.RawMessage(value)
	}
	return encode(def)
}

func (w *workload) appStatus(e embed, legacy bool) appStatus {
	status := appStatus{
		Instances: w.spec.instances, Version: stamp(w.version), Deployments: []reference{},
		VersionInfo: w.versionInfo(),
	}
	for _, t := range w.tasks {
		status.count(t)
	}
	if w.deployment != nil {
		status.Deployments = []reference{{w.deployment.id}}
	}
	if e&embedTasks != 0 {
		status.Tasks = w.taskStatuses(legacy)
	}
	if e&embedReadiness != 0 {
		status.Readiness = w.readinessResults()
	}
	if e&embedFailure != 0 && w.launchErr != nil {
		status.LastFailure = object{"appId": w.spec.id, "state": failed, "message": w.launchErr.Error(), "version": stamp(w.version)}
	}
	return status
}

func (s *appStatus) count(t *task) {
	switch t.shown {
	case Staging:
		s.TasksStaged++
	case Running:
		s.TasksRunning++
	}
	switch {
	case t.failsACheck():
		s.TasksUnhealthy++
	case len(t.health) > 0 && t.passesChecks():
		s.TasksHealthy++
	}
}

func (w *workload) readinessResults() []readinessResult {
	results := []readinessResult{}
	for _, t := range w.tasks {
		if t.readiness.reported {
			results = append(results, readinessResult{Name: t.spec.readiness, TaskID: t.id, Ready: t.readiness.passed})
		}
	}
	return results
}

func (w *workload) taskStatuses(legacy bool) []taskStatus {
	statuses := make([]taskStatus, len(w.tasks))
	for i, t := range w.tasks {
		statuses[i] = taskStatus{
			ID: t.id, AppID: t.spec.id, Host: t.host, SlaveID: t.agentID(), State: t.shown,
			Ports: t.allocatedPorts(), IPAddresses: t.ipAddresses(), Health: t.healthResults(legacy),
			StagedAt: stamp(t.stagedAt), StartedAt: optionalTime(t.startedAt, legacy), Version: stamp(t.version),
		}
	}
	if t := w.ended; t != nil {
		statuses = append(statuses, taskStatus{
			ID: t.id, AppID: t.spec.id, Host: t.host, SlaveID: t.agentID(), State: t.shown, Ports: []int{}, IPAddresses: []ipAddress{},
		})
	}
	return statuses
}

// optionalTime gives null for no time in the legacy shape, and nothing in the later one.
func optionalTime(t time.Time, legacy bool) json.RawMessage {
	switch {
	case !t.IsZero():
		return json.RawMessage(`"` + stamp(t) + `"`)
	case legacy:
		return json.RawMessage("null")
	}
	return nil
}

// healthResults has no entry for a check that is yet to report.
func (t *task) healthResults(legacy bool) (results []healthResult) {
	if !legacy {
		results = []healthResult{}
	}
	for _, r := range t.health {
		if !r.reported {
			continue
		}
		at, never := optionalTime(r.at, legacy), optionalTime(time.Time{}, legacy)
		result := healthResult{Alive: true, FirstSuccess: at, LastSuccess: at, LastFailure: never, InstanceID: t.instanceID}
		if !r.passed {
			result = healthResult{FirstSuccess: never, LastSuccess: never, LastFailure: at, InstanceID: t.instanceID}
			if t.spec.behaviour.Health != NeverHealthy { // failures in the grace period do not count
				result.ConsecutiveFailures = 1
			}
		}
		results = append(results, result)
	}
	return results
}

// allocatedPorts has no placeholder for a mapping without a host port.
func (t *task) allocatedPorts() []int {
	return slices.DeleteFunc(slices.Clone(t.hostPorts), func(port int) bool { return port == 0 })
}

func (t *task) ipAddresses() []ipAddress {
	switch {
	case t.state == Staging:
		return []ipAddress{}
	case t.ip.Is4():
		return []ipAddress{{t.ip.String(), "IPv4"}}
	}
	return []ipAddress{{t.ip.String(), "IPv6"}}
}

func (t *task) agentID() string {
	return fmt.Sprint("5e1f0c3a-7b42-4d19-9a60-2c8d41f7b3e5-S", crc32.ChecksumIEEE([]byte(t.host)))
}
