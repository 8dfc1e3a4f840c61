package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

// awaited holds an app's tasks out of a balancer with --health-check, until setHealth lets them in.
func awaited(app marathonsim.App) marathonsim.App {
	app.HealthChecks = []marathonsim.HealthCheck{{Protocol: "HTTP", Path: marathonsim.HealthPath}}
	app.Behaviour.Health = marathonsim.ManualHealth
	return app
}

func setHealth(t *testing.T, sim *marathonsim.Sim, id string, alive bool) {
	t.Helper()
	for _, task := range sim.Tasks(id) {
		rig.Must(t, sim.SetHealth(task.ID, alive))
	}
}

// inConfig lists the apps that have a place in the config.
func inConfig(s rig.StatusJSON) (ids []string) {
	for _, service := range s.Services {
		if service.InConfig {
			ids = append(ids, service.App)
		}
	}
	return ids
}

func TestFirstAndFlappingTasksTakeNoReload(t *testing.T) {
	forEachRouting(t, slices.Sorted(maps.Keys(routingFlags)), func(t *testing.T, flags ...string) {
		app := func(name string, labels ...string) marathonsim.App {
			return awaited(rig.App("/"+name, 1, append([]string{"0_VHOST", name + "~"}, labels...)...))
		}
		ownAddress := app("address", "0_BACKEND_HTTP_HEALTHCHECK_OPTIONS", "  option httpchk\n  http-check connect port {healthCheckPort}\n")
		ownAddress.Network = marathonsim.Container
		assigned := app("assigned")
		assigned.Network = marathonsim.Discovery
		b := rig.New(t, rig.Marathon(t))
		b.Load(app("plain"), ownAddress, assigned, rig.App("/zero", 0, "0_VHOST", "zero~"),
			app("lines", "0_BACKEND_SERVER_OPTIONS", "  server {serverName} {host_ipv4}:{port}\n  timeout server 9m\n"),
			rig.App("/old", 0, "0_VHOST", "group~", "0_MODE", "http", "DEPLOYMENT_GROUP", "group", "DEPLOYMENT_STARTED_AT", "2020-01-01"),
			app("new", "DEPLOYMENT_GROUP", "group", "DEPLOYMENT_STARTED_AT", "2021-01-01"),
			// This one has tasks, and loses nothing to /plain.
			rig.App("/api", 1, "0_VHOST", "plain~", "0_PATH", "/api"))
		rig.Must(t, b.Sim.Load(marathonsim.Pod(app("pod", "0_VHOST", b.Expand("pod~"), "0_PORT", fmt.Sprint(testbed.Port(t))))))
		port := fmt.Sprint(testbed.Port(t))
		b.Serve(append([]string{"--health-check", "--min-serv-port-ip-per-task", port, "--max-serv-port-ip-per-task", port}, flags...)...)
		rig.WantText(t, "/address|/api|/assigned|/group|/lines|/plain|/pod", inConfig(b.StatusJSON())...)
		worker := b.Worker()

		for id, host := range map[string]string{"/plain": "plain~", "/address": "address~", "/assigned": "assigned~", "/lines": "lines~", "/new": "group~", "/pod": "pod~"} {
			for range 2 {
				b.HTTP(host, "/").AwaitStatus(503)
				setHealth(t, b.Sim, id, true)
				b.HTTP(host, "/").AwaitApp(id)
				b.WantRoute(host, "/", id)
				setHealth(t, b.Sim, id, false)
			}
			b.WantRoute("plain~", "/api", "/api")
		}
		if b.Worker() != worker {
			t.Errorf("HAProxy was reloaded: %q", b.StatusJSON().ReloadReasons())
		}
	})
}

func TestAppWithoutTasksTakesNoTraffic(t *testing.T) {
	forEachRouting(t, slices.Sorted(maps.Keys(routingFlags)), func(t *testing.T, flags ...string) {
		// Once it has a task, each app in rivals gets requests that now go to the one beside it.
		// Its id comes first, and it is no younger.
		port, named := testbed.Port(t), fmt.Sprint(testbed.Port(t))
		cases := []struct {
			name           string
			rival, serving []string
			host, path     string
		}{
			{"host", []string{"0_VHOST", "host~"}, []string{"0_VHOST", "other~,host~"}, "host~", "/"},
			{"path", []string{"0_VHOST", "path~", "0_PATH", "-i /API"}, []string{"0_VHOST", "path~"}, "path~", "/api"},
			{"weight", []string{"0_VHOST", "weight~", "0_PATH", "/", "0_BACKEND_WEIGHT", "9"}, []string{"0_VHOST", "weight~", "0_PATH", "/a"}, "weight~", "/a"},
			{"exact", []string{"0_VHOST", "a.exact~"}, []string{"0_VHOST", "*.exact~"}, "a.exact~", "/"},
			{"longer", []string{"0_VHOST", "*.a.longer~"}, []string{"0_VHOST", "*.longer~"}, "b.a.longer~", "/"},
			{"hostport", []string{"0_VHOST", "hostport~:81", "0_PATH", "/x"}, []string{"0_VHOST", "hostport~"}, "hostport~:81", "/"},
			{"auth", []string{"0_VHOST", "auth~", "0_AUTH", "r:u:$6$s$h"}, []string{"0_VHOST", "auth~", "0_PATH", "/a"}, "auth~", "/a"},
			{"redirect", []string{"0_VHOST", "redirect~", "0_REDIRECT_TO_HTTPS", "true"}, []string{"0_VHOST", "redirect~", "0_PATH", "/a"}, "redirect~", "/a"},
			{"rule", []string{"0_VHOST", "any~", "0_HTTP_FRONTEND_ACL", "  use_backend {backend}\n"}, []string{"0_VHOST", "rule~"}, "rule~", "/"},
			{"port", []string{"0_PORT", fmt.Sprint(port)}, []string{"0_PORT", fmt.Sprint(port), "0_VHOST", "port~"}, "port~", "/"},
		}
		b := rig.New(t, rig.Marathon(t))
		for _, c := range cases {
			b.Load(awaited(rig.App("/a-"+c.name, 1, c.rival...)), rig.App("/b-"+c.name, 1, c.serving...))
		}
		b.Load(awaited(rig.App("/name", 1, "0_PORT", named)), rig.App("/name-blue", 1, "DEPLOYMENT_GROUP", "name", "0_PORT", named, "0_VHOST", "name~"),
			awaited(rig.App("/id", 1)), rig.App("/id-blue", 1, "DEPLOYMENT_GROUP", "id", "0_MODE", "http"))
		b.Serve(append(flags, "--health-check")...)

		for _, c := range cases {
			b.WantRoute(c.host, c.path, "/b-"+c.name)
		}
		b.Port(port, "/").WantApp("/b-port")
		b.WantRoute("name~", "/", "/name-blue")
		b.AppID("/id", "/").WantApp("/id-blue")

		// A rival takes over with its first task, and gives way again with its last.
		setHealth(t, b.Sim, "/a-path", true)
		b.HTTP("path~", "/api").AwaitApp("/a-path")
		setHealth(t, b.Sim, "/a-path", false)
		b.HTTP("path~", "/api").AwaitApp("/b-path")
	})
}

func TestAppWithoutTasksLeavesItsRequestsToACatchAll(t *testing.T) {
	t.Parallel()
	for _, way := range []string{"default backend", "label"} {
		t.Run(way, func(t *testing.T) {
			t.Parallel()
			sorry := rig.WebApp("/sorry", 1)
			if way == "label" {
				sorry = rig.WebApp("/sorry", 1, "0_BACKEND_WEIGHT", "-1", "0_HTTP_FRONTEND_ACL", "  use_backend {backend}\n")
			}
			b := rig.New(t, rig.Marathon(t, sorry, awaited(rig.WebApp("/shop", 1))))
			if way != "label" {
				b.Env = []string{"HAPROXY_HTTP_FRONTEND_HEAD=  default_backend " + b.App("/sorry").Backend()}
			}
			b.Serve("--health-check").App("/shop").HTTP("/").WantApp("/sorry")
			setHealth(t, b.Sim, "/shop", true)
			b.App("/shop").AwaitServed()
		})
	}
}

func TestServersThatHAProxyRefusesCostOnlyTheirApp(t *testing.T) {
	t.Parallel()
	const server = "  server {serverName} {host_ipv4}:{port} "
	refused := map[string]string{
		"/unknown": "no-such-option", "/value": "weight 999", "/tls": "ssl", "/check": "check check-ssl",
		// The Runtime API would take these, and the files could then not be loaded.
		"/sni": "sni be_conn(missing)", "/proto": "proto fcgi", "/dns": "init-addr never", "/long": strings.Repeat("check ", 62),
	}
	rig.Binary(t) // building it must not use up the minute in which a new app without a task is no error
	b := rig.New(t, rig.Marathon(t, rig.WebApp("/shop", 1),
		// These two are valid only once they have a task.
		awaited(rig.WebApp("/port", 1, "0_BACKEND_HTTP_HEALTHCHECK_OPTIONS", "  option httpchk\n  http-check connect port {healthCheckPort}\n")),
		awaited(rig.WebApp("/fixed", 1, "0_BACKEND_HEAD", "  use-server only if TRUE\n", "0_BACKEND_SERVER_OPTIONS", "  server only {host_ipv4}:{port}\n"))))
	for id, options := range refused {
		b.Load(awaited(rig.WebApp(id, 1, "0_BACKEND_SERVER_OPTIONS", server+options)))
	}
	b.Serve("--health-check")
	b.WantMetric(rig.Errors, 0)
	load := b.App("/shop").HTTP("/").Load(2)
	for id := range refused {
		setHealth(t, b.Sim, id, true)
		b.AwaitError(id, "HAPROXY_0_BACKEND_SERVER_OPTIONS", "HAProxy refuses it")
	}
	for _, id := range []string{"/port", "/fixed"} {
		setHealth(t, b.Sim, id, true)
		b.App(id).AwaitServed()
	}
	b.AddApp("/blog")
	load.Stop()
}

func TestOnlyFollowingEventsKeepsAPlace(t *testing.T) {
	t.Parallel()
	for mode, kept := range map[string]bool{"--sse": true, "sse --dry": false, "poll": false, "": false} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			sim := rig.Marathon(t, rig.WebApp("/shop", 1), awaited(rig.WebApp("/new", 1)))
			args := append(strings.Fields(mode), "--health-check")
			var b *rig.Balancer
			config := func() string { return b.Config() }
			switch mode {
			case "--sse":
				b, _ = rig.NewExternal(t, sim)
				b.Start(args...).AwaitFollowing()
			case "":
				b, _ = rig.NewExternal(t, sim)
				b.Start(args...).AwaitExit(0)
			case "poll":
				b = rig.New(t, sim).Start(args...)
				b.AwaitReady()
			default:
				b = rig.New(t, sim).Start(args...)
				b.AwaitExit(0)
				config = b.Stdout
			}
			if text := config(); strings.Contains(text, "new.test") != kept || !strings.Contains(text, "shop.test") {
				t.Errorf("want a place for /new: %t, in\n%s", kept, text)
			}
		})
	}
}
