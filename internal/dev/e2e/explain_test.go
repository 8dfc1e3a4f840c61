package e2e

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/cli"
	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
)

// explainInProcess avoids starting a process for each of many targets.
func explainInProcess(t *testing.T, sim *marathonsim.Sim, target string, flags ...string) string {
	t.Helper()
	var out strings.Builder
	args := slices.Concat([]string{"marathon-lb", "explain", "-m", sim.URL(), "--group", rig.Group, "--skip-validation"}, flags, []string{target})
	if status := cli.Main(t.Context(), args, cli.System{Getenv: func(string) string { return "" }, Stdout: &out, Stderr: &out}); status != 0 {
		t.Fatalf("explain %s: status %d\n%s", target, status, &out)
	}
	return out.String()
}

// competingApps compete for host names and paths in every way that labels can.
func competingApps() (apps []marathonsim.App) {
	const auth = "staff:ops:" + passwordHash
	for id, labels := range map[string][]string{
		"/shop":       {"0_VHOST", "shop~,www~"},
		"/shop-twin":  {"0_VHOST", "shop~"},
		"/shop-api":   {"0_VHOST", "shop~", "0_PATH", "/api"},
		"/shop-v2":    {"0_VHOST", "shop~", "0_PATH", "-i /api/v2", "0_BACKEND_WEIGHT", "5"},
		"/shop-admin": {"0_VHOST", "shop~,www~", "0_PATH", "/admin", "0_AUTH", auth},
		"/shop-9000":  {"0_VHOST", "shop~:9000"},
		"/low":        {"0_VHOST", "www~,low~", "0_PATH", "/api", "0_BACKEND_WEIGHT", "-1"},
		"/secure":     {"0_VHOST", "secure~", "0_REDIRECT_TO_HTTPS", "true"},
		"/secure-api": {"0_VHOST", "secure~", "0_PATH", "/api"},
		"/staff":      {"0_VHOST", "staff~", "0_AUTH", auth, "0_BACKEND_NETWORK_ALLOWED_ACL", "127.0.0.0/8"},
		"/staff-open": {"0_VHOST", "staff~", "0_PATH", "/api"},
		"/any":        {"0_VHOST", "*.t~"},
		"/any-eu":     {"0_VHOST", "*.eu.t~", "0_PATH", "/api"},
		"/one":        {"0_VHOST", "one.t~", "0_PATH", "/admin"},
		"/docs":       {"0_VHOST", "docs~", "0_HTTP_BACKEND_REDIR", "/home", "0_HTTP_BACKEND_PROXYPASS_PATH", "/api"},
		"/hidden":     {"GROUP", "internal", "0_VHOST", "low~"},
		"/recipe": {"0_VHOST", "recipe~", "0_HTTP_FRONTEND_ACL",
			"  acl mine hdr_end(host) -i {hostname}\n  use_backend {backend} if mine !{{ path_reg ^/adm }} || mine {{ path /admin/x }}\n"},
	} {
		apps = append(apps, rig.App(id, 1, labels...))
	}
	return apps
}

// observedOutcome says what happens to a request as `explain` would.
func observedOutcome(r rig.Request) (outcome string, echo marathonsim.Echo) {
	response, err := r.Do()
	if response.Status == 401 {
		outcome = "asks for a password, then "
		response, err = r.As("ops", "sesame").Do()
	}
	location := response.Header.Get("Location")
	switch {
	case err != nil:
		return outcome + "matches no rule, so HAProxy closes the connection", echo
	case response.Status == 503:
		return outcome + "matches no rule, so HAProxy answers 503", echo
	case strings.HasPrefix(location, "https://"):
		return outcome + "is redirected to https", echo
	case location != "":
		return outcome + "is redirected to " + location, echo
	}
	return outcome + "goes to " + response.Echo.AppID, response.Echo
}

func compareWithRequest(t *testing.T, explanation, target, path string, r rig.Request) (outcome string) {
	t.Helper()
	outcome, echo := observedOutcome(r)
	rig.WantMatches(t, explanation, `\A`+regexp.QuoteMeta(target+" "+outcome)+`[., ]`)
	if echo.TaskID != "" {
		rig.WantMatches(t, explanation, `^  task +in .*`+regexp.QuoteMeta(echo.TaskID))
	}
	if echo.TaskID != "" && echo.URI != path {
		rig.WantMatches(t, explanation, `gets the path `+regexp.QuoteMeta(echo.URI)+`$`)
	}
	if strings.Contains(explanation, "unsure") {
		t.Errorf("the answer has needless doubts:\n%s", explanation)
	}
	return outcome
}

func TestExplainAgreesWithRealRequests(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string][]string{
		"rules": nil, "maps": {"--haproxy-map"}, "grouped": {"--group-https-by-vhost", "--haproxy-map"},
		"by host": {"--route-https-by-host", "--strict-auth"}, "map paths": {"--map-paths"},
		"logged": {"--group-https-by-vhost", "--access-log", "json", "--request-id-header", "X-Request-Id"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sim := rig.Marathon(t)
			b := rig.New(t, sim)
			b.Load(competingApps()...)
			b.Serve(flags...)
			outcomes := map[string]bool{}
			compare := func(target, path string, r rig.Request) {
				outcomes[compareWithRequest(t, explainInProcess(t, sim, target, flags...), target, path, r)] = true
				compareWithRequest(t, explainAt(t, b, target), target, path, r)
			}
			for host, paths := range map[string][]string{
				"shop~": {"/", "/api/x", "/API/V2", "/API", "/admin"}, "shop~:9000": {"/", "/api"}, "shop~:9001": {"/"},
				"WWW~": {"/", "/api", "/admin"}, "low~": {"/", "/api"}, "secure~": {"/", "/api"}, "staff~": {"/", "/api"},
				"a.t~": {"/"}, "a.t~:81": {"/"}, "t~": {"/"}, "a.eu.t~": {"/", "/api"}, "one.t~": {"/", "/admin"},
				"docs~": {"/", "/api", "/api/x"}, "my.recipe~": {"/", "/admin", "/admin/x"},
			} {
				host = b.Expand(host)
				for _, path := range paths {
					compare("http://"+host+path, path, b.HTTP(host, path))
					secure := b.HTTPS(host, path)
					secure.SNI = strings.ToLower(secure.SNI) // as browsers and curl send it
					compare("https://"+host+path, path, secure)
				}
			}
			for _, id := range []string{"/shop-twin", "/secure", "/staff", "/docs"} {
				r := b.Port(rig.ServicePort(t, sim, id, 0), "/api/x")
				compare(r.URL, "/api/x", r)
			}
			if len(outcomes) < 15 {
				t.Errorf("the requests met only %d different outcomes: %v", len(outcomes), outcomes)
			}
		})
	}
}

func TestExplainSaysWhyAppsAndTasksAreOut(t *testing.T) {
	t.Parallel()
	shop := rig.WebApp("/shop", 2)
	shop.HealthChecks = []marathonsim.HealthCheck{{Protocol: "HTTP", Path: marathonsim.HealthPath}}
	colour := func(name, startedAt string) marathonsim.App {
		return rig.App("/web-"+name, 1, "DEPLOYMENT_GROUP", "web", "DEPLOYMENT_STARTED_AT", startedAt, "0_PORT", "10500")
	}
	sim := rig.Marathon(t, shop, colour("blue", "2026-01-01T00:00:00"), colour("green", "2026-02-01T00:00:00"),
		rig.App("/api", 1, "0_VHOST", "shop.test", "0_PATH", "/api"),
		rig.App("/twin", 1, "0_VHOST", "shop.test", "0_PORT", "80"),
		rig.App("/any", 1, "0_VHOST", "*.test"),
		rig.App("/typo", 1, "0_VHOTS", "shop.test"),
		rig.App("/idle", 0, "0_VHOST", "shop.test", "0_PORT", "10501"),
		rig.App("/wiki", 1, "GROUP", "internal", "0_VHOST", "shop.test"),
		rig.App("/refused", 1, "0_VHOST", "shop.test", "0_BALANCE", "fastest"),
		rig.WebApp("/staff", 1, "0_AUTH", "staff:ops:"+passwordHash, "0_BACKEND_NETWORK_ALLOWED_ACL", "127.0.0.9"),
		rig.WebApp("/beta", 1, "0_HTTP_FRONTEND_ACL",
			"  use_backend {backend} if {{ hdr(host) {hostname} }} {{ req.cook(beta) -m found }}\n"),
		rig.App("/relay", 1, "0_PORT", "10502", "0_BACKEND_SERVER_OPTIONS", "  server fixed 127.0.0.1:6443\n"),
	)
	tasks := sim.Tasks("/shop")
	rig.Must(t, sim.SetHealth(tasks[1].ID, false))

	// Only the real command runs HAProxy's check, which rejects /refused.
	output, status := rig.Run(t, "explain", "--group", rig.Group, "--health-check", "-m", sim.URL(), "http://shop.test/cart")
	if status != 0 {
		t.Errorf("exit status %d", status)
	}
	rig.WantMatches(t, output, `\Ahttp://shop.test/cart goes to /shop, unless a running balancer leaves it with another app\.$`,
		`^  rule +use_backend shop_\d+ if host_shop_test_shop$`, `^  backend +shop_\d+$`,
		`^  task +in +`+tasks[0].Addrs[0], `^  task +out +`+tasks[1].Addrs[0]+`.*unhealthy`,
		`/api: it takes only the paths /api`, `/twin: its rule comes later`, `/any: .*yields to a more exact one`,
		`/typo: HAPROXY_0_VHOTS names this host`, `did you mean HAPROXY_0_VHOST`, `/idle: .*has no task`,
		`/wiki: HAPROXY_GROUP is "internal"`, `/refused: an error excludes`, `^  error +/refused: HAPROXY_0_BALANCE`)

	shopPort := strconv.Itoa(rig.ServicePort(t, sim, "/shop", 0))
	for target, patterns := range map[string][]string{
		"/shop":                    {`\A/shop is served\.$`, `^  route .*:` + shopPort + ` +shop.test`},
		"wiki":                     {`\A/wiki is not served: it exposes no port`, `HAPROXY_GROUP is "internal"`},
		"/idle":                    {`\A/idle is not served: it has no task`},
		"/web":                     {`\A/web is served`, `^  colour +/web-green, with 1 task`, `^  task +draining`},
		"/web-blue":                {`\A/web-blue is a colour of /web, which is served`},
		"/shpo":                    {`\AMarathon has no app or pod /shpo`, `^  similar +/shop$`},
		shopPort:                   {`\APort \d+ goes to /shop\.$`},
		"80":                       {`\APort 80 is the HTTP frontend`, `^  route +/api +shop.test, path /api$`, `/twin: it has no frontend of its own`},
		"9091":                     {`X-Marathon-App-Id`, `^  route +/shop +shop_\d+$`},
		"10501":                    {`\ANothing listens on port 10501`, `/idle: .*has no task`},
		"10502":                    {`^  task +out .*custom template`, `^  server +in +127.0.0.1:6443`},
		"http://shop.test:10501":   {`nothing listens on its port`},
		"https://shop.test:80":     {`port 80 does not speak HTTPS`},
		"shop.test:8000/api":       {`goes to /api, if port 8000 is forwarded to the HTTP frontend\.$`},
		"http://me:pw@staff.test/": {`\Ahttp://staff.test/ asks for a password, then goes to /staff, for clients in 127.0.0.9 only\.$`},
		"http://beta.test/":        {`unless a custom rule decides otherwise\.$`, `^  unsure .*req.cook.*HAPROXY_0_HTTP_FRONTEND_ACL of /beta`},
	} {
		rig.WantMatches(t, explainInProcess(t, sim, target), patterns...)
	}
	rig.WantMatches(t, explainInProcess(t, sim, "/relay", "--no-label-templates"), `\A/relay is not served: an error excludes it`, `^  error `)
	if output := explainInProcess(t, sim, "/staff"); strings.Contains(output, passwordHash) {
		t.Errorf("the hash is shown:\n%s", output)
	}
}
