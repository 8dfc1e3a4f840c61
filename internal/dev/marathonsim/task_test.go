package marathonsim

import (
	"errors"
	"fmt"
	"net"
	"strings"
	"syscall"
	"testing"
	"time"
)

func refused(t *testing.T, addr string) bool {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	if err == nil {
		must(t, conn.Close())
	}
	return errors.Is(err, syscall.ECONNREFUSED)
}

func TestTaskEchoesAndObeysSwitches(t *testing.T) {
	sim := start(t, Options{}, App{ID: "/a", Instances: 1, Ports: []Port{{}, {}}})
	task := sim.Tasks("/a")[0]
	url := "http://" + task.Addrs[1]
	echo := expect(t, 200, "PUT", url+"/x%20y?z", "", "X-Test", "1").object(t)
	same(t, "echo", []any{echo["appId"], echo["taskId"], echo["portIndex"], echo["method"], echo["uri"], echo["host"], echo.child("header")["X-Test"]},
		fmt.Sprintf(`["/a",%q,1,"PUT","/x%%20y?z",%q,["1"]]`, task.ID, task.Addrs[1]))
	same(t, "location", expect(t, 302, "GET", url+"?redirect=/there", "").header.Get("Location"), `"/there"`)
	began := time.Now()
	getEcho(t, url+"?sleep=20ms")
	if took := time.Since(began); took < 20*time.Millisecond {
		t.Errorf("slept for only %v", took)
	}
	expect(t, 400, "GET", url+"?sleep=long", "")
	expect(t, 400, "GET", url+"?hold=9", "")
	same(t, "requests", sim.Tasks("/a")[0].Requests, `5`)
}

func TestListedPortsLeadToTheTask(t *testing.T) {
	sim := start(t, Options{},
		App{ID: "/overlay", Instances: 1, Network: Container, Ports: []Port{{Publish: true}, {}, {Publish: true}}},
		App{ID: "/bridge", Instances: 2, Network: Bridge, Behaviour: Behaviour{Agents: []string{"localhost", "agent=127.0.0.7"}}})
	task := getApp(t, sim, "/overlay").list("tasks")[0]
	ports := task["ports"].([]any)
	same(t, "host ports", len(ports), `2`)
	same(t, "second host port's index", getEcho(t, fmt.Sprintf("http://%s:%s", task["host"], ports[1])).PortIndex, `2`)
	same(t, "container port's index", getEcho(t, "http://"+task.list("ipAddresses")[0].text("ipAddress")+":8081").PortIndex, `1`)

	tasks := getApp(t, sim, "/bridge").list("tasks")
	same(t, "hosts", column(tasks, "host"), `["localhost","agent"]`)
	same(t, "task", getEcho(t, fmt.Sprintf("http://127.0.0.7:%s", tasks[1]["ports"].([]any)[0])).TaskID, `"`+tasks[1].text("id")+`"`)
}

func TestTaskRunsOnAnIPv6Agent(t *testing.T) {
	probe, err := net.Listen("tcp", "[::1]:0")
	if err != nil {
		t.Skip("this machine has no IPv6 loopback")
	}
	must(t, probe.Close())
	sim := start(t, Options{}, App{ID: "/a", Instances: 1, Behaviour: Behaviour{Agents: []string{"::1"}}})
	task := getApp(t, sim, "/a").list("tasks")[0]
	same(t, "addresses", task["ipAddresses"], `[{"ipAddress":"::1","protocol":"IPv6"}]`)
	getEcho(t, fmt.Sprintf("http://[%s]:%s", task["host"], task["ports"].([]any)[0]))
}

func TestLaunchOnABusyPortIsReported(t *testing.T) {
	sim := start(t, Options{})
	busy := int(sim.Leader().addr.Port())
	err := sim.Deploy(App{ID: "/a", Instances: 1, Ports: []Port{{Service: busy}}, Fields: map[string]any{"requirePorts": true}})
	if !errors.Is(err, syscall.EADDRINUSE) || !getApp(t, sim, "/a").has("lastTaskFailure") {
		t.Errorf("got %v, want the address in use and a lastTaskFailure", err)
	}
}

func TestKilledTaskServesThroughItsGraceAndFinishesRequests(t *testing.T) {
	sim := start(t, Options{}, App{ID: "/a", Instances: 1})
	task, events, gate := sim.Tasks("/a")[0], subscribe(t, sim, "status_update_event"), sim.HoldRequests()
	must(t, sim.Kill(task.ID))
	events.sees("taskStatus", "TASK_KILLING", "TASK_STAGING", "TASK_RUNNING")
	held := later(t, "http://"+task.Addrs[0]+"?"+gate.Query())
	must(t, gate.Wait(testContext(t), 1))

	must(t, sim.EndGrace(task.ID))
	for ctx := testContext(t); !refused(t, task.Addrs[0]); time.Sleep(time.Millisecond) {
		must(t, ctx.Err())
	}
	same(t, "states", column(getApp(t, sim, "/a").list("tasks"), "state"), `["TASK_KILLING","TASK_RUNNING"]`)
	gate.Release()
	if resp, err := held(); err != nil || resp.status != 200 {
		t.Errorf("held request = %+v, %v", resp, err)
	}
	events.sees("taskStatus", "TASK_KILLED")
}

func TestTimersStartAndEndTasks(t *testing.T) {
	sim := start(t, Options{StartDelay: time.Millisecond})
	events := subscribe(t, sim, "instance_changed_event")
	must(t, sim.Deploy(App{ID: "/a", Instances: 1, Fields: map[string]any{"taskKillGracePeriodSeconds": 0}}))
	must(t, sim.Settle(testContext(t)))
	must(t, sim.KillAndScale(sim.Tasks("/a")[0].ID))
	events.sees("condition", "Staging", "Running", "Killing", "Killed")
}

func TestCrashCutsRequestsAndIsReplaced(t *testing.T) {
	sim := start(t, Options{}, App{ID: "/a", Instances: 1})
	task, events, gate := sim.Tasks("/a")[0], subscribe(t, sim, "status_update_event"), sim.HoldRequests()
	held := later(t, "http://"+task.Addrs[0]+"?"+gate.Query())
	must(t, gate.Wait(testContext(t), 1))
	must(t, sim.Crash(task.ID))
	if resp, err := held(); err == nil {
		t.Errorf("the request outlived its task: %+v", resp)
	}
	events.sees("taskStatus", "TASK_FAILED", "TASK_STAGING", "TASK_RUNNING")
	if sim.Crash(task.ID) == nil {
		t.Error("a task crashed twice")
	}
}

func TestLabelChangeReplacesTasksOnceNewOnesAreHealthy(t *testing.T) {
	app := App{ID: "/a", Instances: 2, HealthChecks: checked}
	sim := start(t, Options{KillGrace: time.Millisecond}, app)
	events := subscribe(t, sim, "status_update_event", "health_status_changed_event", "deployment_success")
	app.Labels = map[string]string{"A": "1"}
	must(t, sim.Deploy(app))
	events.sees("taskStatus", "TASK_STAGING", "TASK_RUNNING")
	events.sees("alive", "true")
	events.sees("taskStatus", "TASK_STAGING", "TASK_RUNNING")
	events.sees("alive", "true")
	events.sees("taskStatus", "TASK_KILLING", "TASK_KILLING", "TASK_KILLED", "TASK_KILLED")
	events.sees("eventType", "deployment_success")

	app.Behaviour.Health = NeverHealthy
	must(t, sim.Deploy(app))
	same(t, "healthy", column(getApp(t, sim, "/a").list("tasks"), "state"), `["TASK_RUNNING","TASK_RUNNING","TASK_RUNNING","TASK_RUNNING"]`)
}

func TestDeploymentWaitsForReadiness(t *testing.T) {
	sim := start(t, Options{})
	must(t, sim.Load(App{ID: "/a", Instances: 1, Readiness: true}))
	must(t, sim.Restart("/a"))
	old, fresh := sim.Tasks("/a")[0].ID, sim.Tasks("/a")[1].ID
	observe := func() []any {
		app := getApp(t, sim, "/a")
		return []any{column(app.list("tasks"), "state"), column(app.list("readinessCheckResults"), "ready"), len(app.list("deployments"))}
	}
	same(t, "before the first probe", observe(), `[["TASK_RUNNING","TASK_RUNNING"],[],1]`)
	must(t, sim.SetReady(fresh, false))
	same(t, "not ready", observe(), `[["TASK_RUNNING","TASK_RUNNING"],[false],1]`)
	must(t, sim.SetReady(fresh, true))
	same(t, "ready", observe(), `[["TASK_KILLING","TASK_RUNNING"],[true],1]`)
	sim.Elect(sim.Leader())
	same(t, "after an election", observe(), `[["TASK_KILLING","TASK_RUNNING"],[],1]`)
	sim.RestoreResults()
	same(t, "restored", observe(), `[["TASK_KILLING","TASK_RUNNING"],[true],1]`)
	must(t, sim.EndGrace(old))
	must(t, sim.Settle(testContext(t)))
	same(t, "deployed", observe(), `[["TASK_RUNNING"],[],0]`)
}

func TestReportedAndRealHealthAreIndependent(t *testing.T) {
	sim := start(t, Options{}, App{ID: "/a", Instances: 1, HealthChecks: []HealthCheck{{Path: "/up"}}})
	task, events := sim.Tasks("/a")[0], subscribe(t, sim, "health_status_changed_event")
	url := "http://" + task.Addrs[0]
	must(t, sim.SetHealth(task.ID, false))
	events.sees("alive", "false")
	expect(t, 200, "GET", url+"/up", "")
	must(t, sim.SetHealth(task.ID, true))
	must(t, sim.FailHealthPath(task.ID, true))
	expect(t, 503, "GET", url+"/up", "")
	expect(t, 200, "GET", url+"/", "")
	must(t, sim.Unplug(task.ID))
	same(t, "refused and healthy", []any{refused(t, task.Addrs[0]), getApp(t, sim, "/a")["tasksHealthy"]}, `[true,1]`)
	must(t, sim.SetReachable(task.ID, false))
	same(t, "states", column(getApp(t, sim, "/a").list("tasks"), "state"), `["TASK_UNREACHABLE"]`)
}

func TestTasksCanHaveStartedLongAgo(t *testing.T) {
	began := time.Now()
	sim := start(t, Options{}, App{ID: "/a", Instances: 1, Behaviour: Behaviour{Age: time.Hour}})
	must(t, sim.Backdate(sim.Tasks("/a")[0].ID, time.Hour))
	at := getApp(t, sim, "/a").list("tasks")[0].text("startedAt")
	if at < stamp(began.Add(-2*time.Hour)) || at > stamp(time.Now().Add(-2*time.Hour)) {
		t.Errorf("startedAt = %s, want two hours ago", at)
	}
}

func fleet(apps int, listeners Listeners) []Definition {
	definitions := make([]Definition, apps)
	for i := range definitions {
		definitions[i] = App{
			ID: fmt.Sprint("/app", i), Instances: 3, HealthChecks: checked, Behaviour: Behaviour{Listeners: listeners},
			Labels: map[string]string{"HAPROXY_GROUP": "external"}, Env: map[string]string{"PADDING": strings.Repeat("x", 400)},
		}
	}
	return definitions
}

func TestLoadSendsNoEventsAndNeedsFewListeners(t *testing.T) {
	for listeners, want := range map[Listeners]string{NoListeners: `[300,true]`, SharedListeners: `[3,false]`} {
		sim := start(t, Options{})
		events := subscribe(t, sim)
		must(t, sim.Load(fleet(100, listeners)...))
		sim.Emit(1, "marker", nil)
		events.sees("eventType", "event_stream_attached", "marker")
		addrs := map[string]bool{}
		for _, id := range sim.IDs() {
			for _, task := range sim.Tasks(id) {
				addrs[task.Addrs[0]] = true
			}
		}
		same(t, "addresses and refusal", []any{len(addrs), refused(t, sim.Tasks("/app7")[2].Addrs[0])}, want)
	}
}

func TestTaskStagesUntilItIsStarted(t *testing.T) {
	sim := start(t, Options{}, App{ID: "/a"})
	must(t, sim.Deploy(App{ID: "/a", Instances: 1, Behaviour: Behaviour{ManualStart: true}}))
	same(t, "before", column(getApp(t, sim, "/a").list("tasks"), "state"), `["TASK_STAGING"]`)
	info, _ := sim.Info("/a")
	must(t, sim.StartTask(info.Tasks[0].ID))
	same(t, "after", column(getApp(t, sim, "/a").list("tasks"), "state"), `["TASK_RUNNING"]`)
}
