package templates

import (
	"slices"
	"strings"
)

// A Placeholder is a name that a template can hold between braces.
type Placeholder struct{ Name, Doc string }

// Placeholders returns every placeholder.
func Placeholders() []Placeholder { return slices.Clone(placeholders) }

func isPlaceholder(name string) bool {
	if strings.HasPrefix(name, "healthCheck[") && strings.HasSuffix(name, "]") {
		return true
	}
	return slices.ContainsFunc(placeholders, func(p Placeholder) bool { return p.Name == name })
}

var placeholders = []Placeholder{
	{"appId", "The app's id, or `/<group>` for a deployment group."},
	{"cleanedUpAppId", "`{appId}` with everything outside `a-zA-Z0-9-` turned into `_`."},
	{"backend", "The backend's name: the app id with `_` for `/`, then `_` and the service port."},
	{"servicePort", "The service port."},
	{"bindAddr", "`BIND_ADDR`, or `--service-addr`."},
	{"sslCert", "` ssl crt` and `SSL_CERT`, or nothing."},
	{"bindOptions", "A space and `BIND_OPTIONS`, or nothing."},
	{"mode", "`http` or `tcp`."},
	{"balance", "`BALANCE`."},
	{"hostname", "The vhost. Where a template is not repeated for each vhost, the first one."},
	{"cleanedUpHostname", "The cleaned first vhost, `_`, and the app id with `_` for `/`."},
	{"hostMatch", "A condition that matches the Host header against the vhost, with its port or wildcard."},
	{"sniMatch", "The same condition for HTTPS: on SNI, or on Host under `--route-https-by-host`."},
	{"hostRegex", "A regex for any of the service's vhosts."},
	{"path", "`PATH`."},
	{"realm", "The realm of `AUTH`."},
	{"user", "The user of `AUTH`."},
	{"passwd", "The hash of `AUTH`."},
	{"proxypath", "`HTTP_BACKEND_PROXYPASS_PATH`."},
	{"proxypathRegex", "A regex that matches `{proxypath}` literally."},
	{"rootpath", "`HTTP_BACKEND_REVPROXY_PATH`."},
	{"locationPrefix", "`{rootpath}` without a final `\\3` or `/`, safe in a header value."},
	{"redirpath", "`HTTP_BACKEND_REDIR`."},
	{"network_allowed", "The networks of `BACKEND_NETWORK_ALLOWED_ACL`: one at a time in `…_NETWORK_ALLOWED_ACL` templates, and all of them elsewhere."},
	{"serverName", "The server's name: the cleaned `host_ip_port`."},
	{"serverId", "The server's stable id."},
	{"host", "The task's agent. In `HTTPS_GROUPED_…` templates, the vhost."},
	{"host_ipv4", "The address to dial. An IPv6 address is in brackets."},
	{"port", "The port to dial."},
	{"cookieOptions", "` check cookie` and the server's cookie under `STICKY`, or nothing."},
	{"healthCheckOptions", "A space and the rendered `BACKEND_SERVER_…_HEALTHCHECK_OPTIONS`, or nothing."},
	{"otherOptions", "` disabled` for a task that drains, or nothing."},
	{"healthCheck[key]", "A field of the health check, by its name in Marathon."},
	{"healthCheckProtocol", "The health check's protocol."},
	{"healthCheckPath", "The health check's path, or `/`."},
	{"healthCheckPort", "The health check's port, or `None`. Outside a server's line, the first server's."},
	{"healthCheckPortOptions", "` port` and `{healthCheckPort}`, or nothing."},
	{"healthCheckPortIndex", "The health check's `portIndex`, or `None`."},
	{"healthCheckIntervalSeconds", "The health check's `intervalSeconds`."},
	{"healthCheckTimeoutSeconds", "The health check's `timeoutSeconds`."},
	{"healthCheckGracePeriodSeconds", "The health check's `gracePeriodSeconds`."},
	{"healthCheckMaxConsecutiveFailures", "The health check's `maxConsecutiveFailures`."},
	{"healthCheckFalls", "`maxConsecutiveFailures` plus one."},
	{"sslCerts", "`crt` and a certificate, for each one of an HTTPS frontend."},
	{"name", "The cleaned vhost, in `HTTPS_GROUPED_…` templates."},
	{"bindOpts", "The `BIND_OPTIONS` of the vhost's services, in `HTTPS_GROUPED_…` templates."},
	{"haproxy_dir", "The folder of the config and its maps."},
	{"stripPort", "Converters that drop the port from a Host header, unless a vhost names it. In `MAP_…` templates."},
	{"httpsHost", "The lower-case name that HTTPS is routed by. In `MAP_…` templates."},
}
