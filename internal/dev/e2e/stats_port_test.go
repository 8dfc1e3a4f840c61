package e2e

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

// awaitOneWorker returns the ids of the master and its worker once no old worker is left.
func awaitOneWorker(t *testing.T, b *rig.Balancer, path string) (pids []string) {
	t.Helper()
	testbed.Eventually(t, func() error {
		response, err := b.Stats(path).Do()
		if pids = strings.Fields(response.Body); err == nil && (response.Status != 200 || len(pids) != 2) {
			err = fmt.Errorf("%s: status %d, %.200q", path, response.Status, response.Body)
		}
		return err
	})
	return pids
}

// checkControlRoutes tries the routes that we answer, on a balancer with maps that serves /shop.
func checkControlRoutes(t *testing.T, b *rig.Balancer, sim *marathonsim.Sim) {
	t.Helper()
	backend := "shop_" + strconv.Itoa(rig.ServicePort(t, sim, "/shop", 0))
	wantStatsRoutes(t, b, map[string]string{
		"/_haproxy_getconfig": "\nbackend " + backend + "\n", "/_haproxy_getvhostmap": "shop.test " + backend + "\n",
		"/_haproxy_getappmap": "/shop " + backend + "\n", "/_haproxy_health_check": "200 OK",
	})

	unmute := sim.MuteEvents()
	defer unmute()
	b.Deploy(rig.WebApp("/quiet", 1))
	b.Stats("/_mlb_signal/hup").WantStatus(200)
	b.HTTP("quiet.test", "/").AwaitApp("/quiet")

	before := awaitOneWorker(t, b, "/_haproxy_getpids")
	b.Stats("/_mlb_signal/usr1").WantStatus(200)
	testbed.Eventually(t, func() error {
		if now := awaitOneWorker(t, b, "/_haproxy_getpids"); slices.Equal(now, before) {
			return fmt.Errorf("the processes are still %v", now)
		}
		return nil
	})
}

func wantStatsRoutes(t *testing.T, b *rig.Balancer, wants map[string]string) {
	t.Helper()
	for path, want := range wants {
		if got := b.Stats(path).Get(); got.Status != 200 || !strings.Contains(got.Body, want) {
			t.Errorf("%s: status %d, %.300q; want 200 with %q", path, got.Status, got.Body, want)
		}
	}
}

func TestDCOSCommandServesEveryStatsRouteAlsoWhileMarathonIsDown(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, rig.WebApp("/shop", 1), rig.App("/marathon-lb", 1, "0_VHOST", "self.test"))
	b := rig.New(t, sim)
	b.Env = []string{"FRAMEWORK_NAME=marathon-lb", "PORTS=80,443,9090", "HAPROXY_SSL_CERT=", "HAPROXY_SYSCTL_PARAMS=", "DCOS_SERVICE_ACCOUNT_CREDENTIAL="}
	b.Serve(strings.Fields("--health-check --haproxy-map --max-reload-retries 10 --reload-interval 10")...)
	b.HTTPS("shop.test", "/").WantApp("/shop")
	b.HTTP("self.test", "/").WantStatus(503)
	checkControlRoutes(t, b, sim)

	sim.Leader().Stop()
	b.AwaitMetric(rig.StreamUp, rig.Is(0))
	wantStatsRoutes(t, b, map[string]string{
		"/haproxy?stats": "Statistics Report", "/haproxy?stats;csv": "# pxname,svname", "/metrics": "haproxy_backend_status",
		"/_haproxy_health_check": "200 OK", "/_haproxy_getpids": strconv.Itoa(b.Worker()), "/_haproxy_getconfig": "backend shop_",
		"/_haproxy_getvhostmap": "shop.test", "/_haproxy_getappmap": "/shop", "/_mlb_signal/hup": "SIGHUP",
	})
	b.HTTP("shop.test", "/").WantApp("/shop")
}

func TestAdminAllowRefusesOthersExceptForTheHealthCheck(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, rig.WebApp("/shop", 1))
	b := rig.Serve(t, sim, "--admin-allow", "127.0.0.1,127.0.1.0/24")
	for _, path := range []string{"/haproxy?stats", "/haproxy?stats;csv", "/metrics", "/_haproxy_getconfig", "/_haproxy_getpids",
		"/_haproxy_getvhostmap", "/_haproxy_getappmap", "/_mlb_signal/hup", "/_mlb/metrics"} {
		for from, want := range map[string]int{"127.0.0.1": 200, "127.0.1.7": 200, "127.0.0.9": 403} {
			b.Stats(path).SentFrom(from).WantStatus(want)
		}
	}
	b.Stats("/_mlb_signal/usr1").SentFrom("127.0.0.9").WantStatus(403)
	for path, want := range map[string]int{"/_haproxy_health_check": 200, "/_mlb/ready": 200, "/_mlb/ready/../status": 403, "/_mlb/status": 403} {
		b.Stats(path).SentFrom("127.0.0.9").WantStatus(want)
	}
	b.HTTP("shop.test", "/").SentFrom("127.0.0.9").WantApp("/shop")
	if body := b.Stats("/_haproxy_getvhostmap").Get().Body + b.Stats("/_haproxy_getappmap").Get().Body; body != "" {
		t.Errorf("without maps, the map routes give %q", body)
	}
}
