package marathonsim

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

func TestFollowerProxiesCallsAndRedirectsStreams(t *testing.T) {
	sim := start(t, Options{BasePath: "service/marathon/"}, App{ID: "/a"})
	origin := "http://" + sim.Leader().addr.String()
	follower, err := sim.AddNode("127.0.0.2")
	must(t, err)
	expect(t, 200, "GET", "http://"+follower.addr.String()+"/service/marathon/v2/apps/a", "")
	expect(t, 404, "GET", origin+"/v2/apps/a", "")
	same(t, "leader", expect(t, 200, "GET", follower.URL()+"/v2/leader", "").object(t)["leader"], fmt.Sprintf("%q", sim.Leader().addr))
	location := expect(t, 302, "GET", follower.URL()+"/v2/events?event_type=x", "").header.Get("Location")
	same(t, "location", location, `"`+origin+`/v2/events?event_type=x"`)
	expect(t, 405, "GET", location, "") // the stream is there, and wants its Accept header
	same(t, "requests", []int{follower.Requests(Events), sim.Requests(Events), sim.Requests(Fetches | Events)}, `[1,2,3]`)
}

func TestNodesStopStartAndLoseTheirLeader(t *testing.T) {
	sim := start(t, Options{})
	leader := sim.Leader()
	follower, err := sim.AddNode("")
	must(t, err)
	follower.SetLeaderless(true)
	expect(t, 502, "GET", follower.URL()+"/v2/apps", "")
	follower.SetLeaderless(false)

	subscribe(t, sim)
	leader.Stop()
	same(t, "refused and streams", []any{refused(t, leader.addr.String()), sim.Streams()}, `[true,0]`)
	expect(t, 502, "GET", follower.URL()+"/v2/apps", "")
	must(t, leader.Start())
	expect(t, 200, "GET", follower.URL()+"/v2/apps", "")
	same(t, "ping", expect(t, 200, "GET", leader.URL()+"/ping", "").body, `"pong"`)
}

func TestElectionClosesStreamsAndEmptiesHealth(t *testing.T) {
	sim := start(t, Options{}, App{ID: "/a", Instances: 1, HealthChecks: checked})
	next, err := sim.AddNode("")
	must(t, err)
	events := subscribe(t, sim, "none")
	results := func() object { return getApp(t, sim, "/a").list("tasks")[0] }
	same(t, "before", column(results().list("healthCheckResults"), "alive"), `[true]`)
	sim.Elect(next)
	_, err = io.ReadAll(events)
	must(t, err)
	expect(t, 302, "GET", sim.URL()+"/v2/events", "")
	same(t, "after", results()["healthCheckResults"], `[]`)
	sim.RestoreResults()
	same(t, "restored", column(results().list("healthCheckResults"), "alive"), `[true]`)
}

func TestBasicAuthCoversTheStream(t *testing.T) {
	sim := start(t, Options{User: "u", Password: "p"})
	expect(t, 401, "GET", sim.URL()+"/v2/events", "")
	expect(t, 401, "GET", sim.URL()+"/v2/apps", "", "Authorization", "Basic dTpx")
	expect(t, 200, "GET", sim.URL()+"/v2/apps", "", "Authorization", "Basic dTpw")
}

func TestDCOSTokenLastsUntilRevoked(t *testing.T) {
	sim := start(t, Options{DCOS: true})
	credential := response{body: string(sim.DCOSCredential())}.object(t)
	key, err := jwt.ParseRSAPrivateKeyFromPEM([]byte(credential.text("private_key")))
	must(t, err)
	login := func(status int, life time.Duration) response {
		signed, err := jwt.NewWithClaims(jwt.SigningMethodRS256, jwt.MapClaims{"uid": credential["uid"], "exp": time.Now().Add(life).Unix()}).SignedString(key)
		must(t, err)
		return expect(t, status, "POST", credential.text("login_endpoint"), string(encode(object{"uid": credential["uid"], "token": signed})))
	}
	login(401, -time.Hour)
	token := "token=" + login(200, time.Hour).object(t).text("token")
	expect(t, 401, "GET", sim.URL()+"/v2/apps", "")
	expect(t, 200, "GET", sim.URL()+"/v2/apps", "", "Authorization", token)
	sim.RevokeTokens()
	expect(t, 401, "GET", sim.URL()+"/v2/apps", "", "Authorization", token)
	same(t, "logins", sim.Requests(Login), `2`)
}

func TestEveryNodeHasACertificateFromTheCA(t *testing.T) {
	sim := start(t, Options{TLS: true})
	follower, err := sim.AddNode("127.0.0.3")
	must(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(sim.CAPEM())
	client := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
	for _, url := range []string{sim.URL(), follower.URL()} {
		resp, err := client.Get(url + "/ping")
		must(t, err)
		must(t, resp.Body.Close())
		same(t, "status and TLS", []any{resp.StatusCode, resp.TLS != nil}, `[200,true]`)
	}
}
