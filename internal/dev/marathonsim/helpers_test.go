package marathonsim

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"
)

var checked = []HealthCheck{{Path: HealthPath}}

// start runs a simulator whose killed tasks stay until the test ends their grace.
func start(t *testing.T, opts Options, definitions ...Definition) *Sim {
	t.Helper()
	if opts.KillGrace == 0 {
		opts.KillGrace = time.Hour
	}
	sim, err := Start(opts)
	must(t, err)
	t.Cleanup(sim.Close)
	must(t, sim.Deploy(definitions...))
	return sim
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// testContext has a timeout that only a hung test reaches.
func testContext(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

// same compares values by their JSON; a string that is wanted is JSON already.
func same(t *testing.T, what string, got any, want string) {
	t.Helper()
	if text := string(encode(got)); text != want {
		t.Errorf("%s = %s, want %s", what, text, want)
	}
}

type response struct {
	status int
	header http.Header
	body   string
}

func (r response) object(t *testing.T) object {
	t.Helper()
	o, err := decode([]byte(r.body))
	if err != nil {
		t.Fatalf("%v in %d %q", err, r.status, r.body)
	}
	return o
}

// try makes one request on a new connection, and follows no redirect.
func try(ctx context.Context, method, url, body string, header ...string) (response, error) {
	req, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return response{}, err
	}
	req.Header.Set("Content-Type", "application/json")
	for i := 0; i < len(header); i += 2 {
		req.Header.Set(header[i], header[i+1])
	}
	resp, err := (&http.Transport{DisableKeepAlives: true, DisableCompression: true}).RoundTrip(req)
	if err != nil {
		return response{}, err
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	return response{resp.StatusCode, resp.Header, string(data)}, err
}

func expect(t *testing.T, status int, method, url, body string, header ...string) response {
	t.Helper()
	resp, err := try(testContext(t), method, url, body, header...)
	must(t, err)
	if resp.status != status {
		t.Fatalf("%s %s = %d %s, want %d", method, url, resp.status, resp.body, status)
	}
	return resp
}

// later makes a GET in the background, and returns a function that waits for it.
func later(t *testing.T, url string) func() (response, error) {
	var resp response
	done, ctx := make(chan error, 1), testContext(t)
	go func() {
		var err error
		resp, err = try(ctx, "GET", url, "")
		done <- err
	}()
	return func() (response, error) {
		err := <-done
		return resp, err
	}
}

func getApp(t *testing.T, sim *Sim, id string) object {
	t.Helper()
	return expect(t, 200, "GET", sim.URL()+"/v2/apps"+id+"?embed=app.readiness", "").object(t).child("app")
}

func column(list []object, key string) []any {
	values := []any{}
	for _, o := range list {
		values = append(values, o[key])
	}
	return values
}

func getEcho(t *testing.T, url string) Echo {
	t.Helper()
	var echo Echo
	must(t, json.Unmarshal([]byte(expect(t, 200, "GET", url, "").body), &echo))
	return echo
}

type subscriber struct {
	t *testing.T
	*bufio.Reader
}

func subscribe(t *testing.T, sim *Sim, types ...string) subscriber {
	t.Helper()
	url := sim.Leader().URL() + "/v2/events"
	if len(types) > 0 {
		url += "?event_type=" + strings.Join(types, "&event_type=")
	}
	req, err := http.NewRequestWithContext(testContext(t), http.MethodGet, url, nil)
	must(t, err)
	req.Header.Set("Accept", "text/event-stream")
	resp, err := http.DefaultClient.Do(req)
	must(t, err)
	t.Cleanup(func() { _ = resp.Body.Close() })
	if resp.StatusCode != http.StatusOK || len(resp.TransferEncoding) > 0 || !resp.Close || resp.Uncompressed {
		t.Fatalf("want a plain, unchunked 200 that closes, got %+v", resp)
	}
	return subscriber{t, bufio.NewReader(resp.Body)}
}

func (s subscriber) next() object {
	s.t.Helper()
	for {
		line, err := s.ReadString('\n')
		must(s.t, err)
		if data, found := strings.CutPrefix(line, "data: "); found {
			return response{body: data}.object(s.t)
		}
	}
}

// sees checks the field of each of the next events.
func (s subscriber) sees(field string, values ...string) {
	s.t.Helper()
	for i, want := range values {
		if event := s.next(); fmt.Sprint(event[field]) != want {
			s.t.Fatalf("event %d is %s, want %s %s", i, encode(event), field, want)
		}
	}
}
