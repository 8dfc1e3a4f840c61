package e2e

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
)

// gatewayTimeout passes a request on, and answers 504 without waiting for Marathon.
func gatewayTimeout(w http.ResponseWriter, r *http.Request, marathon http.HandlerFunc) {
	body, _ := io.ReadAll(r.Body)
	passed := r.Clone(context.WithoutCancel(r.Context()))
	passed.Body = io.NopCloser(bytes.NewReader(body))
	go marathon(httptest.NewRecorder(), passed)
	w.WriteHeader(http.StatusGatewayTimeout)
}

func TestZddWaitsForABusyMarathon(t *testing.T) {
	t.Parallel()
	zddScenarios(t, newZddCluster(t, marathonsim.Options{MaxDeployments: 3}), 2, map[string]func(*testing.T, *zddGroup){
		"kill that is only queued": func(t *testing.T, g *zddGroup) {
			queue := make(chan *marathonsim.Gate, 1)
			g.launch().onWrite(func(count int) {
				if count == 1 {
					queue <- g.sim.QueueWrites()
				}
			})
			g.sim.BreakOnce(marathonsim.KillTasks, gatewayTimeout)
			run := g.zdd("-f").says("504")
			gate := <-queue
			defer gate.Release()
			rig.AwaitRequests(t, g.sim, marathonsim.ListApps, 5)
			gate.Release()
			run.exits(0)
			g.wrote("create green 1, kill blue 1, scale green 2, delete blue")
			g.endsWith(-1, 2)
		},
		"kill that never shows": func(_ *testing.T, g *zddGroup) {
			g.launch().sim.BreakOnce(marathonsim.KillTasks, answerWith(503, `{"message":"Futures timed out after [10000 milliseconds]"}`))
			run := g.zdd("-f").says("may still be queued")
			g.wrote("create green 1, kill blue 1")
			run.interrupt().exits(2)
			g.sim.BreakOnce(marathonsim.KillTasks, marathonsim.Status(502))
			run = g.zdd("-f", "--resume", "-w", "2").exits(9, "may still be queued")
			g.wrote("kill blue 1")
			run.advice("go on").exits(0)
			g.endsWith(-1, 2)
		},
		"too many running deployments": func(t *testing.T, g *zddGroup) {
			crowd := func() (disperse func()) {
				ids := []string{"/stuck1", "/stuck2", "/stuck3"}
				for _, id := range ids {
					if err := g.sim.Deploy(marathonsim.App{ID: id, Instances: 1, Readiness: true}); err != nil {
						t.Error(err)
					}
				}
				return func() {
					for _, id := range ids {
						rig.Must(t, g.sim.Delete(id))
					}
				}
			}
			crowded := make(chan func(), 1)
			g.launch()
			disperse := crowd()
			g.zdd("-f", "-w", "0.2").exits(7, "running deployments")
			run := g.zdd("-f").says("create " + g.id("green") + " at")
			g.onWrite(func(int) {
				if _, created := g.sim.Info(g.id("green")); created {
					g.afterWrite = nil
					crowded <- crowd()
				}
			})
			disperse()
			run.says("scale down " + g.id("blue") + " at")
			(<-crowded)()
			run.exits(0)
			g.endsWith(-1, 2)
		},
	})
}

func TestZddWaitsForSlowAnswers(t *testing.T) {
	t.Parallel()
	g := (&zddCluster{sim: rig.Marathon(t)}).group(t, "shop", 1)
	for _, kind := range []marathonsim.Kind{marathonsim.ListApps, marathonsim.Create} {
		g.sim.BreakOnce(kind, marathonsim.Delay(9*time.Second))
	}
	// A first deployment asks no balancer.
	if run := g.zdd("-f", "-l", g.marathon).exits(0); strings.Contains(run.stderr.String(), "retrying") || g.sim.Requests(marathonsim.ListApps) != 1 {
		t.Error("zdd gave up on an answer")
	}
}
