package e2e

import (
	"encoding/base64"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

func asEast(sim *marathonsim.Sim) string { return "--cluster=east=" + sim.URL() }

func ofEast(metric string) string { return "marathon_lb_cluster_" + metric + `{cluster="east"}` }

// awaitEast waits until the balancer follows that cluster too, and serves that many of its services.
func awaitEast(b *rig.Balancer, services float64) {
	b.AwaitMetric(ofEast("event_stream_up"), rig.Is(1))
	b.AwaitMetric(ofEast("services"), rig.Is(services))
}

func TestClusterWithoutServicePortsIsServedByVHost(t *testing.T) {
	forEachRouting(t, slices.Collect(maps.Keys(routingFlags)), func(t *testing.T, flags ...string) {
		b := rig.New(t, rig.Marathon(t))
		shop, api, blog := b.Expand("shop~"), b.Expand("api~"), b.Expand("blog~")
		b.Load(rig.App("/shop", 1, "0_VHOST", shop))
		twin := rig.App("/shop", 2, "0_VHOST", api, "1_VHOST", shop, "1_PATH", "/new")
		twin.Ports = make([]marathonsim.Port, 3)
		east := rig.MarathonWith(t, marathonsim.Options{ServicePort: func() int { return 0 }}, twin,
			rig.App("/rival", 1, "0_VHOST", shop+","+blog, "0_BACKEND_WEIGHT", "9"))
		awaitEast(b.Serve(append(flags, asEast(east))...), 3)

		for _, r := range append(b.HTTPAndHTTPS(shop, "/"), b.AppID("/shop", "/")) {
			r.WantTasks(b.Sim.Tasks("/shop")...)
		}
		for _, r := range slices.Concat(b.HTTPAndHTTPS(api, "/"), b.HTTPAndHTTPS(shop, "/new"), []rig.Request{b.AppID("east:/shop", "/")}) {
			rig.Must(t, r.Spreads(east.Tasks("/shop")...))
		}
		b.WantRoute(blog, "/", "/rival")
		b.AwaitWarning("east:/rival", "HAPROXY_0_VHOST", shop, "/shop")
		if problems := b.StatusJSON().Problems; len(problems) != 1 {
			t.Errorf("want only the rival's problem, got %v", problems)
		}
		rig.WantMatches(t, b.Config(), "^backend east:shop_port0$", "^backend east:shop_port1$")
		if strings.Contains(b.Config(), "frontend east:") {
			t.Errorf("a service without a port has a frontend:\n%s", b.Config())
		}

		worker := b.Worker()
		rig.Must(t, east.Scale("/shop", 3))
		testbed.Eventually(t, func() error { return b.HTTP(api, "/").Spreads(east.Tasks("/shop")...) })
		if b.Worker() != worker {
			t.Error("a new task has cost a reload")
		}
		for _, target := range []string{"east:/shop", "http://" + api + "/"} {
			out, _ := rig.Run(t, "explain", "-l", b.Stats("").URL, target)
			rig.WantMatches(t, out, "east:/shop", east.Tasks("/shop")[2].ID)
		}
	})
}

func TestMainClusterTakesAPortAndARouteFromTheirHolder(t *testing.T) {
	t.Parallel()
	port := testbed.Port(t)
	east := rig.Marathon(t, rig.App("/first", 1, "0_VHOST", "shop.test", "0_PORT", fmt.Sprint(port)),
		rig.WebApp("/raw", 1, "0_BACKEND_HTTP_OPTIONS", "  http-request set-header X-Mark raw\n"))
	b := rig.Serve(t, rig.Marathon(t), asEast(east))
	awaitEast(b, 1)
	b.WantRoute("shop.test", "/", "/first")
	b.Port(port, "/").WantApp("/first")
	b.AwaitError("east:/raw", "HAPROXY_0_BACKEND_HTTP_OPTIONS", "--cluster-trust-labels east")
	b.WantNoRoute("raw.test", "/")

	b.Deploy(rig.WebApp("/shop", 1, "0_PORT", fmt.Sprint(port)))
	b.AwaitWarning("east:/first", "HAPROXY_0_PORT", "/shop")
	b.HTTP("shop.test", "/").AwaitApp("/shop")
	b.Port(port, "/").AwaitApp("/shop")
	rig.Must(t, b.Sim.Delete("/shop"))
	b.HTTP("shop.test", "/").AwaitApp("/first")

	trusting := rig.Serve(t, rig.Marathon(t), asEast(rig.Marathon(t,
		rig.WebApp("/raw", 1, "0_BACKEND_HEAD", "backend {backend}\n  mode http\n  http-request set-header X-Mark {appId}\n"),
		rig.WebApp("/bad", 1, "0_BACKEND_HTTP_OPTIONS", "  no-such-keyword\n"))), "--cluster-trust-labels", "east")
	trusting.AwaitError("east:/bad", "HAPROXY_0_BACKEND_HTTP_OPTIONS", "no-such-keyword")
	awaitEast(trusting, 1)
	rig.WantText(t, "east:/raw", trusting.HTTP("raw.test", "/").WantApp("/raw").Header.Get("X-Mark"))
}

func TestEachClusterGetsOnlyItsOwnCredentials(t *testing.T) {
	t.Parallel()
	main := rig.MarathonWith(t, marathonsim.Options{User: "ops", Password: "main-7Qx2-Lm9v-Kd4p"}, rig.WebApp("/shop", 1))
	east := rig.MarathonWith(t, marathonsim.Options{User: "eve", Password: "east-7Qx2-Lm9v-Kd4p", TLS: true}, rig.WebApp("/blog", 1))
	dcos := rig.MarathonWith(t, marathonsim.Options{DCOS: true}, rig.WebApp("/wiki", 1))
	inURL := rig.MarathonWith(t, marathonsim.Options{User: "una", Password: "url-7Qx2-Lm9v-Kd4p"}, rig.WebApp("/chat", 1))
	open := rig.Marathon(t, rig.WebApp("/news", 1))
	var leaked atomic.Bool
	open.Break(marathonsim.All, func(w http.ResponseWriter, r *http.Request, marathon http.HandlerFunc) {
		if r.Header.Get("Authorization") != "" {
			leaked.Store(true)
		}
		marathon(w, r)
	})
	dir, b := testbed.Dir(t), rig.New(t, main)
	b.Env = []string{
		"MARATHON_USER=ops", "MARATHON_PASSWORD=main-7Qx2-Lm9v-Kd4p",
		fmt.Sprintf("MARATHON_LB_CLUSTER=east=%s dcos=%s open=%s url=%s", east.URL(), dcos.URL(), open.URL(), strings.Replace(inURL.URL(), "//", "//una:url-7Qx2-Lm9v-Kd4p@", 1)),
	}
	b.Serve("--log-level", "debug",
		"--cluster-auth-credential-file", "east="+testbed.WriteFile(t, dir, "east pair", "eve:east-7Qx2-Lm9v-Kd4p\n"),
		"--cluster-ca-cert", "east="+testbed.WriteFile(t, dir, "ca.pem", string(east.CAPEM())),
		"--cluster-dcos-credential-file", "dcos="+testbed.WriteFile(t, dir, "account.json", string(dcos.DCOSCredential())))
	for _, id := range []string{"/shop", "/blog", "/wiki", "/chat", "/news"} {
		b.App(id).HTTP("/").AwaitApp(id)
	}
	if leaked.Load() {
		t.Error("a cluster without credentials has been sent some")
	}

	east.Break(marathonsim.Fetches, func(w http.ResponseWriter, r *http.Request, _ http.HandlerFunc) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusForbidden)
		fmt.Fprintf(w, `{"message": "east-7Qx2-Lm9v-Kd4p is wrong in %s"}`, r.Header.Get("Authorization"))
	})
	b.Stats("/_mlb_signal/hup").WantStatus(200)
	b.AwaitError("", "", "cluster east: ", "is wrong in")
	shown := b.Log() + b.Stats("/_mlb/status").Get().Body
	for _, secret := range []string{"main-7Qx2-Lm9v-Kd4p", "east-7Qx2-Lm9v-Kd4p", "url-7Qx2-Lm9v-Kd4p", base64.StdEncoding.EncodeToString([]byte("eve:east-7Qx2-Lm9v-Kd4p"))} {
		if strings.Contains(shown, secret) {
			t.Errorf("the log or the status shows %s", secret)
		}
	}
}

func TestMassRemovalIsAcceptedForOneClusterAtATime(t *testing.T) {
	t.Parallel()
	main, east := rig.Marathon(t, shopAndTeam()...), rig.Marathon(t, shopAndTeam()...)
	b := rig.Serve(t, main, asEast(east))
	awaitEast(b, 11)
	for _, sim := range []*marathonsim.Sim{main, east} {
		hideTeam(sim)
		sim.Emit(1, "group_change_success", nil)
	}
	b.AwaitError("", "", "cluster east: ", "10 of the 11", "/_mlb_signal/hup?cluster=east")
	b.AwaitMetric(heldRemovals, rig.Is(10))

	b.Stats("/_mlb_signal/hup?cluster=west").WantStatus(404)
	b.AwaitIncrease(ofEast("last_sync_timestamp_seconds"), func() { b.Stats("/_mlb_signal/hup").WantStatus(200) })
	b.AppID(teamApp(0), "/").AwaitStatus(503)
	b.WantMetric(heldRemovals, 0)
	b.WantMetric(ofEast("held_removals"), 10)
	b.AppID("east:"+teamApp(0), "/").WantApp(teamApp(0))

	b.Stats("/_mlb_signal/hup?cluster=east").WantStatus(200)
	b.AppID("east:"+teamApp(0), "/").AwaitStatus(503)
	b.AppID("east:/shop", "/").WantApp("/shop")
}
