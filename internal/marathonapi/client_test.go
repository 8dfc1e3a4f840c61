package marathonapi

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

// A server counts the requests that reach it.
type server struct {
	*httptest.Server
	calls atomic.Int64
}

func serve(t *testing.T, handler http.HandlerFunc) *server {
	t.Helper()
	s := &server{}
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.calls.Add(1)
		handler(w, r)
	}))
	t.Cleanup(s.Close)
	return s
}

func answer(code int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(code)
		_, _ = io.WriteString(w, body)
	}
}

func hangUp(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

func echoAuthorization(w http.ResponseWriter, r *http.Request) {
	_ = json.MarshalWrite(w, r.Header.Get("Authorization"))
}

func redirectTo(url string) http.HandlerFunc {
	return http.RedirectHandler(url, http.StatusFound).ServeHTTP
}

func deadHost(t *testing.T) string {
	t.Helper()
	return "http://127.0.0.1:" + strconv.Itoa(testbed.Port(t))
}

func newClient(t *testing.T, opts Options) *Client {
	t.Helper()
	c, err := New(opts)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// get fetches a JSON string.
func get(ctx context.Context, c *Client) (got string, err error) {
	err = c.Do(ctx, Request{Path: "/v2/x", Decode: func(r io.Reader) error { return json.UnmarshalRead(r, &got) }})
	return got, err
}

func mustGet(t *testing.T, c *Client, want string) {
	t.Helper()
	if got, err := get(t.Context(), c); got != want || err != nil {
		t.Fatalf("got %q, %v; want %q", got, err, want)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got error %v, want one with %q", err, part)
		}
	}
}

func TestReadMovesOnAndStaysWithTheHostThatWorks(t *testing.T) {
	for name, fault := range map[string]http.HandlerFunc{
		"closed connection": hangUp,
		"no leader":         answer(502, "<html>"),
		"refusal":           answer(403, `{"message":"no"}`),
		"wrong path":        answer(404, ""),
		"HTML":              answer(200, "<html>"),
		"cut body":          answer(200, `"o`),
	} {
		t.Run(name, func(t *testing.T) {
			bad, good := serve(t, fault), serve(t, answer(200, `"ok"`))
			c := newClient(t, Options{Hosts: []string{deadHost(t), bad.URL, good.URL}})
			mustGet(t, c, "ok")
			mustGet(t, c, "ok")
			if bad.calls.Load() != 1 || c.Host() != good.URL {
				t.Errorf("%d calls to the bad host, now using %s", bad.calls.Load(), c.Host())
			}
		})
	}
}

func TestErrorNamesEveryHostOnOneLine(t *testing.T) {
	a, b := serve(t, answer(500, `{"message":"two\nlines\u001b"}`)), serve(t, answer(401, "<html>"))
	_, err := get(t.Context(), newClient(t, Options{Hosts: []string{a.URL, b.URL}}))
	wantError(t, err, a.URL+": 500 Internal Server Error: two lines; "+b.URL+": 401 Unauthorized (check")
}

func TestAnswerAndCancellationKeepTheHost(t *testing.T) {
	a, b := serve(t, answer(404, "")), serve(t, answer(200, `"ok"`))
	c := newClient(t, Options{Hosts: []string{a.URL, b.URL}})
	wantError(t, c.Do(t.Context(), Request{IsAnswer: func(s *StatusError) bool { return s.Code == 404 }}), "404")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := get(ctx, c); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want the cancellation", err)
	}
	if c.Host() != a.URL || b.calls.Load() != 0 {
		t.Errorf("moved on to %s", c.Host())
	}
}

func TestBasePathIsKept(t *testing.T) {
	s := serve(t, func(w http.ResponseWriter, r *http.Request) { _ = json.MarshalWrite(w, r.RequestURI) })
	mustGet(t, newClient(t, Options{Hosts: []string{s.URL + "/service/marathon//"}}), "/service/marathon/v2/x")
}

func TestPasswordInURLMovesToAHeader(t *testing.T) {
	s := serve(t, echoAuthorization)
	hosts := []string{strings.Replace(s.URL, "//", "//ann:s%2Fcret@", 1)}
	mustGet(t, newClient(t, Options{Hosts: hosts, User: "bob", Password: "x"}), "Basic Ym9iOng=")
	c := newClient(t, Options{Hosts: hosts})
	mustGet(t, c, "Basic YW5uOnMvY3JldA==")
	if c.Host() != s.URL {
		t.Errorf("Host() = %q", c.Host())
	}
}

func TestBadHostIsRefusedWithoutShowingItsPassword(t *testing.T) {
	for _, host := range []string{
		"", "localhost:8080", "ftp://localhost", "http://", "ann:secret@localhost", "http://ann:secret%zz@localhost",
		"http://localhost:1/secret@localhost", "http://localhost:1#secret@localhost", "http://localhost?token=secret",
	} {
		_, err := New(Options{Hosts: []string{"http://localhost", host}})
		wantError(t, err, "host 2: want a URL")
		if strings.Contains(err.Error(), "secret") {
			t.Errorf("%q: %v", host, err)
		}
	}
	_, err := New(Options{})
	wantError(t, err, "--marathon")
}

func TestReplyLimitCountsDecompressedBytes(t *testing.T) {
	var mebibyte bytes.Buffer
	zip := gzip.NewWriter(&mebibyte)
	_, _ = zip.Write(make([]byte, 1<<20))
	zip.Close()
	s := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		_, _ = w.Write(bytes.Repeat(mebibyte.Bytes(), maxReply>>20+1))
	})
	err := newClient(t, Options{Hosts: []string{s.URL}}).Do(t.Context(), Request{Decode: discard})
	wantError(t, err, "larger than the limit of 256 MiB")
}

func discard(r io.Reader) error {
	_, err := io.Copy(io.Discard, r)
	return err
}

func TestWriteIsRepeatedOnlyIfItCannotHaveTakenEffect(t *testing.T) {
	for name, c := range map[string]struct {
		first                      http.HandlerFunc
		resent, unconfirmed, moves bool
	}{
		"closed connection":  {first: hangUp, unconfirmed: true, moves: true},
		"internal timeout":   {first: answer(503, `{"message":"timed out"}`), unconfirmed: true, moves: true},
		"unreadable success": {first: answer(201, "<html>"), unconfirmed: true, moves: true},
		"conflict":           {first: answer(409, "")},
		"invalid":            {first: answer(422, "")},
		"already deleted":    {first: answer(404, `{"message":"no such app"}`)},
		"proxy's 404":        {first: answer(404, "<html>"), resent: true, moves: true},
		"redirect to a GET":  {first: redirectTo("/elsewhere"), resent: true, moves: true},
	} {
		t.Run(name, func(t *testing.T) {
			first := serve(t, c.first)
			second := serve(t, func(w http.ResponseWriter, r *http.Request) {
				body, _ := io.ReadAll(r.Body)
				_ = json.MarshalWrite(w, r.Method+" "+r.Header.Get("Content-Type")+" "+string(body))
			})
			client := newClient(t, Options{Hosts: []string{deadHost(t), first.URL, second.URL}})
			var got string
			err := client.Do(t.Context(), Request{
				Method: http.MethodPost, Path: "/v2/apps", Body: []byte("{}"),
				Decode: func(r io.Reader) error { return json.UnmarshalRead(r, &got) },
			})
			if (err == nil) != c.resent || errors.Is(err, ErrUnconfirmed) != c.unconfirmed {
				t.Errorf("got error %v", err)
			}
			if first.calls.Load() != 1 || (second.calls.Load() > 0) != c.resent || c.resent && got != "POST application/json {}" {
				t.Errorf("%d and %d calls, reply %q", first.calls.Load(), second.calls.Load(), got)
			}
			if (client.Host() == second.URL) != c.moves {
				t.Errorf("now using %s", client.Host())
			}
		})
	}
}

func TestWriteToTheOnlyHostIsSentOnce(t *testing.T) {
	s := serve(t, answer(503, ""))
	err := newClient(t, Options{Hosts: []string{s.URL}}).Do(t.Context(), Request{Method: http.MethodDelete})
	if !errors.Is(err, ErrUnconfirmed) || s.calls.Load() != 1 {
		t.Errorf("got %v after %d calls", err, s.calls.Load())
	}
}

func TestStatusErrorCarriesMarathonsWords(t *testing.T) {
	s := serve(t, answer(409, `{"message":"Locked","details":[{"path":"/id","errors":["a","b"]}],"deployments":[{"id":"d1"}]}`))
	err := newClient(t, Options{Hosts: []string{s.URL}}).Do(t.Context(), Request{Method: http.MethodPut})
	got, ok := errors.AsType[*StatusError](err)
	if !ok || got.Code != 409 || got.Message != "Locked; /id: a, b" || !slices.Equal(got.Deployments, []string{"d1"}) {
		t.Errorf("got %#v", got)
	}
}
