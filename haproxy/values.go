package haproxy

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/appid"
	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/marathon"
	"github.com/marathonlb/marathon-lb/templates"
)

// none is how Python prints a value that is not there.
var none = templates.Code("None")

func number(n int) templates.Value { return templates.Code(strconv.Itoa(n)) }

// joined escapes each word, and puts the separator before each.
func joined(separator string, words []string) string {
	var out strings.Builder
	for _, word := range words {
		out.WriteString(separator + conf.Escape(word, conf.Bare))
	}
	return out.String()
}

func wordList(words []string) templates.Value {
	return templates.Code(strings.TrimPrefix(joined(" ", words), " "))
}

// setServiceValues sets the placeholders that are the same throughout the
// service.
func (e *emitter) setServiceValues() {
	s, v := e.service, e.values
	v["appId"] = templates.Text(s.AppID)
	v["cleanedUpAppId"] = templates.Code(labels.Clean(s.AppID))
	v["backend"] = templates.Code(s.Backend())
	v["servicePort"] = number(s.Port)
	v["bindAddr"] = templates.Text(cmp.Or(s.BindAddr, "*"))
	v["bindOptions"] = templates.Code(joined(" ", s.BindOptions))
	v["mode"] = templates.Code(string(s.Mode))
	v["balance"] = wordList(s.Balance)
	v["hostRegex"] = templates.Text(hostRegex(s.VHosts))
	v["sslCert"] = templates.Code("")
	if len(s.SSLCerts) > 0 {
		v["sslCert"] = templates.Code(" ssl" + joined(" crt ", s.SSLCerts))
	}
	if len(s.VHosts) > 0 {
		v["cleanedUpHostname"] = templates.Code(hostACLName(s))
		e.setHost(s.VHosts[0], nil)
	}
	if len(s.Path) > 0 {
		v["path"] = wordList(s.Path)
	}
	if s.Auth != nil {
		v["realm"], v["user"], v["passwd"] = templates.Phrase(s.Auth.Realm), templates.Text(s.Auth.User), templates.Text(s.Auth.Hash)
	}
	if s.ProxyPassPath != "" {
		v["proxypath"], v["proxypathRegex"] = templates.Text(s.ProxyPassPath), templates.Text(regexp.QuoteMeta(s.ProxyPassPath))
	}
	if s.RevProxyPath != "" {
		prefix := strings.TrimSuffix(strings.TrimSuffix(s.RevProxyPath, `\3`), "/")
		v["rootpath"] = templates.Text(s.RevProxyPath)
		v["locationPrefix"] = templates.Text(conf.Literal(strings.ReplaceAll(prefix, `\`, `\\`)))
	}
	if s.RedirPath != "" {
		v["redirpath"] = templates.Text(s.RedirPath)
	}
	if len(s.AllowedNetworks) > 0 {
		v["network_allowed"] = wordList(s.AllowedNetworks)
	}
	if s.Check != nil {
		e.setCheck(s.Check)
	}
}

// hostACLName is {cleanedUpHostname}.
func hostACLName(s *labels.MarathonService) string {
	return labels.Clean(s.VHosts[0]) + "_" + appid.Flat(s.AppID)
}

// setHost makes a vhost the current one. claimed holds the ports that vhosts name with each host.
func (e *emitter) setHost(host string, claimed claimedPorts) {
	e.values["hostname"] = templates.Text(host)
	e.values["hostMatch"] = templates.Code(byHost.match(host, claimed))
	https := e.options.httpsSource()
	if e.shared.passesTLS && e.service.Mode == labels.TCP {
		https = byClientHello
	}
	e.values["sniMatch"] = templates.Code(https.match(host, claimed))
}

func (e *emitter) setCheck(c *marathon.HealthCheck) {
	v := e.values
	v["healthCheckPath"] = templates.Text(cmp.Or(c.Path, "/"))
	v["healthCheckFalls"] = number(c.MaxConsecutiveFailures + 1)
	field := func(key, placeholder string, value templates.Value) {
		v[key], v[placeholder] = value, value
	}
	field("healthCheck[protocol]", "healthCheckProtocol", templates.Text(c.Protocol))
	field("healthCheck[intervalSeconds]", "healthCheckIntervalSeconds", number(c.IntervalSeconds))
	field("healthCheck[timeoutSeconds]", "healthCheckTimeoutSeconds", number(c.TimeoutSeconds))
	field("healthCheck[gracePeriodSeconds]", "healthCheckGracePeriodSeconds", number(c.GracePeriodSeconds))
	field("healthCheck[maxConsecutiveFailures]", "healthCheckMaxConsecutiveFailures", number(c.MaxConsecutiveFailures))
	v["healthCheck[delaySeconds]"], v["healthCheck[path]"] = number(c.DelaySeconds), v["healthCheckPath"]
	v["healthCheckPortIndex"] = none
	if c.PortIndex >= 0 {
		field("healthCheck[portIndex]", "healthCheckPortIndex", number(c.PortIndex))
	}
	if c.Port != 0 {
		v["healthCheck[port]"] = number(c.Port)
	}
	e.setCheckPort(c.Port)
}

// setCheckPort takes 0 for a check on the server's own port.
func (e *emitter) setCheckPort(port int) {
	e.values["healthCheckPort"], e.values["healthCheckPortOptions"] = none, templates.Code("")
	if port != 0 {
		e.values["healthCheckPort"], e.values["healthCheckPortOptions"] = number(port), templates.Code(" port "+strconv.Itoa(port))
	}
}

func (e *emitter) setServer(server labels.Server) {
	v := e.values
	e.server = server.Name
	address := server.Addr.String()
	v["serverName"], v["serverId"] = templates.Code(server.Name), number(server.ID)
	v["host"], v["port"] = templates.Text(server.Host), number(int(server.Addr.Port()))
	v["host_ipv4"] = templates.Text(address[:strings.LastIndexByte(address, ':')])
	v["cookieOptions"], v["otherOptions"], v["healthCheckOptions"] = templates.Code(""), templates.Code(""), templates.Code("")
	if e.service.Sticky {
		v["cookieOptions"] = templates.Code(" check cookie " + server.Cookie())
	}
	if server.Draining {
		v["otherOptions"] = templates.Code(" disabled")
	}
}
