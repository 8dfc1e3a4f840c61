package marathonsim

import (
	"cmp"
	"fmt"
	"maps"
	"strings"
)

// A Definition is an [App], a [Pod] or a [Raw] definition of either.
type Definition interface {
	// JSON returns the definition as one would post it to Marathon.
	JSON() []byte
}

// Raw is the JSON text of an app, or of a pod if it has "containers".
type Raw string

// JSON returns the text as it is.
func (r Raw) JSON() []byte { return []byte(r) }

// A Network is the way in which tasks are reached.
type Network string

// The network modes.
const (
	Host      Network = "host"             // the agent's address and a host port
	Bridge    Network = "container/bridge" // the same, through port mappings
	Container Network = "container"        // the task's own 127.x address and the container port
	Discovery Network = "discovery"        // like Container, declared with 1.4's ipAddress.discovery
)

// An App is a short way to write an app definition.
type App struct {
	ID        string
	Instances int
	Labels    map[string]string
	Env       map[string]string
	// Network is Host by default.
	Network Network
	// Ports is one dynamic port if nil, and none if empty.
	Ports        []Port
	HealthChecks []HealthCheck
	// Readiness adds a readiness check that a task passes only on [Sim.SetReady].
	Readiness bool
	// Dependencies are the ids of the apps that [Sim.DeployGroup] deploys before this one.
	Dependencies []string
	Behaviour    Behaviour
	// Fields are further top-level fields. They replace those made from the above.
	Fields map[string]any
}

// A Port is a port definition, a port mapping or a pod's endpoint.
type Port struct {
	// Service is the service port; Marathon picks one for 0. Pods have none.
	Service int
	// Container is the container port: 8080 plus the port's index by default.
	Container int
	// Publish gives the port a host port too in Container mode.
	Publish bool
	// Protocol is tcp by default.
	Protocol string
}

// A HealthCheck is an app's health check. Marathon's defaults are used for zero values.
type HealthCheck struct {
	Protocol               string `json:"protocol,omitempty"`
	Path                   string `json:"path,omitempty"`
	Port                   int    `json:"port,omitempty"`
	PortIndex              int    `json:"portIndex,omitempty"`
	GracePeriodSeconds     int    `json:"gracePeriodSeconds,omitempty"`
	IntervalSeconds        int    `json:"intervalSeconds,omitempty"`
	TimeoutSeconds         int    `json:"timeoutSeconds,omitempty"`
	MaxConsecutiveFailures int    `json:"maxConsecutiveFailures,omitempty"`
}

// JSON returns the app's definition.
func (a App) JSON() []byte {
	def := object{"id": a.ID, "cmd": "serve", "instances": a.Instances, "env": a.env()}
	if a.Labels != nil {
		def["labels"] = a.Labels
	}
	if len(a.HealthChecks) > 0 {
		def["healthChecks"] = a.HealthChecks
	}
	if len(a.Dependencies) > 0 {
		def["dependencies"] = a.Dependencies
	}
	if a.Readiness {
		def["readinessChecks"] = []object{{"path": "/ready", "portName": "port0"}}
	}
	ports := a.ports()
	switch a.Network {
	case "", Host:
		def["portDefinitions"] = ports
	case Discovery:
		def["ipAddress"] = object{"networkName": "overlay", "discovery": object{"ports": ports}}
	default:
		def["networks"] = networks(a.Network, "overlay")
		def["container"] = object{"type": "DOCKER", "docker": object{"image": "echo"}, "portMappings": ports}
	}
	maps.Copy(def, a.Fields)
	return encode(def)
}

func (a App) env() map[string]string {
	env := a.Behaviour.env()
	if a.Readiness {
		env[envReady] = "manual"
	}
	maps.Copy(env, a.Env)
	return env
}

func (a App) portList() []Port {
	if a.Ports == nil {
		return []Port{{}}
	}
	return a.Ports
}

func (a App) ports() []object {
	list := []object{}
	for i, p := range a.portList() {
		port := object{"name": fmt.Sprint("port", i), "protocol": cmp.Or(p.Protocol, "tcp")}
		switch a.Network {
		case "", Host:
			port["port"] = p.Service
		case Discovery:
			port["number"] = cmp.Or(p.Container, 8080+i)
		default:
			port["servicePort"], port["containerPort"] = p.Service, cmp.Or(p.Container, 8080+i)
			if p.Publish {
				port["hostPort"] = 0
			}
		}
		list = append(list, port)
	}
	return list
}

// A Pod is a short way to write a pod definition. Each port is the endpoint of a
// container of its own, and a health check goes to the container of its PortIndex.
type Pod App

// JSON returns the pod's definition.
func (p Pod) JSON() []byte {
	mode := cmp.Or(p.Network, Host)
	var containers []object
	for i, port := range App(p).portList() {
		name := fmt.Sprint("port", i)
		endpoint := object{"name": name, "protocol": strings.Split(cmp.Or(port.Protocol, "tcp"), ",")}
		if mode != Host {
			endpoint["containerPort"] = cmp.Or(port.Container, 8080+i)
		}
		if port.Publish {
			endpoint["hostPort"] = 0
		}
		container := object{"name": fmt.Sprint("container", i), "resources": object{"cpus": 0.1, "mem": 32}, "endpoints": []object{endpoint}}
		for _, check := range p.HealthChecks {
			if check.PortIndex == i {
				container["healthCheck"] = check.forPod(name)
			}
		}
		containers = append(containers, container)
	}
	def := object{
		"id": p.ID, "environment": App(p).env(), "networks": networks(mode, "overlay"), "containers": containers,
		"scaling": object{"kind": "fixed", "instances": p.Instances},
	}
	if p.Labels != nil {
		def["labels"] = p.Labels
	}
	maps.Copy(def, p.Fields)
	return encode(def)
}

func (c HealthCheck) forPod(endpoint string) object {
	scheme := cmp.Or(strings.TrimPrefix(c.Protocol, "MESOS_"), "HTTP")
	check := object{"http": object{"endpoint": endpoint, "path": cmp.Or(c.Path, HealthPath), "scheme": scheme}}
	if strings.HasSuffix(c.Protocol, "TCP") {
		check = object{"tcp": object{"endpoint": endpoint}}
	}
	for name, value := range map[string]int{
		"gracePeriodSeconds": c.GracePeriodSeconds, "intervalSeconds": c.IntervalSeconds,
		"timeoutSeconds": c.TimeoutSeconds, "maxConsecutiveFailures": c.MaxConsecutiveFailures,
	} {
		if value != 0 {
			check[name] = value
		}
	}
	return check
}
