package e2e

import (
	"crypto/sha1"
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

func TestServiceLabelsApply(t *testing.T) {
	runSiteCases(t, map[string]siteCase{
		"groups and enabled by port": siteChoosesPorts,
		"sticky and balance":         siteBalances,
		"own frontend":               siteBindsServices,
		"tcp mode ignores a vhost":   siteServesTCP,
		"a taken port":               siteSettlesPorts,
		"health check port index":    siteChecksAnotherPort,
		"ids that clean alike":       siteTellsIDsApart,
		"blue and green":             siteDrainsColours,
	}, "rules", "grouped maps")
}

func siteChoosesPorts(s site) func(site) {
	app := s.app("/four", 1, "GROUP", "internal", "0_VHOST", "zero~", "1_GROUP", "external", "1_ENABLED", "false", "1_VHOST", "first~",
		"2_GROUP", "external", "3_GROUP", "external", "3_VHOST", "third~")
	app.Ports = make([]marathonsim.Port, 4)
	s.load(app)
	return func(s site) {
		s.unrouted("zero~", "/")
		s.unrouted("first~", "/")
		s.refuses(s.own("/four"))
		s.refuses(s.Port(rig.ServicePort(s.t, s.sim, "/four", 1), "/"))
		s.same("the port", strconv.Itoa(s.get(s.Port(rig.ServicePort(s.t, s.sim, "/four", 2), "/")).Echo.PortIndex), "2")
		for _, r := range append(s.both("third~", "/"), s.AppID("/four", "/")) {
			s.same("the port", strconv.Itoa(s.get(r).Echo.PortIndex), "3")
		}
	}
}

func siteBalances(s site) func(site) {
	s.load(s.app("/sticky", 3, "0_VHOST", "sticky~", "0_STICKY", "true"), s.app("/source", 3, "0_VHOST", "source~", "0_BALANCE", "source"))
	return func(s site) {
		for i, r := range s.both("sticky~", "/") {
			s.must(r.Spreads(s.sim.Tasks("/sticky")...))
			first := s.get(r)
			cookie := first.Header.Get("Set-Cookie")[:len("mesosphere_server_id=")+10]
			s.must(r.With("Cookie", cookie).Spreads(marathonsim.Task{ID: first.Echo.TaskID}))

			r = s.both("source~", "/")[i]
			s.must(r.Spreads(marathonsim.Task{ID: s.get(r).Echo.TaskID}))
		}
	}
}

func siteBindsServices(s site) func(site) {
	port := testbed.Port(s.t)
	s.add("/bound", "0_MODE", "http", "0_PORT", strconv.Itoa(port), "0_BIND_ADDR", "127.0.0.3",
		"0_SSL_CERT", s.cert("my own.pem", "bound~"), "0_BIND_OPTIONS", "alpn h2")
	s.add("/head", "0_FRONTEND_HEAD", "frontend {backend}\n  bind {bindAddr}:{servicePort}\n  mode http\n  http-request set-header X-Head own", "0_MODE", "http")
	return func(s site) {
		r := s.Port(port, "/").OverTLS()
		s.refuses(r)
		s.refuses(s.own("/bound"))
		r.URL, r.HTTP2 = fmt.Sprintf("https://127.0.0.3:%d/", port), true
		s.must(r.Reaches("/bound"))
		s.presents(r, "bound~")
		s.same("the protocol", s.get(r).Proto, "HTTP/2.0")
		s.same("the override's header", s.get(s.own("/head")).Echo.Header.Get("X-Head"), "own")
	}
}

func siteServesTCP(s site) func(site) {
	s.add("/tcp", "0_MODE", "TCP", "0_VHOST", "tcp~")
	return func(s site) {
		s.must(s.own("/tcp").Reaches("/tcp"))
		s.same("X-Forwarded-For", s.get(s.own("/tcp")).Echo.Header.Get("X-Forwarded-For"), "")
		s.unrouted("tcp~", "/")
		s.AwaitLog("/tcp: HAPROXY_0_VHOST", "tcp mode")
	}
}

func siteSettlesPorts(s site) func(site) {
	port := testbed.Port(s.t)
	s.add("/taken/z-older", "0_PORT", strconv.Itoa(port))
	s.add("/taken/http", "0_VHOST", "taken-http~", "0_PORT", strconv.Itoa(s.HTTPPort))
	s.add("/taken/stats", "0_VHOST", "taken-stats~", "0_PORT", strconv.Itoa(s.StatsPort))
	return func(s site) {
		s.must(s.sim.Deploy(s.app("/taken/a-newer", 1, "0_VHOST", "newer~", "0_PORT", strconv.Itoa(port))))
		testbed.Eventually(s.t, func() error { return s.HTTPS(s.host("newer~"), "/").Reaches("/taken/a-newer") })
		s.must(s.Port(port, "/").Spreads(s.sim.Tasks("/taken/z-older")...))
		s.AwaitLog("/taken/a-newer: HAPROXY_0_PORT", "/taken/z-older")
		for _, name := range []string{"http", "stats"} {
			s.routes("taken-"+name+"~", "/", "/taken/"+name)
			s.AwaitLog("/taken/"+name+": HAPROXY_0_PORT", "the balancer's own")
		}
		for range 16 { // two listeners on a port would share its connections
			s.must(s.HTTP("nobody.test", "/").HasStatus(503))
			s.must(s.Stats("/").HasStatus(503))
		}
	}
}

func siteChecksAnotherPort(s site) func(site) {
	app := s.app("/checked", 2, "0_MODE", "tcp", "0_BACKEND_HEALTHCHECK_PORT_INDEX", "1")
	app.Ports = make([]marathonsim.Port, 2)
	app.HealthChecks = []marathonsim.HealthCheck{{Protocol: "MESOS_HTTP", Path: marathonsim.HealthPath, PortIndex: 1, IntervalSeconds: 1, MaxConsecutiveFailures: 1}}
	s.load(app, s.app("/unchecked", 1, "0_BACKEND_HEALTHCHECK_PORT_INDEX", "1"))
	return func(s site) {
		s.must(s.own("/unchecked").Reaches("/unchecked"))
		s.AwaitLog("/unchecked: HAPROXY_0_BACKEND_HEALTHCHECK_PORT_INDEX", "no port 1")

		tasks := s.sim.Tasks("/checked")
		state := s.Admin(fmt.Sprint("show servers state checked_", rig.ServicePort(s.t, s.sim, "/checked", 0)))
		for _, task := range tasks {
			if _, port, _ := strings.Cut(task.Addrs[1], ":"); !strings.Contains(state, " "+port+" - ") {
				s.t.Errorf("HAProxy does not check port %s:\n%s", port, state)
			}
		}
		s.must(s.AppID("/checked", "/").Spreads(tasks...)) // only HTTP services are there
		s.must(s.sim.FailHealthPath(tasks[0].ID, true))
		testbed.Eventually(s.t, func() error { return s.own("/checked").Spreads(tasks[1]) })
	}
}

func siteTellsIDsApart(s site) func(site) {
	s.add("/alike.x", "0_MODE", "http")
	s.add("/alike/x", "0_MODE", "http")
	return func(s site) {
		s.must(s.AppID("/alike.x", "/").Reaches("/alike.x"))
		s.must(s.AppID("/alike/x", "/").Reaches("/alike/x"))
	}
}

func siteDrainsColours(s site) func(site) {
	colour := func(name, day string, instances int) marathonsim.App {
		return s.app("/colours-"+name, instances, "0_VHOST", "colours~", "DEPLOYMENT_GROUP", "colours",
			"DEPLOYMENT_STARTED_AT", "2026-01-"+day+"T12:00:00", "DEPLOYMENT_TARGET_INSTANCES", "2")
	}
	s.load(colour("blue", "01", 2))
	return func(s site) {
		await := func(tasks ...marathonsim.Task) {
			for _, r := range append(s.both("colours~", "/"), s.own("/colours-blue"), s.AppID("/colours", "/")) {
				testbed.Eventually(s.t, func() error { return r.Spreads(tasks...) })
			}
		}
		blue := s.sim.Tasks("/colours-blue")
		await(blue...)
		load := s.HTTP(s.host("colours~"), "/").Load(2)
		staying := blue[0]
		if blue[1].ID > staying.ID {
			staying = blue[1]
		}
		s.must(s.sim.Deploy(colour("green", "02", 1)))
		await(append(s.sim.Tasks("/colours-green"), staying)...)
		s.must(s.sim.Scale("/colours-green", 2))
		await(s.sim.Tasks("/colours-green")...)
		load.Stop()
	}
}

func TestEveryNetworkModeIsReached(t *testing.T) {
	t.Parallel()
	for name, legacy := range map[string]bool{"current": false, "legacy": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sim := rig.MarathonWith(t, marathonsim.Options{Legacy: legacy})
			s := site{rig.New(t, sim), t, sim}
			apps := map[string]marathonsim.App{
				"host":      {},
				"bridge":    {Network: marathonsim.Bridge},
				"container": {Network: marathonsim.Container},
				"discovery": {Network: marathonsim.Discovery},
				"named":     {Behaviour: marathonsim.Behaviour{Agents: []string{"localhost"}}},
				"ipv6":      {Behaviour: marathonsim.Behaviour{Agents: []string{"::1"}}},
			}
			for name, app := range apps {
				app.ID, app.Instances = "/"+name, 2
				app.Labels = s.app("", 0, "0_VHOST", name+"0~", "1_VHOST", name+"1~", "0_PORT", strconv.Itoa(testbed.Port(t)), "1_PORT", strconv.Itoa(testbed.Port(t))).Labels
				app.Ports = []marathonsim.Port{{Container: testbed.Port(t)}, {Container: testbed.Port(t), Publish: true}}
				s.load(app)
			}
			s.Serve()
			for name := range apps {
				for _, index := range []string{"0", "1"} {
					for _, r := range s.both(name+index+"~", "/") {
						r.AwaitTasks(sim.Tasks("/" + name)...)
						s.same(name+"'s port", strconv.Itoa(s.get(r).Echo.PortIndex), index)
					}
				}
			}
		})
	}
}

func TestContainerPortZeroMeansTheHostPort(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, marathonsim.Raw(fmt.Sprintf(`{
		"id": "/zero", "cmd": "serve", "labels": {"HAPROXY_GROUP": "external"}, "networks": [{"mode": "container", "name": "overlay"}],
		"container": {"type": "MESOS", "portMappings": [{"containerPort": %d}, {"containerPort": 0, "hostPort": 0}]}}`, testbed.Port(t))))
	s := site{rig.Serve(t, sim), t, sim}
	for index := range 2 {
		echo := s.get(s.Port(rig.ServicePort(t, sim, "/zero", index), "/")).Echo
		s.same("the answer", fmt.Sprint(echo.AppID, echo.PortIndex), fmt.Sprint("/zero", index))
	}
}

func TestIPPerTaskAppGetsAServicePortFromItsID(t *testing.T) {
	t.Parallel()
	const size = 1000
	port, container := testbed.Port(t), testbed.Port(t)
	sum := sha1.Sum(fmt.Appendf(nil, "/ip-%d-0", container))
	first := port - int(binary.BigEndian.Uint32(sum[:])%size) // so that the port is one of ours
	app := rig.App("/ip", 2)
	app.Network, app.Ports = marathonsim.Discovery, []marathonsim.Port{{Container: container}}
	sim := rig.MarathonWith(t, marathonsim.Options{Legacy: true}, app)
	b := rig.Serve(t, sim, "--min-serv-port-ip-per-task", strconv.Itoa(first), "--max-serv-port-ip-per-task", strconv.Itoa(first+size-1))
	rig.Must(t, b.Port(port, "/").Spreads(sim.Tasks("/ip")...))
}

func TestFlagsChooseAppsAndFrontends(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	groupless := s.app("/groupless", 1, "0_ENABLED", "true", "0_VHOST", "groupless~")
	delete(groupless.Labels, "HAPROXY_GROUP")
	s.load(groupless)
	s.add("/silent")
	s.add("/marathon", "0_ENABLED", "true")
	s.Groups, s.Env = []string{"*"}, []string{"FRAMEWORK_NAME=marathon"}
	s.Serve("--strict-mode", "--dont-bind-http-https")
	s.must(s.own("/groupless").Reaches("/groupless"))
	s.must(s.AppID("/groupless", "/").Reaches("/groupless"))
	for _, r := range append(s.both("groupless~", "/"), s.own("/silent"), s.own("/marathon")) {
		s.refuses(r)
	}
}

func TestStrictAuthAndNoLabelTemplatesGuard(t *testing.T) {
	t.Parallel()
	s, auth := newSite(t), "Staff only:ops:"+siteHash
	s.add("/auth", "0_VHOST", "auth~", "0_AUTH", auth, "0_BACKEND_NETWORK_ALLOWED_ACL", "127.0.0.0/8")
	s.add("/tcp", "0_AUTH", auth)
	s.add("/text", "0_VHOST", "text~", "0_BACKEND_HTTP_OPTIONS", "  option forwardfor")
	s.Serve("--strict-auth", "--no-label-templates")
	for _, r := range append(s.both("auth~", "/"), s.own("/auth"), s.AppID("/auth", "/")) {
		s.must(r.HasStatus(401))
		s.must(r.As("ops", "wrong").HasStatus(401))
		s.must(r.As("ops", "sesame").Reaches("/auth"))
	}
	s.refuses(s.own("/tcp"))
	s.AwaitLog("/tcp: HAPROXY_0_AUTH", "--strict-auth")
	s.unrouted("text~", "/")
	s.AwaitLog("/text: HAPROXY_0_BACKEND_HTTP_OPTIONS", "--no-label-templates")
}
