package marathonsim

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"time"
)

func TestFaultsAnswerOnlyTheirKindUntilHealed(t *testing.T) {
	sim := start(t, Options{}, App{ID: "/a"})
	for _, c := range []struct {
		fault            Fault
		status           int
		body, retryAfter string
	}{
		{HTML(), 200, "<html>", ""},
		{Body(`{"apps":null}`), 200, `{"apps":null}`, ""},
		{EmptyList(), 200, `{"apps":[]}`, ""},
		{Status(403), 403, "<html>", ""},
		{RetryAfter(time.Hour), 503, "<html>", "3600"},
	} {
		heal := sim.Break(ListApps, c.fault)
		for range 2 {
			if resp := expect(t, c.status, "GET", sim.URL()+"/v2/apps", ""); !strings.HasPrefix(resp.body, c.body) || resp.header.Get("Retry-After") != c.retryAfter {
				t.Errorf("got %+v, want %s", resp, c.body)
			}
		}
		same(t, "one app", getApp(t, sim, "/a")["id"], `"/a"`)
		heal()
		same(t, "healed", len(expect(t, 200, "GET", sim.URL()+"/v2/apps", "").object(t).list("apps")), `1`)
	}
}

func TestOneNodeCanBeBroken(t *testing.T) {
	sim := start(t, Options{})
	follower, err := sim.AddNode("")
	must(t, err)
	follower.Break(GetPods, Status(404))
	expect(t, 404, "GET", follower.URL()+"/v2/pods/::status", "")
	same(t, "pods", expect(t, 200, "GET", sim.URL()+"/v2/pods/::status", "").body, `"[]"`)
}

func TestAnswerIsCutShortOrNeverComes(t *testing.T) {
	sim := start(t, Options{})
	sim.BreakOnce(All, CutShort())
	if resp, err := try(testContext(t), "GET", sim.URL()+"/v2/apps", ""); !errors.Is(err, io.ErrUnexpectedEOF) || resp.body != `{"app` {
		t.Errorf("got %+v, %v, want half of the list", resp, err)
	}
	sim.Break(All, Hang())
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if resp, err := try(ctx, "GET", sim.URL()+"/v2/apps", ""); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %+v, %v, want no answer", resp, err)
	}
}

func TestWriteWithALostReplyTakesEffect(t *testing.T) {
	sim, def := start(t, Options{}), string(App{ID: "/a"}.JSON())
	sim.BreakOnce(Create, LoseReply())
	if resp, err := try(testContext(t), "POST", sim.URL()+"/v2/apps", def); err == nil {
		t.Errorf("got a reply: %+v", resp)
	}
	expect(t, 409, "POST", sim.URL()+"/v2/apps", def)
	same(t, "writes", sim.Requests(Writes), `2`)
}

func TestHeldAnswerPredatesAKill(t *testing.T) {
	sim := start(t, Options{}, App{ID: "/a", Instances: 1})
	gate := sim.HoldNextAnswer(Fetches)
	held := later(t, sim.URL()+"/v2/apps?embed=apps.tasks")
	must(t, gate.Wait(testContext(t), 1))
	must(t, sim.Scale("/a", 0))
	same(t, "a later fetch", column(getApp(t, sim, "/a").list("tasks"), "state"), `["TASK_KILLING"]`)
	gate.Release()
	stale, err := held()
	must(t, err)
	same(t, "the held fetch", column(stale.object(t).list("apps")[0].list("tasks"), "state"), `["TASK_RUNNING"]`)
}

func TestCorruptFieldIsServedUntilRestored(t *testing.T) {
	sim := start(t, Options{}, App{ID: "/a"})
	must(t, sim.Corrupt("/a", "instances", `"three"`))
	same(t, "corrupt", getApp(t, sim, "/a")["instances"], `"three"`)
	must(t, sim.Corrupt("/a", "instances", ""))
	same(t, "restored", getApp(t, sim, "/a")["instances"], `0`)
}
