package balancer

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"runtime"

	"github.com/sirupsen/logrus"

	"github.com/marathonlb/marathon-lb/haproxy"
	"github.com/marathonlb/marathon-lb/internal/balancer/pipeline"
	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/logging"
	"github.com/marathonlb/marathon-lb/internal/proxy/process"
	"github.com/marathonlb/marathon-lb/internal/source/state"
	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/templates"
)

// paths are where the balancer keeps what it needs while it runs.
type paths struct {
	state, sockets string
	// serverState is empty for the default head's own.
	serverState string
	// private is set for a socket folder in a place that others can write to.
	private bool
}

func (s *Settings) paths() paths {
	if s.StateDir == "" {
		return paths{state: s.ConfigPath + ".state", sockets: "/var/run/haproxy"}
	}
	p := paths{state: s.StateDir, sockets: s.StateDir, serverState: filepath.Join(s.StateDir, "server-state")}
	// A socket's path holds 107 bytes, and HAProxy binds under a longer name first.
	if len(s.StateDir) > 75 {
		sum := sha256.Sum256([]byte(s.StateDir))
		p.sockets, p.private = fmt.Sprintf("/tmp/marathon-lb-%x", sum[:8]), true
	}
	return p
}

func (p paths) socket(name string) string { return filepath.Join(p.sockets, name) }

// findHAProxy returns nil if there is none and none is needed. The config is
// then written for the oldest version that we support.
func (s *Settings) findHAProxy(ctx context.Context, needed bool, log logrus.FieldLogger) (*process.Binary, error) {
	binary, err := process.Find(ctx, s.HAProxyBin)
	switch {
	case err != nil && needed:
		return nil, err
	case err != nil:
		log.Debugf("writing the config for HAProxy %s: %v", conf.Oldest, err)
		return nil, nil
	case !binary.Version.AtLeast(conf.Oldest.Major, conf.Oldest.Minor):
		log.Warnf("HAProxy %s is older than %s, the oldest that we support, and may refuse the config; upgrade it", binary.Version, conf.Oldest)
	}
	return &binary, nil
}

func versionOf(binary *process.Binary) conf.Version {
	if binary == nil {
		return conf.Oldest
	}
	return binary.Version
}

// buildOptions reads the templates and prepares the pipeline. binary may be nil.
func (s *Settings) buildOptions(sys System, binary *process.Binary) (pipeline.Options, error) {
	set, err := templates.Load(sys.Getenv, s.TemplateDirs...)
	if err != nil {
		return pipeline.Options{}, err
	}
	set = set.WithEnviron(sys.Environ)
	p := s.paths()
	o := haproxy.Options{
		Templates: set, Version: versionOf(binary), Dir: filepath.Dir(s.ConfigPath),
		Maps: s.HAProxyMap || s.MapPaths, MapPaths: s.MapPaths, NoSharedFrontends: s.DontBindHTTPHTTPS, GroupByVHost: s.GroupHTTPSByVhost,
		RouteHTTPSByHost: s.RouteHTTPSByHost, KeepEmptyBackends: s.KeepEmptyBackends, StrictAuth: s.StrictAuth,
		RefuseUnusable: !s.SkipValidation && !s.Dry, SSLCerts: s.Certs.Paths, ACMEThumbprint: s.thumbprint(),
		HTTPBind: s.HTTPBind, HTTPSBind: s.HTTPSBind, AppIDBind: s.AppIDBind, StatsBind: s.StatsBind,
		TrustedProxies: s.TrustedProxies, ProxyProtocol: s.ProxyProtocol, RetrySafeRequests: s.RetrySafeRequests,
		DefaultOptions: s.DefaultOptions, HardStopAfter: s.HardStopAfter, AdminAllow: s.AdminAllow,
		AdminSocket: p.socket("socket"), ControlSocket: p.socket("marathon-lb.sock"), StateFile: p.serverState,
		Log: s.haproxyLog(sys), AccessLog: s.AccessLog, RequestIDHeader: s.RequestIDHeader,
		NoPrometheus: binary != nil && !binary.Prometheus,
	}
	if s.ShutdownDelay > 0 {
		o.StoppingFile = p.stoppingFile()
	}
	// Only our child has our limit. For any other HAProxy it is a guess, which is
	// good enough to drop our own head's maxconn.
	o.DescriptorLimitIsGuess, o.CPUs = s.Dry || !s.Mode.RunsHAProxy(), runtime.NumCPU()
	if s.Mode.RunsHAProxy() || !mayHaveOwnLimits(set) {
		o.DescriptorLimit = process.DescriptorLimit()
	}
	renderer, err := haproxy.NewRenderer(o)
	return pipeline.Options{
		Renderer: renderer, Templates: set, FrameworkName: s.FrameworkName, KeepEmptyBackends: s.KeepEmptyBackends,
		AwaitTasks: !s.Dry && (s.Mode == ModeSSE || s.Mode == ModeFollow),
		MinPort:    s.MinServicePort, MaxPort: s.MaxServicePort,
		Labels: labels.Options{
			Groups: s.Groups, Strict: s.StrictMode, BindAddr: s.ServiceAddr, NoTemplates: s.NoLabelTemplates, TrustedClusters: s.TrustedClusters,
		},
	}, err
}

// mayHaveOwnLimits reports whether the head's limits can be the operator's, and not ours.
func mayHaveOwnLimits(set *templates.Set) bool {
	extra := conf.Section{Fragments: []conf.Fragment{{Text: set.Get("GLOBAL_EXTRA").String()}}}
	return set.Get("HEAD").Overridden() || extra.Has("maxconn") || extra.Has("ulimit-n")
}

func (s *Settings) haproxyLog(sys System) haproxy.LogTarget {
	if s.HAProxyLogsToStdout {
		return haproxy.LogToStdout
	}
	if _, err := os.Stat(filepath.Join(sys.Root, logging.DefaultSyslogSocket)); err != nil {
		return haproxy.LogNowhere
	}
	return haproxy.LogToSyslog
}

func (s *Settings) stateOptions(options pipeline.Options) state.Options {
	return state.Options{
		HealthCheck: s.HealthCheck || s.AllHealthChecks, AllHealthChecks: s.AllHealthChecks, IgnoreReadiness: s.IgnoreReadiness,
		CacheCapacity: s.CacheCapacity, MayServe: options.MayServe, InGroups: options.Labels.Concerns, TakesPorts: options.TakesPorts,
	}
}
