package e2e

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
	"github.com/marathonlb/marathon-lb/internal/proxy/socket"
)

// useHead gives the balancer a small custom head, with more lines in its global section.
func useHead(t *testing.T, b *rig.Balancer, globals string) {
	testbed.WriteFile(t, b.Dir, "templates/HAPROXY_HEAD", fmt.Sprintf(`global
  httpclient.ssl.verify none
  %s
defaults
  timeout connect 1m
  timeout client 5m
  timeout server 5m
listen stats
  bind %s:%d
  mode http
  stats enable
  use_backend marathon_lb_control if { path_beg /_haproxy_get /_mlb }
`, globals, b.Addr, b.StatsPort))
}

// runHAProxy runs a command that is or becomes an HAProxy master, until the test ends.
func runHAProxy(t *testing.T, argv ...string) {
	cmd := exec.Command(argv[0], argv[1:]...)
	rig.Must(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		_ = cmd.Wait()
	})
}

func TestOldWorkerOutlivesAnyNumberOfReloads(t *testing.T) {
	t.Parallel()
	b, cert := rig.New(t, rig.Marathon(t, rig.App("/db", 1))), filepath.Join(testbed.Dir(t), "site.pem")
	rig.WriteCert(t, cert, "site.test")
	b.Start("--command", "true", "--ssl-certs", cert).AwaitExit(0)
	master := filepath.Join(b.Dir, "master")
	runHAProxy(t, testbed.HAProxy(t), "-W", "-db", "-S", master, "-f", b.ConfigPath())
	b.App("/db").Port(0).AwaitApp("/db")

	conn, err := net.Dial("tcp", fmt.Sprint(b.Addr, ":", b.App("/db").ServicePort(0)))
	rig.Must(t, err)
	defer conn.Close()
	answers := bufio.NewReader(conn)
	ask := func() {
		t.Helper()
		_, err := io.WriteString(conn, "GET / HTTP/1.1\r\nHost: db\r\n\r\n")
		rig.Must(t, err)
		response, err := http.ReadResponse(answers, nil)
		rig.Must(t, err)
		rig.Must(t, response.Body.Close())
	}
	for range 55 { // by itself, HAProxy 3.4 ends a worker at its 51st reload
		ask()
		old := b.Worker()
		rig.Await(t, "the master has taken the worker on", func() bool {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second) // 3.4 may never answer while a worker starts
			defer cancel()
			info, _ := socket.Run(ctx, master, "@1 show info")
			return strings.Contains(info, fmt.Sprintln("Pid:", old))
		})
		_, _ = socket.Run(t.Context(), master, "reload") // 2.6 hangs up
		rig.Await(t, "there is a new worker", func() bool { return b.Worker() != old })
	}
	ask()
}

func TestNewWorkerChecksEveryTaskAtOnce(t *testing.T) {
	t.Parallel()
	app := rig.WebApp("/shop", 4)
	app.HealthChecks = []marathonsim.HealthCheck{{Protocol: "HTTP", Path: marathonsim.HealthPath, IntervalSeconds: 3600}}
	sim := rig.Marathon(t, app)
	tasks := sim.Tasks("/shop")
	for _, task := range tasks[1:] {
		rig.Must(t, sim.FailHealthPath(task.ID, true))
	}
	b := rig.New(t, sim)
	useHead(t, b, "") // by itself, HAProxy spreads the first checks over their whole interval
	b.Serve().App("/shop").HTTP("/").AwaitTasks(tasks[0])
}
