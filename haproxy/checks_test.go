package haproxy

import (
	"strings"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/marathon"
)

// TestChecksOfTwoVersions covers what the backend's text decides. The first task is the old one.
func TestChecksOfTwoVersions(t *testing.T) {
	check := func(protocol, path string, timeout int) []marathon.HealthCheck {
		return []marathon.HealthCheck{{Protocol: protocol, Path: path, IntervalSeconds: 5, TimeoutSeconds: timeout}}
	}
	elsewhere := []marathon.HealthCheck{{Protocol: "HTTPS", Port: 9, PortIndex: -1, IntervalSeconds: 5}}
	const server = "server {serverName} {host_ipv4}:{port}"
	for name, c := range map[string]struct {
		old, current []marathon.HealthCheck
		labels       []string
		// want holds texts of the backend and its map. A text that starts with ! must not be there.
		want []string
	}{
		"the longer timeout holds": {check("HTTP", "/a", 9), check("HTTP", "/a", 2), nil, []string{"timeout check 9s", "!http-check"}},
		"a path stays one word": {check("HTTP", "/a b\n<<", 2), check("HTTP", "/b", 2), nil,
			[]string{"127_0_0_1_30000@shop_10000/uri /a%20b%0A%3C%3C\n", "127_0_0_2_30000@shop_10000/uri /b\n"}},
		"a template with a method of its own": {check("HTTP", "/a", 2), check("HTTP", "/b", 2),
			[]string{"BACKEND_HTTP_HEALTHCHECK_OPTIONS", "option httpchk HEAD /v1{healthCheckPath}"}, []string{"/uri /v1/a\n", "/uri /v1/b\n"}},
		"a template that ignores the path": {check("HTTP", "/a", 2), check("HTTP", "/b", 2),
			[]string{"BACKEND_HTTP_HEALTHCHECK_OPTIONS", "option httpchk GET /up"}, []string{"!http-check", "1:30000 id 14445 check"}},
		"a template that writes the request": {check("HTTP", "/a", 2), check("HTTP", "/b", 2),
			[]string{"BACKEND_HTTP_HEALTHCHECK_OPTIONS", "option httpchk\nhttp-check send uri {healthCheckPath}"}, []string{"1:30000 id 14445\n", "!uri-lf"}},
		"a sticky cookie brings no check": {nil, check("HTTP", "/b", 2), []string{"STICKY", "true"}, []string{"1:30000 id 14445 cookie"}},
		"nor does a template":             {nil, check("HTTP", "/b", 2), []string{"BACKEND_SERVER_OPTIONS", server + " check"}, []string{"1:30000\n", "2:30000 check\n"}},
		"nor does default-server":         {nil, check("HTTP", "/b", 2), []string{"BACKEND_HEAD", "default-server check"}, []string{"14445 no-check\n"}},
		"a TCP check suits every task":    {check("HTTP", "/a", 2), check("TCP", "", 2), nil, []string{"!httpchk", "14445 check inter 5s"}},
		"an operator's verify stays": {elsewhere, elsewhere,
			[]string{"BACKEND_SERVER_OPTIONS", server + "{healthCheckOptions} ssl ca-file ca.pem"}, []string{"ca.pem check-ssl\n", "!verify none"}},
		"also in default-server": {elsewhere, elsewhere, []string{"BACKEND_HEAD", "default-server ssl verify required"}, []string{"port 9 check-ssl\n", "!verify none"}},
	} {
		t.Run(name, func(t *testing.T) {
			app := sampleApp("/shop", 10000, 2, append([]string{"VHOST", "shop.test"}, c.labels...)...)
			old := *app.Definition
			old.HealthChecks, app.Definition.HealthChecks, app.Tasks[0].Definition = c.old, c.current, &old
			_, got, _ := strings.Cut(printed(configOf(rendererWith(t, Options{Version: conf.Oldest}), app)), "\nbackend shop_10000\n")
			for _, text := range c.want {
				if text, absent := strings.CutPrefix(text, "!"); strings.Contains(got, text) == absent {
					t.Errorf("want %q to be there: %v, in\n%s", text, !absent, got)
				}
			}
		})
	}
}
