package templates

import "slices"

// Info describes one template.
type Info struct {
	// Name is the template's name without HAPROXY_.
	Name string
	Doc  string
	// PerApp is set if a HAPROXY_{n}_ label can override the template.
	PerApp bool
	// Verbatim is set if the template is copied as it is, with no placeholders.
	Verbatim bool
	Default  string
}

// All returns every template.
func All() []Info { return slices.Clone(table) }

// Lookup finds a template by its name without HAPROXY_.
func Lookup(name string) (Info, bool) {
	i := slices.IndexFunc(table, func(t Info) bool { return t.Name == name })
	if i < 0 {
		return Info{}, false
	}
	return table[i], true
}

// The lines that the routing templates are made of. Overrides rely on the ACL
// and userlist names in them, so those names never change.
const (
	hostACL = "  acl host_{cleanedUpHostname} {hostMatch}\n"
	pathACL = "  acl path_{backend} path_beg {path}\n"
	authACL = "  acl auth_{cleanedUpHostname} http_auth(user_{backend})\n"

	onHost   = " host_{cleanedUpHostname}"
	onSNI    = " {{ {sniMatch} }}"
	withPath = " path_{backend}"

	hostMap     = "req.hdr(host),lower,{stripPort},map({haproxy_dir}/domain2backend.map)"
	appMap      = "req.hdr(x-marathon-app-id),lower,map({haproxy_dir}/app2backend.map)"
	serverCheck = "  check inter {healthCheckIntervalSeconds}s fall {healthCheckFalls}{healthCheckPortOptions}\n"
	networkACL  = "  acl network_allowed src {network_allowed}\n"
)

func route(condition string) string { return "  use_backend {backend} if" + condition + "\n" }

func challenge(condition string) string {
	return `  http-request auth realm "{realm}" if` + condition + " !auth_{cleanedUpHostname}\n"
}

func redirect(condition string) string {
	return "  redirect scheme https code 301 if !{{ ssl_fc }}" + condition + "\n"
}

// routeByMap needs its condition: without one, a miss skips all later rules.
func routeByMap(lookup string) string {
	return "  use_backend %[" + lookup + "] if {{ " + lookup + " -m found }}\n"
}

const head = `global
  log /dev/log local0
  log /dev/log local1 notice
  maxconn 50000
  spread-checks 5
  max-spread-checks 2000
  ssl-default-bind-ciphers ECDHE+AESGCM:ECDHE+CHACHA20:ECDHE+AES:RSA+AESGCM:!SHA1:!AESCCM:!aNULL
  ssl-default-bind-options no-sslv3 no-tlsv10 no-tlsv11 no-tls-tickets
  ssl-default-server-options no-sslv3 no-tlsv10 no-tlsv11 no-tls-tickets
  stats socket /var/run/haproxy/socket mode 600 level admin expose-fd listeners
  server-state-file /var/state/haproxy/global

defaults
  load-server-state-from-file global
  log global
  retries 3
  backlog 10000
  maxconn 10000
  timeout connect 3s
  timeout client 30s
  timeout server 30s
  timeout tunnel 3600s
  timeout http-keep-alive 1s
  timeout http-request 15s
  timeout queue 30s
  timeout tarpit 60s

listen stats
  bind 0.0.0.0:9090
  mode http
  stats enable
  monitor-uri /_haproxy_health_check
  http-request use-service prometheus-exporter if { path /metrics }
  use_backend marathon_lb_control if { path_beg /_haproxy_get /_mlb } || { path / }
`

var table = []Info{
	{Name: "HEAD", Verbatim: true, Default: head,
		Doc: "The start of the config: `global`, `defaults` and the stats port."},
	{Name: "GLOBAL_EXTRA", Verbatim: true, Doc: "Added to the end of the head's `global` section."},
	{Name: "DEFAULTS_EXTRA", Verbatim: true, Doc: "Added to the end of the head's `defaults` section."},
	{Name: "USERLIST_HEAD", PerApp: true, Doc: "The userlist of a service with `AUTH`.",
		Default: "\nuserlist user_{backend}\n  user {user} password {passwd}\n"},

	{Name: "HTTP_FRONTEND_HEAD", Verbatim: true, Doc: "The start of the shared HTTP frontend.",
		Default: "\nfrontend marathon_http_in\n  bind *:80\n  mode http\n"},
	{Name: "HTTP_FRONTEND_ACL", PerApp: true, Doc: "Routes one vhost over HTTP.",
		Default: hostACL + route(onHost)},
	{Name: "HTTP_FRONTEND_ACL_WITH_AUTH", PerApp: true, Doc: "Routes one vhost with `AUTH` over HTTP.",
		Default: hostACL + authACL + challenge(onHost) + route(onHost)},
	{Name: "HTTP_FRONTEND_ACL_WITH_PATH", PerApp: true, Doc: "Routes one vhost with `PATH` over HTTP.",
		Default: hostACL + pathACL + route(onHost+withPath)},
	{Name: "HTTP_FRONTEND_ACL_WITH_AUTH_AND_PATH", PerApp: true, Doc: "Routes one vhost with `AUTH` and `PATH` over HTTP.",
		Default: hostACL + authACL + pathACL + challenge(onHost+withPath) + route(onHost+withPath)},
	{Name: "HTTP_FRONTEND_ACL_ONLY", PerApp: true, Doc: "Declares the ACL of each vhost, where another template routes or redirects.",
		Default: hostACL},
	{Name: "HTTP_FRONTEND_ACL_ONLY_WITH_PATH", PerApp: true, Doc: "Declares the `PATH` ACL, where another template routes or redirects.",
		Default: pathACL},
	{Name: "HTTP_FRONTEND_ACL_ONLY_WITH_PATH_AND_AUTH", PerApp: true, Doc: "Declares the `PATH` and `AUTH` ACLs of a service with several vhosts.",
		Default: pathACL + authACL},
	{Name: "HTTP_FRONTEND_ROUTING_ONLY", PerApp: true, Doc: "Routes several vhosts over HTTP.",
		Default: route(onHost)},
	{Name: "HTTP_FRONTEND_ROUTING_ONLY_WITH_AUTH", PerApp: true, Doc: "Routes several vhosts with `AUTH` over HTTP.",
		Default: authACL + challenge(onHost) + route(onHost)},
	{Name: "HTTP_FRONTEND_ROUTING_ONLY_WITH_PATH", PerApp: true, Doc: "Routes several vhosts with `PATH` over HTTP.",
		Default: route(onHost + withPath)},
	{Name: "HTTP_FRONTEND_ROUTING_ONLY_WITH_PATH_AND_AUTH", PerApp: true, Doc: "Routes several vhosts with `PATH` and `AUTH` over HTTP.",
		Default: challenge(onHost+withPath) + route(onHost+withPath)},
	{Name: "BACKEND_REDIRECT_HTTP_TO_HTTPS", PerApp: true, Doc: "Redirects a service with `REDIRECT_TO_HTTPS`, in the HTTP frontend.",
		Default: redirect(onHost)},
	{Name: "BACKEND_REDIRECT_HTTP_TO_HTTPS_WITH_PATH", PerApp: true, Doc: "Redirects a service with `REDIRECT_TO_HTTPS` and `PATH`.",
		Default: redirect(onHost + withPath)},
	{Name: "MAP_HTTP_FRONTEND_ACL", Doc: "The map rule of the HTTP frontend.",
		Default: routeByMap(hostMap)},
	{Name: "MAP_HTTP_FRONTEND_ACL_ONLY", Doc: "The map rule of the HTTP frontend, if the first mapped service that does not redirect has several vhosts.",
		Default: routeByMap(hostMap)},

	{Name: "HTTP_FRONTEND_APPID_HEAD", Verbatim: true, Doc: "The start of the frontend that routes by the `X-Marathon-App-Id` header.",
		Default: "\nfrontend marathon_http_appid_in\n  bind *:9091\n  mode http\n"},
	{Name: "HTTP_FRONTEND_APPID_ACL", PerApp: true, Doc: "Routes an app id to the app's first HTTP service.",
		Default: "  acl app_{cleanedUpAppId} hdr(x-marathon-app-id) -i {appId}\n" + route(" app_{cleanedUpAppId}")},
	{Name: "MAP_HTTP_FRONTEND_APPID_ACL", Doc: "The map rule of the app-id frontend.",
		Default: routeByMap(appMap)},

	{Name: "HTTPS_FRONTEND_HEAD", Doc: "The start of the shared HTTPS frontend.",
		Default: "\nfrontend marathon_https_in\n  bind *:443 ssl {sslCerts}\n  mode http\n"},
	{Name: "HTTPS_FRONTEND_ACL", PerApp: true, Doc: "Routes each vhost over HTTPS.",
		Default: route(onSNI)},
	{Name: "HTTPS_FRONTEND_ACL_WITH_AUTH", PerApp: true, Doc: "Routes each vhost with `AUTH` over HTTPS.",
		Default: authACL + challenge(onSNI) + route(onSNI)},
	{Name: "HTTPS_FRONTEND_ACL_ONLY_WITH_PATH", PerApp: true, Doc: "Declares the `PATH` ACL in the HTTPS frontend.",
		Default: pathACL},
	{Name: "HTTPS_FRONTEND_ACL_WITH_PATH", PerApp: true, Doc: "Routes each vhost with `PATH` over HTTPS.",
		Default: route(onSNI + withPath)},
	{Name: "HTTPS_FRONTEND_ACL_WITH_AUTH_AND_PATH", PerApp: true, Doc: "Routes each vhost with `AUTH` and `PATH` over HTTPS.",
		Default: authACL + challenge(onSNI+withPath) + route(onSNI+withPath)},
	{Name: "MAP_HTTPS_FRONTEND_ACL", Doc: "The map rule of the HTTPS frontend.",
		Default: routeByMap("{httpsHost},map({haproxy_dir}/domain2backend.map)")},
	{Name: "HTTPS_FRONTEND_AUTH_ACL_ONLY", PerApp: true, Doc: unused},
	{Name: "HTTPS_FRONTEND_AUTH_REQUEST_ONLY", PerApp: true, Doc: unused},
	{Name: "HTTPS_FRONTEND_ROUTING_ONLY_WITH_PATH_AND_AUTH", PerApp: true, Doc: unused},

	{Name: "HTTPS_GROUPED_FRONTEND_HEAD", Verbatim: true, Doc: "The start of the HTTPS frontend under `--group-https-by-vhost`.",
		Default: "\nfrontend marathon_https_in\n  bind *:443\n  mode tcp\n  tcp-request inspect-delay 5s\n" +
			"  tcp-request content accept if { req_ssl_hello_type 1 }\n"},
	{Name: "HTTPS_GROUPED_VHOST_FRONTEND_ACL", Doc: "Hands a vhost's TLS connections to its own frontend. Here `{backend}` is that vhost's `{name}`.",
		Default: route(onSNI)},
	{Name: "HTTPS_GROUPED_VHOST_BACKEND_HEAD", Doc: "The backend that leads to a vhost's own frontend.",
		Default: "\nbackend {name}\n  server loopback-for-tls abns@{name} send-proxy-v2\n"},
	{Name: "HTTPS_GROUPED_VHOST_FRONTEND_HEAD", Doc: "The start of a vhost's own frontend.",
		Default: "\nfrontend {name}\n  mode http\n  bind abns@{name} accept-proxy ssl {sslCerts}{bindOpts}\n"},

	{Name: "FRONTEND_HEAD", PerApp: true, Doc: "The start of the frontend on a service port.",
		Default: "\nfrontend {backend}\n  bind {bindAddr}:{servicePort}{sslCert}{bindOptions}\n  mode {mode}\n"},
	{Name: "FRONTEND_BACKEND_GLUE", PerApp: true, Doc: "Routes a service port to its backend.",
		Default: "  use_backend {backend}\n"},

	{Name: "BACKEND_HEAD", PerApp: true, Doc: "The start of a service's backend.",
		Default: "\nbackend {backend}\n  balance {balance}\n  mode {mode}\n"},
	{Name: "BACKEND_HSTS_OPTIONS", PerApp: true, Verbatim: true, Doc: "Added to a backend with `USE_HSTS`.",
		Default: "  http-response add-header Strict-Transport-Security max-age=15768000\n"},
	{Name: "BACKEND_HTTP_OPTIONS", PerApp: true, Verbatim: true, Doc: "Added to every backend in http mode.",
		Default: "  option forwardfor\n  http-request set-header X-Forwarded-Port %[dst_port]\n" +
			"  http-request add-header X-Forwarded-Proto https if { ssl_fc }\n"},
	{Name: "HTTP_BACKEND_PROXYPASS_GLUE", PerApp: true,
		Doc:     "Added for `HTTP_BACKEND_PROXYPASS_PATH`. Here `{hostname}` is the client's Host unless there is exactly one vhost.",
		Default: "  http-request set-header Host {hostname}\n  http-request replace-path '(?i)^{proxypathRegex}/?(.*)' '/\\1'\n"},
	{Name: "HTTP_BACKEND_REVPROXY_GLUE", PerApp: true,
		Doc:     "Added for `HTTP_BACKEND_REVPROXY_PATH`. Here `{hostname}` is `{hostRegex}` unless there is exactly one vhost.",
		Default: "  http-response replace-header Location '(?i)^(https?://{hostRegex}(:[0-9]+)?)?(/|/[^/].*)$' '{locationPrefix}\\3'\n"},
	{Name: "HTTP_BACKEND_REDIR", Doc: "Added for each vhost of a service with `HTTP_BACKEND_REDIR`.",
		Default: "  acl is_root path -i /\n  acl is_domain {hostMatch}\n  redirect code 301 location {redirpath} if is_domain is_root\n"},
	{Name: "HTTP_BACKEND_NETWORK_ALLOWED_ACL", PerApp: true, Doc: "Added for each allowed network, in http mode.",
		Default: networkACL},
	{Name: "HTTP_BACKEND_ACL_ALLOW_DENY", Verbatim: true, Doc: "Refuses all other networks, in http mode.",
		Default: "  http-request allow if network_allowed\n  http-request deny\n"},
	{Name: "TCP_BACKEND_NETWORK_ALLOWED_ACL", PerApp: true, Doc: "Added for each allowed network, in tcp mode.",
		Default: networkACL},
	{Name: "TCP_BACKEND_ACL_ALLOW_DENY", Verbatim: true, Doc: "Refuses all other networks, in tcp mode.",
		Default: "  tcp-request content accept if network_allowed\n  tcp-request content reject\n"},
	{Name: "BACKEND_STICKY_OPTIONS", PerApp: true, Verbatim: true, Doc: "Added to a backend with `STICKY`.",
		Default: "  cookie mesosphere_server_id insert indirect nocache\n"},
	{Name: "BACKEND_HTTP_HEALTHCHECK_OPTIONS", PerApp: true, Doc: "Added to a backend that HAProxy checks over HTTP.",
		Default: "  option httpchk GET {healthCheckPath}\n  timeout check {healthCheckTimeoutSeconds}s\n"},
	{Name: "BACKEND_TCP_HEALTHCHECK_OPTIONS", PerApp: true, Doc: "Added to a backend that HAProxy checks over TCP."},
	{Name: "BACKEND_SERVER_OPTIONS", PerApp: true, Doc: "The line of each server.",
		Default: "  server {serverName} {host_ipv4}:{port} id {serverId}{cookieOptions}{healthCheckOptions}{otherOptions}\n"},
	{Name: "BACKEND_SERVER_HTTP_HEALTHCHECK_OPTIONS", PerApp: true, Doc: "Becomes `{healthCheckOptions}` for an HTTP check.",
		Default: serverCheck},
	{Name: "BACKEND_SERVER_TCP_HEALTHCHECK_OPTIONS", PerApp: true, Doc: "Becomes `{healthCheckOptions}` for a TCP check.",
		Default: serverCheck},
}

const unused = "Accepted for compatibility, but never rendered."
