package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/marathonlb/marathon-lb/internal/balancer"
)

const (
	defaultOptions     = "redispatch,http-server-close,dontlognull"
	defaultPollSeconds = "60"
)

// settings are the balancer's, with the flags that only feed resolve.
type settings struct {
	balancer.Settings

	follow       bool
	noRuntimeAPI bool
	sslCerts     string
	templatesDir string
	clusters     clusterSettings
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
	if s.AdminTokenFile != "" && s.Mode != balancer.ModeOnce && !s.Dry {
		if _, err := balancer.ReadToken(s.AdminTokenFile); err != nil {
			return err
		}
	}
	if !s.Mode.RunsHAProxy() {
		if s.ShutdownDelay > 0 || s.DrainTimeout > 0 {
			return usageError("--shutdown-delay and --drain-timeout need the mode sse or poll: in the others, HAProxy goes on when the balancer stops")
		}
		if s.AccessLog != "" && !s.Dry {
			return usageError("--access-log needs the mode sse or poll: an HAProxy that something else runs does not have our standard output. " +
				"Give that one `log` and `log-format` lines in HAPROXY_HEAD instead")
		}
		return nil
	}
	s.HAProxyLogsToStdout = in.Getenv("HAPROXY_SYSLOGD") != ""
	if !in.given("syslog-socket") {
		s.Log.SyslogSocket = in.Getenv("SYSLOG_SOCKET")
	}
	return addCertsFromEnvironment(&s.Certs, in, s.StateDir)
}

func (s *settings) resolveMode(in invocation) error {
	switch {
	case len(in.args) == 0 && s.follow:
		s.Mode = balancer.ModeFollow
	case len(in.args) == 0:
		s.Mode = balancer.ModeOnce
	case s.follow || balancer.Mode(in.args[0]) == balancer.ModeSSE: // "poll --sse" never polled in the original either
		s.Mode = balancer.ModeSSE
	default:
		s.Mode = balancer.ModePoll
		value := cmp.Or(in.Getenv("POLL_INTERVAL"), defaultPollSeconds)
		var err error
		if s.PollInterval, err = parseSeconds(value); err != nil || s.PollInterval == 0 {
			return usagef("POLL_INTERVAL=%q: want more than 0 seconds", value)
		}
	}
	return nil
}

func (s *settings) resolveRuntimeAPI(in invocation) error {
	if s.RuntimeAPI && s.noRuntimeAPI {
		return usageError("--runtime-api and --no-runtime-api contradict each other: drop one, or its MARATHON_LB_ variable")
	}
	if !in.given("runtime-api") {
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
		if s.Mode.RunsHAProxy() && !in.given("haproxy-config") {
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
	s.Certs.Paths = commaList(s.sslCerts)
	switch {
	case s.RouteHTTPSByHost && s.GroupHTTPSByVhost:
		return usageError("--route-https-by-host cannot work with --group-https-by-vhost, which routes by SNI: drop one")
	case s.ProxyProtocol && len(s.TrustedProxies) == 0:
		return usageError("--proxy-protocol needs --trusted-proxies, since whoever sends a PROXY header can claim any address: name the proxies' networks")
	case (s.MinServicePort == 0) != (s.MaxServicePort == 0):
		return usageError("set both --min-serv-port-ip-per-task and --max-serv-port-ip-per-task to 0, or neither")
	case s.MinServicePort > s.MaxServicePort:
		return usagef("--min-serv-port-ip-per-task (%d) is above --max-serv-port-ip-per-task (%d)", s.MinServicePort, s.MaxServicePort)
	case len(s.Certs.Paths) == 0 && !s.Mode.RunsHAProxy() && !s.DontBindHTTPHTTPS:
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
	return cmp.Or(s.resolveClusters(in), s.resolveACME(in), s.resolveTemplateDirs(in))
}

func (s *settings) resolveTemplateDirs(in invocation) error {
	if err := checkDir(s.templatesDir); err != nil && in.given("templates-dir") {
		return usagef("--templates-dir: %v", err)
	}
	dirs := []string{s.templatesDir}
	if sandbox := in.Getenv("MESOS_SANDBOX"); sandbox != "" && s.Mode != balancer.ModeOnce && s.Mode != balancer.ModeFollow {
		dirs = slices.Insert(dirs, 0, filepath.Join(sandbox, "templates"))
	}
	for _, dir := range dirs {
		dir, err := filepath.Abs(dir)
		if err != nil {
			return fmt.Errorf("locate the templates: %w", err)
		}
		// One that is missing may be there by the next SIGHUP.
		if err := checkDir(dir); (err == nil || errors.Is(err, fs.ErrNotExist)) && !slices.Contains(s.TemplateDirs, dir) {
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
