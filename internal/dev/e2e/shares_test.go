package e2e

import (
	"fmt"
	"maps"
	"math"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
)

const shareLabel = "HAPROXY_0_TRAFFIC_PERCENT"

func sharer(id, percent string, labels ...string) marathonsim.App {
	return rig.App(id, 1, append(labels, "0_TRAFFIC_PERCENT", percent)...)
}

// wantShares sends requests, and compares who answers with percentages by app. It
// allows for six standard deviations, so chance fails it once in 500 million times.
func wantShares(t *testing.T, r rig.Request, requests int, want map[string]float64) {
	t.Helper()
	got := map[string]float64{}
	for range requests {
		got[r.Get().Echo.AppID]++
	}
	for _, app := range slices.Concat(slices.Collect(maps.Keys(got)), slices.Collect(maps.Keys(want))) {
		p, n := want[app]/100, float64(requests)
		if math.Abs(got[app]-n*p) > 6*math.Sqrt(n*p*(1-p)) || p > 0 && got[app] == 0 {
			t.Errorf("%s: of %d requests %v, want the percentages %v", r, requests, got, want)
			return
		}
	}
}

func withRoll(r rig.Request, roll int) rig.Request {
	return r.With("Cookie", fmt.Sprint("marathon_lb_share=", roll))
}

// wantRolls checks the apps that the rolls of a sticky route lead to.
func wantRolls(r rig.Request, apps map[int]string) {
	for roll, app := range apps {
		withRoll(r, roll).WantApp(app)
	}
}

func (b operated) shift(app, percent string) {
	b.t.Helper()
	b.ctl(0, "shifted "+app+" to "+percent+"%", "shift", "--app", app, "--percent", percent)
}

func TestShareTakesItsPartOfARouteInEveryRouting(t *testing.T) {
	forEachRouting(t, slices.Sorted(maps.Keys(routingFlags)), func(t *testing.T, flags ...string) {
		b := newOperated(t, rig.Marathon(t))
		auth := []string{"0_VHOST", "locked~", "0_AUTH", "staff:ops:" + passwordHash, "0_REDIRECT_TO_HTTPS", "true"}
		b.Load(
			// The sharers' ids sort first, and a sticky side makes the roll ours to choose.
			rig.App("/shop", 3, "0_VHOST", "shop~,www.shop~"), sharer("/a-shop", "5", "0_VHOST", "shop~,next~", "0_STICKY", "true"),
			rig.App("/m-v2", 1, "0_VHOST", "shop~", "0_PATH", "/api/v2"),
			rig.App("/z-api", 1, "0_VHOST", "shop~", "0_PATH", "/api /old", "0_STICKY", "true"), sharer("/a-api", "0.25%", "0_VHOST", "shop~", "0_PATH", "/api"),
			rig.App("/wild", 1, "0_VHOST", "*.t~", "0_PATH", "-i /Docs"), sharer("/a-wild", "100", "0_VHOST", "*.t~", "0_PATH", "-i /docs"),
			rig.App("/exact", 1, "0_VHOST", "exact.t~"), sharer("/a-root", "0", "0_VHOST", "exact.t~", "0_PATH", "/"),
			rig.App("/port", 1, "0_VHOST", "shop~:8080"), sharer("/a-port", "100", "0_VHOST", "shop~:8080"),
			rig.App("/locked", 1, auth...), sharer("/a-locked", "100", auth...),
		)
		b.serve(flags...)
		for _, r := range b.HTTPAndHTTPS("shop~", "/") {
			wantRolls(r, map[int]string{0: "/a-shop", 499: "/a-shop", 500: "/shop", 9999: "/shop"})
		}
		for _, r := range b.HTTPAndHTTPS("shop~", "/api/x") {
			wantRolls(r, map[int]string{24: "/a-api", 25: "/z-api"})
		}
		for route, app := range map[[2]string]string{
			{"www.shop~", "/"}: "/shop", {"next~", "/"}: "/a-shop", {"shop~", "/api/v2"}: "/m-v2", {"shop~", "/old"}: "/z-api",
			{"a.t~", "/DOCS/x"}: "/a-wild", {"exact.t~", "/docs"}: "/exact",
		} {
			for _, r := range b.HTTPAndHTTPS(route[0], route[1]) {
				wantRolls(r, map[int]string{0: app, 9999: app})
			}
		}
		b.HTTP("shop~:8080", "/").WantApp("/a-port")
		b.HTTP("locked~", "/").WantStatus(301)
		b.HTTPS("locked~", "/").WantStatus(401)
		b.HTTPS("locked~", "/").As("ops", "sesame").WantApp("/a-locked")
		withRoll(b.App("/shop").Port(0), 0).WantApp("/shop")
		if problems := b.StatusJSON().Problems; len(problems) > 0 {
			t.Errorf("got the problems %v", problems)
		}

		worker := b.Worker()
		b.shift("/a-shop", "50")
		for _, r := range b.HTTPAndHTTPS("shop~", "/") {
			wantRolls(r, map[int]string{499: "/a-shop", 4999: "/a-shop", 5000: "/shop"})
		}
		wantWorker(t, b.Balancer, worker)
		explanation := explainAt(t, b.Balancer, b.Expand("https://shop~/cart"))
		rig.WantMatches(t, explanation, `\A\S+ is split: 50% goes to /shop; 50% goes to /a-shop\.$`, "a cookie keeps")
		rig.WantMatches(t, explainAt(t, b.Balancer, b.Expand("http://www.shop~/")), `\A\S+ goes to /shop\.$`)
		rig.WantMatches(t, explainAt(t, b.Balancer, b.Expand("http://a.t~/Docs")), `\A\S+ is split: 100% goes to /a-wild; 0% goes to /wild\.$`)
	})
}

func TestSharesGoByPercentAndNotByTasks(t *testing.T) {
	t.Parallel()
	host := []string{"0_VHOST", "shop.test"}
	b := operate(t, rig.Marathon(t, rig.WebApp("/shop", 1), rig.App("/blue", 6, append(host, "0_TRAFFIC_PERCENT", "10")...),
		sharer("/green", "30", host...), sharer("/spare", "0", host...)))
	shop := b.App("/shop").HTTP("/")
	wantShares(t, withRoll(shop, 0), 1000, map[string]float64{"/shop": 60, "/blue": 10, "/green": 30})
	if cookies := shop.Get().Header.Values("Set-Cookie"); cookies != nil {
		t.Errorf("without STICKY, got the cookies %v", cookies)
	}
	b.WantMetric(fmt.Sprintf(`marathon_lb_traffic_share_ratio{app="/shop",proxy=%q,route="shop.test"}`, b.App("/shop").Backend()), 0.6)
	rig.WantText(t, "[{shop.test  30}]", fmt.Sprint(b.StatusJSON().Service("/green").Shares))
	rig.WantMatches(t, explainAt(t, b.Balancer, "/green"), "asks for 30%", `"shop.test" goes 60% to /shop, 30% to /green, 10% to /blue, 0% to /spare`)

	b.ctl(1, `leave only 60% of "shop.test"`, "shift", "--app", "/spare", "--percent", "60.01")
	b.ctl(1, "it gets what the others leave, so shift /green, /blue, /spare", "shift", "--app", "shop", "--percent", "1")
	b.ctl(1, "there is no app", "shift", "--app", "/gone", "--reset")
	b.Deploy(sharer("/a-greedy", "61", host...))
	b.AwaitWarning("/a-greedy", shareLabel, "to 101%", "counts as 0")
	b.AwaitCaughtUp()
	wantShares(t, shop, 300, map[string]float64{"/shop": 60, "/blue": 10, "/green": 30})
}

func TestRouteOutlivesAnyOfItsSides(t *testing.T) {
	forEachRouting(t, []string{"rules", "maps", "map paths", "grouped"}, func(t *testing.T, flags ...string) {
		b := newOperated(t, rig.Marathon(t))
		shop := rig.App("/shop", 1, "0_VHOST", "shop~")
		b.Load(shop, sharer("/next", "50", "0_VHOST", "shop~"))
		b.serve(flags...)
		requests := b.HTTPAndHTTPS("shop~", "/")
		loads := []*rig.Load{requests[0].Load(2), requests[1].Load(2)}
		awaitOnly := func(app string) {
			t.Helper()
			requests[0].AwaitTasks(b.App(app).Tasks()...)
			b.AwaitCaughtUp()
			wantShares(t, requests[1], 30, map[string]float64{app: 100})
		}

		task := b.App("/next").Tasks()[0].ID
		b.ctl(0, "draining", "drain", "--task", task, "--force")
		awaitOnly("/shop")
		b.ctl(0, "no longer", "undrain", "--task", task)
		requests[0].AwaitApp("/next")
		b.shift("/next", "0")
		awaitOnly("/shop")

		rig.Must(t, b.Sim.Scale("/shop", 0))
		awaitOnly("/next")
		b.AwaitWarning("/next", shareLabel, "gets all of")
		rig.Must(t, b.Sim.Scale("/shop", 1))
		requests[0].AwaitApp("/shop")
		awaitOnly("/shop")
		rig.Must(t, b.Sim.Delete("/shop"))
		awaitOnly("/next")
		for _, load := range loads {
			load.Stop()
		}
	})
}

func TestSharerOfALongerPathOutlivesItsBaseService(t *testing.T) {
	forEachRouting(t, []string{"rules", "map paths", "grouped"}, func(t *testing.T, flags ...string) {
		b := rig.New(t, rig.Marathon(t))
		at := func(path string, more ...string) []string { return append(more, "0_VHOST", "shop~", "0_PATH", path) }
		// The weights are equal, so only the order of the ids lets each longer path be reached.
		b.Load(rig.App("/b-beta", 1, at("/api/v2/beta")...), rig.App("/c-v2", 1, at("/api/v2")...), rig.App("/d-api", 1, at("/api")...),
			sharer("/a-next", "0", at("/api/v2")...), sharer("/z-next", "0", at("/api/v2/beta")...),
			rig.App("/heavy", 1, at("/docs/v2", "0_BACKEND_WEIGHT", "9")...), rig.App("/docs", 1, at("/docs", "0_BACKEND_WEIGHT", "5")...),
			sharer("/light", "100", at("/docs/v2")...))
		b.Serve(flags...)
		b.WantRoute("shop~", "/docs/v2", "/light")
		b.AwaitWarning("/light", "HAPROXY_0_PATH", "without /heavy", "would go to /docs", "BACKEND_WEIGHT")
		if problems := b.StatusJSON().Problems; len(problems) != 1 {
			t.Errorf("got the problems %v", problems)
		}
		b.WantRoute("shop~", "/api/v2/beta", "/b-beta")

		rig.Must(t, b.Sim.Delete("/c-v2"))
		rig.Must(t, b.Sim.Scale("/b-beta", 0))
		b.AwaitWarning("/a-next", shareLabel, "gets all of")
		b.AwaitWarning("/z-next", shareLabel, "gets all of")
		b.AwaitCaughtUp()
		for path, app := range map[string]string{"/api": "/d-api", "/api/v2": "/a-next", "/api/v2/beta": "/z-next"} {
			b.WantRoute("shop~", path, app)
		}
	})
}

func TestGuardsOfABaseServiceCountWhileItIsNotServed(t *testing.T) {
	t.Parallel()
	password := "staff:ops:" + passwordHash
	b := rig.Serve(t, rig.Marathon(t,
		rig.WebApp("/auth", 1, "0_AUTH", "staff:ops"), sharer("/no-auth", "0", "0_VHOST", "auth.test"),
		rig.WebApp("/network", 1, "0_BACKEND_NETWORK_ALLOWED_ACL", "127.0.0.300"), sharer("/no-network", "0", "0_VHOST", "network.test"),
		rig.WebApp("/office", 0, "0_BACKEND_NETWORK_ALLOWED_ACL", "127.0.0.5"), sharer("/anywhere", "0", "0_VHOST", "office.test", "0_AUTH", password),
		rig.WebApp("/locked", 0), sharer("/locked-too", "0", "0_VHOST", "locked.test", "0_AUTH", password),
		rig.WebApp("/open", 0), sharer("/open-too", "100", "0_VHOST", "open.test"), sharer("/stricter", "0", "0_VHOST", "open.test", "0_AUTH", password),
	))
	// An app with an invalid guard is excluded rather than left open, and so is its route.
	b.WantNoRoute("auth.test", "/")
	b.WantNoRoute("network.test", "/")
	b.WantNoRoute("office.test", "/")
	// A sharer may add a guard once its base service is scaled to 0, but not at another sharer's cost.
	b.HTTP("locked.test", "/").As("ops", "sesame").WantApp("/locked-too")
	b.WantRoute("open.test", "/", "/open-too")
	b.AwaitWarning("/no-auth", shareLabel, "differs from /auth in AUTH")
	b.AwaitWarning("/stricter", shareLabel, "differs from /open in AUTH")
}

func TestSideWithoutAHealthyTaskGivesWayWithoutAReload(t *testing.T) {
	t.Parallel()
	shop := rig.WebApp("/shop", 1)
	shop.Behaviour.ManualStart = true
	b := rig.Serve(t, rig.Marathon(t, shop, sharer("/a-next", "0", "0_VHOST", "shop.test")))
	request, worker := b.App("/shop").HTTP("/"), b.Worker()
	load := request.Load(2)
	rig.Must(t, b.Sim.Kill(b.App("/shop").Tasks()[0].ID))
	request.AwaitApp("/a-next")
	awaitExplanation(t, b, "http://shop.test/", `\A\S+ is split: 0% goes to /shop, which has no task in service; 100% goes to /a-next\.$`)
	b.App("/shop").EndGrace()
	rig.Await(t, "the next task is started", func() bool {
		info, _ := b.Sim.Info("/shop")
		return len(info.Tasks) == 1 && b.Sim.StartTask(info.Tasks[0].ID) == nil
	})
	request.AwaitApp("/shop")
	load.Stop()
	wantWorker(t, b, worker)
}

func TestStickyClientKeepsItsSideOnEveryBalancer(t *testing.T) {
	t.Parallel()
	host := []string{"0_VHOST", "shop.test"}
	sim := rig.Marathon(t, rig.WebApp("/shop", 1, "0_STICKY", "true"), sharer("/blue", "20", host...), sharer("/green", "20", host...))
	one, other := operate(t, sim), rig.New(t, sim)
	other.Addr = "127.0.19.1"
	other.Serve("--map-paths")
	request, sides := one.App("/shop").HTTP("/"), map[string]string{}
	for range 100 {
		got := request.With("Cookie", "marathon_lb_share=junk").Get()
		cookies := (&http.Response{Header: got.Header}).Cookies()
		roll := cookies[slices.IndexFunc(cookies, func(c *http.Cookie) bool { return c.Name == "marathon_lb_share" })]
		if sides[roll.Name+"="+roll.Value] = got.Echo.AppID; !slices.Contains(got.Header.Values("Cache-Control"), "private") {
			t.Fatalf("a cache may keep the cookie: %v", got.Header)
		}
	}
	for cookie, side := range sides {
		got := other.App("/shop").HTTPS("/").With("Cookie", cookie).Get()
		if got.Echo.AppID != side || strings.Contains(fmt.Sprint(got.Header["Set-Cookie"]), "marathon_lb_share") {
			t.Errorf("%s was on %s, and is now on %s with %v", cookie, side, got.Echo.AppID, got.Header["Set-Cookie"])
		}
	}
	for _, raised := range []string{"/blue", "/green"} {
		one.shift(raised, "50")
		for cookie, side := range sides {
			now := request.With("Cookie", cookie).Get().Echo.AppID
			if sides[cookie] = now; now != side && (side != "/shop" || now != raised) {
				t.Errorf("raising %s has moved %s from %s to %s", raised, cookie, side, now)
			}
		}
	}
	wantShares(t, request, 100, map[string]float64{"/blue": 50, "/green": 50})
}

func TestShareNeverGetsRoundAGuard(t *testing.T) {
	forEachRouting(t, []string{"rules", "map paths"}, func(t *testing.T, flags ...string) {
		b := rig.New(t, rig.Marathon(t))
		guards := map[string][]string{
			"auth": {"AUTH", "staff:ops:" + passwordHash}, "network": {"BACKEND_NETWORK_ALLOWED_ACL", "127.0.0.5"}, "redirect": {"REDIRECT_TO_HTTPS", "true"},
		}
		for name, guard := range guards {
			b.Load(rig.App("/"+name, 1, "0_VHOST", name+"~", "0_"+guard[0], guard[1]), sharer("/a-open-"+name, "100", "0_VHOST", name+"~,own-"+name+"~"),
				rig.App("/open-"+name, 1, "0_VHOST", "open-"+name+"~"), sharer("/a-"+name, "100", "0_VHOST", "open-"+name+"~", "0_"+guard[0], guard[1]))
		}
		b.Load(rig.App("/custom", 1, "0_VHOST", "custom~", "0_HTTP_FRONTEND_ACL", "use_backend {backend} if {{ {hostMatch} }} {{ src 127.0.0.5 }}"),
			sharer("/a-custom", "100", "0_VHOST", "custom~"), sharer("/a-tcp", "5", "0_VHOST", "custom~", "0_SSL_PASSTHROUGH", "true"))
		b.Serve(flags...)
		for name, guard := range guards {
			b.AwaitWarning("/a-open-"+name, shareLabel, "gets none of", "differs from /"+name+" in "+guard[0])
			b.AwaitWarning("/a-"+name, shareLabel, "gets none of", guard[0])
			b.HTTP(name+"~", "/").WantStatus(map[string]int{"auth": 401, "network": 403, "redirect": 301}[name])
			b.HTTPS(name+"~", "/").As("ops", "sesame").SentFrom("127.0.0.5").WantApp("/" + name)
			b.WantRoute("open-"+name+"~", "/", "/open-"+name)
			b.WantRoute("own-"+name+"~", "/", "/a-open-"+name)
		}
		b.AwaitWarning("/a-custom", shareLabel, "replace its routing rules")
		b.AwaitError("/a-tcp", shareLabel, "tcp mode")
		b.HTTP("custom~", "/").WantStatus(503)

		load := b.HTTP("network~", "/").OnlyFrom("/network")
		rig.Must(t, b.Sim.Scale("/network", 0))
		b.HTTP("network~", "/").AwaitStatus(503)
		b.AwaitCaughtUp()
		load.Stop()
	})
}

func TestShiftOutlivesARestartButNotItsApp(t *testing.T) {
	t.Parallel()
	next := sharer("/next", "0", "0_VHOST", "shop.test")
	b := operate(t, rig.Marathon(t, rig.WebApp("/shop", 1), next))
	wantAll := func(app string) { wantShares(t, b.App("/shop").HTTP("/"), 20, map[string]float64{app: 100}) }
	b.ctl(0, `"shop.test" goes 100% to /next, 0% to /shop`, "shift", "--app", "/next", "--percent", "100")
	b = b.restart(func() {})
	wantAll("/next")
	wantRun(t, 0, []string{"ctl", "status", "-l", b.Stats("").URL}, "/next is shifted to 100%", `share +100% of shop.test`)
	b.ctl(0, "goes by its label again", "shift", "--app", "/next", "--reset")
	wantAll("/shop")

	b.shift("/next", "100")
	rig.Must(t, b.Sim.Delete("/next"))
	b.App("/next").EndGrace()
	b.AwaitLog("the shift of /next has ended")
	b.Deploy(next)
	b.App("/next").Port(0).AwaitApp("/next")
	wantAll("/shop")
}

func TestShiftOfADeploymentGroupWorksWhileFrozenAndByAReload(t *testing.T) {
	t.Parallel()
	blue := sharer("/next-blue", "0", "0_VHOST", "shop.test", "DEPLOYMENT_GROUP", "next", "DEPLOYMENT_COLOUR", "blue")
	b := operate(t, rig.Marathon(t, rig.WebApp("/shop", 1), blue), "--no-runtime-api")
	diff := slices.Concat([]string{"diff", "-l", b.Stats("").URL}, b.Args())
	wantRun(t, 0, diff, "serves the same")
	b.ctl(0, "frozen", "freeze")
	b.ctl(1, "/next-blue is a colour, so shift its deployment group /next$", "shift", "--app", "/next-blue", "--percent", "100")
	b.shift("/next", "100")
	wantShares(t, b.App("/shop").HTTP("/"), 20, map[string]float64{"/next-blue": 100})
	wantRun(t, 1, diff, `^/next: differs`, `- +100% of shop.test`, `\+ +0% of shop.test`)
}

func TestShiftDoesNotWaitForAReload(t *testing.T) {
	t.Parallel()
	checks := rig.CheckScript(t)
	b := operate(t, rig.Marathon(t, rig.WebApp("/shop", 1), sharer("/next", "0", "0_VHOST", "shop.test")), "--haproxy-bin", checks.Path)
	checks.On("hold")
	b.Deploy(rig.WebApp("/new", 1))
	b.AwaitStatusJSON("a reload waits", func(s rig.StatusJSON) bool { return s.Waiting != "" })
	b.shift("/next", "100")
	wantShares(t, b.App("/shop").HTTP("/"), 20, map[string]float64{"/next": 100})
	rig.WantText(t, "[{shop.test  100}]", fmt.Sprint(b.StatusJSON().Service("/next").Shares))
	load := b.App("/shop").HTTP("/").OnlyFrom("/next")
	checks.Off("hold")
	b.App("/new").AwaitServed()
	load.Stop()
}

func TestWorkerThatAReloadHasReplacedStillSplits(t *testing.T) {
	t.Parallel()
	b := operate(t, rig.Marathon(t, rig.WebApp("/shop", 1), sharer("/next", "100", "0_VHOST", "shop.test"),
		rig.WebApp("/drained", 1), sharer("/spare", "0", "0_VHOST", "drained.test")))
	b.ctl(0, "draining", "drain", "--task", b.App("/drained").Tasks()[0].ID, "--force")
	toShop, toDrained := dialFrom(t, b.Addr, b.Balancer, b.HTTPPort), dialFrom(t, b.Addr, b.Balancer, b.HTTPPort)
	b.App("/shop").HTTP("/").WantApp("/next") // so the earlier connections have been accepted too
	b.AddApp("/new")
	b.AwaitMetric(rig.OldWorkers, rig.Is(1))
	_, shop := toShop.get("shop.test")
	_, drained := toDrained.get("drained.test")
	rig.WantText(t, "/next|/spare", shop.AppID, drained.AppID)
}
