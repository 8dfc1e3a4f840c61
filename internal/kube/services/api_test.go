package services

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/marathonlb/marathon-lb/marathon"
)

func appWith(vhost string, pods ...endpoint) *app {
	a, _ := Options{CheckInterval: time.Second}.translate(web("web", "~web_VHOST="+vhost), []*slice{sliceWith(0, map[string]int32{"web": 8080}, pods...)}, nil)
	return a
}

func noDoubt() error { return nil }

// serve returns the balancer's own client for a catalog.
func serve(t *testing.T, c *catalog) *marathon.Client {
	t.Helper()
	server := httptest.NewServer(api{c, noDoubt}.server().Handler)
	t.Cleanup(server.Close)
	client, err := marathon.NewClient(marathon.Options{Hosts: []string{server.URL}})
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func TestClientReadsEveryAnswer(t *testing.T) {
	c, ctx, published := newCatalog(), t.Context(), appWith("a", pod("a", 1, running))
	client := serve(t, c)
	if apps, err := client.Apps(ctx); err != nil || len(apps) > 0 {
		t.Fatalf("with no Service, got %v, %v", apps, err)
	}
	c.set(published.ID, published)
	apps, listErr := client.Apps(ctx)
	one, appErr := client.App(ctx, "/shop/web")
	version, versionErr := client.Version(ctx, &one, published.Version)
	pods, podsErr := client.Pods(ctx)
	steps, stepsErr := client.AppsInCurrentStep(ctx)
	if err := errors.Join(listErr, appErr, versionErr, podsErr, stepsErr); err != nil || len(apps) != 1 || len(pods)+len(steps) > 0 {
		t.Fatalf("got %v, %v, %v: %v", apps, pods, steps, err)
	}
	for _, a := range []marathon.App{apps[0], one} {
		task := a.Tasks[0]
		got := fmt.Sprintf("%s %v %d %s %v %v %v", a.ID, a.Labels, a.Ports[0].Service, task.Host, task.Ports, task.Healthy == marathon.Yes, task.Outdated)
		if want := "/shop/web map[HAPROXY_0_VHOST:a] 0 192.0.2.1 [8080] true <nil>"; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	if version.Labels["HAPROXY_0_VHOST"] != "a" || len(version.Tasks) > 0 {
		t.Errorf("got the version %v", version)
	}
	_, noVersion := client.Version(ctx, &one, published.Version.Add(time.Second))
	_, noApp := client.App(ctx, "/shop/other")
	if !errors.Is(noVersion, marathon.ErrNotFound) || !errors.Is(noApp, marathon.ErrNotFound) {
		t.Errorf("got %v and %v", noVersion, noApp)
	}
}

func TestWritesAreRefused(t *testing.T) {
	for _, method := range []string{http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete} {
		for _, path := range []string{"/v2/apps", "/v2/apps/shop/web", "/v2/tasks/delete"} {
			w := httptest.NewRecorder()
			api{newCatalog(), noDoubt}.server().Handler.ServeHTTP(w, httptest.NewRequest(method, path, nil))
			if w.Code != http.StatusMethodNotAllowed || !strings.Contains(w.Body.String(), "in Kubernetes") {
				t.Errorf("%s %s: got %d %s", method, path, w.Code, w.Body)
			}
		}
	}
}

func TestClientHearsOfEachChange(t *testing.T) {
	c, events := newCatalog(), make(chan marathon.Event, 100)
	client := serve(t, c)
	go client.Follow(t.Context(), func(e marathon.Event) { events <- e })
	if e := <-events; e.Kind != marathon.Connected {
		t.Fatal(e.Err)
	}
	for i, step := range []struct {
		app  *app
		want []string
	}{
		{appWith("a", pod("a", 1, running)), []string{"AppChanged"}},
		{appWith("a", pod("a", 1, running)), nil},
		{appWith("a", pod("a", 1, killing), pod("b", 2, running)), []string{"TaskChanged b", "TaskDying a"}},
		{appWith("a", pod("b", 2, starting)), []string{"TaskDying b", "TaskDying a ended"}},
		{appWith("b", pod("b", 2, running)), []string{"AppChanged", "TaskChanged b"}},
		{nil, []string{"AppDeleted"}},
	} {
		c.set("/shop/web", step.app)
		for _, want := range step.want {
			e := <-events
			got := e.Kind.String()
			if e.TaskID != "" {
				got += " " + strings.Split(e.TaskID, ".")[1]
			}
			if e.Ended {
				got += " ended"
			}
			if got != want || e.AppID != "/shop/web" {
				t.Fatalf("step %d: got %s of %s, want %s", i, got, e.AppID, want)
			}
		}
	}
}

// A pipeWriter is a response whose client reads at its own pace.
type pipeWriter struct{ io.Writer }

func (pipeWriter) Header() http.Header              { return http.Header{} }
func (pipeWriter) WriteHeader(int)                  {}
func (pipeWriter) Flush()                           {}
func (pipeWriter) SetWriteDeadline(time.Time) error { return nil }

func openStream(ctx context.Context, a api, query string) io.Reader {
	r, w := io.Pipe()
	go func() {
		defer w.Close()
		a.stream(pipeWriter{w}, httptest.NewRequestWithContext(ctx, http.MethodGet, "/v2/events"+query, nil))
	}()
	synctest.Wait()
	return r
}

func TestStreamHasHeartbeatsAndEndsWithAWatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var failed atomic.Bool
		c := newCatalog()
		stream := openStream(t.Context(), api{c, func() error {
			if failed.Load() {
				return errors.New("no watch")
			}
			return nil
		}}, "?event_type=app_terminated_event")
		c.set("/shop/web", appWith("a"))
		time.AfterFunc(25*time.Second, func() { failed.Store(true) })
		if text, _ := io.ReadAll(stream); string(text) != "\r\n\r\n" {
			t.Errorf("got %q, want two heartbeats", text)
		}
	})
}

func TestSlowClientIsDroppedAndHoldsUpNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		a := api{newCatalog(), noDoubt}
		slow, fast := openStream(ctx, a, ""), openStream(ctx, a, "")
		heard := make(chan []byte)
		go func() { text, _ := io.ReadAll(fast); heard <- text }()
		long := strings.Repeat("x", maxBacklog/10)
		for i := range 20 {
			a.catalog.set("/shop/web", &app{ID: long, Version: time.Unix(int64(i), 0)})
			synctest.Wait()
		}
		missed, _ := io.ReadAll(slow) // it ends by itself
		cancel()
		counts := []int{strings.Count(string(missed), long), strings.Count(string(<-heard), long)}
		if counts[0] > 11 || counts[1] != 20 {
			t.Errorf("the slow and the fast client got %v of 20 events", counts)
		}
	})
}
