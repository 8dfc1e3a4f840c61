package cli

import (
	"cmp"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/marathonlb/marathon-lb/internal/logging"
)

// A mode says when the balancer syncs, and who runs HAProxy.
type mode string

const (
	modeOnce   mode = "once"
	modeFollow mode = "follow" // --sse
	modeSSE    mode = "sse"
	modePoll   mode = "poll"
)

// runsHAProxy reports whether the mode does what the original's container did.
func (m mode) runsHAProxy() bool { return m == modeSSE || m == modePoll }

const (
	defaultOptions     = "redispatch,http-server-close,dontlognull"
	defaultPollSeconds = "60"
)

// settings is all that the balancer is told, checked and with defaults applied.
// Fields in lower case only feed resolve.
type settings struct {
	Mode         mode
	PollInterval time.Duration // in modePoll

	Marathon      []string
	MaxBackoff    time.Duration
	CacheCapacity int // at least 1
	Auth          authFlags
	Credentials   credentials

	Groups                         []string
	FrameworkName                  string
	StrictMode                     bool
	HealthCheck                    bool
	IgnoreReadiness                bool
	KeepEmptyBackends              bool
	MinServicePort, MaxServicePort int // both 0: none are assigned

	Certs                                     certificates
	HAProxyMap                                bool
	GroupHTTPSByVhost                         bool
	RouteHTTPSByHost                          bool
	DontBindHTTPHTTPS                         bool
	HTTPBind, HTTPSBind, AppIDBind, StatsBind string   // host:port
	ServiceAddr                               string   // a host, without brackets
	TemplateDirs                              []string // absolute and present; the first wins
	DefaultOptions                            []string
	HAProxyLogsToStdout                       bool

	StrictAuth       bool
	AdminAllow       []netip.Prefix // empty: everyone
	NoLabelTemplates bool

	Dry               bool
	ConfigPath        string // absolute
	StateDir          string // absolute, or empty
	HAProxyBin        string
	Command           []string // empty: none was given
	RuntimeAPI        bool
	MaxReloadRetries  int // -1: no limit
	ReloadInterval    time.Duration
	HardStopAfter     time.Duration // 0: no bound
	SkipValidation    bool
	SkipConfigCleanup bool
	ArchiveVersions   int

	Log logging.Options

	follow       bool
	noRuntimeAPI bool
	templatesDir string
}

// resolve completes the flags' values with the mode and the environment.
func (s *settings) resolve(in invocation) error {
	s.CacheCapacity = max(s.CacheCapacity, 1) // the original took 0
	for _, step := range []func(invocation) error{
		s.resolveMode, s.resolveRuntimeAPI, s.resolvePaths, s.resolveRendering,
	} {
		if err := step(in); err != nil {
			return err
		}
	}
	if !s.Mode.runsHAProxy() {
		return nil
	}
	s.HAProxyLogsToStdout = in.Getenv("HAPROXY_SYSLOGD") != ""
	if !in.given["syslog-socket"] {
		s.Log.SyslogSocket = in.Getenv("SYSLOG_SOCKET")
	}
	return s.Certs.addFromEnvironment(in, s.StateDir)
}

func (s *settings) resolveMode(in invocation) error {
	switch {
	case len(in.args) == 0 && s.follow:
		s.Mode = modeFollow
	case len(in.args) == 0:
		s.Mode = modeOnce
	case s.follow || mode(in.args[0]) == modeSSE: // "poll --sse" never polled in the original either
		s.Mode = modeSSE
	default:
		s.Mode = modePoll
		value := cmp.Or(in.Getenv("POLL_INTERVAL"), defaultPollSeconds)
		if setDuration(&s.PollInterval)(value) != nil || s.PollInterval == 0 {
			return usagef("POLL_INTERVAL=%q: want more than 0 seconds", value)
		}
	}
	return nil
}

func (s *settings) resolveRuntimeAPI(in invocation) error {
	if s.RuntimeAPI && s.noRuntimeAPI {
		return usageError("--runtime-api and --no-runtime-api contradict each other: drop one, or its MARATHON_LB_ variable")
	}
	if !in.given["runtime-api"] {
		// Whoever gives a command may count on it running for every change.
		s.RuntimeAPI = !s.noRuntimeAPI && len(s.Command) == 0
	}
	return nil
}

func (s *settings) resolvePaths(in invocation) (err error) {
	if s.StateDir != "" {
		if s.StateDir, err = filepath.Abs(s.StateDir); err != nil {
			return fmt.Errorf("locate --state-dir: %w", err)
		}
		if s.Mode.runsHAProxy() && !in.given["haproxy-config"] {
			s.ConfigPath = filepath.Join(s.StateDir, "haproxy.cfg")
		}
	}
	if s.ConfigPath, err = filepath.Abs(s.ConfigPath); err != nil {
		return fmt.Errorf("locate --haproxy-config: %w", err)
	}
	return nil
}

// resolveRendering completes the values of renderFlags.
func (s *settings) resolveRendering(in invocation) error {
	switch {
	case s.RouteHTTPSByHost && s.GroupHTTPSByVhost:
		return usageError("--route-https-by-host cannot work with --group-https-by-vhost, which routes by SNI: drop one")
	case (s.MinServicePort == 0) != (s.MaxServicePort == 0):
		return usageError("set both --min-serv-port-ip-per-task and --max-serv-port-ip-per-task to 0, or neither")
	case s.MinServicePort > s.MaxServicePort:
		return usagef("--min-serv-port-ip-per-task (%d) is above --max-serv-port-ip-per-task (%d)", s.MinServicePort, s.MaxServicePort)
	case len(s.Certs.Paths) == 0 && !s.Mode.runsHAProxy() && !s.DontBindHTTPHTTPS:
		return usageError("--ssl-certs is empty: name a certificate, or add --dont-bind-http-https")
	}
	s.FrameworkName = strings.TrimSpace(in.Getenv("FRAMEWORK_NAME"))
	for _, option := range commaList(cmp.Or(in.Getenv("HAPROXY_GLOBAL_DEFAULT_OPTIONS"), defaultOptions)) {
		if strings.ContainsFunc(option, unicode.IsControl) {
			return usagef("HAPROXY_GLOBAL_DEFAULT_OPTIONS has %q: want options on one line, separated by commas", option)
		}
		if !slices.Contains(s.DefaultOptions, option) {
			s.DefaultOptions = append(s.DefaultOptions, option)
		}
	}
	return s.resolveTemplateDirs(in)
}

func (s *settings) resolveTemplateDirs(in invocation) error {
	if err := checkDir(s.templatesDir); err != nil && in.given["templates-dir"] {
		return usagef("--templates-dir: %v", err)
	}
	dirs := []string{s.templatesDir}
	if sandbox := in.Getenv("MESOS_SANDBOX"); sandbox != "" && s.Mode.runsHAProxy() {
		dirs = slices.Insert(dirs, 0, filepath.Join(sandbox, "templates"))
	}
	for _, dir := range dirs {
		dir, err := filepath.Abs(dir)
		if err != nil {
			return fmt.Errorf("locate the templates: %w", err)
		}
		if checkDir(dir) == nil && !slices.Contains(s.TemplateDirs, dir) {
			s.TemplateDirs = append(s.TemplateDirs, dir)
		}
	}
	return nil
}

func checkDir(path string) error {
	info, err := os.Stat(path)
	if err == nil && !info.IsDir() {
		return fmt.Errorf("%s is not a folder", path)
	}
	return err
}
