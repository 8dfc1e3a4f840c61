package labels

import (
	"errors"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/marathonlb/marathon-lb/marathon"
)

const (
	protoLabel   = "BACKEND_PROTO"
	caFileLabel  = "BACKEND_CA_FILE"
	tlsNameLabel = "BACKEND_TLS_NAME"
)

var transportLabels = []string{protoLabel, caFileLabel, tlsNameLabel}

// Proto is what a task speaks on the served port.
type Proto string

// The values of BACKEND_PROTO.
const (
	ProtoHTTP  Proto = "http"
	ProtoHTTPS Proto = "https"
	ProtoH2C   Proto = "h2c"
	ProtoH2    Proto = "h2"
)

// TLS reports whether the protocol runs over TLS.
func (p Proto) TLS() bool { return p == ProtoHTTPS || p == ProtoH2 }

// HTTP2 reports whether the protocol is HTTP/2.
func (p Proto) HTTP2() bool { return p == ProtoH2C || p == ProtoH2 }

// A Transport says how HAProxy talks to a task. Its zero value leaves that to the templates.
type Transport struct {
	Proto Proto
	// CAFile holds the authorities of the task's certificate. With only a TLSName, they are the system's.
	CAFile string
	// TLSName is sent as SNI, and must be in the certificate. With only a CAFile, any name will do.
	TLSName string
}

// Verifies reports whether the task's certificate is verified.
func (t Transport) Verifies() bool { return t.CAFile != "" || t.TLSName != "" }

// CAFiles returns the service's own, and those of its servers of other versions, in order.
func (s *MarathonService) CAFiles() []string {
	files := strings.Fields(s.Transport.CAFile)
	for _, server := range s.Servers {
		if own := server.OwnTransport; own != nil && own.CAFile != "" {
			files = append(files, own.CAFile)
		}
	}
	slices.Sort(files)
	return slices.Compact(files)
}

func setProto(d *draft, value string) error {
	proto := Proto(strings.ToLower(value))
	if !slices.Contains([]Proto{ProtoHTTP, ProtoHTTPS, ProtoH2C, ProtoH2}, proto) {
		return badValue(value, "http, https, h2c or h2; gRPC is h2c, or h2 if the task speaks TLS")
	}
	d.Transport.Proto = proto
	return nil
}

// plainPath matches the paths that mean the same on HAProxy's socket as in its config.
var plainPath = regexp.MustCompile(`^/[A-Za-z0-9_./+=@:,~-]+$`)

func setCAFile(d *draft, value string) error {
	if !plainPath.MatchString(value) {
		return badValue(value, "an absolute path on the balancer's machine, of letters, digits and _ . / + = @ : , ~ -, such as /etc/ssl/tasks-ca.pem")
	}
	d.Transport.CAFile = value
	return nil
}

func setTLSName(d *draft, value string) error {
	const longest = 253
	name := strings.TrimSuffix(strings.ToLower(value), ".")
	if _, err := netip.ParseAddr(name); err == nil || strings.ContainsAny(name, "*:") || len(name) > longest || !hostName.MatchString(name) {
		return badValue(value, "one host name from the task's certificate, with no port or wildcard, such as shop.internal.test")
	}
	d.Transport.TLSName = name
	return nil
}

// limitTransport refuses verification where there is no certificate to verify. It needs the mode.
func (d *draft) limitTransport() {
	t := d.Transport
	if d.key = d.Label(caFileLabel); t.CAFile == "" {
		d.key = d.Label(tlsNameLabel)
	}
	switch {
	case !t.Verifies():
	case d.Passthrough:
		d.fail(errors.New("cannot work with SSL_PASSTHROUGH, since only the client sees the task's certificate; remove one of the two"))
	case d.Mode == TCP && t.Proto.TLS():
		d.fail(errors.New("no certificate is verified in tcp mode; set " + d.Label("MODE") + " to http, or remove the label"))
	case !t.Proto.TLS():
		d.fail(errors.New("there is no certificate to verify without TLS; set " + d.Label(protoLabel) + " to https or h2, or remove the label"))
	}
	if d.Mode == TCP {
		d.Transport = Transport{}
	}
}

// transportIn returns how to reach the tasks of another definition, in which the port has that index.
// If they speak TLS, they are verified when either definition asks for it. Bad labels give way to the
// service's, unless that would leave out a verification that they ask for; then ok is false.
func (d *draft) transportIn(def *marathon.App, index int) (_ Transport, ok bool) {
	if d.Mode == TCP {
		return Transport{}, true
	}
	other := &draft{app: def, untrusted: d.untrusted, MarathonService: MarathonService{Index: index, Mode: d.Mode}}
	other.readOnly(transportLabels...)
	if other.Transport == (Transport{}) && d.Transport.Proto != "" {
		other.Transport.Proto = impliedProto(def, index)
	}
	other.limitTransport()
	own := other.Transport
	if len(other.problems) == 0 {
		if own.Proto.TLS() && !own.Verifies() {
			own.CAFile, own.TLSName = d.Transport.CAFile, d.Transport.TLSName
		}
		return own, true
	}
	ok = d.Transport.Verifies() || trim(def.Labels[other.Label(caFileLabel)]+def.Labels[other.Label(tlsNameLabel)]) == ""
	outcome := "are left out"
	if ok {
		outcome = "are reached like the others"
	}
	d.key = other.problems[0].Label
	d.warn("the tasks of another version or colour, " + def.ID + ", " + outcome + ": " + other.problems[0].Message)
	return d.Transport, ok
}

// impliedProto returns what a definition without the label shows its tasks to speak, or "" for plain HTTP.
// Its templates are no longer rendered, and an app that takes up the label usually drops them.
func impliedProto(def *marathon.App, index int) Proto {
	d := &draft{app: def, MarathonService: MarathonService{Index: index}}
	d.readOnly("SSL_PASSTHROUGH")
	words := strings.Fields(def.Labels[d.Label("BACKEND_SERVER_OPTIONS")])
	secure := d.Passthrough || slices.Contains(words, "ssl")
	switch http2 := slices.ContainsFunc(words, func(word string) bool { return word == "h2" || strings.HasPrefix(word, "h2,") }); {
	case secure && http2:
		return ProtoH2
	case secure:
		return ProtoHTTPS
	case http2:
		return ProtoH2C
	}
	return ""
}

// sameTransports reports whether two definitions with the same ports agree in their transport labels.
func sameTransports(a, b *marathon.App) bool {
	for index := range a.Ports {
		for _, name := range transportLabels {
			if key := portLabel(index, name); a.Labels[key] != b.Labels[key] {
				return false
			}
		}
	}
	return true
}

// handshakeCheck only connects, which to a port that speaks TLS includes the handshake.
var handshakeCheck = marathon.HealthCheck{Protocol: "TCP", PortIndex: -1, IntervalSeconds: 5, TimeoutSeconds: 5, MaxConsecutiveFailures: 1}

// checkHandshake makes sure that a health check meets the certificate that requests do. Otherwise
// a task would stay up while all its requests fail. HAProxy runs only one check for each server.
func (d *draft) checkHandshake() {
	switch {
	case d.Check == nil && d.Transport.Proto.TLS():
	case d.Check != nil && d.Transport.Verifies() && d.checksAnotherPort():
		d.key = d.Label(protoLabel)
		d.warn("HAProxy checks the certificate on the served port, in place of the health check on another port; " +
			"move that check to the served port, or leave it to Marathon and run the balancer with --health-check")
	default:
		return
	}
	d.Check, d.checkIndex = new(handshakeCheck), -1
}

func (d *draft) checksAnotherPort() bool {
	if d.checkIndex >= 0 {
		return d.checkIndex != d.Index
	}
	served := d.app.Ports[d.Index]
	if d.app.IPPerTask {
		return d.Check.Port != 0 && d.Check.Port != served.Container
	}
	return d.Check.Port != 0 && d.Check.Port != served.Service
}
