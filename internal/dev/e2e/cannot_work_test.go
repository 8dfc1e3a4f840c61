package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/rig"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

func TestEditThatWouldCutOffAnAppKeepsItsLastGoodLabels(t *testing.T) {
	t.Parallel()
	b := rig.Serve(t, rig.Marathon(t, rig.WebApp("/shop", 2)))
	for _, edit := range [][2]string{
		{"0_BACKEND_SERVER_OPTIONS", "maxconn 2"}, {"0_PATH", "shop"}, {"0_HTTP_FRONTEND_ACL", "acl x path /"}, {"0_VHOST", "http://shop.test"},
	} {
		b.Deploy(rig.WebApp("/shop", 2, edit[0], edit[1]))
		b.AwaitError("/shop", "HAPROXY_"+edit[0], edit[1], "last good labels")
		b.App("/shop").AwaitServed()
	}
	b.Deploy(rig.WebApp("/shop", 2, "0_BACKEND_SERVER_OPTIONS", "http-request return status 204"))
	b.App("/shop").HTTP("/").AwaitStatus(204)
	b.AwaitNoError("/shop")
}

func TestPortWithNoServerCostsANewAppOnlyThatPort(t *testing.T) {
	t.Parallel()
	runLabelCases(t, rig.New(t, rig.Marathon(t)), []labelCase{
		{name: "options in place of the server line", edit: withPortCount(2), labels: []string{"1_MODE", "http", "1_BACKEND_SERVER_OPTIONS", "maxconn 2"},
			check: func(_ *testing.T, app rig.AppHandle) {
				app.WantServed(app.HTTP("/"))
				app.Port(1).WantStatus(503)
				app.Balancer.AwaitWarning(app.ID, "HAPROXY_1_BACKEND_SERVER_OPTIONS", "maxconn 2")
			}},
	})
}

func TestUserlistWithPlainPasswordsDrawsNoWarning(t *testing.T) {
	t.Parallel()
	b := rig.New(t, rig.Marathon(t, rig.WebApp("/shop", 1, "0_AUTH", "staff:ops:sesame")))
	b.Env = []string{`HAPROXY_USERLIST_HEAD=userlist user_{backend}\n  user {user} insecure-password {passwd}`}
	b.Serve()
	b.App("/shop").HTTP("/").As("ops", "sesame").WantApp("/shop")
	if problems := b.StatusJSON().Problems; len(problems) > 0 {
		t.Errorf("got the problems %v", problems)
	}
}

func TestSharedFrontendThatCannotWorkIsNeverLoaded(t *testing.T) {
	t.Parallel()
	const name = "HAPROXY_HTTP_FRONTEND_HEAD"
	b := rig.New(t, rig.Marathon(t, rig.WebApp("/shop", 1)))
	bind := fmt.Sprint("bind ", b.Addr, ":", b.HTTPPort)
	write := func(text string) { testbed.WriteFile(t, b.Dir, "templates/"+name, text) }
	write("frontend marathon_http_in mode http " + bind)
	b.Start("sse")
	b.AwaitLog(name, "at fault")
	b.Stats("/_haproxy_health_check").WantNoAnswer()

	write("frontend marathon_http_in\n  mode http\n  " + bind)
	b.Signal(syscall.SIGHUP)
	b.App("/shop").AwaitServed()
	load := b.App("/shop").HTTP("/").Load(2)
	for text, cause := range map[string]string{"mode http": "no bind line", bind: "tcp mode"} {
		write("frontend marathon_http_in\n  " + text)
		b.Signal(syscall.SIGHUP)
		b.AwaitError("", "", "the old templates stay", name, cause)
	}
	load.Stop()
	b.WantNotLogged("/shop: ")
}

func TestErrorPageInTheSandboxAppearsInTheWorkingFolder(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"sse", "poll"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			b := rig.New(t, rig.Marathon(t, rig.WebApp("/shop", 1)))
			sandbox := testbed.Dir(t)
			write := func(dir, body string) {
				testbed.WriteFile(t, dir, "templates/503.http", "HTTP/1.0 503 Service Unavailable\r\nConnection: close\r\n\r\n"+body)
			}
			await := func(body string) {
				rig.Await(t, "the error page says "+body, func() bool { return b.HTTP("nobody.test", "/").Get().Body == body })
			}
			write(sandbox, "shipped")
			testbed.WriteFile(t, sandbox, "templates/HAPROXY_HTTP_FRONTEND_HEAD", "errorfile 503 "+filepath.Join(b.Dir, "templates/503.http"))
			b.Env = []string{"MESOS_SANDBOX=" + sandbox}
			b.Start(mode).AwaitReady()
			await("shipped")

			write(b.Dir, "built in")
			write(sandbox, "edited since")
			b.Signal(syscall.SIGHUP)
			await("edited since")

			rig.Must(t, os.Remove(filepath.Join(sandbox, "templates/503.http")))
			b.Signal(syscall.SIGHUP)
			await("built in")
		})
	}
}
