// Package labels turns apps and their HAPROXY_* labels into services.
package labels

import (
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/marathonlb/marathon-lb/internal/appid"
	"github.com/marathonlb/marathon-lb/marathon"
)

// An App is a definition with what the balancer has decided about its tasks.
type App struct {
	// Definition has no tasks of its own.
	Definition *marathon.App
	Tasks      []Task
	// WantsTasks marks the app's services as Awaited while none of them has a server.
	WantsTasks bool
}

// A Task is a task as the balancer sees it.
type Task struct {
	marathon.Task
	// Definition is that of the task's own version or colour, or nil if the app's holds for
	// it. The task's Ports follow the order of this definition's.
	Definition *marathon.App
	// Addr is the address to dial.
	Addr netip.Addr
	// Out says why the task's state or checks keep it out, and is empty if they do not.
	Out string
	// Draining is set for a task that finishes its requests and gets no new ones.
	Draining bool
	// DrainOrdered is set as well if an operator drains it, and not a deployment.
	DrainOrdered bool
}

// Why returns the reason why the task is not served, or "" if it is served.
func (t Task) Why() string {
	if t.Out == "" && !t.Addr.IsValid() {
		return "the name of its agent has not been resolved"
	}
	return t.Out
}

// Mode is how HAProxy treats a service's traffic.
type Mode string

// The modes of a service.
const (
	HTTP Mode = "http"
	TCP  Mode = "tcp"
)

// Auth is one user of HTTP basic authentication.
type Auth struct{ Realm, User, Hash string }

// A MarathonService is one port of one app, with its labels parsed.
type MarathonService struct {
	AppID        string
	ConfiguredAt time.Time
	// Index is the n of the service's HAPROXY_{n}_ labels.
	Index int
	// Port is 0 for a service of another cluster that only the shared frontends lead to.
	Port int
	// PortName then takes its place in the name of the backend.
	PortName string
	// PortFromLabel is set if a label claims that port, and Marathon has not assigned it.
	PortFromLabel bool
	Mode          Mode

	VHosts []string
	// Path holds the words of a path_beg test.
	Path            []string
	Weight          int
	Auth            *Auth
	RedirectToHTTPS bool
	// TrafficPercent is the share that it takes of another service's routes, or nil if it asks for its own.
	TrafficPercent *float64
	// ACME asks for certificates for the vhosts.
	ACME bool
	// Passthrough hands the vhosts' TLS to the tasks. The service is then in tcp mode.
	Passthrough bool
	RateLimit   RateLimit

	BindAddr    string
	BindOptions []string
	SSLCerts    []string

	Balance         []string
	HSTS            bool
	Sticky          bool
	ProxyPassPath   string
	RevProxyPath    string
	RedirPath       string
	AllowedNetworks []string

	Transport                    Transport
	ServerTimeout, TunnelTimeout Timeout
	// MaxConn is the limit of each server, or 0.
	MaxConn int

	// Check is the Marathon health check that HAProxy runs too, or one of the TLS handshake, or nil.
	Check *marathon.HealthCheck
	// CheckHost is the Host header of that check. Without one, HAProxy asks in HTTP/1.0.
	CheckHost string
	// OtherChecks are those of the tasks, in or out, whose version or colour is checked differently.
	OtherChecks []OwnCheck
	// Templates holds the values of template labels, by template name.
	Templates map[string]string
	Servers   []Server

	// Awaited is set while the app should have tasks and has none to serve.
	Awaited bool
	// AwaitedCheckPort is the port on which those tasks will be checked, or 0 if each has its own.
	AwaitedCheckPort int
}

// Backend returns the name of the service's backend.
func (s *MarathonService) Backend() string {
	if s.PortName != "" {
		return appid.Flat(s.AppID) + "_" + s.PortName
	}
	return BackendName(s.AppID, s.Port)
}

// Label returns the full name of one of the service's labels.
func (s *MarathonService) Label(name string) string { return portLabel(s.Index, name) }

func portLabel(index int, name string) string {
	return prefix + strconv.Itoa(index) + "_" + name
}

// BackendName returns the name of the backend for an app's service port.
func BackendName(appID string, port int) string {
	return appid.Flat(appID) + "_" + strconv.Itoa(port)
}

// Clean turns everything outside a-z, A-Z, 0-9 and - into an underscore.
func Clean(name string) string {
	return strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' || r == '-' {
			return r
		}
		return '_'
	}, name)
}
