package balancer

import (
	"io"
	"net/netip"
	"time"

	"github.com/marathonlb/marathon-lb/haproxy"
	"github.com/marathonlb/marathon-lb/internal/certs/acme"
	"github.com/marathonlb/marathon-lb/internal/logging"
	"github.com/marathonlb/marathon-lb/internal/marathonapi"
	"github.com/marathonlb/marathon-lb/internal/source"
)

// System is what the program takes from the machine that it runs on.
type System struct {
	Version        string
	Getenv         func(name string) string
	Environ        []string // only to find misspelt names; Getenv gives the values
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	Root           string // the folder that holds etc/ssl and proc/sys
	// Lookup resolves the agents' names. If it is nil, the system does.
	Lookup source.Lookup
	Waits  Waits
}

// Waits are the long waits that no flag sets. Tests shorten them; zero means the default.
type Waits struct {
	Marathon marathonapi.Timeouts
	// Doubt is source.Options.DoubtFor.
	Doubt time.Duration
	// AddressLifetime is that of state.Options.
	AddressLifetime time.Duration
	// Hung is process.Supervisor.HungAfter.
	Hung time.Duration
	// FirstConfig is apply.Options.FirstConfigWait.
	FirstConfig time.Duration
}

// A Mode says when the balancer syncs, and who runs HAProxy.
type Mode string

// The modes.
const (
	ModeOnce   Mode = "once"
	ModeFollow Mode = "follow" // --sse
	ModeSSE    Mode = "sse"
	ModePoll   Mode = "poll"
)

// RunsHAProxy reports whether the mode does what the original's container did.
func (m Mode) RunsHAProxy() bool { return m == ModeSSE || m == ModePoll }

// Settings are all that the balancer is told, checked and with defaults applied.
type Settings struct {
	Mode         Mode
	PollInterval time.Duration // in ModePoll

	Marathon      []string
	MaxBackoff    time.Duration
	RemovalDelay  time.Duration // 0: a mass removal does not wait
	CacheCapacity int           // at least 1
	Auth          marathonapi.Auth
	Credentials   marathonapi.Credentials
	// Clusters are those beside the main one, by name.
	Clusters []Cluster

	Groups                         []string
	FrameworkName                  string
	StrictMode                     bool
	HealthCheck                    bool
	AllHealthChecks                bool // implies HealthCheck
	IgnoreReadiness                bool
	KeepEmptyBackends              bool
	MinServicePort, MaxServicePort int // both 0: none are assigned

	Certs                                     Certificates
	ACME                                      acme.Options // its Dir is absolute, or empty for the default
	HAProxyMap                                bool
	MapPaths                                  bool // implies HAProxyMap
	GroupHTTPSByVhost                         bool
	RouteHTTPSByHost                          bool
	RetrySafeRequests                         bool
	DontBindHTTPHTTPS                         bool
	HTTPBind, HTTPSBind, AppIDBind, StatsBind string   // host:port
	ServiceAddr                               string   // a host, without brackets
	TemplateDirs                              []string // absolute; the first wins
	DefaultOptions                            []string
	HAProxyLogsToStdout                       bool

	TrustedProxies   []netip.Prefix
	ProxyProtocol    bool
	StrictAuth       bool
	AdminAllow       []netip.Prefix // empty: everyone
	AdminTokenFile   string         // empty: no order is taken
	NoLabelTemplates bool
	TrustedClusters  []string

	Dry               bool
	ConfigPath        string // absolute
	StateDir          string // absolute, or empty
	HAProxyBin        string
	Command           []string // empty: none was given
	RuntimeAPI        bool
	MaxReloadRetries  int // -1: no limit
	ReloadInterval    time.Duration
	MaxReloadGap      time.Duration // 0: none
	HardStopAfter     time.Duration // 0: no bound
	ShutdownDelay     time.Duration
	DrainTimeout      time.Duration // 0: it follows HardStopAfter
	SkipValidation    bool
	SkipConfigCleanup bool
	ArchiveVersions   int

	Log             logging.Options
	AccessLog       haproxy.AccessLog
	RequestIDHeader string

	// accountThumbprint is set once the ACME account key has been read.
	accountThumbprint string
}

// Certificates says what the HTTPS frontend serves, and which of those files
// have to be written before HAProxy starts.
type Certificates struct {
	Paths      []string   // files and folders, in HAProxy's order
	Write      []CertFile // from the environment
	SelfSigned string     // where to make one; empty if none is needed
}

// A CertFile is PEM text and where to write it.
type CertFile struct{ Path, PEM string }
