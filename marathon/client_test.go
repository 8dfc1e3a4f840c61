package marathon

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"testing"
)

func serve(t *testing.T, handler http.HandlerFunc) string {
	t.Helper()
	s := httptest.NewServer(handler)
	t.Cleanup(s.Close)
	return s.URL
}

func answer(code int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(code)
		_, _ = io.WriteString(w, body)
	}
}

// answerAt answers one URI, and is a proxy that knows no other.
func answerAt(uri, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.RequestURI != uri {
			http.NotFound(w, r)
			return
		}
		_, _ = io.WriteString(w, body)
	}
}

func newClient(t *testing.T, opts Options) *Client {
	t.Helper()
	c, err := NewClient(opts)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestAppsOfAFailedHostAreDiscarded(t *testing.T) {
	cut := serve(t, answer(200, `{"apps":[{"id":"/partial"},`))
	good := serve(t, answerAt("/v2/apps?embed=apps.tasks&embed=apps.readiness", `{"apps":[{"id":"/b"},{"id":"/a"}]}`))
	c := newClient(t, Options{Hosts: []string{cut, good}})
	apps, err := c.Apps(t.Context())
	wantEqual(t, err, nil)
	wantEqual(t, apps, []App{{ID: "/b"}, {ID: "/a"}})
	wantEqual(t, c.Host(), good)

	apps, err = newClient(t, Options{Hosts: []string{cut}}).Apps(t.Context())
	wantError(t, err, "fetch apps from "+cut+": read the reply: cut short")
	wantEqual(t, apps, nil)
}

func TestAppIDIsEscaped(t *testing.T) {
	host := serve(t, answerAt("/v2/apps/g/a%3Fb%20c?embed=app.tasks&embed=app.readiness", `{"app":{"id":"/g/a?b c"}}`))
	c := newClient(t, Options{Hosts: []string{host}})
	app, err := c.App(t.Context(), "/g/a?b c")
	wantEqual(t, err, nil)
	wantEqual(t, app, App{ID: "/g/a?b c"})
	for _, id := range []string{"", "/", "/../info", "/g/*"} {
		_, err := c.App(t.Context(), id)
		wantError(t, err, "not an app id")
	}
}

func TestOnlyMarathonsOwn404MeansNotFound(t *testing.T) {
	proxy, empty := serve(t, http.NotFound), serve(t, answer(200, `{"app":null}`))
	own := serve(t, answer(404, `{"message":"App '/a' does not exist"}`))
	c := newClient(t, Options{Hosts: []string{proxy, own, empty}})
	if _, err := c.App(t.Context(), "/a"); !errors.Is(err, ErrNotFound) || c.Host() != own {
		t.Errorf("got %v from %s", err, c.Host())
	}
	if _, err := newClient(t, Options{Hosts: []string{proxy, empty}}).App(t.Context(), "/a"); err == nil || errors.Is(err, ErrNotFound) {
		t.Errorf("got %v, want an ordinary error", err)
	}
}

func TestMissingOrRefusedPodsKeepTheHost(t *testing.T) {
	other := serve(t, answerAt("/v2/pods/::status", "["+shopPod+"]"))
	for code, refused := range map[int]bool{401: true, 403: true, 404: true, 405: true, 500: false, 200: false} {
		first := serve(t, answer(code, "null"))
		c := newClient(t, Options{Hosts: []string{first, other}})
		pods, err := c.Pods(t.Context())
		if errors.Is(err, ErrNoPods) != refused || (c.Host() == first) != refused || (len(pods) == 0) != refused {
			t.Errorf("%d: got %d pods and %v from %s", code, len(pods), err, c.Host())
		}
	}
	_, err := newClient(t, Options{Hosts: []string{serve(t, answer(503, ""))}}).Pods(t.Context())
	if err == nil || errors.Is(err, ErrNoPods) {
		t.Errorf("got %v, want an ordinary error", err)
	}
}

func TestPodsLogInAgainForAnExpiredTokenButNotForEachRefusal(t *testing.T) {
	key, err := rsa.GenerateKey(rand.Reader, 1024)
	if err != nil {
		t.Fatal(err)
	}
	var logins, valid atomic.Int64
	login := serve(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintf(w, `{"token":"%d"}`, logins.Add(1)) })
	host := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != fmt.Sprint("token=", valid.Load()) {
			w.WriteHeader(http.StatusUnauthorized)
		}
		_, _ = io.WriteString(w, "[]")
	})
	keyPEM := pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})
	c := newClient(t, Options{
		Hosts:          []string{host},
		DCOSCredential: fmt.Sprintf(`{"uid":"lb","private_key":%q,"login_endpoint":%q}`, keyPEM, login),
	})
	for i, step := range []struct {
		valid, logins int64
		want          error
	}{{1, 1, nil}, {2, 2, nil}, {0, 3, ErrNoPods}, {0, 3, ErrNoPods}, {3, 3, nil}, {4, 4, nil}} {
		valid.Store(step.valid)
		if _, err := c.Pods(t.Context()); !errors.Is(err, step.want) || logins.Load() != step.logins {
			t.Errorf("step %d: got %v after %d logins", i, err, logins.Load())
		}
	}
}

func TestFollowFindsTheLeaderPastAHostThatIsNoStream(t *testing.T) {
	leader := serve(t, func(w http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		query := r.URL.Query()
		if user+":"+password != "ann:pw" || r.URL.Path != "/v2/events" || r.Header.Get("Accept") != "text/event-stream" ||
			query.Get("plan-format") != "light" || !slices.Contains(query["event_type"], "group_change_success") ||
			!slices.Contains(query["event_type"], "event_stream_attached") {
			t.Errorf("got %s with %v", r.URL, r.Header)
		}
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = io.WriteString(w, frame("group_change_success", "{}"))
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	})
	follower := serve(t, func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, leader+r.RequestURI, http.StatusFound)
	})
	c := newClient(t, Options{Hosts: []string{serve(t, answer(200, "<html>")), follower}, User: "ann", Password: "pw"})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var events []Event
	c.Follow(ctx, func(e Event) {
		if events = append(events, e); len(events) == 3 {
			cancel()
		}
	})
	wantEqual(t, convert(events, func(e Event) string { return e.Kind.String() }), []string{"Disconnected", "Connected", "GroupChanged"})
	wantEqual(t, events[1].Host, follower)
	wantError(t, events[0].Err, `want an event stream, got content of type "text/html"`)
}
