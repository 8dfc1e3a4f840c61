package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/cli"
	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

// explainAt asks a running balancer.
func explainAt(t *testing.T, b *rig.Balancer, target string) string {
	t.Helper()
	var out strings.Builder
	args := []string{"marathon-lb", "explain", "-l", b.Stats("").URL, target}
	if status := cli.Main(t.Context(), args, cli.System{Getenv: func(string) string { return "" }, Stdout: &out, Stderr: &out}); status != 0 {
		t.Fatalf("explain %s: status %d\n%s", target, status, &out)
	}
	return out.String()
}

// awaitExplanation is for what the balancer has to hear from HAProxy first.
func awaitExplanation(t *testing.T, b *rig.Balancer, target, pattern string) (output string) {
	t.Helper()
	testbed.Eventually(t, func() error {
		if output = explainAt(t, b, target); !regexp.MustCompile("(?m)" + pattern).MatchString(output) {
			return fmt.Errorf("nothing matches %q in:\n%s", pattern, output)
		}
		return nil
	})
	return output
}

// wantBothExplanations checks the answer that is built from the balancer's flags, and then its own.
func wantBothExplanations(t *testing.T, b *rig.Balancer, target string, patterns ...string) (outputs string) {
	t.Helper()
	outputs = wantRun(t, 0, slices.Concat([]string{"explain", target}, b.Args()), patterns...)
	own := explainAt(t, b, target)
	rig.WantMatches(t, own, patterns...)
	return outputs + own
}

func writeTemplates(t *testing.T, texts map[string]string) (dir string) {
	dir = t.TempDir()
	for name, text := range texts {
		testbed.WriteFile(t, dir, "HAPROXY_"+name, text)
	}
	return dir
}

func TestExplainIsUnsureOfLinesThatItDoesNotKnow(t *testing.T) {
	t.Parallel()
	const unsure = `unless a custom rule decides otherwise\.$`
	for name, c := range map[string]struct {
		defaults, frontend, backend string
		host, path                  string
		status                      int
		line                        string
	}{
		"default_backend in defaults": {defaults: "default_backend shop_PORT", host: "other.test", path: "/", status: 200, line: "default_backend"},
		"monitor-uri in defaults":     {defaults: "monitor-uri /ping", host: "other.test", path: "/ping", status: 200, line: "monitor-uri /ping"},
		"monitor-uri in the frontend": {frontend: "monitor-uri /ping", host: "other.test", path: "/ping", status: 200, line: "monitor-uri /ping"},
		"a variable in an ACL": {frontend: "acl closed path \"${CLOSED}\"\n  http-request deny if closed",
			host: "shop.test", path: "/closed", status: 403, line: `acl closed path "\$\{CLOSED\}"`},
		"a page in the backend": {backend: "stats uri /shop-stats\n  stats auth ops:hunter2", host: "shop.test", path: "/shop-stats", status: 401, line: "stats uri"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := rig.New(t, rig.Marathon(t, rig.WebApp("/shop", 1, "0_BACKEND_HTTP_OPTIONS", "  option forwardfor\n  "+c.backend)))
			b.Env = []string{"CLOSED=/closed"}
			b.Serve("--templates-dir", writeTemplates(t, map[string]string{
				"HEAD": fmt.Sprintf("global\nlisten stats\n  bind 127.0.0.1:%d\n  mode http\n  timeout client 5s\n"+
					"  use_backend marathon_lb_control\ndefaults\n  mode http\n  timeout connect 1s\n  timeout client 5s\n  timeout server 5s\n  %s\n",
					b.StatsPort, strings.ReplaceAll(c.defaults, "PORT", fmt.Sprint(b.App("/shop").ServicePort(0)))),
				"HTTP_FRONTEND_HEAD": fmt.Sprintf("frontend marathon_http_in\n  bind 127.0.0.1:%d\n  option httplog\n  %s\n", b.HTTPPort, c.frontend),
			}))
			b.HTTP(c.host, c.path).WantStatus(c.status)
			target := "http://" + c.host + c.path
			outputs := explainInProcess(t, b.Sim, target, b.Args()...) + explainAt(t, b, target)
			rig.WantMatches(t, outputs, `\A.*`+unsure+`\n(  .*\n)*  unsure +`+c.line+`.*\n(  .*\n)*http.*`+unsure+`\n(  .*\n)*  unsure +`+c.line)
			if strings.Contains(outputs, "hunter2") || strings.Contains(outputs, "timeout") || strings.Contains(outputs, "httplog") {
				t.Errorf("want no secret and no harmless line:\n%s", outputs)
			}
		})
	}
}

func TestExplainKnowsTLSPassthrough(t *testing.T) {
	t.Parallel()
	vault := rig.WebApp("/vault", 1, "0_MODE", "tcp")
	byHeader := rig.WebApp("/by-header", 1, "0_MODE", "tcp", "0_HTTPS_FRONTEND_ACL", "  use_backend {backend} if {{ hdr(host) -i {hostname} }}")
	vault.Behaviour.TLSPorts, byHeader.Behaviour.TLSPorts = []int{0}, []int{0}
	b := rig.New(t, rig.Marathon(t, vault, byHeader, rig.WebApp("/web", 1, "0_MODE", "tcp", "0_BACKEND_HEAD", "backend {backend}\n  mode http")))
	b.Serve("--templates-dir", writeTemplates(t, map[string]string{"HTTPS_FRONTEND_HEAD": fmt.Sprintf("frontend marathon_https_in\n"+
		"  bind %s:%d\n  mode tcp\n  tcp-request inspect-delay 5s\n  tcp-request content accept if {{ req.ssl_hello_type 1 }}", b.Addr, b.HTTPSPort)}))

	b.App("/vault").HTTPS("/").WantApp("/vault")
	output := wantBothExplanations(t, b, "https://vault.test/", `\Ahttps://vault.test/ goes to /vault\.$`, `the task presents the certificate`)
	if strings.Contains(output, "\n  certificate") {
		t.Errorf("one of the balancer's certificates is named:\n%s", output)
	}
	b.App("/by-header").HTTPS("/").WantNoAnswer()
	wantBothExplanations(t, b, "https://by-header.test/", `\A\S+ matches no rule, so HAProxy closes the connection\.$`)
	b.App("/web").HTTPS("/").WantNoAnswer()
	wantBothExplanations(t, b, "https://web.test/", `\A\S+ fails: .* /web .*plain HTTP`)
	wantBothExplanations(t, b, fmt.Sprint(b.HTTPSPort), `\APort \d+ is the HTTPS frontend, which routes by the name in the TLS handshake`)
}

func TestExplainKnowsThatRoutesAndPortsStayWithTheirHolders(t *testing.T) {
	t.Parallel()
	b := rig.Serve(t, rig.Marathon(t, rig.WebApp("/shop", 1)))
	port := b.App("/shop").Port(0)
	b.Deploy(rig.App("/a-copy", 1, "0_VHOST", "copy.test,shop.test", "0_PORT", fmt.Sprint(b.App("/shop").ServicePort(0))),
		rig.App("/a-twin", 1, "0_VHOST", "shop.test"))
	b.AwaitCaughtUp()
	b.HTTP("shop.test", "/").WantApp("/shop")
	port.WantApp("/shop")

	for target, others := range map[string]string{"http://shop.test/": "/a-twin and /shop", port.URL: "/a-copy"} {
		rig.WantMatches(t, explainInProcess(t, b.Sim, target), `\A.*, unless a running balancer leaves it with another app\.$`, `^  note .*wanted by `+others+`,.* -l$`)
	}
	rig.WantMatches(t, explainAt(t, b, "http://shop.test/"), `\Ahttp://shop.test/ goes to /shop\.$`,
		`^  other +/a-copy: the route stays with /shop`, `^  other +/a-twin: the route stays with /shop`)
	rig.WantMatches(t, explainAt(t, b, port.URL), `\A\S+ goes to /shop\.$`, `^  other +/a-copy`)
}

func TestExplainAsksARunningBalancerWhileMarathonIsDown(t *testing.T) {
	t.Parallel()
	b := rig.Serve(t, rig.Marathon(t, checkedEachSecond(rig.WebApp("/shop", 2)), rig.WebApp("/staff", 1, "0_AUTH", "staff:ops:"+passwordHash)), "--haproxy-map")
	tasks := b.App("/shop").Tasks()
	b.Sim.Break(marathonsim.All, marathonsim.Status(503))
	b.Sim.CloseStreams()
	b.AwaitMetric(rig.StreamUp, rig.Is(0))

	rig.Must(t, b.Sim.FailHealthPath(tasks[0].ID, true))
	rig.WantMatches(t, awaitExplanation(t, b, "shop.test/cart", `^  task +down +`+tasks[0].Addrs[0]+`.*DOWN.*Layer7 wrong status`),
		`\Ahttp://shop.test/cart goes to /shop\.$`, `^  task +in +`+tasks[1].Addrs[0])
	b.App("/shop").HTTP("/cart").WantTasks(tasks[1])
	rig.Must(t, b.Sim.FailHealthPath(tasks[1].ID, true))
	awaitExplanation(t, b, "/shop", `\A/shop is not served: none of its tasks is in service\.$`)
	rig.WantMatches(t, explainAt(t, b, "http://shop.test/"), `goes to /shop, which has no task in service\.$`)
	b.App("/shop").HTTP("/").WantStatus(503)
	output := wantRun(t, 0, []string{"explain", "-l", b.Stats("").URL, "http://me:hunter2@staff.test/"}, `asks for a password, then goes to /staff\.$`)
	if strings.Contains(output, "hunter2") || strings.Contains(output, passwordHash) {
		t.Errorf("a secret is shown:\n%s", output)
	}

	b.Signal(syscall.SIGTERM)
	b.AwaitExit(0)
	wantRun(t, 2, []string{"explain", "-l", b.Stats("").URL, "/shop"}, `ask the balancer at 127.0.0.1:\d+: .*refused`)
	rig.Must(t, b.Sim.FailHealthPath(tasks[1].ID, false))
	b.Start("sse", "--haproxy-map").App("/shop").HTTP("/").AwaitTasks(tasks[1])
	rig.WantMatches(t, awaitExplanation(t, b, "http://shop.test/", `^  server +down +`+tasks[0].Addrs[0]),
		`\Ahttp://shop.test/ goes to the backend shop_\d+\.$`, `^  server +in +`+tasks[1].Addrs[0], `^  note .*last good config`)
	rig.WantMatches(t, explainAt(t, b, "/shop"), `\A/shop is served\.$`, `^  backend +shop_\d+$`)
	rig.WantMatches(t, explainAt(t, b, "/blog"), `\A/blog has no backend in the last good config\.$`)
	rig.WantMatches(t, explainAt(t, b, "http://blog.test/"), `matches no rule, so HAProxy answers 503\.$`)
}

func TestExplainTellsWhatRunsWhileAReloadFails(t *testing.T) {
	t.Parallel()
	b, reload := rig.NewExternal(t, rig.Marathon(t, rig.WebApp("/shop", 1)))
	b.Start("--sse", "--runtime-api").AwaitFollowing()
	reload.On("fail")
	b.Deploy(rig.WebApp("/shop", 1, "0_VHOST", "store.test"), rig.WebApp("/new", 1))
	awaitExplanation(t, b, "/new", `\A/new is not served yet: the reload has failed`)
	b.HTTP("shop.test", "/").AwaitApp("/shop")
	rig.WantMatches(t, explainAt(t, b, "http://shop.test/"), `\A\S+ goes to /shop\.$`, `^  note .*the reload has failed`)
	b.HTTP("store.test", "/").WantStatus(503)
	rig.WantMatches(t, explainAt(t, b, "http://store.test/"), `answers 503\.$`, `^  note .*the reload has failed`)
}

func TestExplainNamesTheCertificate(t *testing.T) {
	forEachRouting(t, []string{"rules", "grouped"}, func(t *testing.T, flags ...string) {
		b, dir := rig.New(t, rig.Marathon(t)), t.TempDir()
		folder := filepath.Join(dir, "more")
		rig.Must(t, os.Mkdir(folder, 0o700))
		first, wildcard, exact := filepath.Join(dir, "first.pem"), filepath.Join(folder, "a.pem"), filepath.Join(folder, "b.pem")
		certs := map[string]rig.Cert{
			first:    rig.WriteCert(t, first, "default.test"),
			wildcard: rig.WriteCert(t, wildcard, b.Expand("*.eu~")),
			exact:    rig.WriteCert(t, exact, b.Expand("shop.eu~")),
		}
		b.Load(rig.App("/shop", 1, "0_VHOST", "shop.eu~,blog.eu~,a.b.eu~"))
		b.Serve(append(flags, "--ssl-certs", first+","+folder)...)
		for host, path := range map[string]string{"shop.eu~": exact, "blog.eu~": wildcard, "a.b.eu~": first} {
			b.HTTPS(host, "/").WantCert(certs[path])
			output := explainAt(t, b, "https://"+b.Expand(host))
			rig.WantMatches(t, output, `^  certificate +`+regexp.QuoteMeta(path)+`, for \S+, until \d{4}-`)
			if strings.Count(output, "\n  certificate") != 1 || strings.Contains(output, "do not cover") != (path == first) {
				t.Errorf("want one certificate, with a warning only for the default one:\n%s", output)
			}
		}
	})
}
