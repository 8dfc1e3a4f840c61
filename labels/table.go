package labels

// The labels that apply to a whole app.
const (
	Group                     = "HAPROXY_GROUP"
	AppID                     = "HAPROXY_APP_ID"
	DeploymentGroup           = "HAPROXY_DEPLOYMENT_GROUP"
	DeploymentAltPort         = "HAPROXY_DEPLOYMENT_ALT_PORT"
	DeploymentColour          = "HAPROXY_DEPLOYMENT_COLOUR"
	DeploymentStartedAt       = "HAPROXY_DEPLOYMENT_STARTED_AT"
	DeploymentTargetInstances = "HAPROXY_DEPLOYMENT_TARGET_INSTANCES"
	DeploymentNewInstances    = "HAPROXY_DEPLOYMENT_NEW_INSTANCES"
)

const prefix = "HAPROXY_"

// Info describes one label.
type Info struct{ Name, Doc, Example string }

var appLabels = []Info{
	{Group, "The app's groups, separated by commas. A balancer serves the app if one of them is among its `--group` flags.", "external"},
	{DeploymentGroup, "Apps with the same value are the colours of one service, with `/<group>` as its id.", "shop"},
	{DeploymentAltPort, "A second free service port. Deployments alternate between the two; clients always use the main one.", "10001"},
	{DeploymentColour, "`blue` or `green`. Set by `zdd`.", "blue"},
	{DeploymentStartedAt, "When the colour was deployed, in ISO 8601. The later colour is the new one. Set by `zdd`.", "2026-01-31T12:00:00"},
	{DeploymentTargetInstances, "How many tasks stay in service while the old colour drains. Set by `zdd`.", "4"},
	{DeploymentNewInstances, "The size of a canary, or 0. With this label, the colour that was scaled last is the new one. Set by `zdd`.", "1"},
	{AppID, "The app's id without its colour. Set by `zdd`.", "shop"},
}

// A label is a HAPROXY_{n}_ label that is not a template.
type label struct {
	Info
	// set gets the trimmed value. An error makes the whole definition invalid.
	// set is nil for the labels that Options.Hidden reads.
	set func(*draft, string) error
	// guard marks a label that decides who can reach the service, or where, or which tasks are trusted.
	guard bool
	// needsTrust marks a label that names a file or an address of the balancer's machine, or
	// holds raw config. It is refused from another cluster, unless that is trusted.
	needsTrust bool
	// emptyCounts passes an empty value to set. Otherwise an empty label is
	// treated as missing.
	emptyCounts bool
	// needs names what the service must have for the label to have any effect.
	needs need
}

type need int

const (
	needsNothing need = iota
	needsHTTP
	needsVHost
)

var portLabels = []label{
	{Info: Info{"GROUP", "The groups of this port, instead of `HAPROXY_GROUP`.", "internal"},
		guard: true},
	{Info: Info{"ENABLED", "Whether the port is exposed. True by default, except under `--strict-mode`.", "true"},
		guard: true},
	{Info: Info{"VHOST", "Host names, separated by commas. `*.example.test` matches all subdomains; `host:port` matches that port only.", "shop.example.test"},
		set: setVHosts},
	{Info: Info{"PATH", "Route only paths that start with one of these prefixes. `-i` ignores case.", "-i /api /v2"},
		set: setPath, needs: needsVHost},
	{Info: Info{"BACKEND_WEIGHT", "The order of routing rules, highest first: 0 by default, 1 with a `PATH`. It is not a share of traffic.", "5"},
		set: setWeight, needs: needsVHost},
	{Info: Info{"AUTH", "`realm:user:crypt-hash` for basic authentication on the vhosts.", "staff:ops:$6$salt$hash"},
		set: setAuth, guard: true, emptyCounts: true},
	{Info: Info{"REDIRECT_TO_HTTPS", "Answer HTTP requests for the vhosts with a 301 to HTTPS.", "true"},
		set: boolean(func(d *draft) *bool { return &d.RedirectToHTTPS }), needs: needsVHost},
	{Info: Info{"TRAFFIC_PERCENT", "Take this share of the requests of another service with the same vhost and path.", "5"},
		set: setTrafficPercent, needs: needsVHost},
	{Info: Info{"ACME", "Get and renew a certificate for each vhost, if the balancer has `--acme-email`.", "true"},
		set: boolean(func(d *draft) *bool { return &d.ACME }), needs: needsVHost},
	{Info: Info{"SSL_PASSTHROUGH", "Hand the vhosts' TLS connections on the HTTPS port to the tasks, which present their own certificates. It puts the service in tcp mode.", "true"},
		set: boolean(func(d *draft) *bool { return &d.Passthrough }), needs: needsVHost},
	{Info: Info{"RATE_LIMIT", "How many requests each client address may send in a time. Further ones get a 429.", "100/10s"},
		set: setRateLimit, needs: needsHTTP},
	{Info: Info{"USE_HSTS", "Send `Strict-Transport-Security: max-age=15768000`.", "true"},
		set: boolean(func(d *draft) *bool { return &d.HSTS }), needs: needsHTTP},
	{Info: Info{"STICKY", "Pin each client to one task with the cookie `mesosphere_server_id`.", "true"},
		set: boolean(func(d *draft) *bool { return &d.Sticky }), needs: needsHTTP},
	{Info: Info{"MODE", "`http` or `tcp`. By default `http` with a vhost, a `BACKEND_PROTO` or an `HTTP` health check, else `tcp`.", "http"},
		set: setMode},
	{Info: Info{"BALANCE", "HAProxy's balance algorithm, `roundrobin` by default.", "leastconn"},
		set: words(func(d *draft) *[]string { return &d.Balance })},
	{Info: Info{"PORT", "The service port, instead of Marathon's. A pod's endpoint is exposed only with it.", "10080"},
		set: setPort, guard: true},
	{Info: Info{"BIND_ADDR", "The address of the service port, `--service-addr` by default.", "127.0.0.1"},
		set: text(func(d *draft) *string { return &d.BindAddr }), guard: true, needsTrust: true},
	{Info: Info{"BIND_OPTIONS", "Extra options for the service port's `bind` line. In grouped mode they apply to its vhosts too.", "accept-proxy"},
		set: words(func(d *draft) *[]string { return &d.BindOptions }), needsTrust: true},
	{Info: Info{"SSL_CERT", "Serve the service port over TLS with this certificate. In grouped mode it serves its vhosts too.", "/etc/ssl/shop.pem"},
		set: setCerts, needsTrust: true},
	{Info: Info{"HTTP_BACKEND_PROXYPASS_PATH", "Strip this prefix from request paths, ignoring case. If there is exactly one vhost, also set Host to it.", "/api"},
		set: text(func(d *draft) *string { return &d.ProxyPassPath }), needs: needsHTTP},
	{Info: Info{"HTTP_BACKEND_REVPROXY_PATH", "Add this prefix to `Location` headers that are relative or name a vhost.", "/api"},
		set: text(func(d *draft) *string { return &d.RevProxyPath }), needs: needsHTTP},
	{Info: Info{"HTTP_BACKEND_REDIR", "Answer `/` of each vhost with a 301 to this path.", "/home"},
		set: text(func(d *draft) *string { return &d.RedirPath }), needs: needsVHost},
	{Info: Info{"BACKEND_NETWORK_ALLOWED_ACL", "Addresses or ranges, separated by spaces. All other clients are refused.", "10.0.0.0/8 192.0.2.7"},
		set: setNetworks, guard: true, emptyCounts: true},
	{Info: Info{checkIndexLabel, "Send health checks to the task's port with this index. A service without a health check uses that port's. If that is an HTTP or HTTPS check, `MODE` is `http` by default.", "1"},
		set: setCheckIndex},
	{Info: Info{checkHostLabel, "Send health checks in HTTP/1.1, with this Host header. By default they are in HTTP/1.0, and have none.", "shop.example.test"},
		set: setCheckHost, needs: needsHTTP},
	{Info: Info{protoLabel, "What the tasks speak, for requests and health checks: `http` (the default), `https`, `h2c` or `h2`. gRPC is `h2c`, or `h2` with TLS. With this label, `MODE` is `http` by default.", "h2c"},
		set: setProto, needs: needsHTTP},
	{Info: Info{caFileLabel, "Verify the tasks' certificates with the authorities in this file on the balancer. Without this label or `BACKEND_TLS_NAME`, they are not verified.", "/etc/ssl/tasks-ca.pem"},
		set: setCAFile, guard: true, needsTrust: true},
	{Info: Info{tlsNameLabel, "Send this name as SNI, and require it in the tasks' certificates. Without `BACKEND_CA_FILE`, the system's authorities verify them.", "shop.internal.test"},
		set: setTLSName, guard: true},
	{Info: Info{"TIMEOUT_SERVER", "How long a task may stay silent before or during its answer. The default head allows 30s.", "5m"},
		set: timeout(func(d *draft) *Timeout { return &d.ServerTimeout })},
	{Info: Info{"TIMEOUT_TUNNEL", "How long a WebSocket, or a connection in tcp mode, may stay idle. The default head allows 1h.", "12h"},
		set: timeout(func(d *draft) *Timeout { return &d.TunnelTimeout })},
	{Info: Info{"MAXCONN", "How many requests each task gets at once, or connections in tcp mode. The rest queue.", "50"},
		set: setMaxConn},
}

// All returns every label that is not a template.
func All() []Info {
	all := append([]Info(nil), appLabels...)
	for _, l := range portLabels {
		l.Name = prefix + "{n}_" + l.Name
		if l.needsTrust {
			l.Doc += " From another cluster only with `--cluster-trust-labels`."
		}
		all = append(all, l.Info)
	}
	return all
}
