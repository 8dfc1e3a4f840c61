package haproxy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/problem"
)

// This file reports where the labels of transport.go and timeouts.go cannot do what they ask for.

// checkProto reports the options of a template that contradict the label.
func (e *emitter) checkProto(written serverOptions) {
	contradicts := func(lacks, option, others string) {
		e.warnOfLabel("BACKEND_PROTO", fmt.Sprintf("%s has no %s, but a template gives the servers `%s`; remove that, or set the label to %s",
			problem.Quote(string(e.service.Transport.Proto)), lacks, option, others))
	}
	switch proto := e.service.Transport.Proto; {
	case proto == "":
	case !proto.TLS() && written.has("ssl"):
		contradicts("TLS", "ssl", "https or h2")
	case !proto.HTTP2() && written.value("proto") == "h2":
		contradicts("HTTP/2", "proto h2", "h2c or h2")
	}
}

// checkBackendless reports the labels that have no backend to go into.
func (e *emitter) checkBackendless() {
	s := e.service
	for label, given := range map[string]bool{
		"BACKEND_PROTO": s.Transport.Proto != "", "BACKEND_CA_FILE": s.Transport.CAFile != "", "BACKEND_TLS_NAME": s.Transport.TLSName != "",
		"TIMEOUT_SERVER": s.ServerTimeout != "", "TIMEOUT_TUNNEL": s.TunnelTimeout != "", "MAXCONN": s.MaxConn > 0,
	} {
		if given {
			e.warnOfLabel(label, "has no effect, because an empty BACKEND_HEAD leaves out the backend; remove one of the two")
		}
	}
}

// checkFixedServers reports the servers that a template writes besides those of the tasks, which the labels do not reach.
func (e *emitter) checkFixedServers(backend []*conf.Section) {
	s := e.service
	if s.Transport.Proto == "" && s.MaxConn == 0 {
		return
	}
	for _, section := range backend {
		for line, origin := range section.Lines() {
			keyword := conf.Keyword(line)
			if keyword != "server-template" && (keyword != "server" || strings.HasPrefix(origin.Template, "BACKEND_SERVER_")) {
				continue
			}
			written := serverOptions(conf.Words(line))
			message := "does not apply to the `" + keyword + "` line in " + cmp.Or(origin.Label, "HAPROXY_"+origin.Template) + "; remove the label, or write "
			switch {
			case s.Transport.Verifies() && (!written.has("ssl") || written.value("verify") != "required"):
				e.problems = append(e.problems, problem.Fail(s.AppID, s.Label("BACKEND_PROTO"), "verification "+message+"`ssl verify required` there"))
			case s.Transport.Proto.TLS() && !written.has("ssl"), s.Transport.Proto.HTTP2() && !written.has("proto", "alpn"):
				e.warnOfLabel("BACKEND_PROTO", message+"`"+strings.Join(e.requestOptions(s.Transport, nil), " ")+"` there")
			case s.MaxConn > 0 && !written.has("maxconn"):
				e.warnOfLabel("MAXCONN", message+"`maxconn` there")
			}
		}
	}
}

// checkHTTP2 reports the ways over TLS on which clients get no HTTP/2, although the tasks speak it.
func (e *emitter) checkHTTP2() {
	s := e.service
	if !s.Transport.Proto.HTTP2() {
		return
	}
	warn := func(where, fix string) {
		e.warnOfLabel("BACKEND_PROTO", where+" offers clients only HTTP/1.1, so gRPC over TLS fails there; "+fix)
	}
	byLabel, addALPN := offersHTTP2(s.BindOptions), "add `alpn h2,http/1.1` to "+s.Label("BIND_OPTIONS")
	if len(s.SSLCerts) > 0 && !byLabel && !e.options.Version.AtLeast(2, 8) { // later ones offer it by default
		warn("the service port", addALPN)
	}
	switch {
	case len(s.VHosts) == 0:
	case e.options.GroupByVHost:
		if !byLabel && !offersHTTP2(strings.Fields(e.global("HTTPS_GROUPED_VHOST_FRONTEND_HEAD").String())) {
			warn("the vhost's HTTPS frontend", addALPN)
		}
	case e.shared.httpsLacksHTTP2:
		warn("the HTTPS frontend", "run the balancer with --route-https-by-host")
	}
}

func offersHTTP2(bindOptions []string) bool {
	i := slices.Index(bindOptions, "alpn")
	return i >= 0 && slices.Contains(strings.Split(wordAt(bindOptions, i+1), ","), "h2")
}
