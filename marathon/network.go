package marathon

import (
	"cmp"
	"strings"
)

const (
	hostMode      = "host"
	bridgeMode    = "container/bridge"
	containerMode = "container"
)

// networking holds every way in which some Marathon describes an app's ports.
type networking struct {
	Networks  []wireNetwork `json:"networks"`
	Container struct {
		Mappings []portMapping `json:"portMappings"`
		// Docker holds the mode and the mappings up to Marathon 1.4.
		Docker struct {
			Network  string        `json:"network"`
			Mappings []portMapping `json:"portMappings"`
		} `json:"docker"`
	} `json:"container"`
	// IPAddress asks for an address per task, up to Marathon 1.4.
	IPAddress *struct {
		Discovery struct {
			Ports []discoveryPort `json:"ports"`
		} `json:"discovery"`
	} `json:"ipAddress"`
	PortDefinitions []portDefinition `json:"portDefinitions"`
	Ports           []uint16         `json:"ports"`
}

type wireNetwork struct {
	Mode string `json:"mode"`
}

type portMapping struct {
	Container uint16           `json:"containerPort"`
	Host      optional[uint16] `json:"hostPort"`
	Service   uint16           `json:"servicePort"`
	Name      string           `json:"name"`
	Protocol  string           `json:"protocol"`
}

type discoveryPort struct {
	Number   uint16 `json:"number"`
	Name     string `json:"name"`
	Protocol string `json:"protocol"`
}

type portDefinition struct {
	Port     uint16 `json:"port"`
	Name     string `json:"name"`
	Protocol string `json:"protocol"`
}

// networkMode looks at one network, since Marathon lets nobody mix modes.
func networkMode(networks []wireNetwork) string {
	if len(networks) == 0 {
		return hostMode
	}
	return cmp.Or(networks[0].Mode, containerMode)
}

func (n *networking) mode() string {
	switch docker := n.Container.Docker.Network; {
	case len(n.Networks) > 0:
		return networkMode(n.Networks)
	case docker == "BRIDGE":
		return bridgeMode
	case docker == "USER", n.IPAddress != nil:
		return containerMode
	}
	return hostMode
}

// A portLayout is an app's ports, and how to find them on a task.
type portLayout struct {
	ipPerTask bool
	ports     []Port
	defined   []Port // the port definitions
}

func (n *networking) layout() portLayout {
	mode := n.mode()
	l := portLayout{ipPerTask: mode == containerMode, defined: n.definedPorts()}
	mappings := n.Container.Mappings
	if len(mappings) == 0 {
		mappings = n.Container.Docker.Mappings
	}
	switch {
	case mode != hostMode && len(mappings) > 0:
		l.ports = convert(mappings, func(m portMapping) Port {
			return Port{Service: int(m.Service), Container: int(m.Container), UDP: isUDP(m.Protocol), NoHostPort: !m.Host.given, Name: m.Name}
		})
	case l.ipPerTask && n.IPAddress != nil && len(n.IPAddress.Discovery.Ports) > 0:
		l.ports = convert(n.IPAddress.Discovery.Ports, func(p discoveryPort) Port {
			return Port{Container: int(p.Number), UDP: isUDP(p.Protocol), Name: p.Name}
		})
	default:
		l.ports = l.defined
	}
	for i := range min(len(l.ports), len(l.defined)) {
		l.ports[i].Service = cmp.Or(l.ports[i].Service, l.defined[i].Service)
	}
	return l
}

func (n *networking) definedPorts() []Port {
	if len(n.PortDefinitions) == 0 {
		return convert(n.Ports, func(port uint16) Port { return Port{Service: int(port)} })
	}
	return convert(n.PortDefinitions, func(d portDefinition) Port {
		return Port{Service: int(d.Port), UDP: isUDP(d.Protocol), Name: d.Name}
	})
}

func isUDP(protocol string) bool { return strings.EqualFold(protocol, "udp") }

// dialPorts returns the port to dial for each of the app's ports, given the host
// ports that a task lists. An outdated task runs an earlier definition.
func (l portLayout) dialPorts(listed []int, outdated bool) []int {
	dial := l.hostPorts(listed)
	for i, port := range l.ports {
		switch {
		case l.ipPerTask:
			dial[i] = cmp.Or(port.Container, dial[i])
		case len(listed) > 0 || outdated:
			// Such a task listens on what it lists and nowhere else.
		case i < len(l.defined):
			dial[i] = l.defined[i].Service
		default:
			dial[i] = port.Container
		}
	}
	return dial
}

// hostPorts matches a task's host ports to the app's ports. Marathon lists one
// for each mapping that has a hostPort, and leaves no gap for the others.
func (l portLayout) hostPorts(listed []int) []int {
	if len(l.ports) == 0 {
		return nil
	}
	ports := make([]int, len(l.ports))
	// In bridge mode, Marathon also allocates a port for a mapping without a
	// hostPort.
	oneEach := !l.ipPerTask && len(listed) >= len(ports)
	for i := range ports {
		if len(listed) > 0 && (oneEach || !l.ports[i].NoHostPort) {
			ports[i], listed = listed[0], listed[1:]
		}
	}
	return ports
}
