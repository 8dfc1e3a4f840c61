package e2e

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

func TestServiceLabelsApply(t *testing.T) {
	runRoutingCases(t, map[string]routingCase{
		"groups and enabled by port": choosesPorts,
		"sticky and balance":         balances,
		"own frontend":               bindsServices,
		"tcp mode ignores a vhost":   servesTCP,
		"a taken port":               keepsTakenPorts,
		"health check port index":    checksAnotherPort,
		"ids that clean alike":       tellsIDsApart,
		"blue and green":             drainsColours,
	}, "rules", "grouped maps")
}

func choosesPorts(_ *testing.T, b *rig.Balancer) routingCheck {
	app := rig.App("/four", 1, "GROUP", "internal", "0_VHOST", "zero~", "1_GROUP", "external", "1_ENABLED", "false", "1_VHOST", "first~",
		"2_GROUP", "external", "3_GROUP", "external", "3_VHOST", "third~")
	app.Ports = make([]marathonsim.Port, 4)
	b.Load(app)
	return func(t *testing.T, b *rig.Balancer) {
		b.WantNoRoute("zero~", "/")
		b.WantNoRoute("first~", "/")
		b.App("/four").Port(0).WantNoAnswer()
		b.App("/four").Port(1).WantNoAnswer()
		rig.WantText(t, "2", strconv.Itoa(b.App("/four").Port(2).Get().Echo.PortIndex))
		for _, r := range append(b.HTTPAndHTTPS("third~", "/"), b.AppID("/four", "/")) {
			rig.WantText(t, "3", strconv.Itoa(r.Get().Echo.PortIndex))
		}
	}
}

func balances(_ *testing.T, b *rig.Balancer) routingCheck {
	b.Load(rig.App("/sticky", 3, "0_VHOST", "sticky~", "0_STICKY", "true"), rig.App("/source", 3, "0_VHOST", "source~", "0_BALANCE", "source"))
	return func(_ *testing.T, b *rig.Balancer) {
		for i, r := range b.HTTPAndHTTPS("sticky~", "/") {
			r.WantTasks(b.Sim.Tasks("/sticky")...)
			first := r.Get()
			cookie := first.Header.Get("Set-Cookie")[:len("mesosphere_server_id=")+10]
			r.With("Cookie", cookie).WantTasks(marathonsim.Task{ID: first.Echo.TaskID})

			r = b.HTTPAndHTTPS("source~", "/")[i]
			r.WantTasks(marathonsim.Task{ID: r.Get().Echo.TaskID})
		}
	}
}

func bindsServices(t *testing.T, b *rig.Balancer) routingCheck {
	port, certPath := testbed.Port(t), filepath.Join(b.Dir, "my own.pem")
	cert := rig.WriteCert(t, certPath, "bound.test")
	b.Load(rig.App("/bound", 1, "0_MODE", "http", "0_PORT", strconv.Itoa(port), "0_BIND_ADDR", "127.0.0.3",
		"0_SSL_CERT", certPath, "0_BIND_OPTIONS", "alpn h2"))
	b.Load(rig.App("/head", 1, "0_FRONTEND_HEAD", "frontend {backend}\n  bind {bindAddr}:{servicePort}\n  mode http\n  http-request set-header X-Head own", "0_MODE", "http"))
	return func(t *testing.T, b *rig.Balancer) {
		r := b.Port(port, "/").OverTLS()
		r.WantNoAnswer()
		b.App("/bound").Port(0).WantNoAnswer()
		r.URL, r.HTTP2 = fmt.Sprintf("https://127.0.0.3:%d/", port), true
		r.WantApp("/bound")
		r.WantCert(cert)
		rig.WantText(t, "HTTP/2.0", r.Get().Proto)
		rig.WantText(t, "own", b.App("/head").Port(0).Get().Echo.Header.Get("X-Head"))
	}
}

func servesTCP(_ *testing.T, b *rig.Balancer) routingCheck {
	b.Load(rig.App("/tcp", 1, "0_MODE", "TCP", "0_VHOST", "tcp~"))
	return func(t *testing.T, b *rig.Balancer) {
		b.App("/tcp").Port(0).WantApp("/tcp")
		rig.WantText(t, "", b.App("/tcp").Port(0).Get().Echo.Header.Get("X-Forwarded-For"))
		b.WantNoRoute("tcp~", "/")
		b.AwaitWarning("/tcp", "HAPROXY_0_VHOST", "tcp")
	}
}

func keepsTakenPorts(t *testing.T, b *rig.Balancer) routingCheck {
	port := testbed.Port(t)
	b.Load(rig.App("/taken/z-older", 1, "0_PORT", strconv.Itoa(port)))
	b.Load(rig.App("/taken/http", 1, "0_VHOST", "taken-http~", "0_PORT", strconv.Itoa(b.HTTPPort)))
	b.Load(rig.App("/taken/stats", 1, "0_VHOST", "taken-stats~", "0_PORT", strconv.Itoa(b.StatsPort)))
	return func(_ *testing.T, b *rig.Balancer) {
		b.Deploy(rig.App("/taken/a-newer", 1, "0_VHOST", "newer~", "0_PORT", strconv.Itoa(port)))
		b.HTTPS("newer~", "/").AwaitApp("/taken/a-newer")
		b.Port(port, "/").WantTasks(b.Sim.Tasks("/taken/z-older")...)
		b.AwaitWarning("/taken/a-newer", "HAPROXY_0_PORT", "/taken/z-older")
		for _, name := range []string{"http", "stats"} {
			b.WantRoute("taken-"+name+"~", "/", "/taken/"+name)
			b.AwaitWarning("/taken/"+name, "HAPROXY_0_PORT", "the balancer's own")
		}
		for range 16 { // two listeners on a port would share its connections
			b.HTTP("nobody.test", "/").WantStatus(503)
			b.Stats("/nothing").WantStatus(503)
		}
	}
}

func checksAnotherPort(_ *testing.T, b *rig.Balancer) routingCheck {
	app := rig.App("/checked", 2, "0_BACKEND_HEALTHCHECK_PORT_INDEX", "1")
	app.Ports = make([]marathonsim.Port, 2)
	app.HealthChecks = []marathonsim.HealthCheck{{Protocol: "MESOS_HTTP", Path: marathonsim.HealthPath, PortIndex: 1, IntervalSeconds: 1, MaxConsecutiveFailures: 1}}
	b.Load(app, rig.App("/unchecked", 1, "0_BACKEND_HEALTHCHECK_PORT_INDEX", "1"))
	return func(t *testing.T, b *rig.Balancer) {
		b.App("/unchecked").Port(0).WantApp("/unchecked")
		b.AwaitWarning("/unchecked", "HAPROXY_0_BACKEND_HEALTHCHECK_PORT_INDEX", "no port 1")

		tasks := b.Sim.Tasks("/checked")
		state := b.Admin("show servers state " + b.App("/checked").Backend())
		for _, task := range tasks {
			if _, port, _ := strings.Cut(task.Addrs[1], ":"); !strings.Contains(state, " "+port+" - ") {
				t.Errorf("HAProxy does not check port %s:\n%s", port, state)
			}
		}
		b.AppID("/checked", "/").WantTasks(tasks...) // only HTTP services are there
		rig.Must(t, b.Sim.FailHealthPath(tasks[0].ID, true))
		b.App("/checked").Port(0).AwaitTasks(tasks[1])
	}
}

func tellsIDsApart(_ *testing.T, b *rig.Balancer) routingCheck {
	b.Load(rig.App("/alike.x", 1, "0_MODE", "http"))
	b.Load(rig.App("/alike/x", 1, "0_MODE", "http"))
	return func(_ *testing.T, b *rig.Balancer) {
		b.AppID("/alike.x", "/").WantApp("/alike.x")
		b.AppID("/alike/x", "/").WantApp("/alike/x")
	}
}

func drainsColours(_ *testing.T, b *rig.Balancer) routingCheck {
	colour := func(name, day string, instances int) marathonsim.App {
		return rig.App("/colours-"+name, instances, "0_VHOST", "colours~", "DEPLOYMENT_GROUP", "colours",
			"DEPLOYMENT_STARTED_AT", "2026-01-"+day+"T12:00:00", "DEPLOYMENT_TARGET_INSTANCES", "2")
	}
	b.Load(colour("blue", "01", 2))
	return func(t *testing.T, b *rig.Balancer) {
		await := func(tasks ...marathonsim.Task) {
			for _, r := range append(b.HTTPAndHTTPS("colours~", "/"), b.App("/colours-blue").Port(0), b.AppID("/colours", "/")) {
				r.AwaitTasks(tasks...)
			}
		}
		blue := b.Sim.Tasks("/colours-blue")
		await(blue...)
		load := b.HTTP("colours~", "/").Load(2)
		staying := blue[0]
		if blue[1].ID > staying.ID {
			staying = blue[1]
		}
		b.Deploy(colour("green", "02", 1))
		await(append(b.Sim.Tasks("/colours-green"), staying)...)
		rig.Must(t, b.Sim.Scale("/colours-green", 2))
		await(b.Sim.Tasks("/colours-green")...)
		load.Stop()
	}
}

func TestFlagsChooseAppsAndFrontends(t *testing.T) {
	t.Parallel()
	b := rig.New(t, rig.Marathon(t))
	groupless := rig.App("/groupless", 1, "0_ENABLED", "true", "0_VHOST", "groupless~")
	delete(groupless.Labels, "HAPROXY_GROUP")
	b.Load(groupless)
	b.Load(rig.App("/silent", 1))
	b.Load(rig.App("/marathon", 1, "0_ENABLED", "true"))
	b.Groups, b.Env = []string{"*"}, []string{"FRAMEWORK_NAME=marathon"}
	b.Serve("--strict-mode", "--dont-bind-http-https")
	b.App("/groupless").Port(0).WantApp("/groupless")
	b.AppID("/groupless", "/").WantApp("/groupless")
	for _, r := range append(b.HTTPAndHTTPS("groupless~", "/"), b.App("/silent").Port(0), b.App("/marathon").Port(0)) {
		r.WantNoAnswer()
	}
}

func TestStrictAuthAndNoLabelTemplatesGuard(t *testing.T) {
	t.Parallel()
	b, auth := rig.New(t, rig.Marathon(t)), "Staff only:ops:"+passwordHash
	b.Load(rig.App("/auth", 1, "0_VHOST", "auth~", "0_AUTH", auth, "0_BACKEND_NETWORK_ALLOWED_ACL", "127.0.0.0/8"))
	b.Load(rig.App("/tcp", 1, "0_AUTH", auth))
	b.Load(rig.App("/text", 1, "0_VHOST", "text~", "0_BACKEND_HTTP_OPTIONS", "  option forwardfor"))
	b.Serve("--strict-auth", "--no-label-templates")
	for _, r := range append(b.HTTPAndHTTPS("auth~", "/"), b.App("/auth").Port(0), b.AppID("/auth", "/")) {
		r.WantStatus(401)
		r.As("ops", "wrong").WantStatus(401)
		r.As("ops", "sesame").WantApp("/auth")
	}
	b.App("/tcp").Port(0).WantNoAnswer()
	b.AwaitError("/tcp", "HAPROXY_0_AUTH", "--strict-auth")
	b.WantNoRoute("text~", "/")
	b.AwaitError("/text", "HAPROXY_0_BACKEND_HTTP_OPTIONS", "--no-label-templates")
}
