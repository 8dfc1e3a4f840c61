package services

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"net/netip"
	"strings"
	"time"
)

// An app is a Service in the shape of Marathon's API. It never changes once it is published.
type app struct {
	ID          string            `json:"id"`
	Labels      map[string]string `json:"labels"`
	Ports       []portDefinition  `json:"portDefinitions"`
	Checks      []healthCheck     `json:"healthChecks,omitempty"`
	Instances   int               `json:"instances"`
	Version     time.Time         `json:"version"`
	VersionInfo versionInfo       `json:"versionInfo"`
	Tasks       []task            `json:"tasks,omitempty"`
}

type portDefinition struct {
	// Port is always 0: only the label PORT gives a service port.
	Port     int    `json:"port"`
	Name     string `json:"name,omitempty"`
	Protocol string `json:"protocol"`
}

type healthCheck struct {
	Protocol    string `json:"protocol"`
	PortIndex   int    `json:"portIndex"`
	Interval    int    `json:"intervalSeconds"`
	Timeout     int    `json:"timeoutSeconds"`
	MaxFailures int    `json:"maxConsecutiveFailures"`
}

type versionInfo struct {
	Configured time.Time `json:"lastConfigChangeAt"`
}

// A task has no version, since a pod always follows the Service as it is now. Nor has it a start
// time, by which the balancer would keep a pod out for good once it has been unready.
type task struct {
	ID    string     `json:"id"`
	State state      `json:"state"`
	Host  netip.Addr `json:"host"`
	// Ports has an entry for each of the app's ports, which is 0 if the pod lacks that port.
	Ports  []int32        `json:"ports"`
	Health []healthResult `json:"healthCheckResults,omitempty"`
}

type healthResult struct {
	Alive bool `json:"alive"`
}

// A state is that of a Mesos task. Only a running one gets requests.
type state string

const (
	starting state = "TASK_STARTING" // not ready
	running  state = "TASK_RUNNING"
	killing  state = "TASK_KILLING" // terminating
	killed   state = "TASK_KILLED"  // gone, so only in events
)

// newApp puts a definition and its tasks together.
func (o Options) newApp(s *service, d *definition, tasks []task) *app {
	a := &app{
		ID: "/" + s.reference.Namespace + "/" + s.reference.Name, Labels: d.labels, Ports: []portDefinition{},
		VersionInfo: versionInfo{s.created}, Tasks: tasks,
	}
	seconds := int(o.CheckInterval / time.Second)
	for i, name := range d.ports {
		a.Ports = append(a.Ports, portDefinition{Name: name, Protocol: "tcp"})
		if seconds > 0 {
			a.Checks = append(a.Checks, healthCheck{Protocol: "TCP", PortIndex: i, Interval: seconds, Timeout: seconds, MaxFailures: 1})
		}
	}
	for i, t := range tasks {
		if t.State != killing {
			a.Instances++
		}
		if t.State == running && seconds > 0 { // for a balancer with --health-check
			tasks[i].Health = []healthResult{{Alive: true}}
		}
	}
	// The balancer takes an app with no instances as suspended on purpose, and would not report it.
	a.Instances = max(a.Instances, 1)
	a.Version = s.created.Add(d.digest())
	return a
}

// digest returns less than a second. Kubernetes does not record when an annotation changed, and
// our own clock would differ between balancers. So a version is the Service's creation time,
// with a fraction that changes when the definition does.
func (d *definition) digest() time.Duration {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q", d.labels, d.ports))
	return time.Duration(binary.BigEndian.Uint64(sum[:]) % uint64(time.Second))
}

// describe names the app, with the port behind each index in the balancer's messages.
func (a *app) describe() string {
	var ports []string
	for i, port := range a.Ports {
		if port.Name != "" {
			ports = append(ports, fmt.Sprintf("%s%d_ for %s%s_", prefix, i, prefix, port.Name))
		}
	}
	if len(ports) == 0 {
		return a.ID
	}
	return a.ID + " with " + strings.Join(ports, ", ")
}
