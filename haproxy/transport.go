package haproxy

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/labels"
)

// This file renders the labels that say how HAProxy talks to tasks. Their options go at the end
// of whatever line a template has written, where they win over the template's own.

// serverOptions are the words of a server line, after those that it inherits from default-server.
type serverOptions []string

func (o serverOptions) has(words ...string) bool {
	return slices.ContainsFunc(o, func(option string) bool { return slices.Contains(words, option) })
}

// value returns the argument of an option, or "". The last one holds.
func (o serverOptions) value(option string) string {
	for i, word := range slices.Backward(o) {
		if word == option {
			return wordAt(o, i+1)
		}
	}
	return ""
}

func (e *emitter) transportOf(server labels.Server) labels.Transport {
	return *cmp.Or(server.OwnTransport, &e.service.Transport)
}

func caFile(t labels.Transport) string {
	return conf.Escape(cmp.Or(t.CAFile, conf.SystemCA), conf.Bare)
}

// loadCA has HAProxy read the authorities even while the backend has no server. The Runtime
// API takes only a file that is loaded. By this line the applier also knows which files to watch.
func (e *emitter) loadCA() []conf.Fragment {
	s := e.service
	if !s.Transport.Verifies() {
		return nil
	}
	return []conf.Fragment{{Text: conf.Directive("default-server ca-file", caFile(s.Transport)), Origin: conf.Origin{App: s.AppID}}}
}

// withTransport adds to a server's line what the labels ask for.
func (e *emitter) withTransport(line conf.Fragment, server labels.Server, checks *checkPlan) conf.Fragment {
	t, maxConn := e.transportOf(server), e.service.MaxConn
	if t.Proto == "" && maxConn == 0 {
		return line
	}
	return editServers(line, func(options []string) []string {
		written := serverOptions(slices.Concat(checks.inherited, options))
		if server.OwnTransport == nil {
			e.checkProto(written)
		}
		if maxConn > 0 {
			options = append(options, "maxconn", strconv.Itoa(maxConn))
		}
		options = append(options, e.requestOptions(t, written)...)
		if t.Verifies() && !written.has("check", "no-check") && checks.runs[e.checkOf(server)] {
			options, written = append(options, "check"), append(written, "check") // nothing else would report a bad certificate
		}
		if !written.has("check") {
			return options
		}
		if port := written.value("port"); port != "" && port != strconv.Itoa(int(server.Addr.Port())) {
			return append(options, otherPortCheckOptions(t, written, checks.asksHTTP)...)
		}
		return append(options, e.servedPortCheckOptions(t)...)
	})
}

func (e *emitter) requestOptions(t labels.Transport, written serverOptions) []string {
	if t.Proto == labels.ProtoH2C {
		return []string{"proto", "h2"}
	}
	if !t.Proto.TLS() {
		return nil
	}
	options := []string{"ssl"}
	if t.Proto == labels.ProtoH2 {
		options = append(options, "alpn", "h2")
	}
	switch {
	case t.Verifies():
		options = append(options, "verify", "required", "ca-file", caFile(t))
	case !written.has("verify", "ca-file"):
		options = append(options, "verify", "none")
	}
	switch {
	case t.TLSName != "": // HAProxy verifies the name that it sends
		options = append(options, "sni", "str("+t.TLSName+")")
	case e.options.sendsHostAsSNI():
		options = append(options, "no-sni-auto")
	}
	return options
}

// sendsHostAsSNI reports whether HAProxy does so by default, and then wants that name in the certificate.
func (o Options) sendsHostAsSNI() bool { return o.Version.AtLeast(3, 3) }

// servedPortCheckOptions make a check speak as requests do.
func (e *emitter) servedPortCheckOptions(t labels.Transport) []string {
	if !t.Proto.TLS() {
		return nil
	}
	options := []string{"check-ssl"}
	if t.Proto == labels.ProtoH2 {
		options = append(options, "check-alpn", "h2")
	}
	switch {
	case t.TLSName != "":
		options = append(options, "check-sni", t.TLSName)
	case e.options.sendsHostAsSNI():
		options = append(options, "no-check-sni-auto")
	}
	return options
}

// otherPortCheckOptions keep a check in HTTP/1, as Marathon's is. It would inherit HTTP/2 from the server.
func otherPortCheckOptions(t labels.Transport, written serverOptions, asksHTTP bool) []string {
	switch {
	case !asksHTTP || written.has("check-proto", "check-alpn"):
	case t.Proto == labels.ProtoH2C:
		return []string{"check-proto", "h1"}
	case t.Proto == labels.ProtoH2:
		return []string{"check-alpn", "http/1.1"}
	}
	return nil
}
