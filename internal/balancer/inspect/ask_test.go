package inspect

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/balancer/remote"
)

func TestAnswersStayTextAndOneFailureHidesNoOther(t *testing.T) {
	app := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "a page") }))
	defer app.Close()
	balancer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set(ExplanationHeader, "1")
		fmt.Fprintf(w, "%s\n  \x1b[2J\r\n", r.FormValue("target"))
	}))
	defer balancer.Close()
	fleet, err := remote.NewFleet([]string{app.URL, balancer.URL}, nil)
	if err != nil {
		t.Fatal(err)
	}
	target, err := ParseTarget("https://me:hunter2@shop.test/a?b&c")
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	err = AskBalancers(t.Context(), fleet, target, &out)
	if err == nil || !strings.Contains(err.Error(), app.Listener.Addr().String()+" does not answer as a balancer") {
		t.Errorf("got the error %v", err)
	}
	if want := fmt.Sprintf("At %s: https://shop.test/a?b&c\n  \\x1b[2J\\r\n", balancer.Listener.Addr()); out.String() != want {
		t.Errorf("got %q, want %q", &out, want)
	}
}
