package marathonsim

import (
	"testing"
)

func deployments(t *testing.T, url string) []object {
	t.Helper()
	return response{body: `{"list":` + expect(t, 200, "GET", url+"/v2/deployments", "").body + `}`}.object(t).list("list")
}

func TestReadinessPassIsGoneWithItsStepWhileThePlanGoesOn(t *testing.T) {
	sim := start(t, Options{})
	must(t, sim.DeployGroup(
		App{ID: "/g/web", Instances: 1, Readiness: true, Dependencies: []string{"db"}},
		App{ID: "/g/db", Instances: 1, Readiness: true}))
	observe := func() []any {
		plan, db := deployments(t, sim.URL())[0], getApp(t, sim, "/g/db")
		return []any{plan["currentStep"], column(plan.list("currentActions"), "app"), column(db.list("readinessCheckResults"), "ready"), len(db.list("deployments")), len(sim.Tasks("/g/web"))}
	}
	db := sim.Tasks("/g/db")[0].ID
	must(t, sim.SetReady(db, false))
	same(t, "first step", observe(), `[1,["/g/db"],[false],1,0]`)
	expect(t, 409, "PUT", sim.URL()+"/v2/apps/g/web", `{"instances":2}`)
	must(t, sim.SetReady(db, true))
	same(t, "second step", observe(), `[2,["/g/web"],[],1,1]`)
	must(t, sim.SetReady(sim.Tasks("/g/web")[0].ID, true))
	same(t, "deployments", deployments(t, sim.URL()), `[]`)
}

func TestGroupIsWrittenAsAWhole(t *testing.T) {
	sim := start(t, Options{})
	url := sim.URL() + "/v2/groups"
	events := subscribe(t, sim, "api_post_event", "deployment_info")
	const tree = `{"id":"g","groups":[{"id":"front","dependencies":["back"],"apps":[{"id":"web","cmd":"x"}]},{"id":"back","apps":[{"id":"db","cmd":"x"}]}]}`
	expect(t, 201, "POST", url, tree)
	for _, id := range []string{"/g/back/db", "/g/front/web"} {
		same(t, "step", column(events.next().child("currentStep").list("actions"), "app"), `["`+id+`"]`)
	}
	expect(t, 409, "POST", url, tree)
	same(t, "apps", column(expect(t, 200, "GET", url+"/g/back", "").object(t).list("apps"), "id"), `["/g/back/db"]`)
	same(t, "groups", column(expect(t, 200, "GET", url, "").object(t).list("groups"), "id"), `["/g"]`)
	expect(t, 422, "PUT", url+"/g", `{"apps":[{"id":"a","cmd":"x","dependencies":["a"]}]}`)
	expect(t, 200, "PUT", url+"/g", `{"apps":[{"id":"a","cmd":"x"}]}`)
	same(t, "ids", sim.IDs(), `["/g/a"]`)
	expect(t, 200, "DELETE", url+"/g?force=true", "")
	expect(t, 404, "GET", url+"/g", "")
}
