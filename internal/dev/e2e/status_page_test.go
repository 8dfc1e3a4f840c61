package e2e

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

// A browserTab is a page in a headless Chromium that can reach only loopback.
type browserTab struct {
	t   *testing.T
	ctx context.Context
}

func openBrowserTab(t *testing.T, url string) browserTab {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(testbed.Program(t, "chromium", "TEST_CHROMIUM")), chromedp.WSURLReadTimeout(3*time.Minute),
		chromedp.Flag("disable-gpu", true), chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-proxy-server", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0)) // as root it cannot start with one
	ctx, stop := context.WithTimeout(context.Background(), 8*time.Minute)
	t.Cleanup(stop)
	ctx, stop = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(stop)
	ctx, stop = chromedp.NewContext(ctx)
	t.Cleanup(stop)
	tab := browserTab{t, ctx}
	tab.do(chromedp.EmulateViewport(1140, 400), chromedp.Navigate(url))
	return tab
}

func (b browserTab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	rig.Must(b.t, chromedp.Do(b.ctx, steps...))
}

// await waits until a JavaScript expression is true. In it, text(selector) is
// what a reader sees there, and all(selector) the matching elements.
func (b browserTab) await(expression string) {
	b.t.Helper()
	const helpers = `const all = (s) => [...document.querySelectorAll(s)], text = (s) => all(s).map((e) => e.innerText).join("\n");`
	testbed.Eventually(b.t, func() error {
		seen, err := chromedp.Run(b.ctx, chromedp.Evaluate[string](`{`+helpers+`(`+expression+`) ? "" : "the page says:\n" + text("body")}`))
		if err == nil && seen != "" {
			err = fmt.Errorf("%s is false; %.3000s", expression, seen)
		}
		return err
	})
}

// filter puts a filter into the address bar, and waits for the apps of the problems and of the routes.
func (b browserTab) filter(text, problems, routes string) {
	b.t.Helper()
	b.await(fmt.Sprintf(`location.hash = new URLSearchParams({filter: %q})`, text))
	b.await(fmt.Sprintf(`all("#filter")[0].value == %q && text("#problems b") == %q && text("#services b") == %q`,
		text, strings.ReplaceAll(problems, " ", "\n"), strings.ReplaceAll(routes, " ", "\n")))
}

func (b browserTab) prefer(scheme string) {
	b.t.Helper()
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}})
	rig.Must(b.t, err)
}

func (b browserTab) screenshot(path string) {
	b.t.Helper()
	png, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
	rig.Must(b.t, err)
	rig.Must(b.t, os.WriteFile(path, png, 0o644))
}

// smallHead asks for so few connections that no machine's limits add a problem.
func smallHead(b *rig.Balancer) string {
	return fmt.Sprintf(`HAPROXY_HEAD=global
  maxconn 200
  stats socket %s/socket level admin expose-fd listeners
defaults
  timeout connect 30s
  timeout client 60s
  timeout server 60s
listen stats
  bind %s:%d
  mode http
  use_backend marathon_lb_control if { path_beg /_mlb }
`, b.Dir, b.Addr, b.StatsPort)
}

func TestStatusPageInABrowser(t *testing.T) {
	t.Parallel()
	shop := rig.App("/shop", 3, "0_VHOST", "shop.localhost")
	shop.HealthChecks = []marathonsim.HealthCheck{{Protocol: "HTTP", Path: marathonsim.HealthPath}}
	sim := rig.Marathon(t, shop, rig.App("/shop/api", 2, "0_VHOST", "shop.localhost", "0_PATH", "/api"),
		rig.App("/admin", 1, "0_VHOST", "admin.localhost", "0_REDIRECT_TO_HTTPS", "true", "0_AUTH", "staff:ops:"+passwordHash),
		rig.App("/blog", 1, "0_VHOTS", "blog.localhost"), rig.App("/postgres", 1))
	b := rig.New(t, sim)
	b.Env = []string{smallHead(b)}
	b.Serve("--health-check")
	for _, path := range []string{"/_mlb", "/_mlb/"} {
		if r := b.Stats(path).Get(); r.Status != 200 || !strings.HasPrefix(r.Header.Get("Content-Security-Policy"), "default-src 'none'") {
			t.Errorf("%s: status %d with %v", path, r.Status, r.Header)
		}
	}
	tab := openBrowserTab(t, b.Stats("/_mlb/").URL)

	// Problems come first, and a task's new state shows without a refresh.
	tab.await(`all("section").map((s) => s.id).join() == "problems,services,changes" && all("#services tbody tr").length == 5`)
	tab.await(`/warning\s+\/blog\s+HAPROXY_0_VHOTS.*did you mean HAPROXY_0_VHOST/s.test(text("#problems"))`)
	rig.Must(t, sim.SetHealth(sim.Tasks("/shop")[0].ID, false))
	tab.await(`/2 up\s+1 out/.test(text("#services")) && text("#changes").includes("runtime")`)

	const background = `getComputedStyle(document.body).backgroundColor.match(/\d+/)[0]`
	tab.prefer("dark")
	tab.await(background + ` < 64`)
	tab.prefer("light")
	tab.await(background + ` > 192`)

	// The filter, its focus and an unfolded row outlast a refresh.
	tab.do(chromedp.SendKeys("#filter", "SHOP.localhost"))
	tab.await(`all("#services tbody tr").length == 2 && text("#services .count") == "2 of 5 services"`)
	tab.await(`all("summary")[0].click() ?? true`)
	rig.Must(t, sim.Scale("/shop", 4))
	tab.await(`all("#services details[open] li").length == 4 && all("#services tbody tr").length == 2`)
	tab.await(`document.activeElement.id == "filter" && document.activeElement.value == "SHOP.localhost"`)
	tab.do(chromedp.Reload())
	tab.await(`all("#services tbody tr").length == 2`)

	// Markup in a label's name or value is shown as it is.
	const markup = "<img/src=x/onerror=alert(1)>"
	b.Deploy(rig.App("/odd", 1, "0_VHOST", "shop.localhost,"+markup, "0_PATH", "/<b>", markup, "x"))
	tab.await(`["#problems code", "#problems span", "#services"].every((s) => text(s).includes("` + markup + `")) && !all("main img").length`)
	tab.await(`performance.getEntriesByType("resource").every((r) => r.name.startsWith(location.origin + "/_mlb/"))`)

	// A route shows how its tasks are reached.
	b.Deploy(speaking("h2", "/odd", "0_VHOST", "shop.localhost", "0_PATH", "/odd", "0_BACKEND_CA_FILE", writeTasksCA(t, sim),
		"0_TIMEOUT_SERVER", "5m", "0_TIMEOUT_TUNNEL", "2h", "0_MAXCONN", "7"))
	tab.await(`/h2 to tasks.*verified for any name by .*ca.pem.*server timeout 5m.*tunnel timeout 2h.*maxconn 7/s.test(text("#services"))`)

	// Each side of a split shows its share, and names the route if it has others.
	b.Deploy(sharer("/odd", "2.5", "0_VHOST", "shop.localhost,next.localhost", "0_PATH", "/api"))
	tab.await(`/\/odd\s.*2\.5% of shop\.localhost\/api\s.*\/shop\/api\s.*97\.5% share/s.test(text("#services"))`)

	// It says when the balancer is gone, keeps what it knew, and recovers.
	b.Signal(syscall.SIGTERM)
	b.Wait()
	tab.await(`text("#unreachable").includes("cannot be reached") && all("#services tbody tr").length == 3`)
	tab.do(chromedp.EmulateViewport(390, 300))
	tab.await(`(scrollTo(0, 9999), scrollY > 200) && all("#unreachable")[0].getBoundingClientRect().top >= 0`)
	b.Serve("--health-check")
	tab.await(`all("#unreachable")[0].hidden`)
}

func TestStatusPageDrawsFewRowsOfThousands(t *testing.T) {
	t.Parallel()
	// Services without tasks are listed like any other, and cost HAProxy no port.
	var apps []marathonsim.Definition
	for i := range 50 {
		app := rig.App(fmt.Sprintf("/app-%02d", i), 0)
		app.Ports = slices.Repeat([]marathonsim.Port{{}}, 100)
		for index := range app.Ports {
			app.Ports[index].Service = 40000 + 100*i + index
			app.Labels[fmt.Sprintf("HAPROXY_%d_VHOTS", index)] = "x.test"
		}
		apps = append(apps, app)
	}
	b := rig.Serve(t, rig.Marathon(t, apps...), "--log-level", "error")
	tab := openBrowserTab(t, b.Stats("/_mlb").URL)
	tab.await(`text("#services .count") == "5,000 services" && all("#services tbody tr").length == 100 && all("*").length < 2000`)
	tab.do(chromedp.Click("#services button"))
	tab.await(`all("#services tbody tr").length == 200`)
	tab.do(chromedp.SendKeys("#filter", "44999"))
	tab.await(`all("#services tbody tr").length == 1 && text("#services tbody").includes("/app-49")`)
	tab.await(`performance.getEntriesByType("resource").some((r) => r.responseStatus == 304)`)
}
