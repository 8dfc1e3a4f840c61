package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/marathonlb/marathon-lb/internal/dev/rig"
)

// manyVHosts returns a label with that many subdomains.
func manyVHosts(n int, domain string) string {
	vhosts := make([]string, n)
	for i := range vhosts {
		vhosts[i] = fmt.Sprintf("site%02d.%s", i, domain)
	}
	return strings.Join(vhosts, ",")
}

// With UPDATE_SCREENSHOT=1, this test also rewrites docs/status-page.png.
func TestStatusPagePutsTroubleFirstAndFindsIt(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t,
		checkedEachSecond(rig.WebApp("/shop", 3)), checkedEachSecond(rig.App("/shop/api", 2, "0_VHOST", "shop.test", "0_PATH", "/api")),
		checkedEachSecond(rig.App("/markdown", 2, "0_VHOST", "*.docs.test", "0_REDIRECT_TO_HTTPS", "true")),
		checkedEachSecond(rig.App("/brands", 2, "0_VHOST", manyVHosts(20, "test"))),
		rig.App("/blog", 1, "0_VHOTS", "blog.test"), rig.WebApp("/archive", 0), rig.WebApp("/search", 1))
	b := rig.New(t, sim)
	b.Env = []string{smallHead(b)}
	b.Serve("--health-check")
	b.App("/shop/api").AwaitVerdicts("UP", "UP")
	tab := openBrowserTab(t, b.Stats("/_mlb/").URL)

	// The focus stays on a row that is drawn anew and moves up.
	const isFocused = `document.activeElement.matches("summary") && document.activeElement.closest("tr").innerText.startsWith("/shop/api")`
	tab.await(`(all("summary").at(-1)?.focus(), ` + isFocused + `)`)
	for _, task := range slices.Concat(sim.Tasks("/shop/api"), sim.Tasks("/shop")[:1]) {
		rig.Must(t, sim.FailHealthPath(task.ID, true))
	}
	_, err := sim.Stall("/search", 0)
	rig.Must(t, err)
	rig.Must(t, sim.Crash(sim.Tasks("/search")[0].ID))
	tab.filter("", "/search /shop/api /blog", "/search /shop/api /shop /blog /archive /brands /markdown")
	tab.await(`text("#services td:first-child .tag") == "down\ndown\ndegraded\nwarning" && text("#services").includes("suspended")`)
	tab.await(isFocused)
	tab.do(chromedp.KeyEvent("\r"))
	tab.await(`all("details[open] .task").length == 2 && text(".task").includes("Layer7 wrong status: 503")`)
	if os.Getenv("UPDATE_SCREENSHOT") == "1" {
		tab.prefer("light")
		tab.await(`document.activeElement.blur() ?? true`)
		tab.screenshot("../../../docs/status-page.png")
	}

	tab.filter("down", "/search /shop/api", "/search /shop/api /shop")
	tab.filter("No Task", "/search", "/search")
	tab.filter("suspended", "", "/archive")
	tab.await(`text("#problems .empty") == "No problem matches the filter."`)
	tab.filter("warning", "/blog", "/blog")
	tab.filter("vhots", "/blog", "")
	tab.filter("https://SHOP.test/api/orders?page=2", "/shop/api", "/shop/api /shop")
	tab.filter("shop.test/cart", "", "/shop")
	tab.filter("http://go.docs.test:8080/", "", "/markdown")
	tab.filter(fmt.Sprintf("http://lb.test:%d/", b.App("/blog").ServicePort(0)), "/blog", "/blog")
	tab.filter("https://site17.test/", "", "/brands")
	tab.await(`text("#services tbody").includes("site17.test") && !text("#services tbody").includes("site18.test")`)
	tab.await(`history.back() ?? true`)
	tab.await(`text("#services b") == "/blog"`)

	// Nothing sticks out of a phone's screen, however long its name.
	long := "/" + strings.Repeat("department/", 4) + strings.Repeat("w", 120)
	b.Deploy(rig.App(long, 1, "0_VHOST", manyVHosts(20, strings.Repeat("w", 60)+".test"), "0_"+strings.Repeat("W", 100), "x"))
	tab.filter("www", long, long)
	tab.await(`location.hash = "filter="`)
	tab.await(`all("#services tbody tr").length == 8 && (all("details:not([open]) summary").forEach((s) => s.click()) ?? true)`)
	for _, width := range []int64{390, 900, 1140} {
		tab.do(chromedp.EmulateViewport(width, 800))
		tab.await(fmt.Sprintf(`innerWidth == %d && all("body *").every((e) => e.getBoundingClientRect().right <= document.documentElement.clientWidth)`, width))
	}
}

func TestStatusPageShowsEachTaskAsHAProxyDoes(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, checkedEachSecond(rig.WebApp("/shop", 4)))
	b := rig.Serve(t, sim)
	shop, tasks := b.App("/shop"), sim.Tasks("/shop")
	tab := openBrowserTab(t, b.Stats("/").URL)
	tab.await(`text("#services summary").trim() == "4 up" && (all("summary")[0].click() ?? true)`)

	rig.Must(t, sim.FailHealthPath(tasks[1].ID, true))
	b.Admin("set server " + shop.Backend() + "/" + rig.ServerName(tasks[2]) + " state maint")
	b.Admin("set server " + shop.Backend() + "/" + rig.ServerName(tasks[3]) + " state drain")
	shop.AwaitVerdicts("UP", "DOWN", "MAINT", "DRAIN")
	shop.HTTP("/").WantTasks(tasks[0])

	words := map[string]string{"UP": "up", "DOWN": "down", "MAINT": "maint", "DRAIN": "draining"}
	statuses, checks := shop.ServerStats("status"), shop.ServerStats("check_desc")
	for _, task := range tasks {
		server := rig.ServerName(task)
		tab.await(fmt.Sprintf(`all(".task").some((e) => e.querySelector(".tag").innerText == %q && [%q, %q, %q].every((s) => e.innerText.includes(s)))`,
			words[statuses[server]], task.ID, "HAProxy: "+statuses[server], checks[server]))
	}
}

func TestStatusPageShowsOrdersAndWhatWaits(t *testing.T) {
	t.Parallel()
	sim, check := rig.Marathon(t, rig.WebApp("/shop", 2)), rig.CheckScript(t)
	b, task := operate(t, sim, "--haproxy-bin", check.Path), sim.Tasks("/shop")[0]
	tab := openBrowserTab(t, b.Stats("/_mlb/").URL)
	tab.await(`text("#services b") == "/shop" && all(".banner").every((e) => e.hidden)`)

	b.ctl(0, "frozen", "freeze")
	b.ctl(0, "draining", "drain", "--task", task.ID)
	tab.await(fmt.Sprintf(`["Frozen", %q].every((s) => text("#orders").includes(s)) && /1 in\s+1 draining/.test(text("#services"))`, task.ID))
	b.ctl(0, "", "thaw")
	b.ctl(0, "", "undrain", "--task", task.ID)
	tab.await(`all("#orders")[0].hidden`)

	check.On("hold")
	b.Deploy(rig.WebApp("/new", 1))
	tab.await(`text("#waiting").includes("a reload is pending") && /^\/new.*to be added/s.test(text("#services tbody tr:first-child"))`)
	check.Off("hold")
	tab.await(`all("#waiting")[0].hidden && !text("#services").includes("to be added")`)
}
