package marathonsim

import (
	"cmp"
	"fmt"
	"maps"
)

const firstServicePort, lastServicePort = 10000, 20000

// A network is an app's mode and ports, apart from the JSON shape that held them.
type network struct {
	mode Network
	name string
	// ports are port definitions, mappings or discovery ports, as the mode says.
	ports []object
}

// takeNetwork reads either JSON shape and removes the ports from def. Like Marathon
// 1.5, it turns discovery ports into mappings unless legacy is set.
func takeNetwork(def object, legacy bool) (network, error) {
	container, ip := def.child("container"), def.child("ipAddress")
	docker := container.child("docker")
	n := network{mode: Host, name: ip.text("networkName"), ports: append(container.list("portMappings"), docker.list("portMappings")...)}
	switch declared := def.list("networks"); {
	case docker.has("network"):
		n.mode = map[string]Network{"HOST": Host, "BRIDGE": Bridge, "USER": Container}[docker.text("network")]
		def.remove("networks")
	case ip != nil:
		n.mode, n.ports = Discovery, ip.child("discovery").list("ports")
		def.remove("networks")
	case len(declared) > 0:
		n.mode, n.name = Network(cmp.Or(declared[0].text("mode"), "container")), declared[0].text("name")
	case len(n.ports) > 0:
		n.mode = Bridge
	}
	if n.mode == Discovery && !legacy {
		n.mode = Container
		for _, p := range n.ports {
			p["containerPort"] = p.number("number")
			p.remove("number")
		}
	}
	if n.mode == Host {
		n.ports = portDefinitions(def)
	}
	def.remove("ports", "portDefinitions", "ipAddress")
	container.remove("portMappings")
	docker.remove("portMappings", "network")
	return n, n.fill()
}

func portDefinitions(def object) []object {
	if def.has("portDefinitions") {
		return def.list("portDefinitions")
	}
	numbers, ok := def["ports"].([]any)
	if !ok {
		return []object{{"name": "default"}}
	}
	ports := []object{}
	for _, number := range numbers {
		ports = append(ports, object{"port": number})
	}
	return ports
}

func (n network) fill() error {
	defaults, ok := map[Network]object{
		Host:      {"port": 0},
		Bridge:    {"containerPort": 0, "hostPort": 0, "servicePort": 0, "labels": object{}},
		Container: {"containerPort": 0, "servicePort": 0, "labels": object{}},
		Discovery: {},
	}[n.mode]
	if !ok {
		return invalid("/networks", "the mode must be host, container/bridge or container")
	}
	defaults["protocol"] = "tcp"
	for _, p := range n.ports {
		p.fill(defaults)
	}
	return nil
}

func (n network) serviceKey() string {
	if n.mode == Host {
		return "port"
	}
	return "servicePort"
}

func networks(mode Network, name string) []object {
	if mode == Container {
		return []object{{"mode": string(mode), "name": cmp.Or(name, "default")}}
	}
	return []object{{"mode": string(mode)}}
}

// write puts the network into def, in the shape of Marathon 1.4 or of later ones.
func (n network) write(def object, legacy bool) {
	if legacy {
		n.writeLegacy(def)
		return
	}
	if len(def.list("networks")) == 0 {
		def["networks"] = networks(n.mode, n.name)
	}
	if n.mode == Host {
		def["portDefinitions"] = n.ports
		return
	}
	def.fill(object{"container": object{"type": "MESOS"}})
	def.child("container")["portMappings"] = n.ports
}

func (n network) writeLegacy(def object) {
	def.remove("networks")
	def["ipAddress"] = nil
	if n.mode == Bridge || n.mode == Container {
		def.fill(object{"container": object{"type": "DOCKER"}})
		def.child("container").fill(object{"docker": object{}})
		def.child("container").child("docker")["portMappings"] = n.ports
	}
	if docker := def.child("container").child("docker"); docker != nil && n.mode != Discovery {
		docker["network"] = map[Network]string{Host: "HOST", Bridge: "BRIDGE", Container: "USER"}[n.mode]
	}
	if n.mode == Container || n.mode == Discovery {
		discovery := []object{}
		if n.mode == Discovery {
			discovery = n.ports
		}
		def["ipAddress"] = object{"networkName": cmp.Or(n.name, "default"), "groups": []string{}, "labels": object{}, "discovery": object{"ports": discovery}}
		return
	}
	numbers, definitions := []int{}, []object{}
	for _, p := range n.ports {
		mirror := maps.Clone(p)
		mirror.remove("containerPort", "hostPort", "servicePort")
		mirror["port"] = p.number(n.serviceKey())
		numbers, definitions = append(numbers, mirror.number("port")), append(definitions, mirror)
	}
	def["ports"], def["portDefinitions"] = numbers, definitions
}

func (n network) specs(requirePorts bool) []portSpec {
	specs := make([]portSpec, len(n.ports))
	for i, p := range n.ports {
		specs[i] = portSpec{
			service:   p.number(n.serviceKey()),
			container: cmp.Or(p.number("containerPort"), p.number("number")),
			host:      p.number("hostPort"),
			onHost:    n.mode == Host || p.has("hostPort"),
		}
		if n.mode == Host && requirePorts {
			specs[i].host = specs[i].service
		}
	}
	return specs
}

// servicePorts hands out dynamic service ports. It learns of freed ones only
// when it runs out, which keeps loading a large cluster linear.
type servicePorts struct {
	next  int
	taken map[int]bool
}

func (p *servicePorts) take() (int, bool) {
	for ; p.next <= lastServicePort; p.next++ {
		if !p.taken[p.next] {
			p.taken[p.next] = true
			return p.next, true
		}
	}
	return 0, false
}

// assignServicePorts replaces each 0. An app keeps the port that it already has at
// that index, so that writing the same definition again changes nothing.
func (s *Sim) assignServicePorts(id string, n network) error {
	if n.mode == Discovery {
		return nil
	}
	key, own := n.serviceKey(), map[int]bool{0: true}
	for _, p := range n.ports {
		own[p.number(key)], s.ports.taken[p.number(key)] = true, true
	}
	var before []portSpec
	if w := s.workloads[id]; w != nil {
		before = w.spec.ports
	}
	for i, p := range n.ports {
		switch {
		case p.number(key) != 0:
		case i < len(before) && !own[before[i].service]:
			p[key] = before[i].service
		default:
			port, ok := s.freeServicePort(own)
			if !ok {
				return invalid("/", fmt.Sprintf("all service ports from %d to %d are taken: name one", firstServicePort, lastServicePort))
			}
			p[key] = port
		}
		own[p.number(key)] = true
	}
	return nil
}

func (s *Sim) freeServicePort(own map[int]bool) (int, bool) {
	if s.opts.ServicePort != nil {
		return s.opts.ServicePort(), true
	}
	if port, ok := s.ports.take(); ok {
		return port, true
	}
	s.ports = servicePorts{next: firstServicePort, taken: maps.Clone(own)}
	for _, w := range s.workloads {
		for _, p := range w.spec.ports {
			s.ports.taken[p.service] = true
		}
	}
	return s.ports.take()
}
