package remote

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestRequestArrivesWhole(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		user, password, _ := r.BasicAuth()
		fmt.Fprintf(w, "%s %s %s:%s %s %s close=%t", r.Method, r.RequestURI, user, password, r.Header.Get("X-Token"), body, r.Close)
	}))
	defer server.Close()
	fleet, err := NewFleet([]string{strings.Replace(server.URL, "//", "//admin:hunter2@", 1) + "/lb/"}, nil)
	if err != nil {
		t.Fatal(err)
	}
	found, err := fleet.Find(t.Context())
	if err != nil || len(found) != 1 || found[0].String() != server.Listener.Addr().String() {
		t.Fatalf("found %v, %v", found, err)
	}
	response, err := found[0].Do(t.Context(), http.MethodPost, "/order?a;b", http.Header{"X-Token": {"t"}}, []byte("thaw"))
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	const want = "POST /lb/order?a;b admin:hunter2 t thaw close=true"
	if got, _ := io.ReadAll(response.Body); string(got) != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestBadURLIsRefusedWithoutItsPassword(t *testing.T) {
	for _, urls := range [][]string{nil, {"lb:9090"}, {"ftp://lb"}, {"http://admin:hunter2@lb:port"}} {
		if _, err := NewFleet(urls, nil); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v", urls, err)
		}
	}
}
