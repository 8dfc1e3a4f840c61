package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

const heldRemovals = "marathon_lb_held_removals"

func teamApp(n int) string { return fmt.Sprint("/team", n) }

// shopAndTeam returns /shop and ten apps that hideTeam can hide.
func shopAndTeam() []marathonsim.Definition {
	apps := []marathonsim.Definition{rig.WebApp("/shop", 1)}
	for n := range 10 {
		apps = append(apps, rig.WebApp(teamApp(n), 1))
	}
	return apps
}

// hideTeam answers as Marathon does once our account may no longer see the team's apps.
func hideTeam(sim *marathonsim.Sim) (show func()) {
	return sim.Break(marathonsim.ListApps|marathonsim.GetApp, func(w http.ResponseWriter, r *http.Request, marathon http.HandlerFunc) {
		if strings.Contains(r.URL.Path, "/team") {
			http.NotFound(w, r)
			return
		} else if r.URL.Path != "/v2/apps" {
			marathon(w, r)
			return
		}
		whole := httptest.NewRecorder()
		r.Header.Del("Accept-Encoding")
		marathon(whole, r)
		var list struct {
			Apps []json.RawMessage `json:"apps"`
		}
		_ = json.Unmarshal(whole.Body.Bytes(), &list) // the balancer refuses a list that is null
		list.Apps = slices.DeleteFunc(list.Apps, func(app json.RawMessage) bool { return strings.Contains(string(app), `"/team`) })
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(list)
	})
}

func TestMassRemovalWaitsForTheOperator(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, shopAndTeam()...)
	b := rig.Serve(t, sim, "--archive-versions", "1")
	b.WantMetric(heldRemovals, 0)
	hidden := b.App(teamApp(0)).HTTP("/")
	load := hidden.Load(2)

	show := hideTeam(sim)
	sim.Emit(1, "group_change_success", nil)
	b.AwaitError("", "", "10 of the 11", "5m0s", "SIGHUP")
	b.WantMetric(heldRemovals, 10)
	show()
	b.AwaitNoError("")
	b.WantMetric(heldRemovals, 0)

	hideTeam(sim)
	b.App("/shop").AddTask()
	b.AwaitMetric(heldRemovals, rig.Is(10))
	b.AddApp("/blog")
	rig.Must(t, sim.Delete(teamApp(1)))
	b.App(teamApp(1)).HTTP("/").AwaitStatus(503)
	b.AwaitMetric(heldRemovals, rig.Is(9))
	b.AwaitCaughtUp()
	load.Stop()

	b.Stats("/_mlb_signal/hup").WantStatus(200)
	hidden.AwaitStatus(503)
	b.AwaitNoError("")
	b.WantMetric(heldRemovals, 0)
	b.AddApp("/later")
	b.AddApp("/latest")
	archived, err := os.ReadFile(filepath.Join(b.Dir, "archive", "before-removal", "haproxy.cfg"))
	rig.Must(t, err)
	rig.WantMatches(t, string(archived), `server \S+ `+sim.Tasks(teamApp(0))[0].Addrs[0])
}

func TestMassRemovalOfPodsEndsAfterTheDelayInPollMode(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, rig.WebApp("/shop", 1))
	for n := range 10 {
		rig.Must(t, sim.Load(marathonsim.Pod(rig.WebApp(teamApp(n), 1, "0_PORT", fmt.Sprint(testbed.Port(t))))))
	}
	b := rig.New(t, sim)
	b.Env = []string{"POLL_INTERVAL=1"}
	b.Start("poll", "--removal-delay", "3s").AwaitReady()
	pod := b.App(teamApp(0)).HTTP("/")
	pod.AwaitApp(teamApp(0))

	sim.Break(marathonsim.GetPods, marathonsim.Body("[]"))
	b.AwaitError("", "", "10 of the 10 served pods")
	pod.WantApp(teamApp(0))
	pod.AwaitStatus(503)
	b.WantMetric(heldRemovals, 0)
}

func TestHeldTaskGetsNoRequestOnceAnotherHasItsAddress(t *testing.T) {
	t.Parallel()
	sim := rig.MarathonReusingPorts(t, shopAndTeam()...)
	b := rig.Serve(t, sim)
	hideTeam(sim)
	sim.Emit(1, "deployment_success", nil)
	b.AwaitMetric(heldRemovals, rig.Is(10))

	dead, unmute := sim.Tasks(teamApp(1))[0], sim.MuteEvents()
	rig.Must(t, sim.KillAndScale(dead.ID))
	b.AwaitTaskEnd(dead)
	unmute()
	b.App("/shop").AddTask()
	rig.WantText(t, dead.Addrs[0], sim.Tasks("/shop")[1].Addrs[0])
	b.App(teamApp(1)).HTTP("/").AwaitStatus(503)
	b.AwaitMetric(heldRemovals, rig.Is(9))
	b.App(teamApp(0)).HTTP("/").WantApp(teamApp(0))
}

func TestRestartOntoAShortListRemovesNothing(t *testing.T) {
	t.Parallel()
	for name, saved := range map[string]bool{"with the saved apps": true, "with only the config": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sim := rig.Marathon(t, shopAndTeam()...)
			b := rig.Serve(t, sim)
			hidden := b.App(teamApp(0)).HTTP("/")
			for range 2 { // the second restart is during the hold
				b.Signal(syscall.SIGTERM)
				b.AwaitExit(0)
				hideTeam(sim)
				if !saved {
					rig.Must(t, os.RemoveAll(filepath.Join(b.Dir, "apps.json")))
				}
				b.Start("sse").AwaitMetric(heldRemovals, rig.Is(10))
				b.AwaitError("", "", "10 of the 11")
				if saved {
					b.AwaitFollowing().App("/shop").AddTask()
				}
				hidden.WantApp(teamApp(0))
			}
			b.Signal(syscall.SIGHUP)
			hidden.AwaitStatus(503)
			b.App("/shop").AwaitServed()
		})
	}
}
