package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/rig"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

func TestDiffComparesWithOneOfOurBalancers(t *testing.T) {
	forEachRouting(t, []string{"rules", "maps", "map paths", "grouped"}, func(t *testing.T, flags ...string) {
		b := rig.New(t, rig.Marathon(t))
		b.Load(append(competingApps(), rig.App("/refused", 1, "0_BALANCE", "fastest"), rig.App("/relay", 1, "0_BACKEND_HTTP_OPTIONS", "  retries 1", "0_MODE", "http"))...)
		b.Serve(append(flags, "--access-log", "json", "--request-id-header", "X-Request-Id")...)
		diff := slices.Concat([]string{"diff", "-l", b.Stats("").URL}, b.Args())
		wantRun(t, 0, diff, `\AThe balancer at 127.0.0.1:\d+ serves the same\.$`)
		// With no HAProxy to ask, the config is written for the oldest, whose frontends may have other names.
		wantRun(t, 1, append(diff, "--haproxy-bin", "no-such-haproxy"), `\A/refused: would be served`, `differs in 1 app;`, "`haproxy -c` was not run")

		if output := wantRun(t, 1, append(diff, "--no-label-templates"), `differs in 2 apps;`); strings.Contains(output, "Shared") {
			t.Errorf("the lines of /recipe or /relay are not put down to them:\n%s", output)
		}
		output := wantRun(t, 1, append(diff, "--group", "internal", "--no-label-templates", "--strict-auth"),
			`^/hidden: would be served, and is not now\n  route .*low`,
			`^/relay: is served now, and would not be\n  error .*--no-label-templates`,
			`^/staff: differs\n(.+\n)*  \+ +http-request auth`)
		if strings.Contains(output, "/secure") || strings.Contains(output, passwordHash) {
			t.Errorf("want no unchanged app and no hash:\n%s", output)
		}
	})
}

func TestDiffSeesWhatOnlyAMapSays(t *testing.T) {
	t.Parallel()
	b := operate(t, rig.Marathon(t, rig.WebApp("/vault", 1, "0_SSL_PASSTHROUGH", "true")), trustProxies...)
	diff := slices.Concat([]string{"diff", "-l", b.Stats("").URL}, b.Args())
	wantRun(t, 0, diff, "serves the same")
	wantRun(t, 1, append(diff, "--trusted-proxies", "127.0.8.0/24"), `\+ +127.0.8.0/24`)

	b.ctl(0, "frozen", "freeze")
	b.Deploy(rig.WebApp("/vault", 1, "0_SSL_PASSTHROUGH", "true", "0_VHOST", "moved.test"))
	wantRun(t, 1, diff, `- +vault.test vault_`, `\+ +moved.test vault_`)
}

// originalConfig is in the style of the Python marathon-lb, for the apps of the test below.
const originalConfig = `global
  daemon
  lua-load /marathon-lb/getconfig.lua
defaults
  timeout connect 3s
listen stats
  bind 0.0.0.0:9090

userlist user_team_staff_10002
  user ops password HASH

frontend marathon_http_in
  bind *:80
  mode http
  acl host_shop_test_team_api hdr(host) -i shop.test
  acl path_team_api_10001 path_beg /v1.0
  use_backend team_api_10001 if host_shop_test_team_api path_team_api_10001
  acl host_staff_test_team_staff hdr(host) -i staff.test
  acl auth_staff_test_team_staff http_auth(user_team_staff_10002)
  http-request auth realm "staff" if host_staff_test_team_staff !auth_staff_test_team_staff
  use_backend team_staff_10002 if host_staff_test_team_staff
  use_backend %[req.hdr(host),lower,regsub(:.*$,,),map(/marathon-lb/domain2backend.map)]

frontend marathon_http_appid_in
  bind *:9091
  mode http
  use_backend %[req.hdr(x-marathon-app-id),lower,map(/marathon-lb/app2backend.map)]

frontend marathon_https_in
  bind *:443 ssl crt /etc/ssl/cert.pem
  mode http
  acl path_team_api_10001 path_beg /v1.0
  use_backend team_api_10001 if { ssl_fc_sni shop.test } path_team_api_10001
  acl auth_staff_test_team_staff http_auth(user_team_staff_10002)
  http-request auth realm "staff" if { ssl_fc_sni staff.test } !auth_staff_test_team_staff
  use_backend team_staff_10002 if { ssl_fc_sni staff.test }
  use_backend %[ssl_fc_sni,lower,map(/marathon-lb/domain2backend.map)]
`

// originalService writes a service's own sections, around some lines of its backend.
func originalService(backend string, port int, before, after string) string {
	return fmt.Sprintf("\nfrontend %[1]s\n  bind *:%d\n  mode http\n  use_backend %[1]s\n"+
		"\nbackend %[1]s\n  balance roundrobin\n  mode http\n%[3]s  option forwardfor\n"+
		"  http-request set-header X-Forwarded-Port %%[dst_port]\n  http-request add-header X-Forwarded-Proto https if { ssl_fc }\n%s",
		backend, port, before, after)
}

func TestDiffComparesWithTheOriginal(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t,
		rig.WebApp("/shop", 1, "0_PORT", "10000", "0_USE_HSTS", "true"),
		rig.App("/team/api", 1, "0_PORT", "10001", "0_VHOST", "shop.test", "0_PATH", "/v1.0", "0_HTTP_BACKEND_PROXYPASS_PATH", "/v1.0"),
		rig.App("/team/staff", 1, "0_PORT", "10002", "0_VHOST", "staff.test", "0_AUTH", "staff:ops:"+passwordHash,
			"0_BACKEND_STICKY_OPTIONS", "  reqidel ^X-Debug:", "0_STICKY", "true"))
	// A server's id and cookie are hashes, so this template leaves them out.
	templates := t.TempDir()
	testbed.WriteFile(t, templates, "HAPROXY_BACKEND_SERVER_OPTIONS", "  server {serverName} {host_ipv4}:{port}\n")
	server := func(id string) string {
		task := sim.Tasks(id)[0]
		return fmt.Sprintf("  server %s %s\n", rig.ServerName(task), task.Addrs[0])
	}
	routes := map[string]string{
		"/_haproxy_getconfig": strings.Replace(originalConfig, "HASH", passwordHash, 1) +
			originalService("shop_10000", 10000, "  rspadd  Strict-Transport-Security:\\ max-age=15768000\n", server("/shop")) +
			originalService("team_api_10001", 10001, "",
				"  http-request set-header Host shop.test\n"+`  reqirep  "^([^ :]*)\ /v1.0/?(.*)" "\1\ /\2"`+"\n"+server("/team/api")) +
			originalService("team_staff_10002", 10002, "", "  reqidel ^X-Debug:\n"+server("/team/staff")),
		"/_haproxy_getvhostmap": "shop.test shop_10000\n",
		"/_haproxy_getappmap":   "/team/staff team_staff_10002\n/shop shop_10000\n/team/api team_api_10001\n",
	}
	const staffRule = "  use_backend team_staff_10002 if { ssl_fc_sni staff.test }\n"
	for name, c := range map[string]struct {
		edits  []string
		status int
		want   string
	}{
		"only looks differ": {nil, 0, `serves the same`},
		"a map entry": {[]string{"shop.test shop_10000", "old.test shop_10000"}, 1,
			`\A/shop: differs\n  in +domain2backend.map\n  - +old.test shop_10000\n  \+ +shop.test shop_10000\n\nThe balancer at \S+ differs in 1 app`},
		"a host": {[]string{"-i staff.test", "-i intern.test"}, 1,
			`\A/team/staff: differs\n  in +frontend marathon_http_in\n  - .*intern.test\n  \+ .*staff.test\n`},
		"the order of rules": {[]string{staffRule, "", "cert.pem\n  mode http\n", "cert.pem\n  mode http\n" + staffRule}, 1,
			`\A/team/staff: differs\n  in +frontend marathon_https_in\n  moved +use_backend team_staff_10002`},
		"a certificate": {[]string{"/etc/ssl/cert.pem", "/certs/"}, 1, `\AShared by all apps:\n  in +frontend marathon_https_in\n  - +bind \*:443 ssl crt /certs/\n`},
		"an app that is gone": {[]string{"\nfrontend shop_10000", "\nbackend old_app_10009\nfrontend shop_10000"}, 1,
			`\A/old/app: is served now, and would not be\n  note +Marathon has no such app`},
		"secrets and control codes": {[]string{"  reqidel", "  stats auth ops:hunter2\n  description \x1b[2J\n  reqidel"}, 1,
			`  - +stats auth \*\*\*\n  - +description \\x1b\[2J\n`},
		"a page that is no config": {[]string{"bind", "<p>"}, 2, `not answer /_haproxy_getconfig with an HAProxy config`},
		"a map that is missing":    {[]string{"shop.test shop_10000\n", ""}, 2, `answers /_haproxy_getvhostmap with status 503`},
	} {
		t.Run(name, func(t *testing.T) {
			original := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				text := strings.NewReplacer(c.edits...).Replace(routes[r.URL.Path])
				if _, password, _ := r.BasicAuth(); text == "" || password != "hunter2" {
					w.WriteHeader(http.StatusServiceUnavailable)
				}
				fmt.Fprint(w, text)
			}))
			defer original.Close()
			output := wantRun(t, c.status, []string{"diff", "-l", strings.Replace(original.URL, "//", "//ops:hunter2@", 1),
				"sse", "-m", sim.URL(), "--group", rig.Group, "--haproxy-map", "--templates-dir", templates}, c.want)
			if strings.Contains(output, "hunter2") || strings.Contains(output, passwordHash) {
				t.Errorf("a secret is shown:\n%s", output)
			}
		})
	}
}
