package live

import (
	"fmt"
	"strings"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

// startWithMap runs a backend x that answers with the entry of the request's path, and
// fails if that is "wrong". The result gives the same config with other entries.
func startWithMap(t *testing.T, entries, moreRules string) (r *rig, with func(entries string) *conf.Document) {
	t.Helper()
	dir := testbed.Dir(t)
	testbed.WriteFile(t, dir, "routes.map", entries)
	backend := strings.ReplaceAll("backend x\n"+moreRules+`
  http-request set-var(txn.entry) path,map_beg(FILE,wrong)
  http-request deny if { var(txn.entry) -m str wrong }
  http-request return status 200 content-type text/plain lf-string %[var(txn.entry)]`, "FILE", dir+"/routes.map")
	r = start(t, backend)
	sections := r.Running().Sections
	with = func(entries string) *conf.Document {
		return &conf.Document{Sections: sections, Maps: []conf.Map{{Name: "routes.map", Text: entries}}}
	}
	r.SetRunning(with(entries))
	return r, with
}

func TestRequestsNeverMeetAMixOfTwoMaps(t *testing.T) {
	t.Parallel()
	var filler strings.Builder // takes several commands
	for i := range 3000 {
		fmt.Fprintf(&filler, "/x/%d n%d\n", i, i)
	}
	versions := []string{"/ short\n" + filler.String(), "/ wrong\n" + filler.String() + "/x long\n/x second\n"}
	r, with := startWithMap(t, versions[0], "")
	served, stop := load(r)
	for i := 1; i <= 6; i++ {
		desired := with(versions[i%2])
		if result := r.Update(t.Context(), desired, nil); result.Reload != "" || len(result.Swaps) != 1 || r.Running() != desired {
			t.Fatalf("not applied at run time: %s", result.Reload)
		}
		r.wantAnswer("/x", []string{"short", "long"}[i%2])
		r.wantAnswer("/x/2999", "n2999")
		served()
	}
	stop()
}

func TestMapThatCannotBeSwappedTakesAReload(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ rule, entries, reason string }{
		"read as an ACL too": {"  http-request deny if { hdr(x-key) -f /FILE }", "/ new\n", "as an ACL"},
		"an entry too long":  {"", "/ new\n/" + strings.Repeat("x", 15000) + " long\n", "longer than"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, with := startWithMap(t, "/ old\n", c.rule)
			if result := r.Update(t.Context(), with(c.entries), nil); !strings.Contains(result.Reload, c.reason) || r.Running().Maps[0].Text != "/ old\n" {
				t.Errorf("got the reload %q, and %v", result.Reload, r.Running().Maps)
			}
			r.wantAnswer("/x", "old")
		})
	}
}

func TestMapIsNotSwappedWhileEitherWorkerCouldGetIt(t *testing.T) {
	t.Parallel()
	r, with := startWithMap(t, "/ old\n", "")
	r.reloadWith(with("/ old\n"), func() {
		r.Update(t.Context(), with("/ new\n"), nil)
		r.wantAnswer("/x", "old")
	}, func() {})
	r.Update(t.Context(), with("/ new\n"), nil)
	r.client.CloseIdleConnections() // those lead to the old worker
	r.wantAnswer("/x", "new")
}
