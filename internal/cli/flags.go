package cli

import (
	"slices"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/marathonlb/marathon-lb/internal/logging"
)

// The headings of the help.
const (
	groupMarathon    = "Marathon"
	groupCredentials = "Credentials"
	groupClusters    = "More clusters"
	groupApps        = "Choosing apps and tasks"
	groupRouting     = "Routing"
	groupACME        = "Automatic certificates"
	groupGuards      = "Guards"
	groupApplying    = "Applying the config"
	groupLogging     = "Logging"
	groupHelp        = "Help"
)

const (
	defaultMarathon = "http://master.mesos:8080"
	defaultConfig   = "/etc/haproxy/haproxy.cfg"
	defaultCert     = "/etc/ssl/cert.pem"
)

// env names the variable of a flag that the original marathon-lb did not have.
func env(name string) []string { return []string{"MARATHON_LB_" + name} }

// flags returns the balancer's table. Other commands take parts of it. In a
// flag's Usage, the word in backticks is what the help calls its value.
func (s *settings) flags() []cli.Flag {
	return slices.Concat(s.marathonFlags(), authFlags(&s.Auth), s.clusterFlags(), s.renderFlags(), s.applyFlags(), logFlags(&s.Log), s.accessLogFlags())
}

const marathonUsage = "Marathon's `URL`, with any base path. Give several, and the next is tried when one fails."

// marathonFlag is -m, which each command explains in its own way.
func marathonFlag(to *[]string, category, usage string, defaults ...string) cli.Flag {
	*to = defaults // an action runs only for a flag that is given
	return &cli.StringSliceFlag{Name: "marathon", Aliases: []string{"m"}, Category: category,
		Value: cli.NewStringSlice(defaults...), Action: parseInto(to, parseURLs), Usage: usage}
}

func (s *settings) marathonFlags() []cli.Flag {
	return []cli.Flag{
		marathonFlag(&s.Marathon, groupMarathon, marathonUsage, defaultMarathon),
		&cli.BoolFlag{Name: "sse", Aliases: []string{"s"}, Category: groupMarathon, Destination: &s.follow,
			Usage: "Keep running, and follow Marathon's events."},
		&cli.DurationFlag{Name: "max-backoff", Category: groupMarathon, Value: 5 * time.Minute, Destination: &s.MaxBackoff,
			Usage: "The longest `TIME` to wait before connecting to Marathon again."},
		&cli.DurationFlag{Name: "removal-delay", EnvVars: env("REMOVAL_DELAY"), Category: groupMarathon, Value: 5 * time.Minute, Destination: &s.RemovalDelay,
			Usage: "If a quarter of the served apps, and at least ten, vanish with no event that says why, serve them for this `TIME` or until SIGHUP. 0 turns this off. A single sync never waits."},
		&cli.IntFlag{Name: "lru-cache-capacity", Category: groupMarathon, Value: 1000, Destination: &s.CacheCapacity, Action: atLeast(0),
			Usage: "Remember up to `N` health check results and resolved addresses."},
	}
}

// renderFlags are those that decide what the config says.
func (s *settings) renderFlags() []cli.Flag {
	return slices.Concat(s.appFlags(), s.routingFlags(), s.acmeFlags(), s.guardFlags())
}

func (s *settings) appFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringSliceFlag{Name: "group", Category: groupApps, Action: parseInto(&s.Groups, parseNames),
			Usage: "Serve the apps whose HAPROXY_GROUP label has this `NAME`. '*' serves all, also those with no group."},
		&cli.BoolFlag{Name: "strict-mode", Category: groupApps, Destination: &s.StrictMode,
			Usage: "Serve only the ports that have HAPROXY_{n}_ENABLED=true."},
		&cli.BoolFlag{Name: "health-check", Aliases: []string{"H"}, Category: groupApps, Destination: &s.HealthCheck,
			Usage: "Send traffic only to tasks that pass at least one of Marathon's health checks."},
		&cli.BoolFlag{Name: "all-health-checks", EnvVars: env("ALL_HEALTH_CHECKS"), Category: groupApps, Destination: &s.AllHealthChecks,
			Usage: "Like --health-check, but take a task out when any of its checks fails, as Marathon counts it."},
		&cli.BoolFlag{Name: "ignore-readiness", EnvVars: env("IGNORE_READINESS"), Category: groupApps, Destination: &s.IgnoreReadiness,
			Usage: "Send traffic to a new task without waiting for its readiness checks."},
		&cli.BoolFlag{Name: "keep-empty-backends", EnvVars: env("KEEP_EMPTY_BACKENDS"), Category: groupApps, Destination: &s.KeepEmptyBackends,
			Usage: "Keep the routes of an app that has no task, so that scaling to zero and back needs no reload."},
		&cli.IntFlag{Name: "min-serv-port-ip-per-task", Category: groupApps, Value: 10050, Destination: &s.MinServicePort, Action: checkPortOrZero,
			Usage: "The lowest service `PORT` to assign to an IP-per-task app that has none."},
		&cli.IntFlag{Name: "max-serv-port-ip-per-task", Category: groupApps, Value: 10100, Destination: &s.MaxServicePort, Action: checkPortOrZero,
			Usage: "The highest service `PORT` to assign to an IP-per-task app that has none. Set both limits to 0 to assign no ports."},
	}
}

func (s *settings) routingFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "ssl-certs", Category: groupRouting, Value: defaultCert, Destination: &s.sslCerts,
			Usage: "The certificates of the HTTPS frontend: PEM `FILES` or folders of them, separated by commas. A folder can be one that certbot or lego writes."},
		&cli.BoolFlag{Name: "haproxy-map", Category: groupRouting, Destination: &s.HAProxyMap,
			Usage: "Route hosts and app ids through map files, which is faster with many apps."},
		&cli.BoolFlag{Name: "map-paths", EnvVars: env("MAP_PATHS"), Category: groupRouting, Destination: &s.MapPaths,
			Usage: "Also route paths, wildcards and redirects through maps, so that a request costs the same with any number of apps. It implies --haproxy-map."},
		&cli.BoolFlag{Name: "group-https-by-vhost", Category: groupRouting, Destination: &s.GroupHTTPSByVhost,
			Usage: "Give each vhost its own HTTPS frontend, and so its own certificate and bind options."},
		&cli.BoolFlag{Name: "route-https-by-host", EnvVars: env("ROUTE_HTTPS_BY_HOST"), Category: groupRouting, Destination: &s.RouteHTTPSByHost,
			Usage: "Route HTTPS by the Host header instead of SNI, and offer HTTP/2. It cannot be combined with --group-https-by-vhost."},
		&cli.BoolFlag{Name: "retry-safe-requests", EnvVars: env("RETRY_SAFE_REQUESTS"), Category: groupRouting, Destination: &s.RetrySafeRequests,
			Usage: "Send a GET, HEAD or OPTIONS to another task if its own dies before answering. No other request is sent twice."},
		&cli.BoolFlag{Name: "dont-bind-http-https", Category: groupRouting, Destination: &s.DontBindHTTPHTTPS,
			Usage: "Leave out the shared HTTP and HTTPS frontends."},
		&cli.StringFlag{Name: "http-bind", EnvVars: env("HTTP_BIND"), Category: groupRouting,
			Value: "*:80", Destination: &s.HTTPBind, Action: parseInto(&s.HTTPBind, parseBind),
			Usage: "The `HOST:PORT` of the HTTP frontend."},
		&cli.StringFlag{Name: "https-bind", EnvVars: env("HTTPS_BIND"), Category: groupRouting,
			Value: "*:443", Destination: &s.HTTPSBind, Action: parseInto(&s.HTTPSBind, parseBind),
			Usage: "The `HOST:PORT` of the HTTPS frontend."},
		&cli.StringFlag{Name: "appid-bind", EnvVars: env("APPID_BIND"), Category: groupRouting,
			Value: "*:9091", Destination: &s.AppIDBind, Action: parseInto(&s.AppIDBind, parseBind),
			Usage: "The `HOST:PORT` of the frontend that routes by the X-Marathon-App-Id header."},
		&cli.StringFlag{Name: "stats-bind", EnvVars: env("STATS_BIND"), Category: groupRouting,
			Value: "0.0.0.0:9090", Destination: &s.StatsBind, Action: parseInto(&s.StatsBind, parseBind),
			Usage: "The `HOST:PORT` of the statistics, the health check and the status page."},
		&cli.StringFlag{Name: "service-addr", EnvVars: env("SERVICE_ADDR"), Category: groupRouting,
			Value: "*", Destination: &s.ServiceAddr, Action: parseInto(&s.ServiceAddr, parseHost),
			Usage: "The `HOST` that service ports listen on when an app has no HAPROXY_{n}_BIND_ADDR label."},
		&cli.StringFlag{Name: "templates-dir", EnvVars: env("TEMPLATES_DIR"), Category: groupRouting,
			Value: "templates", Destination: &s.templatesDir, Action: checkPath,
			Usage: "Read template overrides from `DIR`."},
	}
}

func (s *settings) guardFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringSliceFlag{Name: "trusted-proxies", EnvVars: env("TRUSTED_PROXIES"), Category: groupGuards, Action: parseInto(&s.TrustedProxies, parseNetworks),
			Usage: "Believe X-Forwarded-For and X-Forwarded-Proto from these `NETWORKS`, and drop them from all others: addresses or CIDR ranges, separated by commas."},
		&cli.BoolFlag{Name: "proxy-protocol", EnvVars: env("PROXY_PROTOCOL"), Category: groupGuards, Destination: &s.ProxyProtocol,
			Usage: "The trusted proxies start each connection with a PROXY header instead, on every port but the stats port."},
		&cli.BoolFlag{Name: "strict-auth", EnvVars: env("STRICT_AUTH"), Category: groupGuards, Destination: &s.StrictAuth,
			Usage: "Enforce HAPROXY_{n}_AUTH on the service port and the app-id frontend too."},
		&cli.StringSliceFlag{Name: "admin-allow", EnvVars: env("ADMIN_ALLOW"), Category: groupGuards, Action: parseInto(&s.AdminAllow, parseNetworks),
			Usage: "Let only these `NETWORKS` use the stats port: addresses or CIDR ranges, separated by commas. Others get 403, except for the health check and /_mlb/ready."},
		tokenFlag(&s.AdminTokenFile, groupGuards, "Take the orders of marathon-lb ctl that come with the token in this `FILE`. Without it, no order is taken."),
		&cli.BoolFlag{Name: "no-label-templates", EnvVars: env("NO_LABEL_TEMPLATES"), Category: groupGuards, Destination: &s.NoLabelTemplates,
			Usage: "Exclude apps whose labels override a template."},
	}
}

func (s *settings) applyFlags() []cli.Flag {
	return append(s.validationFlags(groupApplying),
		&cli.BoolFlag{Name: "dry", Aliases: []string{"d"}, Category: groupApplying, Destination: &s.Dry,
			Usage: "Print the config and touch no file."},
		&cli.StringFlag{Name: "haproxy-config", Category: groupApplying, Value: defaultConfig, Destination: &s.ConfigPath, Action: checkPath,
			Usage: "Write the config to `FILE`. The map files go beside it."},
		&cli.StringFlag{Name: "state-dir", EnvVars: env("STATE_DIR"), Category: groupApplying, Destination: &s.StateDir, Action: checkPath,
			Usage: "Keep sockets, archives and generated certificates in `DIR`. In the modes sse and poll it also holds the config, unless --haproxy-config is given."},
		&cli.StringFlag{Name: "command", Aliases: []string{"c"}, Category: groupApplying, Action: parseInto(&s.Command, parseCommand),
			Usage: "The `COMMAND` that reloads HAProxy. It is split as a shell would, and run without one. By default upstart, systemd or sysvinit reloads it."},
		&cli.BoolFlag{Name: "runtime-api", EnvVars: env("RUNTIME_API"), Category: groupApplying, Destination: &s.RuntimeAPI,
			Usage: "Change servers through HAProxy's socket, with no reload. This is the default unless --command is given."},
		&cli.BoolFlag{Name: "no-runtime-api", EnvVars: env("NO_RUNTIME_API"), Category: groupApplying, Destination: &s.noRuntimeAPI,
			Usage: "Reload HAProxy for every change."},
		&cli.IntFlag{Name: "max-reload-retries", Category: groupApplying, Value: 10, Destination: &s.MaxReloadRetries, Action: atLeast(-1),
			Usage: "Retry a failed reload `N` times: 0 for never, -1 for ever."},
		&cli.DurationFlag{Name: "reload-interval", Category: groupApplying, Value: 10 * time.Second, Destination: &s.ReloadInterval,
			Usage: "The `TIME` to wait before retrying a failed reload."},
		&cli.DurationFlag{Name: "max-reload-gap", EnvVars: env("MAX_RELOAD_GAP"), Category: groupApplying, Value: 5 * time.Second, Destination: &s.MaxReloadGap,
			Usage: "While changes keep coming, the gap between reloads grows up to this `TIME`. The first reload never waits. 0 turns the gap off."},
		&cli.DurationFlag{Name: "hard-stop-after", EnvVars: env("HARD_STOP_AFTER"), Category: groupApplying, Destination: &s.HardStopAfter,
			Usage: "The `TIME` that old workers get to finish their connections, such as 15m. 0 sets no limit."},
		&cli.DurationFlag{Name: "shutdown-delay", EnvVars: env("SHUTDOWN_DELAY"), Category: groupApplying, Destination: &s.ShutdownDelay,
			Usage: "After SIGTERM, fail the health check and go on serving for this `TIME`, so that a front balancer moves away first. Only in the modes sse and poll."},
		&cli.DurationFlag{Name: "drain-timeout", EnvVars: env("DRAIN_TIMEOUT"), Category: groupApplying, Destination: &s.DrainTimeout,
			Usage: "When stopping, the `TIME` that connections get to finish once the ports are closed. 0 means --hard-stop-after, or else a minute. Only in the modes sse and poll."},
		&cli.BoolFlag{Name: "skip-config-cleanup", Category: groupApplying, Destination: &s.SkipConfigCleanup,
			Usage: "Reject an invalid config as a whole, instead of leaving out the app at fault."},
		&cli.IntFlag{Name: "archive-versions", Category: groupApplying, Value: 5, Destination: &s.ArchiveVersions, Action: atLeast(0),
			Usage: "Keep `N` earlier configs with their maps."},
	)
}

func (s *settings) validationFlags(category string) []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "haproxy-bin", EnvVars: env("HAPROXY_BIN"), Category: category, Value: "haproxy", Destination: &s.HAProxyBin, Action: checkPath,
			Usage: "The HAProxy program: a `FILE`, or a name on the PATH."},
		&cli.BoolFlag{Name: "skip-validation", Category: category, Destination: &s.SkipValidation,
			Usage: "Do not check the config, certificates or ports. Use it when HAProxy is on another host."},
	}
}

func logFlags(o *logging.Options) []cli.Flag {
	return append(logLineFlags(o),
		&cli.StringFlag{Name: "syslog-socket", Category: groupLogging, Value: logging.DefaultSyslogSocket, Destination: &o.SyslogSocket,
			Usage: "The socket `FILE` that syslog listens on, or /dev/null for none. In the modes sse and poll the default is SYSLOG_SOCKET, or none."})
}

func logLineFlags(o *logging.Options) []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "log-level", Category: groupLogging, Value: logging.DefaultLevel, Destination: &o.Level,
			Action: func(_ *cli.Context, level string) error { return logging.Options{Level: level}.Validate() },
			Usage:  "The lowest `LEVEL` to log: DEBUG, INFO, WARNING, ERROR or CRITICAL, in any case."},
		&cli.StringFlag{Name: "log-format", Category: groupLogging, Value: logging.DefaultFormat, Destination: &o.Format,
			Action: func(_ *cli.Context, format string) error { return logging.Options{Format: format}.Validate() },
			Usage:  "A `PATTERN` of Python's logging module, or json. In the default pattern, a warning or an error starts its message with the level."},
	}
}
