package marathonsim

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestWithoutTaskKillingADyingTaskReadsAsRunning(t *testing.T) {
	sim := start(t, Options{NoTaskKilling: true, ListEndedTasks: true}, App{ID: "/a", Instances: 1})
	task, events := sim.Tasks("/a")[0], subscribe(t, sim, "status_update_event")
	must(t, sim.KillAndScale(task.ID))
	same(t, "states", column(getApp(t, sim, "/a").list("tasks"), "state"), `["TASK_RUNNING"]`)
	must(t, sim.EndGrace(task.ID))
	events.sees("taskStatus", "TASK_KILLED")
	ended := getApp(t, sim, "/a").list("tasks")[0]
	same(t, "the ended task", []any{ended["state"], ended["ports"], ended["version"]}, `["TASK_KILLED",[],null]`)
}

func TestAppsAreListedInNoUsefulOrder(t *testing.T) {
	sim := start(t, Options{}, fleet(10, NoListeners)...)
	apps := expect(t, 200, "GET", sim.URL()+"/v2/apps", "").object(t).list("apps")
	same(t, "sorted", slices.IsSortedFunc(apps, func(a, b object) int { return strings.Compare(a.text("id"), b.text("id")) }), `false`)
}

func TestPortOfAnEndedTaskGoesToAnotherApp(t *testing.T) {
	sim := start(t, Options{ReusePorts: true}, App{ID: "/a", Instances: 1, Behaviour: Behaviour{Agents: []string{"127.0.0.77"}}})
	dead := sim.Tasks("/a")[0]
	must(t, sim.KillAndScale(dead.ID))
	must(t, sim.Crash(dead.ID))
	must(t, sim.Deploy(App{ID: "/b", Instances: 1, Behaviour: Behaviour{Agents: []string{"127.0.0.77"}}}))
	same(t, "app", getEcho(t, "http://"+dead.Addrs[0]).AppID, `"/b"`)
}

func TestListIsSlowToStart(t *testing.T) {
	const delay = 50 * time.Millisecond
	sim, began := start(t, Options{ListDelay: delay}), time.Now()
	expect(t, 200, "GET", sim.URL()+"/v2/apps", "")
	same(t, "delayed", time.Since(began) >= delay, `true`)
}

func TestFollowerRedirectsAnHTTPSClientToHTTP(t *testing.T) {
	for disableHTTP, scheme := range map[bool]string{false: "http", true: "https"} {
		sim := start(t, Options{TLS: true, DisableHTTP: disableHTTP})
		follower, err := sim.AddNode("127.0.0.2")
		must(t, err)
		req, err := http.NewRequestWithContext(testContext(t), http.MethodGet, follower.URL()+"/v2/events", nil)
		must(t, err)
		resp, err := (&http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}).RoundTrip(req)
		must(t, err)
		must(t, resp.Body.Close())
		location, err := resp.Location()
		must(t, err)
		same(t, "scheme", location.Scheme, `"`+scheme+`"`)
		if !disableHTTP {
			expect(t, 405, "GET", location.String(), "", "Authorization", "Basic dTpw")
			same(t, "credentials in the clear", sim.CredentialsInClear(), `1`)
		}
	}
}

func TestStaleNodeListsATaskThatHasEnded(t *testing.T) {
	sim := start(t, Options{}, App{ID: "/a", Instances: 1})
	follower, err := sim.AddNode("")
	must(t, err)
	catchUp := follower.GoStale()
	must(t, sim.Delete("/a"))
	must(t, sim.Crash(expect(t, 200, "GET", follower.URL()+"/v2/tasks", "").object(t).list("tasks")[0].text("id")))
	same(t, "states", column(expect(t, 200, "GET", follower.URL()+"/v2/apps/a", "").object(t).child("app").list("tasks"), "state"), `["TASK_RUNNING"]`)
	catchUp()
	expect(t, 404, "GET", follower.URL()+"/v2/apps/a", "")
}

func TestTooManyDeploymentsForbidWrites(t *testing.T) {
	sim := start(t, Options{MaxDeployments: 1}, App{ID: "/a"}, App{ID: "/stuck", Instances: 1, Readiness: true})
	expect(t, 403, "PUT", sim.URL()+"/v2/apps/a", `{"instances":1}`)
	expect(t, 403, "DELETE", sim.URL()+"/v2/apps/a", "")
	expect(t, 202, "DELETE", sim.URL()+"/v2/deployments/"+deployments(t, sim.URL())[0].text("id")+"?force=true", "")
	expect(t, 200, "PUT", sim.URL()+"/v2/apps/a", `{"instances":1}`)
}

func TestQueuedKillOutlivesItsClientAndARepeatSubtractsAgain(t *testing.T) {
	sim := start(t, Options{}, App{ID: "/a", Instances: 3})
	gate := sim.QueueWrites()
	for n := range 2 {
		ctx, leave := context.WithCancel(t.Context())
		go func() {
			_ = gate.Wait(testContext(t), n+1)
			leave()
		}()
		_, err := try(ctx, "POST", sim.URL()+"/v2/tasks/delete?scale=true", fmt.Sprintf(`{"ids":[%q]}`, sim.Tasks("/a")[0].ID))
		same(t, "the client left", errors.Is(err, context.Canceled), `true`)
	}
	same(t, "instances while queued", getApp(t, sim, "/a")["instances"], `3`)
	gate.Release()
	expect(t, 201, "PUT", sim.URL()+"/v2/apps/behind", `{"cmd":"x"}`)
	same(t, "instances and tasks", []any{getApp(t, sim, "/a")["instances"], len(sim.Tasks("/a"))}, `[1,1]`)
}

func TestPodInstanceKeepsItsIDUnlessMarathonIsOld(t *testing.T) {
	for _, old := range []bool{false, true} {
		sim := start(t, Options{OldHabits: old}, Pod{ID: "/p", Instances: 1})
		container := func() string {
			return expect(t, 200, "GET", sim.URL()+"/v2/pods/p::status", "").object(t).list("instances")[0].list("containers")[0].text("containerId")
		}
		id, first := sim.Tasks("/p")[0].ID, container()
		must(t, sim.Crash(id))
		same(t, "same id and container after a crash", []bool{sim.Tasks("/p")[0].ID == id, container() == first}, fmt.Sprintf("[%t,false]", !old))
		id = sim.Tasks("/p")[0].ID
		must(t, sim.Kill(id))
		must(t, sim.EndGrace(id))
		must(t, sim.Settle(testContext(t)))
		same(t, "same id after a kill", sim.Tasks("/p")[0].ID == id, fmt.Sprint(!old))
	}
}

func TestOldMarathonAnnouncesADeletionLateAndPlansInFull(t *testing.T) {
	app := App{ID: "/a", Instances: 1}
	sim := start(t, Options{OldHabits: true}, app, App{ID: "/b"})
	task := sim.Tasks("/a")[0]
	must(t, sim.Delete("/a"))
	plans, deletions := subscribe(t, sim, "deployment_info"), subscribe(t, sim, "app_terminated_event")
	must(t, sim.Deploy(app))
	plan := plans.next().child("plan")
	same(t, "apps in the plan", []int{len(plan.child("original").list("apps")), len(plan.child("target").list("apps"))}, `[1,2]`)
	must(t, sim.EndGrace(task.ID))
	deletions.sees("appId", "/a")
}

func TestOldFollowerSendsNoHeadersBeforeTheFirstEvent(t *testing.T) {
	sim := start(t, Options{OldHabits: true, Heartbeat: time.Hour})
	follower, err := sim.AddNode("")
	must(t, err)
	open := func(ctx context.Context, eventType string) error {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, follower.URL()+"/v2/events?event_type="+eventType, nil)
		must(t, err)
		req.Header.Set("Accept", "text/event-stream")
		resp, err := http.DefaultTransport.RoundTrip(req)
		if err == nil {
			same(t, "status", resp.StatusCode, `200`)
			err = resp.Body.Close()
		}
		return err
	}
	must(t, open(testContext(t), "event_stream_attached"))
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	same(t, "timed out", errors.Is(open(ctx, "none"), context.DeadlineExceeded), `true`)
}
