package live

import (
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
	"github.com/marathonlb/marathon-lb/internal/proxy/socket"
)

// A rig is a real HAProxy and the Servers that look after it. Its frontend sends
// a request for /name to the backend of that name.
type rig struct {
	*Servers
	t      testing.TB
	dir    string
	master *exec.Cmd
	client *http.Client
}

func haproxyVersion(t testing.TB) (v conf.Version) {
	t.Helper()
	out, _ := exec.Command(testbed.HAProxy(t), "-v").Output()
	if _, err := fmt.Sscanf(string(out), "HAProxy version %d.%d", &v.Major, &v.Minor); err != nil {
		t.Fatalf("version in %q: %v", out, err)
	}
	return v
}

// start runs HAProxy with the given backends.
func start(t testing.TB, backends ...string) *rig {
	t.Helper()
	log := logrus.New()
	log.SetOutput(t.Output())
	r := &rig{t: t, dir: testbed.Dir(t)}
	r.Servers = New(r.path("admin"), haproxyVersion(t), log)
	r.client = &http.Client{Transport: &http.Transport{
		MaxIdleConnsPerHost: 8,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", r.path("http"))
		},
	}}
	t.Cleanup(r.stop)
	doc := r.doc(backends...)
	if err := r.Reload(t.Context(), doc, func(context.Context) error { return r.launch(doc) }, func() {}); err != nil {
		t.Fatal(err)
	}
	return r
}

func (r *rig) path(name string) string { return filepath.Join(r.dir, name) }

func (r *rig) doc(backends ...string) *conf.Document {
	return conf.Parse(fmt.Sprintf(`global
  maxconn 200
  nbthread 2
  httpclient.ssl.verify none
  stats socket %[1]s/admin level admin
  server-state-base %[1]s
  server-state-file state
defaults
  mode http
  timeout client 1m
  option idle-close-on-response
frontend in
  bind %[1]s/http
  use_backend %%[path,field(2,/)]
defaults
  mode http
  load-server-state-from-file global
  timeout connect 1m
  timeout server 1m
  timeout check 1m
%[2]s
`, r.dir, strings.Join(backends, "\n")))
}

func (r *rig) launch(doc *conf.Document) error {
	if err := os.WriteFile(r.path("cfg"), doc.Bytes(), 0o600); err != nil {
		return err
	}
	if out, err := exec.Command(testbed.HAProxy(r.t), "-c", "-f", r.path("cfg")).CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	r.master = exec.Command(testbed.HAProxy(r.t), "-W", "-db", "-S", r.path("master"), "-f", r.path("cfg"))
	if err := r.master.Start(); err != nil {
		return err
	}
	r.awaitWorker("")
	return nil
}

func (r *rig) stop() {
	if r.master != nil {
		r.client.CloseIdleConnections()
		_ = r.master.Process.Signal(syscall.SIGTERM)
		_ = r.master.Wait()
		r.master = nil
	}
}

var pidLine = regexp.MustCompile(`\nPid: \d+`)

func (r *rig) pid() string { return pidLine.FindString(r.send("show info")) }

// awaitWorker waits until the master serves a worker other than the old one.
func (r *rig) awaitWorker(old string) {
	testbed.Eventually(r.t, func() error {
		// On 3.4 the master may never answer if it is asked while the worker starts.
		ctx, cancel := context.WithTimeout(r.t.Context(), 2*time.Second)
		defer cancel()
		if _, err := socket.Run(ctx, r.path("admin"), "show info"); err != nil {
			return err
		}
		reply, err := socket.Run(ctx, r.path("master"), "@1 show info")
		if pid := pidLine.FindString(reply); pid == "" || pid == old {
			return errors.Join(err, errors.New("no new worker"))
		}
		return nil
	})
}

// swap makes HAProxy run a document, behind the back of Servers.
func (r *rig) swap(doc *conf.Document) {
	old := r.pid()
	if err := os.WriteFile(r.path("cfg"), doc.Bytes(), 0o600); err != nil {
		r.t.Fatal(err)
	}
	_, _ = socket.Run(r.t.Context(), r.path("master"), "reload") // 2.6 hangs up
	r.awaitWorker(old)
}

// reloadWith reloads, and calls the two functions while the old worker runs and once the new one does.
func (r *rig) reloadWith(doc *conf.Document, before, after func()) {
	r.t.Helper()
	if err := r.Reload(r.t.Context(), doc, func(context.Context) error { before(); r.swap(doc); after(); return nil }, func() {}); err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) reload(backends ...string) { r.reloadWith(r.doc(backends...), func() {}, func() {}) }

// update changes the backends, and wants that to need no reload.
func (r *rig) update(backends ...string) Result {
	r.t.Helper()
	doc := r.doc(backends...)
	outcome := r.Update(r.t.Context(), doc, nil)
	if outcome.Reload != "" || r.Running() != doc {
		r.t.Fatalf("not applied at run time: %+v", outcome)
	}
	return outcome
}

func (r *rig) deleteIdle() {
	r.t.Helper()
	testbed.Eventually(r.t, func() error {
		if left := r.DeleteIdle(r.t.Context()); left > 0 {
			return fmt.Errorf("%d servers are left", left)
		}
		return nil
	})
}

func (r *rig) send(command string) string {
	r.t.Helper()
	reply, err := socket.Run(r.t.Context(), r.path("admin"), command)
	if err != nil {
		r.t.Fatal(err)
	}
	return reply
}

// stats returns HAProxy's statistics by server and column. It is a view that the
// code under test does not use.
func (r *rig) stats() map[string]map[string]string {
	r.t.Helper()
	records, err := csv.NewReader(strings.NewReader(r.send("show stat -1 4 -1"))).ReadAll()
	if err != nil {
		r.t.Fatal(err)
	}
	servers := map[string]map[string]string{}
	for _, record := range records[1:] {
		columns := map[string]string{}
		for i, name := range records[0] {
			columns[name] = record[i]
		}
		columns["status"], _, _ = strings.Cut(strings.Replace(columns["status"], "no check", "unchecked", 1), " ")
		servers[record[0]+"/"+record[1]] = columns
	}
	return servers
}

// states lists each server with the given columns, or else with its status.
func (r *rig) states(columns ...string) string {
	r.t.Helper()
	var states []string
	for state, values := range r.stats() {
		for _, column := range append([]string{"status"}, columns...) {
			state += " " + values[column]
		}
		states = append(states, state)
	}
	slices.Sort(states)
	return strings.Join(states, ", ")
}

func (r *rig) want(states string) {
	r.t.Helper()
	if got := r.states(); got != states {
		r.t.Fatalf("got  %s\nwant %s", got, states)
	}
}

func (r *rig) await(states string) {
	r.t.Helper()
	testbed.Eventually(r.t, func() error {
		if got := r.states(); got != states {
			return fmt.Errorf("got %s, want %s", got, states)
		}
		return nil
	})
}

// get returns the body and the headers of a successful request.
func (r *rig) get(path string, cookies ...*http.Cookie) (string, http.Header, error) {
	request, err := http.NewRequestWithContext(r.t.Context(), http.MethodGet, "http://app.test"+path, nil)
	if err != nil {
		return "", nil, err
	}
	for _, cookie := range cookies {
		request.AddCookie(cookie)
	}
	response, err := r.client.Do(request)
	if err != nil {
		return "", nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = errors.New(response.Status)
	}
	return string(body), response.Header, err
}

func (r *rig) wantAnswer(path, name string) {
	r.t.Helper()
	if body, _, err := r.get(path); err != nil || body != name {
		r.t.Fatalf("%s: got %q, %v, want an answer from %s", path, body, err, name)
	}
}

// line returns a server line with an id that follows from the name.
func line(name, address, options string) string {
	id, _ := strconv.ParseInt(name, 36, 32)
	return fmt.Sprintf("  server %s %s id %d %s", name, address, id, options)
}
