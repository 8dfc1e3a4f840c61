// Package haproxy renders services as an HAProxy config with its maps, and finds
// the apps that a validator refuses. It touches no clock, disk or network.
package haproxy

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/templates"
)

// The files in the same folder as the config.
const (
	VHostMap = "domain2backend.map"
	AppMap   = "app2backend.map"
	CertList = "marathon-lb.crt-list"
	// The maps of [Options.MapPaths]: the routes of two frontends, and the hosts that have rules of their own.
	HTTPRouteMap  = "marathon-lb-http.map"
	HTTPSRouteMap = "marathon-lb-https.map"
	RuledHostMap  = "marathon-lb-rules.map"
	// ACMEMap has a line for each host that needs a certificate: its name, its app and the label.
	ACMEMap      = "marathon-lb-acme.map"
	ACMECertList = "marathon-lb-acme.crt-list"
	// PassthroughMap has the backend for each name in a TLS handshake that is not terminated.
	PassthroughMap = "marathon-lb-passthrough.map"
	ProxyList      = "marathon-lb-proxies.map"
)

// Options are the settings that stay the same while the balancer runs. An empty
// address or path keeps that of the default templates.
type Options struct {
	Templates *templates.Set
	Version   conf.Version
	// Dir is the folder of the config and its maps.
	Dir string

	Maps bool
	// MapPaths, with Maps, also puts paths, wildcards and redirects into maps. Requests
	// then get the answers that they get without Maps.
	MapPaths          bool
	NoSharedFrontends bool
	GroupByVHost      bool
	RouteHTTPSByHost  bool
	KeepEmptyBackends bool
	StrictAuth        bool
	// RetrySafeRequests sends a GET, HEAD or OPTIONS to another task if its own dies before answering.
	RetrySafeRequests bool
	// RefuseUnusable makes it a Fault, and not a warning, if HAProxy accepts a global
	// template with which it cannot serve, such as a head that binds no port.
	RefuseUnusable bool
	// SSLCerts are the files and folders that the HTTPS frontend is set up with, whether
	// or not they exist. They tell whether it serves an app's certificate too.
	SSLCerts []string
	// ACMEThumbprint is that of the ACME account key. Without one, the ACME label has no effect.
	ACMEThumbprint string

	HTTPBind, HTTPSBind, AppIDBind, StatsBind string

	// TrustedProxies may say who the client is: in X-Forwarded-For and X-Forwarded-Proto, or
	// else in the ProxyProtocol. Without any, those headers are left alone.
	TrustedProxies []netip.Prefix
	ProxyProtocol  bool

	// DefaultOptions each become an `option` line of the default head.
	DefaultOptions []string
	AdminSocket    string
	// ControlSocket is where the balancer answers the requests that the stats
	// port forwards.
	ControlSocket string
	StateFile     string
	Log           LogTarget
	NoPrometheus  bool
	HardStopAfter time.Duration
	AdminAllow    []netip.Prefix
	// AccessLog replaces what the listeners log, other than the stats port.
	AccessLog AccessLog
	// RequestIDHeader, if not empty, carries each request's id to the task.
	RequestIDHeader string
	// StoppingFile fails the head's health check while it holds the line "stopping".
	// Without one, the health check passes for as long as HAProxy runs.
	StoppingFile string
	// DescriptorLimit is the most files that HAProxy may open, or 0 if not known.
	// Tasks and apps whose health checks and listeners do not fit are left out.
	DescriptorLimit int
	// DescriptorLimitIsGuess lets that limit lower maxconn, but leave nothing out.
	DescriptorLimitIsGuess bool
	// CPUs is how many threads HAProxy starts, unless the head says so.
	CPUs int
}

// LogTarget says what becomes of the head's `log /dev/log` lines.
type LogTarget int

// The places for HAProxy's log.
const (
	LogToSyslog LogTarget = iota
	LogToStdout
	LogNowhere
)

// A Renderer turns services into config. It is safe for concurrent use.
type Renderer struct {
	options Options
	head    *head
	// fault is set if a shared frontend cannot work, whatever the apps are.
	fault *TemplateError
	// global returns the operator's template, or else our default. stock always
	// returns our default.
	global, stock templateSource
	// fallbacks are the backends that the shared frontends use if no rule matches.
	fallbacks []string
	budget    budget
	shared    sharedSettings
}

type templateSource func(name string) *templates.Template

// NewRenderer prepares the head of the config. It fails if that cannot be used.
func NewRenderer(options Options) (*Renderer, error) {
	stock := templates.Defaults()
	options.Templates = cmp.Or(options.Templates, stock)
	r := &Renderer{options: options, global: options.Templates.Get, stock: stock.Get}
	var err error
	if r.head, err = r.newHead(); err != nil {
		return nil, err
	}
	bare := r.layOut(nil, Machine{Certs: options.SSLCerts, Holders: noHolders}).Document
	r.fallbacks, r.budget = fallbacksOf(bare), newBudget(options, r.head, bare)
	r.shared = r.sharedSettingsOf(bare)
	e := r.newEmitter(nil)
	e.checkSharedHeads(bare)
	e.checkMapTemplates()
	r.head.problems, r.fault = slices.Concat(r.head.problems, e.problems, options.Templates.Problems()), e.fault
	return r, nil
}

// Places are the paths outside the config that the head uses.
type Places struct {
	// AdminSocket takes the balancer's commands.
	AdminSocket string
	// ControlSocket is where HAProxy expects the balancer; with a leading @ it is abstract.
	ControlSocket string
	// Folders must exist before HAProxy starts.
	Folders []string
}

// Places returns the sockets and folders of the head. A custom head can make
// them differ from those in the options.
func (r *Renderer) Places() Places { return r.head.places }
