package marathonapi

import (
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func serveTLS(t *testing.T, handler http.HandlerFunc) *httptest.Server {
	t.Helper()
	s := httptest.NewUnstartedServer(handler)
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	s.StartTLS()
	t.Cleanup(s.Close)
	return s
}

func writeFile(t *testing.T, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "ca.pem")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestCertificateIsVerified(t *testing.T) {
	s := serveTLS(t, answer(200, `"ok"`))
	hosts := []string{s.URL}
	_, err := get(t.Context(), newClient(t, Options{Hosts: hosts}))
	wantError(t, err, "--marathon-ca-cert", "--marathon-insecure")

	ca := writeFile(t, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.Certificate().Raw}))
	mustGet(t, newClient(t, Options{Hosts: hosts, CACert: ca}), "ok")
	mustGet(t, newClient(t, Options{Hosts: hosts, Insecure: true}), "ok")

	_, err = New(Options{Hosts: hosts, CACert: writeFile(t, []byte("text"))})
	wantError(t, err, "--marathon-ca-cert", "no PEM certificate")
}

func TestCredentialsFollowToTheLeaderAndNoFurther(t *testing.T) {
	leader := serve(t, echoAuthorization)
	// Under another name, for which net/http would drop the header.
	follower := serve(t, redirectTo(strings.Replace(leader.URL, "127.0.0.1", "localhost", 1)))
	mustGet(t, newClient(t, Options{Hosts: []string{follower.URL}, User: "bob", Password: "x"}), "Basic Ym9iOng=")

	twoAway := serve(t, redirectTo(follower.URL))
	mustGet(t, newClient(t, Options{Hosts: []string{twoAway.URL}, User: "bob", Password: "x"}), "")
}

func TestLeaderNamedWithHTTPIsAskedOverOurSchemeAndPort(t *testing.T) {
	plain := serve(t, echoAuthorization)
	// One listener is both nodes: the follower by its address, and the leader by name.
	nodes := serveTLS(t, func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.Host, "localhost:") {
			echoAuthorization(w, r)
		} else {
			redirectTo(strings.Replace(plain.URL, "127.0.0.1", "localhost", 1))(w, r)
		}
	})
	mustGet(t, newClient(t, Options{Hosts: []string{nodes.URL}, User: "bob", Password: "x", Insecure: true}), "Basic Ym9iOng=")
	if plain.calls.Load() != 0 {
		t.Error("a request was sent in the clear")
	}
}

func TestRedirectFromHTTPSToHTTPOnOneMachineIsRefused(t *testing.T) {
	leader := serve(t, echoAuthorization)
	follower := serveTLS(t, redirectTo(leader.URL))
	_, err := get(t.Context(), newClient(t, Options{Hosts: []string{follower.URL}, User: "bob", Insecure: true}))
	wantError(t, err, "from https to http")
	if leader.calls.Load() != 0 {
		t.Error("the redirect was followed")
	}
}

func TestRedirectLoopEnds(t *testing.T) {
	_, err := get(t.Context(), newClient(t, Options{Hosts: []string{serve(t, redirectTo("/again")).URL}}))
	wantError(t, err, "more than 5 redirects")
}
