package cli

import (
	"slices"

	"github.com/marathonlb/marathon-lb/internal/logging"
)

// The headings of the help.
const (
	groupMarathon    = "Marathon"
	groupCredentials = "Credentials"
	groupApps        = "Choosing apps and tasks"
	groupRouting     = "Routing"
	groupGuards      = "Guards"
	groupApplying    = "Applying the config"
	groupLogging     = "Logging"
	groupHelp        = "Help"
)

const defaultCert = "/etc/ssl/cert.pem"

// flags returns the balancer's table. Other commands take parts of it.
func (s *settings) flags() []flag {
	return slices.Concat(s.marathonFlags(), (*authFlags)(&s.Auth).flags(), s.renderFlags(), s.applyFlags(), logFlags(&s.Log))
}

func (s *settings) marathonFlags() []flag {
	return inGroup(groupMarathon,
		flag{name: "marathon", short: 'm', kind: kindList, arg: "URL", def: "http://master.mesos:8080", set: addURL(&s.Marathon),
			doc: "Marathon's addresses, with any base path. When one fails, the next is tried."},
		flag{name: "sse", short: 's', set: setBool(&s.follow),
			doc: "Keep running, and follow Marathon's events."},
		flag{name: "max-backoff", kind: kindValue, arg: "SECONDS", def: "300", set: setDuration(&s.MaxBackoff),
			doc: "The longest wait before connecting to Marathon again."},
		flag{name: "lru-cache-capacity", kind: kindValue, arg: "N", def: "1000", set: setInt(&s.CacheCapacity, 0, noLimit),
			doc: "How many health verdicts and resolved addresses to remember."},
	)
}

func (a *authFlags) flags() []flag {
	return inGroup(groupCredentials,
		flag{name: "marathon-auth-credential-file", kind: kindValue, arg: "FILE", set: setText(&a.File),
			doc: "A file that holds `user:password`. It wins over every other source of credentials."},
		flag{name: "auth-credentials", kind: kindValue, arg: "USER:PASSWORD", secret: true, set: a.setPair,
			doc: "Marathon's user and password. Other users of the machine can see a command line, so prefer the file."},
		flag{name: "dcos-auth-credentials", kind: kindValue, arg: "JSON", secret: true, env: "DCOS_SERVICE_ACCOUNT_CREDENTIAL", set: setText(&a.DCOS),
			doc: "A DC/OS service account, with `uid`, `private_key` and `login_endpoint`. Used when there is no password."},
		flag{name: "marathon-ca-cert", kind: kindValue, arg: "FILE", set: setText(&a.CACert),
			doc: "PEM certificates of the authorities that vouch for Marathon and Vault."},
		flag{name: "marathon-insecure", ours: true, set: setBool(&a.Insecure),
			doc: "Do not verify the certificates of Marathon and Vault."},
	)
}

// renderFlags are those that decide what the config says.
func (s *settings) renderFlags() []flag {
	return slices.Concat(s.appFlags(), s.routingFlags(), s.guardFlags())
}

func (s *settings) appFlags() []flag {
	return inGroup(groupApps,
		flag{name: "group", kind: kindRepeated, arg: "NAME", required: true, set: addText(&s.Groups),
			doc: "Serve the apps whose `HAPROXY_GROUP` label has this name. `'*'` serves all, also those with no group."},
		flag{name: "strict-mode", set: setBool(&s.StrictMode),
			doc: "Serve only the ports that have `HAPROXY_{n}_ENABLED=true`."},
		flag{name: "health-check", short: 'H', set: setBool(&s.HealthCheck),
			doc: "Send traffic only to tasks that pass Marathon's health checks."},
		flag{name: "ignore-readiness", ours: true, set: setBool(&s.IgnoreReadiness),
			doc: "Send traffic to a new task without waiting for its readiness checks."},
		flag{name: "keep-empty-backends", ours: true, set: setBool(&s.KeepEmptyBackends),
			doc: "Keep the routes of an app that has no task, so that scaling to zero and back needs no reload."},
		flag{name: "min-serv-port-ip-per-task", kind: kindValue, arg: "PORT", def: "10050", set: setInt(&s.MinServicePort, 0, maxPort),
			doc: "The lowest service port to give to an IP-per-task app that has none."},
		flag{name: "max-serv-port-ip-per-task", kind: kindValue, arg: "PORT", def: "10100", set: setInt(&s.MaxServicePort, 0, maxPort),
			doc: "The highest such port. With both at 0, none is given."},
	)
}

func (s *settings) routingFlags() []flag {
	return inGroup(groupRouting,
		flag{name: "ssl-certs", kind: kindValue, arg: "FILE,...", def: defaultCert, set: setCommaList(&s.Certs.Paths),
			doc: "PEM files, or folders of them, for the HTTPS frontend."},
		flag{name: "haproxy-map", set: setBool(&s.HAProxyMap),
			doc: "Route hosts and app ids through map files, which is faster with many apps."},
		flag{name: "group-https-by-vhost", set: setBool(&s.GroupHTTPSByVhost),
			doc: "Give each vhost its own HTTPS frontend, and so its own certificate and bind options."},
		flag{name: "route-https-by-host", ours: true, set: setBool(&s.RouteHTTPSByHost),
			doc: "Route HTTPS by the Host header instead of SNI, and offer HTTP/2. Not with `--group-https-by-vhost`."},
		flag{name: "dont-bind-http-https", set: setBool(&s.DontBindHTTPHTTPS),
			doc: "Leave out the shared HTTP and HTTPS frontends."},
		flag{name: "http-bind", kind: kindValue, arg: "HOST:PORT", def: "*:80", ours: true, set: setBind(&s.HTTPBind),
			doc: "Where the HTTP frontend listens."},
		flag{name: "https-bind", kind: kindValue, arg: "HOST:PORT", def: "*:443", ours: true, set: setBind(&s.HTTPSBind),
			doc: "Where the HTTPS frontend listens."},
		flag{name: "appid-bind", kind: kindValue, arg: "HOST:PORT", def: "*:9091", ours: true, set: setBind(&s.AppIDBind),
			doc: "Where the frontend that routes by the `X-Marathon-App-Id` header listens."},
		flag{name: "stats-bind", kind: kindValue, arg: "HOST:PORT", def: "0.0.0.0:9090", ours: true, set: setBind(&s.StatsBind),
			doc: "Where statistics, the health check and the status page are served."},
		flag{name: "service-addr", kind: kindValue, arg: "HOST", def: "*", ours: true, set: setHost(&s.ServiceAddr),
			doc: "Where service ports listen when an app has no `HAPROXY_{n}_BIND_ADDR` label."},
		flag{name: "templates-dir", kind: kindValue, arg: "DIR", def: "templates", ours: true, set: setPath(&s.templatesDir),
			doc: "The folder of template overrides."},
	)
}

func (s *settings) guardFlags() []flag {
	return inGroup(groupGuards,
		flag{name: "strict-auth", ours: true, set: setBool(&s.StrictAuth),
			doc: "Enforce `HAPROXY_{n}_AUTH` on the service port and the app-id frontend too."},
		flag{name: "admin-allow", kind: kindRepeated, arg: "CIDR,...", ours: true, set: addNetworks(&s.AdminAllow),
			doc: "Answer everyone else with 403 on the stats port, except for the health check."},
		flag{name: "no-label-templates", ours: true, set: setBool(&s.NoLabelTemplates),
			doc: "Exclude apps whose labels supply HAProxy text."},
	)
}

func (s *settings) applyFlags() []flag {
	return inGroup(groupApplying,
		flag{name: "dry", short: 'd', set: setBool(&s.Dry),
			doc: "Print the config and touch no file."},
		flag{name: "haproxy-config", kind: kindValue, arg: "FILE", def: "/etc/haproxy/haproxy.cfg", set: setPath(&s.ConfigPath),
			doc: "The config to write. The map files go beside it."},
		flag{name: "state-dir", kind: kindValue, arg: "DIR", ours: true, set: setPath(&s.StateDir),
			doc: "One folder for sockets, archives and generated certificates. In `sse` and `poll` it also holds the config, unless `--haproxy-config` is given."},
		flag{name: "haproxy-bin", kind: kindValue, arg: "FILE", def: "haproxy", ours: true, set: setPath(&s.HAProxyBin),
			doc: "The HAProxy program."},
		flag{name: "command", short: 'c', kind: kindValue, arg: "COMMAND", set: setCommand(&s.Command),
			doc: "What reloads HAProxy, split as a shell would and run without one. By default upstart, systemd or sysvinit is asked."},
		flag{name: "runtime-api", ours: true, set: setBool(&s.RuntimeAPI),
			doc: "Change servers through HAProxy's socket, with no reload. This is the default unless `--command` is given."},
		flag{name: "no-runtime-api", ours: true, set: setBool(&s.noRuntimeAPI),
			doc: "Reload HAProxy for every change."},
		flag{name: "max-reload-retries", kind: kindValue, arg: "N", def: "10", set: setInt(&s.MaxReloadRetries, -1, noLimit),
			doc: "How often to try a failed reload again: 0 for never, -1 for ever."},
		flag{name: "reload-interval", kind: kindValue, arg: "SECONDS", def: "10", set: setDuration(&s.ReloadInterval),
			doc: "The wait between those tries."},
		flag{name: "hard-stop-after", kind: kindValue, arg: "DURATION", def: "0", ours: true, set: setDuration(&s.HardStopAfter),
			doc: "How long old workers may finish their connections, in seconds or as in `15m`. 0 sets no bound."},
		flag{name: "skip-validation", set: setBool(&s.SkipValidation),
			doc: "Do not check the config, certificates or ports, as when HAProxy is on another host."},
		flag{name: "skip-config-cleanup", set: setBool(&s.SkipConfigCleanup),
			doc: "Refuse an invalid config whole, instead of leaving out the app at fault."},
		flag{name: "archive-versions", kind: kindValue, arg: "N", def: "5", set: setInt(&s.ArchiveVersions, 0, noLimit),
			doc: "How many earlier configs and maps to keep."},
	)
}

func logFlags(o *logging.Options) []flag {
	checked := func(to *string) func(string) error {
		return func(value string) error {
			*to = value
			return o.Validate()
		}
	}
	return inGroup(groupLogging,
		flag{name: "log-level", kind: kindValue, arg: "LEVEL", def: logging.DefaultLevel, set: checked(&o.Level),
			choices: []string{"debug", "info", "warning", "error", "critical"},
			doc:     "`DEBUG`, `INFO`, `WARNING`, `ERROR` or `CRITICAL`, in any case."},
		flag{name: "log-format", kind: kindValue, arg: "PATTERN", def: logging.DefaultFormat, set: checked(&o.Format),
			choices: []string{"json"},
			doc:     "A pattern of Python's logging module, or `json`."},
		flag{name: "syslog-socket", kind: kindValue, arg: "FILE", def: logging.DefaultSyslogSocket, set: setText(&o.SyslogSocket),
			doc: "Where syslog listens; `/dev/null` for none. In `sse` and `poll` the default is `$SYSLOG_SOCKET`, or none."},
	)
}
