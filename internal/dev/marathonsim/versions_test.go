package marathonsim

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"testing"
)

func TestOldVersionsAreServedUntilNewerOnesPushThemOut(t *testing.T) {
	sim := start(t, Options{KeptVersions: 2}, App{ID: "/a/versions", Instances: 1, HealthChecks: checked}, Pod{ID: "/p", Instances: 1})
	const id = "/a/versions"
	url, first := sim.URL()+"/v2/apps"+id+"/versions", sim.Tasks(id)[0].Version
	must(t, sim.Scale(id, 2))
	same(t, "versions", expect(t, 200, "GET", url, "").object(t)["versions"], fmt.Sprintf("[%q,%q]", sim.Tasks(id)[1].Version, first))
	old := expect(t, 200, "GET", url+"/"+first, "").object(t)
	same(t, "old version", []any{old["instances"], old["version"] == first, old["tasks"], column(old.list("healthChecks"), "path")}, `[1,true,null,["/health"]]`)
	must(t, sim.Scale(id, 3))
	expect(t, 404, "GET", url+"/"+first, "")

	reference := expect(t, 200, "GET", sim.URL()+"/v2/pods/p::status", "").object(t).list("instances")[0].text("specReference")
	must(t, sim.Scale("/p", 2))
	same(t, "old pod", expect(t, 200, "GET", sim.URL()+reference, "").object(t).child("scaling")["instances"], `1`)
	same(t, "requests", sim.Requests(GetVersions), `4`)
}

func TestVersionBeforeARunningDeploymentIsSpared(t *testing.T) {
	sim := start(t, Options{KeptVersions: 1}, App{ID: "/a", Instances: 1})
	old := sim.Tasks("/a")[0]
	url := sim.URL() + "/v2/apps/a/versions/" + old.Version
	must(t, sim.Restart("/a"))
	expect(t, 200, "GET", url, "")
	must(t, sim.EndGrace(old.ID))
	must(t, sim.Settle(testContext(t)))
	expect(t, 404, "GET", url, "")
}

func TestTaskAnswersOnlyTheChecksOfItsOwnVersion(t *testing.T) {
	for name, c := range map[string]struct {
		before, after []HealthCheck
		port          int
		path          string
	}{
		"another path": {checked, []HealthCheck{{Path: "v2/health?deep"}}, 0, "/v2/health"},
		"another port": {checked, []HealthCheck{{Path: HealthPath, PortIndex: 1}}, 1, HealthPath},
		"first check":  {nil, checked, 0, HealthPath},
	} {
		t.Run(name, func(t *testing.T) {
			app := App{ID: "/a", Instances: 2, Ports: []Port{{}, {}}, HealthChecks: c.before}
			sim := start(t, Options{}, app)
			resume, err := sim.Stall("/a", 1)
			must(t, err)
			app.HealthChecks = c.after
			must(t, sim.Deploy(app))
			tasks := sim.Tasks("/a")
			same(t, "tasks", len(tasks), `2`)
			old, fresh := "http://"+tasks[0].Addrs[c.port], "http://"+tasks[1].Addrs[c.port]
			expect(t, 404, "GET", old+c.path, "")
			expect(t, 200, "GET", old+"/", "")
			expect(t, 200, "GET", fresh+c.path, "")
			must(t, resume())
			same(t, "the old task is replaced", sim.Tasks("/a")[0].ID == tasks[1].ID, `true`)
		})
	}
}

func TestColourAnswersOnlyItsOwnChecks(t *testing.T) {
	group := map[string]string{"HAPROXY_DEPLOYMENT_GROUP": "a"}
	sim := start(t, Options{}, App{ID: "/a-blue", Instances: 1, Labels: group}, App{ID: "/a-green", Labels: group, HealthChecks: checked}, App{ID: "/b", Instances: 1})
	expect(t, 404, "GET", "http://"+sim.Tasks("/a-blue")[0].Addrs[0]+HealthPath, "")
	expect(t, 200, "GET", "http://"+sim.Tasks("/b")[0].Addrs[0]+HealthPath, "")
}

func TestPortSpeaksTLSIfToldOrCheckedSo(t *testing.T) {
	sim := start(t, Options{}, App{
		ID: "/a", Instances: 1, Network: Bridge, Ports: []Port{{}, {Container: 8088}, {}},
		HealthChecks: []HealthCheck{{Protocol: "MESOS_HTTPS", Port: 8088}}, Behaviour: Behaviour{TLSPorts: []int{2}},
	})
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(sim.CAPEM())
	var secure []bool
	for _, addr := range sim.Tasks("/a")[0].Addrs {
		conn, err := tls.Dial("tcp", addr, &tls.Config{RootCAs: roots})
		if secure = append(secure, err == nil); err == nil {
			must(t, conn.Close())
		}
	}
	same(t, "TLS", secure, `[false,true,true]`)
}

func TestTaskCanWantHTTP11AndItsHost(t *testing.T) {
	sim := start(t, Options{}, App{ID: "/a", Instances: 1, Behaviour: Behaviour{RefuseHTTP10: true, Host: "a.test"}})
	for request, want := range map[string]int{"1.0\r\nHost: a.test": 426, "1.1\r\nHost: b.test": 421, "1.1\r\nHost: a.test:80": 200} {
		conn, err := net.Dial("tcp", sim.Tasks("/a")[0].Addrs[0])
		must(t, err)
		fmt.Fprintf(conn, "GET / HTTP/%s\r\n\r\n", request)
		resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
		must(t, err)
		same(t, request, resp.StatusCode, fmt.Sprint(want))
		must(t, resp.Body.Close())
		must(t, conn.Close())
	}
}

func TestEachCheckHasItsOwnResult(t *testing.T) {
	sim := start(t, Options{}, App{ID: "/a", Instances: 1, HealthChecks: []HealthCheck{{}, {Protocol: "TCP"}}, Behaviour: Behaviour{Health: ManualHealth}})
	id := sim.Tasks("/a")[0].ID
	observe := func() []any {
		app := getApp(t, sim, "/a")
		return []any{column(app.list("tasks")[0].list("healthCheckResults"), "alive"), app["tasksHealthy"], app["tasksUnhealthy"]}
	}
	must(t, sim.SetCheck(id, 1, true))
	same(t, "one has reported", observe(), `[[true],0,0]`)
	must(t, sim.SetCheck(id, 0, false))
	same(t, "one fails", observe(), `[[false,true],0,1]`)
	must(t, sim.SetCheck(id, 0, true))
	same(t, "both pass", observe(), `[[true,true],1,0]`)
}
