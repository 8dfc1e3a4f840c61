package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

func addMarathonNode(t *testing.T, sim *marathonsim.Sim, address string) *marathonsim.Node {
	t.Helper()
	node, err := sim.AddNode(address)
	rig.Must(t, err)
	return node
}

func TestFailsOverPastADeadAndALeaderlessHost(t *testing.T) {
	t.Parallel()
	sim := rig.MarathonWith(t, marathonsim.Options{BasePath: "/service/marathon"}, rig.WebApp("/shop", 2))
	first, leaderless, second := sim.Leader(), addMarathonNode(t, sim, "127.0.0.1"), addMarathonNode(t, sim, "127.0.0.1")
	leaderless.SetLeaderless(true)
	b := rig.New(t, sim)
	b.Hosts = []string{fmt.Sprintf("http://127.0.0.1:%d/service/marathon", testbed.Port(t)), leaderless.URL(), first.URL() + "/", second.URL()}
	load := b.Serve().HTTP("shop.test", "/").Load(2)

	b.AwaitCaughtUp()
	asked := leaderless.Requests(marathonsim.Fetches)
	b.App("/shop").AddTask()
	if now := leaderless.Requests(marathonsim.Fetches); asked == 0 || now != asked {
		t.Errorf("the leaderless host had %d fetches at the start and has %d now, want some and then no more", asked, now)
	}

	sim.Elect(second)
	first.Stop()
	b.App("/shop").AddTask()
	load.Stop()
}

func TestFollowsTheLeaderToAnotherHostWithItsCredentials(t *testing.T) {
	t.Parallel()
	sim := rig.MarathonWith(t, marathonsim.Options{User: "lb", Password: "open-sesame"}, rig.WebApp("/shop", 2))
	b := rig.New(t, sim)
	b.Hosts = []string{addMarathonNode(t, sim, "127.0.0.2").URL()}
	b.Serve("--auth-credentials", "lb:open-sesame")
	b.App("/shop").AddTask()
	if sim.Leader().Requests(marathonsim.Events) == 0 {
		t.Error("the leader has had no subscriber")
	}
	b.WantMetric(rig.Failures("stream"), 0)
	b.WantNotLogged("open-sesame")
}

func TestFollowsALeaderThatIsNamedWithHTTPOverTLS(t *testing.T) {
	t.Parallel()
	sim := rig.MarathonWith(t, marathonsim.Options{TLS: true, User: "lb", Password: "open-sesame"}, rig.WebApp("/shop", 1))
	b := rig.New(t, sim)
	b.Hosts = []string{addMarathonNode(t, sim, "127.0.0.2").URL()}
	b.Serve("--auth-credentials", "lb:open-sesame", "--marathon-insecure").App("/shop").AddTask()
	b.WantMetric(rig.Failures("stream"), 0)
	if n := sim.CredentialsInClear(); n > 0 {
		t.Errorf("the password was sent in the clear %d times", n)
	}
}

func TestStaleHostRevivesNoTaskAndIsLeftAgain(t *testing.T) {
	t.Parallel()
	sim := rig.MarathonWith(t, marathonsim.Options{KillGrace: rig.UntilEndGrace}, rig.WebApp("/shop", 2))
	stale, tasks := addMarathonNode(t, sim, "127.0.0.1"), sim.Tasks("/shop")
	b := rig.New(t, sim)
	b.Hosts = []string{sim.URL(), stale.URL()}
	shop := b.Serve().App("/shop").HTTP("/")
	stale.GoStale()
	rig.Must(t, sim.KillAndScale(tasks[0].ID))
	shop.AwaitTasks(tasks[1])
	b.AwaitTaskEnd(tasks[0])
	load := shop.Load(2)

	// The marker is gone once the stale list has reached traffic.
	b.AddApp("/marker")
	heal := sim.Leader().Break(marathonsim.Fetches, marathonsim.Status(503))
	sim.Emit(1, "deployment_success", nil)
	b.App("/marker").HTTP("/").AwaitStatus(503)
	shop.WantTasks(tasks[1])

	heal()
	b.App("/marker").AwaitServed()
	load.Stop()
}

func TestLogsInToDCOSAgainOnceItsTokenIsRevoked(t *testing.T) {
	t.Parallel()
	sim := rig.MarathonWith(t, marathonsim.Options{DCOS: true}, rig.WebApp("/shop", 2))
	b := rig.New(t, sim)
	b.Env = []string{"DCOS_SERVICE_ACCOUNT_CREDENTIAL=" + string(sim.DCOSCredential())}
	load := b.Serve().HTTP("shop.test", "/").Load(2)
	sim.RevokeTokens()
	b.App("/shop").AddTask()
	load.Stop()
	if n := sim.Requests(marathonsim.Login); n != 2 {
		t.Errorf("%d logins, want 2", n)
	}
	b.WantMetric(rig.Failures("fetch_apps"), 0)
	b.WantNotLogged("401 Unauthorized")
}

func TestRepeatedMarathonFlagsAddUp(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, rig.WebApp("/shop", 1))
	dead := fmt.Sprint("http://127.0.0.1:", testbed.Port(t))
	for name, hosts := range map[string][2]string{"first": {sim.URL(), dead}, "last": {dead, sim.URL()}} {
		t.Run("the live one is "+name, func(t *testing.T) {
			t.Parallel()
			b := rig.New(t, sim)
			b.Hosts = hosts[:1]
			b.Serve("-m", hosts[1]).HTTP("shop.test", "/").WantApp("/shop")
		})
	}
}

func TestElectionAndColdStartKeepTasksServed(t *testing.T) {
	t.Parallel()
	app := rig.WebApp("/shop", 3)
	app.HealthChecks = []marathonsim.HealthCheck{{Protocol: "MESOS_HTTP", Path: marathonsim.HealthPath, GracePeriodSeconds: 600}}
	sim := rig.Marathon(t, app)
	tasks := sim.Tasks("/shop")
	rig.Must(t, sim.SetHealth(tasks[0].ID, false))
	b := rig.Serve(t, sim, "--health-check")
	shop := b.HTTP("shop.test", "/")
	load := shop.Load(2)

	sim.Elect(sim.Leader())
	awaitReconnect(b)
	b.AddApp("/blog")
	b.AwaitCaughtUp()
	shop.WantTasks(tasks[1:]...)
	b.WantMetric(rig.Failures("stream"), 1)

	for _, task := range tasks[:2] {
		rig.Must(t, sim.Backdate(task.ID, time.Hour))
	}
	cold := rig.Serve(t, sim, "--health-check", "--service-addr", "127.0.0.2").HTTP("shop.test", "/")
	cold.WantTasks(tasks[:2]...)
	coldLoad := cold.Load(2)

	sim.RestoreResults()
	cold.AwaitTasks(tasks[1:]...)
	coldLoad.Stop()
	load.Stop()
}
