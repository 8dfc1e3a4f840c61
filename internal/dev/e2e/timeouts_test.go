package e2e

import (
	"bufio"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

// patientHead makes sure that only a label's timeout can end a request within a test.
const patientHead = "  timeout server 1h\n  timeout tunnel 1h\n"

func TestServerTimeoutEndsAHeldRequest(t *testing.T) {
	t.Parallel()
	b := rig.Serve(t, rig.Marathon(t, rig.WebApp("/shop", 1, "0_TIMEOUT_SERVER", "200ms", "0_BACKEND_HEAD", patientHead)))
	gate := b.Sim.HoldRequests()
	defer gate.Release()
	b.App("/shop").HTTP("/?" + gate.Query()).WantStatus(504)
}

const upgrade = "Connection: Upgrade\r\nUpgrade: chat\r\n\r\n"

// serveChat makes a task upgrade each connection, and then echo it.
func serveChat(t *testing.T, sim *marathonsim.Sim, task marathonsim.Task) {
	rig.Must(t, sim.Unplug(task.ID))
	listener, err := net.Listen("tcp", task.Addrs[0])
	rig.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
				defer conn.Close()
				fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\n"+upgrade)
				_, _ = io.Copy(conn, conn)
			}
		}))
	}()
}

// openChat returns a connection to the vhost chat~ that has been upgraded.
func openChat(t *testing.T, b *rig.Balancer, overTLS bool) net.Conn {
	conn, err := net.Dial("tcp", fmt.Sprint(b.Addr, ":", map[bool]int{false: b.HTTPPort, true: b.HTTPSPort}[overTLS]))
	rig.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	if overTLS {
		conn = tls.Client(conn, &tls.Config{ServerName: b.Expand("chat~"), InsecureSkipVerify: true})
	}
	rig.Must(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	fmt.Fprint(conn, "GET / HTTP/1.1\r\nHost: "+b.Expand("chat~")+"\r\n"+upgrade)
	answer, err := http.ReadResponse(bufio.NewReader(conn), nil)
	rig.Must(t, err)
	defer answer.Body.Close()
	if answer.StatusCode != http.StatusSwitchingProtocols {
		t.Fatalf("got %s, want an upgrade", answer.Status)
	}
	return conn
}

func TestTunnelTimeoutClosesAnIdleUpgradedConnection(t *testing.T) {
	t.Parallel()
	b := rig.New(t, rig.Marathon(t))
	b.Load(rig.App("/chat", 1, "0_VHOST", "chat~", "0_TIMEOUT_TUNNEL", "200ms", "0_BACKEND_HEAD", patientHead))
	serveChat(t, b.Sim, b.Sim.Tasks("/chat")[0])
	b.Serve("--group-https-by-vhost")
	for _, overTLS := range []bool{false, true} {
		if _, err := openChat(t, b, overTLS).Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
			t.Errorf("over TLS: %v: got %v, want the connection's end", overTLS, err)
		}
	}
}

func TestLongTimeoutsOutlastThoseOfTheFrontendThatReadsSNI(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string][]string{"grouped": {"--group-https-by-vhost"}, "beside passthrough": nil} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := rig.New(t, rig.Marathon(t))
			b.Env = []string{smallHead(b) + "\ndefaults\n  timeout connect 1m\n  timeout client 1m\n  timeout server 1m\n  timeout tunnel 300ms\n"}
			b.Load(rig.App("/chat", 1, "0_VHOST", "chat~", "0_TIMEOUT_TUNNEL", "1h"), rig.App("/slow", 1, "0_VHOST", "slow~", "0_TIMEOUT_SERVER", "1h"),
				rig.App("/plain", 1), passedThrough("/vault", "0_VHOST", "vault~", "0_TIMEOUT_TUNNEL", "1h"))
			serveChat(t, b.Sim, b.Sim.Tasks("/chat")[0])
			b.Serve(flags...)
			chat, finish := openChat(t, b, true), b.HTTPS("slow~", "/").Hold()
			finishPassed := b.HTTPS("vault~", "/").Hold()

			// Once this one has been cut, the others have been idle for longer than the default allows.
			plain, err := net.Dial("tcp", fmt.Sprint(b.Addr, ":", b.App("/plain").ServicePort(0)))
			rig.Must(t, err)
			defer plain.Close()
			rig.Must(t, plain.SetDeadline(time.Now().Add(time.Minute)))
			_, err = io.Copy(io.Discard, plain)
			rig.Must(t, err)

			fmt.Fprint(chat, "x")
			if _, err := chat.Read(make([]byte, 1)); err != nil {
				t.Errorf("the upgraded connection was cut: %v", err)
			}
			rig.Must(t, finish())
			rig.Must(t, finishPassed())
		})
	}
}

func TestRequestsOverMaxConnQueue(t *testing.T) {
	t.Parallel()
	b := rig.Serve(t, rig.Marathon(t, rig.WebApp("/shop", 1, "0_MAXCONN", "1")))
	shop := b.App("/shop")
	b.AwaitIncrease(rig.RuntimeUpdates, shop.AddTask)
	first, second, queued := shop.HTTP("/").Hold(), shop.HTTP("/").Hold(), make(chan error, 1)
	go func() { queued <- shop.HTTP("/").HasStatus(200) }()
	testbed.Eventually(t, func() error {
		if stats := b.Admin("show stat"); !strings.Contains(stats, shop.Backend()+",BACKEND,1,") {
			return fmt.Errorf("want one request in the queue, in %s", stats)
		}
		return nil
	})
	rig.Must(t, first())
	rig.Must(t, <-queued)
	rig.Must(t, second())
}
