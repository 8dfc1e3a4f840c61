package marathonsim

import (
	"cmp"
	"fmt"
	"slices"
)

// A containerSpec is one container of a pod.
type containerSpec struct {
	name  string
	ports []int // indexes into spec.ports
	check int   // index into spec.checks, or -1
}

func parsePod(sp *spec, def object) (err error) {
	if sp.behaviour, err = readBehaviour(def.child("environment")); err != nil {
		return err
	}
	if len(def.list("networks")) == 0 {
		def["networks"] = networks(Host, "")
	}
	sp.mode = Network(cmp.Or(def.list("networks")[0].text("mode"), "container"))
	if sp.mode != Host && sp.mode != Bridge && sp.mode != Container {
		return invalid("/networks", "the mode must be host, container/bridge or container")
	}
	def.fill(object{"labels": object{}, "scaling": object{}})
	scaling := def.child("scaling")
	scaling.fill(object{"kind": "fixed", "instances": 1})
	sp.instances = scaling.number("instances")
	scaling.remove("instances")
	for _, container := range def.list("containers") {
		if err := sp.readContainer(container); err != nil {
			return err
		}
	}
	if len(sp.containers) == 0 {
		return invalid("/containers", "must not be empty")
	}
	sp.config = encode(def)
	return nil
}

func (sp *spec) readContainer(container object) error {
	c := containerSpec{name: container.text("name"), check: -1}
	for _, endpoint := range container.list("endpoints") {
		name := endpoint.text("name")
		if name == "" || slices.ContainsFunc(sp.ports, func(p portSpec) bool { return p.name == name }) {
			return invalid("/containers", fmt.Sprintf("endpoint name %q must be set and unique in the pod", name))
		}
		endpoint.fill(object{"protocol": []string{"tcp"}})
		if sp.mode != Container {
			endpoint.fill(object{"hostPort": 0})
		}
		c.ports = append(c.ports, len(sp.ports))
		sp.ports = append(sp.ports, portSpec{
			name: name, container: endpoint.number("containerPort"), host: endpoint.number("hostPort"), onHost: endpoint.has("hostPort"),
		})
	}
	if def := container.child("healthCheck"); def != nil {
		c.check, sp.checks = len(sp.checks), append(sp.checks, sp.readPodCheck(def))
	}
	sp.containers = append(sp.containers, c)
	return nil
}

type podStatus struct {
	ID        string           `json:"id"`
	Spec      object           `json:"spec"`
	Status    string           `json:"status"`
	Instances []instanceStatus `json:"instances"`
}

type instanceStatus struct {
	ID            string            `json:"id"`
	Status        string            `json:"status"`
	StatusSince   string            `json:"statusSince"`
	AgentHostname string            `json:"agentHostname"`
	SpecReference string            `json:"specReference"`
	Networks      []networkStatus   `json:"networks"`
	Containers    []containerStatus `json:"containers"`
}

type networkStatus struct {
	Addresses []string `json:"addresses"`
}

type containerStatus struct {
	Name        string           `json:"name"`
	ContainerID string           `json:"containerId"`
	Status      State            `json:"status"`
	StatusSince string           `json:"statusSince"`
	Endpoints   []endpointStatus `json:"endpoints"`
	Conditions  []condition      `json:"conditions"`
}

type endpointStatus struct {
	Name              string `json:"name"`
	AllocatedHostPort int    `json:"allocatedHostPort,omitempty"`
	Healthy           *bool  `json:"healthy,omitempty"`
}

type condition struct {
	Name   string `json:"name"`
	Value  string `json:"value"`
	Reason string `json:"reason"`
}

func (w *workload) podStatus() podStatus {
	status := podStatus{ID: w.spec.id, Spec: w.definition(), Status: "STABLE", Instances: []instanceStatus{}}
	for _, t := range w.tasks {
		instance := t.instanceStatus()
		if instance.Status != "STABLE" || len(w.tasks) != w.spec.instances {
			status.Status = "DEGRADED"
		}
		status.Instances = append(status.Instances, instance)
	}
	return status
}

func (t *task) instanceStatus() instanceStatus {
	status := instanceStatus{
		ID: t.id, Status: "DEGRADED", StatusSince: stamp(t.stagedAt), AgentHostname: t.host,
		SpecReference: fmt.Sprintf("/v2/pods%s::versions/%s", t.spec.id, stamp(t.version)),
		Networks:      []networkStatus{},
	}
	switch {
	case t.shown == Staging:
		status.Status = "STAGING"
	case t.shown == Killing:
		status.Status = "TERMINAL"
	case t.shown == Running && t.passesChecks():
		status.Status = "STABLE"
	}
	if t.state != Staging {
		status.Networks = []networkStatus{{Addresses: []string{t.ip.String()}}}
	}
	for _, c := range t.spec.containers {
		status.Containers = append(status.Containers, t.containerStatus(c))
	}
	return status
}

func (t *task) containerStatus(c containerSpec) containerStatus {
	status := containerStatus{
		Name: c.name, ContainerID: t.containerID(c), Status: t.shown, StatusSince: stamp(t.stagedAt),
		Endpoints: []endpointStatus{}, Conditions: []condition{},
	}
	var health checkResult
	if c.check >= 0 {
		health = t.health[c.check]
	}
	// Marathon does not keep the definition's order, so neither do we.
	for _, i := range slices.Backward(c.ports) {
		endpoint := endpointStatus{Name: t.spec.ports[i].name, AllocatedHostPort: t.hostPorts[i]}
		if health.reported && t.spec.checks[c.check].index == i {
			endpoint.Healthy = new(health.passed)
		}
		status.Endpoints = append(status.Endpoints, endpoint)
	}
	switch {
	case health.reported:
		status.Conditions = []condition{{"healthy", fmt.Sprint(health.passed), "health-reported-by-mesos"}}
	case c.check >= 0:
		status.Conditions = []condition{{"healthy", "false", "health-unreported-by-mesos"}}
	}
	return status
}
