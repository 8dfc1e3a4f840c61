package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
	"github.com/marathonlb/marathon-lb/marathon"
	"github.com/marathonlb/marathon-lb/zdd/deploy"
)

func TestZddSwapsColoursWithoutAFailedRequest(t *testing.T) {
	t.Parallel()
	swap := func(change func(*marathonsim.App)) func(*testing.T, *zddGroup) {
		return func(t *testing.T, g *zddGroup) {
			g.app.Ports = append(g.app.Ports, marathonsim.Port{Service: testbed.Port(t)})
			change(&g.app)
			g.launch()
			second := g.balancers[1].Port(g.app.Ports[1].Service, "/?sleep=150ms")
			second.AwaitApp(g.id("blue"))
			g.loads = append(g.loads, second.Load(5))
			g.zdd("-f").exits(0)
			g.endsWith(-1, 2)
		}
	}
	zddScenarios(t, newZddCluster(t, marathonsim.Options{}), 2, map[string]func(*testing.T, *zddGroup){
		"blue to green and back": func(t *testing.T, g *zddGroup) {
			g.app.Instances, g.app.Fields = 4, map[string]any{"novelty": []int{1}}
			run := g.launch().zdd("-f").exits(0, g.id("green")+": 1 up, 0 draining, 0 gone; "+g.id("blue")+": 3 up, 1 draining, 0 gone")
			var printed struct {
				ID      string
				Novelty []int
			}
			if err := json.Unmarshal([]byte(run.stdout.String()), &printed); err != nil || printed.ID != g.id("green") || len(printed.Novelty) != 1 {
				t.Errorf("standard output is not the new app alone: %+v, %v", printed, err)
			}
			g.has(-1, 4)
			g.zdd("-f").exits(0)
			g.endsWith(4, -1)
			g.balancers[0].Port(g.app.Ports[0].Service, "/").WantApp(g.id("blue"))
		},
		"two ports on named agents": swap(func(app *marathonsim.App) {
			app.Behaviour.Agents = []string{"localhost", "127.0.0.3"}
			app.Labels["HAPROXY_1_MODE"] = "http"
		}),
		"bridge mode without checks": swap(func(app *marathonsim.App) {
			app.Network, app.HealthChecks, app.Labels["HAPROXY_1_MODE"] = marathonsim.Bridge, nil, "http"
		}),
		"container mode": swap(func(app *marathonsim.App) {
			app.Network, app.Labels["HAPROXY_1_MODE"] = marathonsim.Container, "http"
		}),
		"balancer that does not list its processes": func(t *testing.T, g *zddGroup) {
			target, err := url.Parse(g.balancers[0].Stats("").URL)
			rig.Must(t, err)
			routes := http.NewServeMux()
			routes.Handle("/haproxy", &httputil.ReverseProxy{
				Rewrite: func(r *httputil.ProxyRequest) {
					r.SetURL(target)
					r.Out.URL.RawQuery, r.Out.Close = r.In.URL.RawQuery, true // Rewrite drops a query with a semicolon
				},
			})
			statsOnly := httptest.NewServer(routes)
			defer statsOnly.Close()
			g.launch().zdd("-f", "-l", statsOnly.URL).exits(0, "has no /_haproxy_getpids")
			g.endsWith(-1, 2)
		},
		"two balancers behind one name": func(t *testing.T, g *zddGroup) {
			rig.Must(t, deploy.Run(t.Context(), deploy.Options{
				Definition: g.launch().app.JSON(), Marathon: marathon.Options{Hosts: []string{g.marathon}},
				Balancers: []string{fmt.Sprint("http://lb.test:", g.balancers[0].StatsPort)},
				LookupHost: func(context.Context, string) ([]netip.Addr, error) {
					return []netip.Addr{netip.MustParseAddr(g.balancers[0].Addr), netip.MustParseAddr(g.balancers[1].Addr)}, nil
				},
				Force: true, InitialInstances: 1, StepDelay: 50 * time.Millisecond, MaxWait: time.Minute,
			}))
			g.wrote("create green 1, kill blue 1, scale green 2, delete blue")
			g.endsWith(-1, 2)
		},
	})
}

func TestZddWithMarathon14AndBalancersThatReload(t *testing.T) {
	t.Parallel()
	zddScenarios(t, newZddCluster(t, marathonsim.Options{Legacy: true}, "--no-runtime-api"), 2, map[string]func(*testing.T, *zddGroup){
		"request in an old worker": func(t *testing.T, g *zddGroup) {
			g.app.Network = marathonsim.Bridge
			answers, release := g.launch().holdRequests()
			run := g.zdd("-f").says("waiting for the old workers")
			g.wrote("create green 1")
			release()
			rig.Must(t, <-answers)
			run.exits(0)
			g.endsWith(-1, 2)
		},
		"discovery ports": func(_ *testing.T, g *zddGroup) {
			g.app.Network, g.app.Labels["HAPROXY_0_PORT"] = marathonsim.Discovery, fmt.Sprint(g.app.Ports[0].Service)
			g.launch().zdd("-f").exits(0)
			g.endsWith(-1, 2)
		},
	})
}

func TestZddCanary(t *testing.T) {
	t.Parallel()
	canary := func(g *zddGroup) {
		g.zdd("-f", "-n", "1").exits(0)
		g.has(2, 1)
	}
	zddScenarios(t, newZddCluster(t, marathonsim.Options{}), 3, map[string]func(*testing.T, *zddGroup){
		"completed": func(_ *testing.T, g *zddGroup) {
			canary(g.launch())
			g.wrote("create green 1, kill blue 1")
			g.zdd("-f").exits(2, "is under way")
			g.zdd("-f", "--resume").exits(0)
			g.zdd("--dry-run", "--complete-cur").exits(0, "next: scale "+g.id("green")+" to 3")
			g.wrote("")
			g.zdd("-f", "--complete-cur").exits(0)
			g.wrote("scale green 3, delete blue")
			g.endsWith(-1, 3)
		},
		"rolled back": func(_ *testing.T, g *zddGroup) {
			canary(g.launch())
			g.zdd("-f", "--complete-prev").exits(0)
			g.wrote("create green 1, kill blue 1, scale blue 3, delete green")
			g.endsWith(3, -1)
		},
		"of an app that was scaled by hand": func(t *testing.T, g *zddGroup) {
			g.app.Instances = 2
			rig.Must(t, g.launch().sim.Scale(g.id("blue"), 3))
			canary(g)
			g.endsWith(2, 1)
		},
	})
}

func TestZddKeepsTheOldColourWhenSomethingFails(t *testing.T) {
	t.Parallel()
	zddScenarios(t, newZddCluster(t, marathonsim.Options{}), 2, map[string]func(*testing.T, *zddGroup){
		"never healthy": func(_ *testing.T, g *zddGroup) {
			g.launch().app.Behaviour.Health = marathonsim.NeverHealthy
			run := g.zdd("-f", "-w", "0.3").exits(2, g.id("green")+" is not healthy after --max-wait")
			g.wrote("create green 1")
			run.advice("roll back").exits(0)
			g.wrote("delete green by force")
			g.endsWith(2, -1)
		},
		"never healthy, with --rollback-on-failure": func(_ *testing.T, g *zddGroup) {
			g.launch().app.Behaviour.Health = marathonsim.NeverHealthy
			g.zdd("-f", "-w", "0.3", "--rollback-on-failure").exits(2, "rolled back to "+g.id("blue"))
			g.wrote("create green 1, delete green by force")
			g.endsWith(2, -1)
		},
		"unhealthy only halfway": func(t *testing.T, g *zddGroup) {
			g.launch().app.Behaviour.Health = marathonsim.ManualHealth
			run := g.zdd("-f").says("its deployment in Marathon")
			rig.Must(t, g.sim.SetHealth(g.sim.Tasks(g.id("green"))[0].ID, true))
			run.says("scaled "+g.id("green")).interrupt().exits(2, "interrupted").advice("roll back").exits(0)
			g.wrote("create green 1, kill blue 1, scale green 2, scale blue 2, delete green by force")
			g.endsWith(2, -1)
		},
		"failing hook, then --resume": func(t *testing.T, g *zddGroup) {
			hook := filepath.Join(t.TempDir(), "hook")
			rig.Must(t, os.WriteFile(hook, []byte("#!/bin/sh\necho \"[$1,$2,$3]\" >>\"$0.args\"; echo from the hook; test -e \"$0.ok\"\n"), 0o700))
			run := g.launch().zdd("-f", "--pre-kill-hook", hook).exits(2, "from the hook", "exit status 1")
			g.wrote("create green 1")
			before := g.sim.Tasks(g.id("blue"))
			rig.Must(t, os.WriteFile(hook+".ok", nil, 0o600))
			run.advice("go on").exits(0)
			g.wrote("kill blue 1, scale green 2, delete blue")
			g.endsWith(-1, 2)

			args, err := os.ReadFile(hook + ".args")
			rig.Must(t, err)
			calls := slices.Collect(strings.Lines(string(args)))
			var old, fresh struct{ ID string }
			var ids []string
			rig.Must(t, json.Unmarshal([]byte(calls[0]), &[]any{&old, &ids, &fresh}))
			if len(calls) != 2 || old.ID != g.id("blue") || fresh.ID != g.id("green") || !slices.Equal(ids, []string{min(before[0].ID, before[1].ID)}) ||
				strings.Contains(run.stdout.String(), "from the hook") {
				t.Errorf("the hook ran %d times, first for %v, %q and %v", len(calls), old, ids, fresh)
			}
		},
		"request that takes its time": func(t *testing.T, g *zddGroup) {
			answers, release := g.launch().holdRequests()
			run := g.zdd("-f").says("1 draining, 0 gone; waiting for 1 task of " + g.id("blue") + " to drain")
			g.wrote("create green 1")
			release()
			rig.Must(t, <-answers)
			run.exits(0)
			g.endsWith(-1, 2)
		},
		"request that outlasts --max-wait": func(_ *testing.T, g *zddGroup) {
			g.mayBeBusy = true
			_, release := g.launch().holdRequests()
			g.zdd("-f", "-i", "2").says("to drain").interrupt().exits(2)
			for _, b := range g.balancers {
				b.HTTP(g.name+".test", "/").AwaitTasks(g.sim.Tasks(g.id("green"))...)
			}
			g.zdd("-f", "--resume", "-w", "0.2").exits(0)
			g.wrote("create green 2, delete blue")
			release()
			g.endsWith(-1, 2)
		},
	})
}

func TestZddSurvivesAnInterruptionAtEachStep(t *testing.T) {
	t.Parallel()
	// cutOff kills zdd as its nth write takes effect.
	cutOff := func(g *zddGroup, n int, flags ...string) {
		run := g.zdd(append(flags, "-f", "--linear-increase", "1")...)
		started := make(chan *os.Process, 1)
		g.onWrite(func(count int) {
			if count == n {
				_ = (<-started).Kill()
			}
		})
		started <- run.start().cmd.Process
		run.exits(-1)
		g.mu.Lock()
		defer g.mu.Unlock()
		g.afterWrite = nil
	}
	scenarios := map[string]func(*testing.T, *zddGroup){
		"resumed": func(_ *testing.T, g *zddGroup) {
			g.app.Instances = 3
			g.launch()
			for _, write := range []string{"create green 1", "kill blue 1", "scale green 2", "kill blue 1", "scale green 3", "delete blue"} {
				cutOff(g, 1, "--resume")
				g.wrote(write)
			}
			g.endsWith(-1, 3)
		},
	}
	for n := 1; n <= 3; n++ {
		scenarios[fmt.Sprint("rolled back after write ", n)] = func(_ *testing.T, g *zddGroup) {
			cutOff(g.launch(), n)
			for exists := true; exists; _, exists = g.sim.Info(g.id("green")) {
				cutOff(g, 1, "--complete-prev")
			}
			g.endsWith(2, -1)
		}
	}
	zddScenarios(t, newZddCluster(t, marathonsim.Options{}), 2, scenarios)
}

func TestZddSurvivesMarathonsFaults(t *testing.T) {
	t.Parallel()
	zddScenarios(t, newZddCluster(t, marathonsim.Options{}), 2, map[string]func(*testing.T, *zddGroup){
		"election midway": func(t *testing.T, g *zddGroup) {
			first := g.sim.Leader()
			second, err := g.sim.AddNode("127.0.0.1")
			rig.Must(t, err)
			g.launch().onWrite(func(count int) {
				if count == 2 { // between the kill and the scale
					g.sim.Elect(second)
					first.SetLeaderless(true)
				}
			})
			run := g.zdd("-f").says("fetch apps from")
			first.SetLeaderless(false)
			run.exits(0)
			g.wrote("create green 1, kill blue 1, scale green 2, scale green 2, delete blue")
			g.endsWith(-1, 2)
		},
		"every reply is lost": func(_ *testing.T, g *zddGroup) {
			defer g.launch().sim.Break(marathonsim.Writes, marathonsim.LoseReply())()
			g.zdd("-f").exits(0)
			g.wrote("create green 1, kill blue 1, scale green 2, delete blue")
			g.endsWith(-1, 2)
		},
		"every write is lost once": func(_ *testing.T, g *zddGroup) {
			g.launch()
			for _, kind := range []marathonsim.Kind{marathonsim.Create, marathonsim.KillTasks, marathonsim.Update, marathonsim.Remove} {
				g.sim.BreakOnce(kind, marathonsim.Status(503))
			}
			g.zdd("-f").exits(0)
			g.wrote("create green 1, create green 1, kill blue 1, kill blue 1, scale green 2, scale green 2, delete blue, delete blue")
			g.endsWith(-1, 2)
		},
		"every write meets a lock once": func(_ *testing.T, g *zddGroup) {
			g.launch()
			for _, kind := range []marathonsim.Kind{marathonsim.Create, marathonsim.KillTasks, marathonsim.Update, marathonsim.Remove} {
				g.sim.BreakOnce(kind, answerWith(409, `{"message":"App is locked","deployments":[{"id":"d"}]}`))
			}
			g.zdd("-f").exits(0, "App is locked")
			g.wrote("create green 1, create green 1, kill blue 1, kill blue 1, scale green 2, scale green 2, delete blue, delete blue")
			g.endsWith(-1, 2)
		},
	})
}
