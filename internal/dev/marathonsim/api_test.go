package marathonsim

import (
	"compress/gzip"
	"fmt"
	"io"
	"strings"
	"testing"
)

func TestPostFillsDefaultsAndKeepsUnknownFields(t *testing.T) {
	sim := start(t, Options{})
	const def = `{"id":"shop/api","cmd":"x","future":{"n":12345678901234567890},"healthChecks":[{"extra":1}]}`
	posted := expect(t, 201, "POST", sim.URL()+"/v2/apps", def)
	same(t, "port in the reply", column(posted.object(t).list("portDefinitions"), "port"), `[0]`)
	if posted.object(t).has("versionInfo") || posted.header.Get("Marathon-Deployment-Id") == "" {
		t.Errorf("want a deployment id and no versionInfo: %+v", posted)
	}
	app := getApp(t, sim, "/shop/api")
	same(t, "future", app["future"], `{"n":12345678901234567890}`)
	same(t, "ports", app["portDefinitions"], `[{"name":"default","port":10000,"protocol":"tcp"}]`)
	same(t, "checks", app["healthChecks"], `[{"delaySeconds":15,"extra":1,"gracePeriodSeconds":300,"intervalSeconds":60,"maxConsecutiveFailures":3,"portIndex":0,"protocol":"HTTP","timeoutSeconds":20}]`)
	same(t, "counts", []any{app["instances"], app["tasksRunning"], app["tasksHealthy"], app["deployments"]}, `[1,1,1,[]]`)
	if expect(t, 409, "POST", sim.URL()+"/v2/apps", def).object(t).has("deployments") {
		t.Error("the 409 for an id that exists names deployments")
	}
}

func TestBadWritesAreRefusedWithTheCause(t *testing.T) {
	sim := start(t, Options{}, App{ID: "/a"})
	for _, c := range []struct {
		status                   int
		method, path, body, want string
	}{
		{400, "POST", "/v2/apps", `{"id":`, "Invalid JSON"},
		{400, "POST", "/v2/apps", `null`, "want an object"},
		{400, "POST", "/v2/apps", `{"id":"/b","cmd":"x","labels":{"A":1}}`, "Labels"},
		{422, "POST", "/v2/apps", `{"id":"/B b","cmd":"x"}`, "lowercase"},
		{422, "POST", "/v2/apps", `{"id":"/b"}`, "cmd"},
		{422, "POST", "/v2/apps", `{"id":"/b","cmd":"x","networks":[{"mode":"air"}]}`, "mode"},
		{422, "POST", "/v2/apps", `{"id":"/b","cmd":"x","healthChecks":[{"portIndex":1}]}`, "port indices"},
		{422, "POST", "/v2/apps", `{"id":"/b","cmd":"x","env":{"SIM_AGENTS":"a=b"}}`, "loopback"},
		{422, "POST", "/v2/pods", `{"id":"/b","cmd":"x"}`, "containers"},
		{422, "PUT", "/v2/apps/a", `{"instances":-1}`, "instances"},
		{422, "PUT", "/v2/apps/a", `{"version":"x","instances":1}`, "version"},
		{404, "PATCH", "/v2/apps/b", `{"cmd":"x"}`, "does not exist"},
		{404, "DELETE", "/v2/apps/b", ``, "does not exist"},
		{400, "POST", "/v2/tasks/delete?scale=true", `{"ids":["nonsense"]}`, "task id"},
	} {
		if body := expect(t, c.status, c.method, sim.URL()+c.path, c.body).body; !strings.Contains(body, c.want) {
			t.Errorf("%s gave %s, want %q in it", c.body, body, c.want)
		}
	}
	expect(t, 415, "PUT", sim.URL()+"/v2/apps/a", `{}`, "Content-Type", "text/plain")
	same(t, "ids", sim.IDs(), `["/a"]`)
}

func TestPutIsPartialAndStampsVersions(t *testing.T) {
	def := App{ID: "/a", Instances: 1, Labels: map[string]string{"A": "1"}}
	sim := start(t, Options{})
	url := sim.URL() + "/v2/apps//a"
	expect(t, 201, "PUT", url, string(def.JSON()))
	first := getApp(t, sim, "/a").text("version")
	expect(t, 200, "PUT", url, string(def.JSON()))
	same(t, "version after no change", getApp(t, sim, "/a")["version"], `"`+first+`"`)

	scaled := expect(t, 200, "PUT", url, `{"instances":2}`).object(t).text("version")
	app := getApp(t, sim, "/a")
	same(t, "versionInfo", app["versionInfo"], fmt.Sprintf(`{"lastConfigChangeAt":%q,"lastScalingAt":%q}`, first, scaled))
	same(t, "task versions", column(app.list("tasks"), "version"), fmt.Sprintf(`[%q,%q]`, first, scaled))
	same(t, "labels", app["labels"], `{"A":"1"}`)

	expect(t, 200, "PUT", url+"?partialUpdate=false", `{"cmd":"y"}`)
	same(t, "labels after a replacement", getApp(t, sim, "/a")["labels"], `{}`)
	expect(t, 200, "PUT", url+"?force=true", `{"version":"`+first+`"}`)
	same(t, "labels after a rollback", getApp(t, sim, "/a")["labels"], `{"A":"1"}`)
}

func TestAppUnderDeploymentIsLockedUnlessForced(t *testing.T) {
	stuck := App{ID: "/a", Instances: 1, HealthChecks: checked, Behaviour: Behaviour{Health: NeverHealthy}}
	sim := start(t, Options{})
	url := sim.URL() + "/v2/apps/a"
	id := expect(t, 201, "POST", sim.URL()+"/v2/apps", string(stuck.JSON())).header.Get("Marathon-Deployment-Id")
	expect(t, 503, "GET", "http://"+sim.Tasks("/a")[0].Addrs[0]+HealthPath, "")
	same(t, "unhealthy", getApp(t, sim, "/a")["tasksUnhealthy"], `1`)
	if list := expect(t, 200, "GET", sim.URL()+"/v2/deployments", "").body; !strings.Contains(list, id) || !strings.Contains(list, `"affectedApps":["/a"]`) {
		t.Errorf("deployments = %s", list)
	}
	same(t, "lock", expect(t, 409, "PUT", url, `{"instances":2}`).object(t)["deployments"], `[{"id":"`+id+`"}]`)
	expect(t, 200, "PUT", url, `{"instances":1}`)
	expect(t, 409, "DELETE", url+"?force=false", "")

	events := subscribe(t, sim, "deployment_failed")
	id2 := expect(t, 200, "PUT", url+"?force=true", `{"instances":2}`).object(t).text("deploymentId")
	expect(t, 200, "DELETE", sim.URL()+"/v2/deployments/"+id2, "")
	events.sees("id", id, id2)
	same(t, "instances after the rollback", getApp(t, sim, "/a")["instances"], `1`)
}

func TestKillAndScaleSubtractsEachTaskOnce(t *testing.T) {
	sim := start(t, Options{}, App{ID: "/a", Instances: 3})
	victim := sim.Tasks("/a")[1].ID
	url, body := sim.URL()+"/v2/tasks/delete?scale=true", fmt.Sprintf(`{"ids":[%q,%[1]q,"gone.%s"]}`, victim, uuid())
	expect(t, 200, "POST", url, body)
	same(t, "states", column(getApp(t, sim, "/a").list("tasks"), "state"), `["TASK_RUNNING","TASK_KILLING","TASK_RUNNING"]`)
	expect(t, 409, "POST", url, body)
	must(t, sim.EndGrace(victim))
	must(t, sim.Settle(testContext(t)))
	expect(t, 200, "POST", url, body)
	app := getApp(t, sim, "/a")
	same(t, "instances and tasks", []any{app["instances"], app["tasksRunning"]}, `[2,2]`)
}

func TestDeletedAppLeavesBeforeItsTasksDie(t *testing.T) {
	sim := start(t, Options{}, App{ID: "/a", Instances: 1})
	task := sim.Tasks("/a")[0]
	events := subscribe(t, sim, "api_post_event", "group_change_success", "app_terminated_event")
	expect(t, 200, "DELETE", sim.URL()+"/v2/apps/a", "")
	same(t, "apps", expect(t, 200, "GET", sim.URL()+"/v2/apps", "").object(t), `{"apps":[]}`)
	getEcho(t, "http://"+task.Addrs[0])
	must(t, sim.EndGrace(task.ID))
	events.sees("eventType", "group_change_success", "app_terminated_event")
}

func TestListEmbedsAndCompressesOnlyOnRequest(t *testing.T) {
	sim := start(t, Options{}, App{ID: "/b", Instances: 1}, App{ID: "/a"}, Pod{ID: "/p"})
	bare := expect(t, 200, "GET", sim.URL()+"/v2/apps?embed=nonsense", "")
	same(t, "ids", column(bare.object(t).list("apps"), "id"), `["/a","/b"]`)
	same(t, "tasks", column(bare.object(t).list("apps"), "tasks"), `[null,null]`)
	full := expect(t, 200, "GET", sim.URL()+"/v2/apps?embed=apps.tasks&embed=apps.readiness", "").object(t).list("apps")
	same(t, "embedded", []any{full[0]["tasks"], full[0]["readinessCheckResults"], len(full[1].list("tasks"))}, `[[],[],1]`)

	zipped, err := gzip.NewReader(strings.NewReader(expect(t, 200, "GET", sim.URL()+"/v2/apps", "", "Accept-Encoding", "gzip").body))
	must(t, err)
	if plain, err := io.ReadAll(zipped); err != nil || string(plain) != bare.body {
		t.Errorf("unzipped list = %s, %v", plain, err)
	}
	same(t, "without gzip", expect(t, 200, "GET", start(t, Options{NoGzip: true}).URL()+"/v2/apps", "", "Accept-Encoding", "gzip").object(t), `{"apps":[]}`)
}

func TestEachNetworkModeHasBothShapes(t *testing.T) {
	const mapping = `"containerPort":8080,%s"labels":{},"name":"port0","protocol":"tcp","servicePort":10000`
	bridged, mapped := "[{"+fmt.Sprintf(mapping, `"hostPort":0,`)+"}]", "[{"+fmt.Sprintf(mapping, "")+"}]"
	for _, c := range []struct {
		mode           Network
		modern, legacy string
	}{
		{Host, `[["host"],null,[10000]]`, `[null,null,[10000],null]`},
		{Bridge, `[["container/bridge"],` + bridged + `,[]]`, `["BRIDGE",` + bridged + `,[10000],null]`},
		{Container, `[["container"],` + mapped + `,[]]`, `["USER",` + mapped + `,null,[]]`},
		{Discovery, `[["container"],` + mapped + `,[]]`, `[null,null,null,[{"name":"port0","number":8080,"protocol":"tcp"}]]`},
	} {
		t.Run(string(c.mode), func(t *testing.T) {
			def := App{ID: "/a", Instances: 1, Network: c.mode}
			modern, legacy := start(t, Options{}, def), start(t, Options{Legacy: true}, def)
			app := getApp(t, modern, "/a")
			same(t, "1.5 shape", []any{column(app.list("networks"), "mode"), app.child("container")["portMappings"], column(app.list("portDefinitions"), "port")}, c.modern)
			app = getApp(t, legacy, "/a")
			docker := app.child("container").child("docker")
			same(t, "1.4 shape", []any{docker["network"], docker["portMappings"], app["ports"], app.child("ipAddress").child("discovery")["ports"]}, c.legacy)
			if _, found := app.list("tasks")[0]["healthCheckResults"]; found || app.has("networks") {
				t.Errorf("the 1.4 shape has later fields: %s", encode(app))
			}
			for _, sim := range []*Sim{modern, legacy} {
				expect(t, 200, "PUT", sim.URL()+"/v2/apps/a", `{"instances":2}`)
				same(t, "states after scaling", column(getApp(t, sim, "/a").list("tasks"), "state"), `["TASK_RUNNING","TASK_RUNNING"]`)
				getEcho(t, "http://"+sim.Tasks("/a")[1].Addrs[0])
			}
		})
	}
}

func TestServicePortsAreStableAndSkipThoseInUse(t *testing.T) {
	ports := func(sim *Sim, id string) []int {
		info, _ := sim.Info(id)
		return info.ServicePorts
	}
	sim := start(t, Options{}, App{ID: "/a", Ports: []Port{{}, {Service: 10000}}}, App{ID: "/b", Ports: []Port{{Service: 10000}, {}}})
	must(t, sim.Deploy(App{ID: "/a", Ports: []Port{{}, {}, {}}}))
	same(t, "ports", [][]int{ports(sim, "/a"), ports(sim, "/b")}, `[[10001,10000,10003],[10000,10002]]`)
	same(t, "picked port", ports(start(t, Options{ServicePort: func() int { return 4242 }}, App{ID: "/a"}), "/a"), `[4242]`)
}

func TestPodStatusFollowsItsInstances(t *testing.T) {
	sim := start(t, Options{})
	events := subscribe(t, sim, "pod_created_event", "pod_deleted_event", "health_status_changed_event", "instance_health_changed_event")
	pod := Pod{ID: "/p", Instances: 1, Ports: []Port{{}, {}}, HealthChecks: checked, Behaviour: Behaviour{Health: ManualHealth}}
	expect(t, 201, "POST", sim.URL()+"/v2/pods", string(pod.JSON()))
	expect(t, 409, "POST", sim.URL()+"/v2/pods", string(pod.JSON()))
	instance := func() object {
		body := expect(t, 200, "GET", sim.URL()+"/v2/pods/::status", "").body
		return response{body: `{"pods":` + body + `}`}.object(t).list("pods")[0].list("instances")[0]
	}
	same(t, "status", instance()["status"], `"DEGRADED"`)
	same(t, "conditions", instance().list("containers")[0]["conditions"], `[{"name":"healthy","reason":"health-unreported-by-mesos","value":"false"}]`)
	must(t, sim.SetHealth(instance().text("id"), true))
	same(t, "status", instance()["status"], `"STABLE"`)
	port := instance().list("containers")[1].list("endpoints")[0].number("allocatedHostPort")
	same(t, "port index", getEcho(t, fmt.Sprintf("http://%s:%d", instance().text("agentHostname"), port)).PortIndex, `1`)
	expect(t, 202, "DELETE", sim.URL()+"/v2/pods/p", "")
	events.sees("eventType", "pod_created_event", "instance_health_changed_event", "pod_deleted_event")
	expect(t, 404, "GET", sim.URL()+"/v2/pods/p::status", "")
}
