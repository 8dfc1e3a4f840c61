package labels

import (
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/marathon"
)

var external = Options{Groups: []string{"external"}}

// shop has two ports and a task. The labels are pairs of a name without HAPROXY_ and a value.
func shop(labels ...string) App {
	def := &marathon.App{ID: "/shop", Labels: map[string]string{Group: "external"}, Ports: []marathon.Port{{Service: 10000}, {Service: 10001}}}
	for pair := range slices.Chunk(labels, 2) {
		def.Labels[prefix+pair[0]] = pair[1]
	}
	return App{Definition: def, Tasks: []Task{task("t", "127.0.0.1", 31000, 31001)}}
}

func task(id, host string, ports ...int) Task {
	return Task{Task: marathon.Task{ID: id, Host: host, Ports: ports}, Addr: netip.MustParseAddr("127.0.0.1")}
}

func TestLabelsAreRead(t *testing.T) {
	type S = MarathonService
	for name, c := range map[string]struct {
		labels []string
		want   func(*S)
	}{
		"vhosts are trimmed and lower-cased": {[]string{"0_VHOST", " A.test ,, *.b.test,"},
			func(s *S) { s.Mode, s.VHosts = HTTP, []string{"a.test", "*.b.test"} }},
		"an empty value is unset": {[]string{"0_VHOST", " ", "0_PORT", "", "0_BALANCE", ""}, func(*S) {}},
		"a path makes weight 0 into 1": {[]string{"0_VHOST", "a", "0_PATH", `-i /a "/b c"`, "0_BACKEND_WEIGHT", "0"},
			func(s *S) { s.Mode, s.VHosts, s.Path, s.Weight = HTTP, []string{"a"}, []string{"-i", "/a", "/b c"}, 1 }},
		"a weight can be negative": {[]string{"0_VHOST", "a", "0_BACKEND_WEIGHT", " -3 "},
			func(s *S) { s.Mode, s.VHosts, s.Weight = HTTP, []string{"a"}, -3 }},
		"a hash sign is no comment": {[]string{"0_BALANCE", "uri #x"}, func(s *S) { s.Balance = []string{"uri", "#x"} }},
		"a realm keeps its spaces": {[]string{"0_AUTH", "Staff only: ops :$6$s$h"},
			func(s *S) { s.Auth = &Auth{"Staff only", "ops", "$6$s$h"} }},
		"booleans and the mode take any case": {[]string{"0_MODE", "HTTP", "0_STICKY", "Y", "0_USE_HSTS", "True"},
			func(s *S) { s.Mode, s.Sticky, s.HSTS = HTTP, true, true }},
		"the frontend's labels": {[]string{"0_PORT", "80", "0_BIND_ADDR", "::1", "0_SSL_CERT", "a.pem crt b.pem", "0_BIND_OPTIONS", "maxconn 5"},
			func(s *S) {
				s.PortFromLabel = true
				s.Port, s.BindAddr, s.SSLCerts, s.BindOptions = 80, "::1", []string{"a.pem", "b.pem"}, []string{"maxconn", "5"}
			}},
		"networks of every form": {[]string{"0_BACKEND_NETWORK_ALLOWED_ACL", "127.0.0.0/8, ::1 127.0.0.0/255.0.0.0 localhost"},
			func(s *S) { s.AllowedNetworks = []string{"127.0.0.0/8", "::1", "127.0.0.0/255.0.0.0", "localhost"} }},
		"an empty template differs from none": {[]string{"0_BACKEND_HEAD", ""},
			func(s *S) { s.Templates = map[string]string{"BACKEND_HEAD": ""} }},
	} {
		t.Run(name, func(t *testing.T) {
			want := S{AppID: "/shop", Port: 10000, Mode: TCP, Balance: []string{"roundrobin"}}
			c.want(&want)
			services, problems := Services(shop(c.labels...), external)
			if len(problems) > 0 || len(services) != 2 {
				t.Fatalf("%d services, with problems %v", len(services), problems)
			}
			if services[0].Servers = nil; !reflect.DeepEqual(services[0], want) {
				t.Errorf("got  %+v\nwant %+v", services[0], want)
			}
		})
	}
}

func TestMistakesNameTheLabelAndTheFix(t *testing.T) {
	const fatal, served = true, false
	for _, c := range []struct {
		label, value string
		fatal        bool
		words        string
	}{
		{"0_PORT", "80a", fatal, "want a port from 1 to 65535"},
		{"0_PORT", "65536", fatal, "want a port from 1 to 65535"},
		{"0_MODE", "udp", fatal, "want http or tcp"},
		{"0_BACKEND_WEIGHT", "1.5", fatal, "want a whole number"},
		{"0_VHOST", "a.test\n  acl x", fatal, `"a.test\n  acl x": want one line`},
		{"0_AUTH", "staff:ops:sesame\nx", fatal, "line break"},
		{"0_PATH", strings.Repeat("/a", maxLabel), fatal, "the limit is"},
		{"0_BACKEND_HEAD", strings.Repeat("/a", maxLabel), fatal, "the limit is"},
		{"0_AUTH", "", fatal, "want realm:user:hash"},
		{"0_AUTH", "ops:sesame", fatal, "want realm:user:hash"},
		{"0_AUTH", "staff::sesame", fatal, "want realm:user:hash"},
		{"0_BACKEND_NETWORK_ALLOWED_ACL", " , ", fatal, "want addresses"},
		{"0_BACKEND_NETWORK_ALLOWED_ACL", "127.0.0.0/33", fatal, "want an address"},
		{"0_BACKEND_NETWORK_ALLOWED_ACL", "127.0.0", fatal, "want an address"},
		{"0_TRAFFIC_PERCENT", "100.01", fatal, "from 0 to 100"},
		{"0_TRAFFIC_PERCENT", "-1", fatal, "from 0 to 100"},
		{"0_TRAFFIC_PERCENT", "0.001", fatal, "at most two decimals"},
		{"0_TRAFFIC_PERCENT", "NaN", fatal, "such as 5"},
		{"0_RATE_LIMIT", "100", fatal, "such as 100/10s"},
		{"0_RATE_LIMIT", "0/1s", fatal, "such as 100/10s"},
		{"0_RATE_LIMIT", "1/25h", fatal, "from 1s to 24h"},
		{"0_BACKEND_HEALTHCHECK_PORT_INDEX", "admin", fatal, "want a port index"},
		{"0_BACKEND_PROTO", "grpc", fatal, "gRPC is h2c"},
		{"0_BACKEND_CA_FILE", "ca.pem", fatal, "want an absolute path"},
		{"0_BACKEND_CA_FILE", "/ca.pem;show", fatal, "want an absolute path"},
		{"0_BACKEND_CA_FILE", "/ca.pem", fatal, "set HAPROXY_0_BACKEND_PROTO to https or h2"},
		{"0_BACKEND_TLS_NAME", "*.a.test", fatal, "want one host name"},
		{"0_BACKEND_TLS_NAME", "a),lower", fatal, "want one host name"},
		{"0_BACKEND_TLS_NAME", "127.0.0.1", fatal, "want one host name"},
		{"0_BACKEND_TLS_NAME", "a.test", fatal, "no certificate to verify"},
		{"0_TIMEOUT_SERVER", "30", fatal, "write 30s for seconds"},
		{"0_TIMEOUT_SERVER", "1h30m", fatal, "such as 90s or 5m"},
		{"0_TIMEOUT_TUNNEL", "25d", fatal, "from 1ms to 24d"},
		{"0_TIMEOUT_TUNNEL", "0s", fatal, "from 1ms to 24d"},
		{"0_MAXCONN", "0", fatal, "for no limit, remove the label"},

		{"0_BACKEND_HEALTHCHECK_PORT_INDEX", "2", served, "from 0 to 1"},
		{"0_BACKEND_NETWORK_ALLOWED_ACL", "", served, "every client is allowed"},
		{"0_BACKEND_WEIGHT", "50", served, `"50" does nothing without a vhost`},
		{"0_VHOST", "https://a.test/", served, `write "a.test"`},
		{"0_VHOST", "a.test/api", served, "with any path in PATH"},
		{"0_VHOST", "-f", served, "is ignored"},
		{"0_STICKY", "1", served, "reads as false"},
		{"0_ENABLED", "on", served, "reads as false"},
		{"0_STICKY", "true", served, "set HAPROXY_0_MODE to http"},
		{"0_TIMEOUT_SERVER", "5m", served, "use HAPROXY_0_TIMEOUT_TUNNEL"},
		{"0_TRAFFIC_PERCENT", "0", served, "set HAPROXY_0_VHOST"},
		{"0_RATE_LIMIT", "5/m", served, "set HAPROXY_0_MODE to http"},
		{"0_SSL_PASSTHROUGH", "true", served, "set HAPROXY_0_VHOST"},
		{"0_PATH", "/a", served, "set HAPROXY_0_VHOST"},
		{"1_PORT", "10000", served, "already has service port 10000"},
		{"2_VHOST", "a.test", served, "last port has index 1"},
		{"0_VHOTS", "a.test", served, "did you mean HAPROXY_0_VHOST?"},
		{"1_vhost", "a.test", served, "did you mean HAPROXY_1_VHOST?"},
		{"00_VHOST", "a.test", served, "did you mean HAPROXY_0_VHOST?"},
		{"VHOST", "a.test", served, "did you mean HAPROXY_0_VHOST?"},
		{"{0}_VHOST", "a.test", served, "as in HAPROXY_0_VHOST"},
		{"GROUPS", "x", served, "did you mean HAPROXY_GROUP?"},
		{"DEPLOYMENT_COLOR", "blue", served, "did you mean HAPROXY_DEPLOYMENT_COLOUR?"},
		{"0_HTTP_FRONTEND_HEAD", "x", served, "template is global"},
		{"0_QUANTUM_TUNNEL", "x", served, "--longhelp"},
	} {
		t.Run(c.label+" "+c.words, func(t *testing.T) {
			services, problems := Services(shop(c.label, c.value), external)
			if len(problems) != 1 || problems[0].App != "/shop" || problems[0].Label != prefix+c.label ||
				!strings.Contains(problems[0].Message, c.words) || strings.Contains(problems[0].Message, "sesame") {
				t.Errorf("problems: %v", problems)
			}
			if problem.Fatal(problems) != c.fatal || (len(services) == 0) != c.fatal {
				t.Errorf("%d services with %v, want fatal = %v", len(services), problems, c.fatal)
			}
		})
	}
}

func TestWhichPortsAreExposed(t *testing.T) {
	strict := Options{Groups: external.Groups, Strict: true}
	for name, c := range map[string]struct {
		options Options
		labels  []string
		want    []int
	}{
		"one of several groups":          {external, []string{"GROUP", "internal, external"}, []int{0, 1}},
		"another group's mistakes":       {external, []string{"GROUP", "internal", "0_PORT", "x", "VHOTS", "x"}, nil},
		"a port's group wins":            {external, []string{"0_GROUP", "internal", "0_PORT", "x"}, []int{1}},
		"a port's group is enough":       {external, []string{"GROUP", "internal", "1_GROUP", "external"}, []int{1}},
		"an empty group hides":           {external, []string{"0_GROUP", ""}, []int{1}},
		"a star needs no group":          {Options{Groups: []string{"*"}}, []string{"GROUP", ""}, []int{0, 1}},
		"disabled":                       {external, []string{"1_ENABLED", "no"}, []int{0}},
		"strict mode takes enabled ones": {strict, []string{"1_ENABLED", "t"}, []int{1}},
		"services go by port":            {external, []string{"1_PORT", "80"}, []int{1, 0}},
	} {
		services, problems := Services(shop(c.labels...), c.options)
		var got []int
		for _, s := range services {
			got = append(got, s.Index)
		}
		if !slices.Equal(got, c.want) || len(problems) > 0 {
			t.Errorf("%s: ports %v with %v, want %v", name, got, problems, c.want)
		}
	}
}

func TestModeFollowsTheHealthCheck(t *testing.T) {
	borrow := []string{"0_BACKEND_HEALTHCHECK_PORT_INDEX", "1"}
	for name, c := range map[string]struct {
		check   marathon.HealthCheck
		labels  []string
		mode    Mode
		checked bool
	}{
		"HTTP":                {marathon.HealthCheck{Protocol: "HTTP"}, nil, HTTP, true},
		"MESOS_HTTP":          {marathon.HealthCheck{Protocol: "MESOS_HTTP"}, nil, TCP, true},
		"the label wins":      {marathon.HealthCheck{Protocol: "HTTP"}, []string{"0_MODE", "tcp"}, TCP, true},
		"another port's":      {marathon.HealthCheck{Protocol: "HTTP", PortIndex: 1}, nil, TCP, false},
		"a fixed port":        {marathon.HealthCheck{Protocol: "HTTP", Port: 81, PortIndex: -1}, nil, HTTP, true},
		"borrowed MESOS_HTTP": {marathon.HealthCheck{Protocol: "MESOS_HTTP", PortIndex: 1}, borrow, HTTP, true},
		"borrowed TCP":        {marathon.HealthCheck{Protocol: "TCP", PortIndex: 1}, borrow, TCP, true},
	} {
		app := shop(c.labels...)
		app.Definition.HealthChecks = []marathon.HealthCheck{c.check}
		if services, _ := Services(app, external); services[0].Mode != c.mode || (services[0].Check != nil) != c.checked {
			t.Errorf("%s: mode %s with check %v", name, services[0].Mode, services[0].Check)
		}
	}
}

func TestGuardsAreTheLabelsThatSayWhoGetsInAndWhere(t *testing.T) {
	for label, guard := range map[string]bool{
		"GROUP": true, "1_GROUP": true, "0_ENABLED": true, "0_AUTH": true, "0_PORT": true, "0_BIND_ADDR": true,
		"0_BACKEND_NETWORK_ALLOWED_ACL": true, "0_BALANCE": false, "0_BACKEND_HEAD": false,
	} {
		without, with := shop().Definition.Labels, shop(label, "").Definition.Labels
		if SameGuards(without, with) == guard || SameGuards(with, without) == guard || !SameGuards(with, with) {
			t.Errorf("%s: want guard = %v", label, guard)
		}
	}
}

func TestEveryExampleIsValid(t *testing.T) {
	for _, l := range All() {
		name := strings.Replace(strings.TrimPrefix(l.Name, prefix), "{n}", "0", 1)
		app := shop("0_VHOST", "a.test", name, l.Example)
		if strings.HasSuffix(name, caFileLabel) || strings.HasSuffix(name, tlsNameLabel) {
			app.Definition.Labels[portLabel(0, protoLabel)] = "https"
		}
		app.Definition.HealthChecks = []marathon.HealthCheck{{Protocol: "HTTP"}}
		if _, problems := Services(app, external); len(problems) > 0 {
			t.Error(problems)
		}
	}
}

func TestProblemsComeInOneOrder(t *testing.T) {
	def := &marathon.App{ID: "/a", Ports: []marathon.Port{{Service: 10000}}, Labels: map[string]string{}}
	for _, name := range strings.Fields("A B C D E F G H BACKEND_HEAD FRONTEND_HEAD USERLIST_HEAD") {
		def.Labels["HAPROXY_0_"+name] = "x"
	}
	options := Options{Groups: []string{"*"}, NoTemplates: true}
	_, first := Services(App{Definition: def}, options)
	if _, second := Services(App{Definition: def}, options); len(first) != len(def.Labels) || !slices.Equal(first, second) {
		t.Errorf("got\n%v\nand then\n%v", first, second)
	}
}
