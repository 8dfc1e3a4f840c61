package e2e

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

type accessLine struct {
	Time                       time.Time
	Client, Method, Host, Path string
	Status, Bytes, MS          int
	Backend, Server            string
	RequestID                  string `json:"request_id"`
}

// An accessLog reads a balancer's standard output, all of which must be JSON.
type accessLog struct {
	t    *testing.T
	b    *rig.Balancer
	read int
}

// next waits for a line, and fails the test if more than one has come.
func (l *accessLog) next() (line accessLine) {
	l.t.Helper()
	var text string
	rig.Await(l.t, "a line of the access log", func() bool {
		text = l.b.Stdout()[l.read:]
		return strings.HasSuffix(text, "\n")
	})
	l.read += len(text)
	var keys map[string]json.RawMessage
	if err := json.Unmarshal([]byte(text), &keys); err != nil || len(keys) != 11 || !utf8.ValidString(text) || len(text) >= 4096 {
		l.t.Fatalf("want one whole line with 11 keys (%v), got %d bytes: %s", err, len(text), text)
	}
	rig.Must(l.t, json.Unmarshal([]byte(text), &line))
	return line
}

// want compares the next line with a text such as "GET shop.test /path 200 shop_10000".
func (l *accessLog) want(want string) accessLine {
	l.t.Helper()
	line := l.next()
	rig.WantText(l.t, want, fmt.Sprint(line.Method, " ", line.Host, " ", line.Path, " ", line.Status, " ", line.Backend))
	return line
}

// newWithOneThread returns a balancer that has one CPU. With more, HAProxy drops a line
// now and then, when two of its threads write at once.
func newWithOneThread(t *testing.T, apps ...marathonsim.Definition) *rig.Balancer {
	t.Helper()
	var allowed unix.CPUSet
	rig.Must(t, unix.SchedGetaffinity(0, &allowed))
	cpu := 0
	for !allowed.IsSet(cpu) {
		cpu++
	}
	b := rig.New(t, rig.Marathon(t, apps...))
	b.Wrapper = []string{testbed.Program(t, "taskset", "TEST_TASKSET"), "-c", fmt.Sprint(cpu)}
	return b
}

// sendRaw writes to one of the balancer's ports, and waits until it hangs up.
func sendRaw(t *testing.T, b *rig.Balancer, port int, text string) {
	t.Helper()
	conn, err := net.Dial("tcp", net.JoinHostPort(b.Addr, fmt.Sprint(port)))
	rig.Must(t, err)
	defer conn.Close()
	rig.Must(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	_, _ = io.WriteString(conn, text) // HAProxy may refuse it before its end
	_, _ = io.Copy(io.Discard, conn)
}

const noisyHead = `global
  log stdout format raw local0 err
defaults
  log global
  mode http
  option httplog
  option logasap
  option dontlog-normal
  option log-separate-errors
  option dontlognull
  timeout connect 3s
  timeout client 30s
  timeout server 30s
listen stats
  bind 127.0.0.1:%d
  monitor-uri /_haproxy_health_check
  use_backend marathon_lb_control if { path_beg /_haproxy_get /_mlb }
`

func TestAccessLogHasOneLineForEachRequest(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"", "--haproxy-map", "--route-https-by-host", "--group-https-by-vhost", "custom head"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			b := newWithOneThread(t)
			flags := []string{"--access-log", "json", "--request-id-header", "X-Request-Id"}
			if mode == "custom head" {
				b.Env = []string{"HAPROXY_HEAD=" + fmt.Sprintf(noisyHead, b.StatsPort)}
			} else {
				flags = append(flags, strings.Fields(mode)...)
			}
			b.Load(rig.App("/shop", 1, "0_VHOST", "shop~", "0_MODE", "http", "0_HTTP_BACKEND_PROXYPASS_PATH", "/a"),
				rig.App("/locked", 1, "0_VHOST", "locked~", "0_BACKEND_NETWORK_ALLOWED_ACL", "127.0.0.9"), rig.App("/db", 1, "0_MODE", "tcp"))
			b.Serve(flags...)
			log, shop, host := &accessLog{t: t, b: b}, b.App("/shop"), b.Expand("shop~")
			const uri = "/a/b?token=secret"

			secure := b.HTTPS("shop~", uri)
			secure.HTTP2 = true
			for _, r := range []rig.Request{b.HTTP("shop~", uri), secure, b.AppID("/shop", uri), b.Port(shop.ServicePort(0), uri)} {
				r.Host = host
				echo := r.With("X-Request-Id", "forged").WantApp("/shop")
				line := log.want("GET " + host + " /a/b 200 " + shop.Backend())
				if ids := echo.Header.Values("X-Request-Id"); len(line.RequestID) != 36 || !slices.Equal(ids, []string{line.RequestID}) {
					t.Errorf("%s: the task got the ids %q, and the log %q", r, ids, line.RequestID)
				}
				if line.Client != b.Addr || line.Server != rig.ServerName(shop.Tasks()[0]) || line.Bytes == 0 || line.MS < 0 || time.Since(line.Time).Abs() > time.Hour {
					t.Errorf("%s: %+v", r, line)
				}
			}

			b.HTTP("locked~", "/").WantStatus(403)
			log.want("GET " + b.Expand("locked~") + " / 403 " + b.App("/locked").Backend())
			b.HTTP("nobody.test", "/").WantStatus(503)
			log.want("GET nobody.test / 503 marathon_http_in")
			sendRaw(t, b, b.HTTPPort, "nonsense\r\n\r\n")
			if line := log.next(); line.Status != 400 {
				t.Errorf("a malformed request: %+v", line)
			}
			if _, err := tls.Dial("tcp", fmt.Sprint(b.Addr, ":", b.HTTPSPort), &tls.Config{ServerName: host}); err == nil {
				t.Fatal("the self-signed certificate was trusted")
			}
			if line := log.next(); line.Method != "-" || line.Client != b.Addr {
				t.Errorf("a failed handshake: %+v", line)
			}
			_, _ = b.HTTPS("nobody.test", "/").Do() // grouped mode hangs up, and the others answer 503
			if line := log.next(); line.Backend != "marathon_https_in" {
				t.Errorf("an unknown name: %+v", line)
			}
			b.App("/db").Port(0).WantApp("/db")
			if line := log.want("- - - 0 " + b.App("/db").Backend()); line.Bytes == 0 {
				t.Errorf("a TCP connection: %+v", line)
			}

			// None of these may write a line.
			b.Stats("/_haproxy_health_check").WantStatus(200)
			worker := b.Worker()
			b.AwaitIncrease(rig.RuntimeUpdates, func() { rig.Must(t, b.Sim.Scale("/shop", 2)) })
			if b.Worker() != worker {
				t.Error("a new task took a reload")
			}
			b.AwaitIncrease(rig.Reloads, func() { b.Deploy(rig.WebApp("/blog", 1)) })
			if b.Logged("WARNING: haproxy") > b.Logged("WARNING: haproxy", "started as") { // 3.4 warns of running as root
				t.Error("HAProxy warns of the config")
			}
			b.Signal(syscall.SIGTERM)
			b.AwaitExit(0)
			rig.WantText(t, "", b.Stdout()[log.read:])
		})
	}
}

func TestAccessLogCoversAListenerFromALabel(t *testing.T) {
	t.Parallel()
	head := `listen {backend}\n  bind {bindAddr}:{servicePort}\n  mode http\n  option httplog\n  tcp-request content accept\n  http-request deny if { path /private }`
	b := newWithOneThread(t, rig.WebApp("/shop", 1, "0_FRONTEND_HEAD", "", "0_BACKEND_HEAD", head)).Serve("--access-log", "json")
	log, shop := &accessLog{t: t, b: b}, b.App("/shop")
	direct := b.Port(shop.ServicePort(0), "/private")
	direct.Host = "direct.test"
	direct.WantStatus(403)
	log.want("GET direct.test /private 403 " + shop.Backend())
}

func TestAccessLogIsValidWhateverTheClientSends(t *testing.T) {
	t.Parallel()
	b := newWithOneThread(t, rig.WebApp("/shop", 1))
	b.Env = []string{"HAPROXY_GLOBAL_DEFAULT_OPTIONS=accept-invalid-http-request"} // more of it gets through
	b.Serve("--access-log", "json")
	log := &accessLog{t: t, b: b}
	send := func(method, path, host string) accessLine {
		t.Helper()
		sendRaw(t, b, b.HTTPPort, method+" "+path+" HTTP/1.1\r\nHost: "+host+"\r\nConnection: close\r\n\r\n")
		return log.next()
	}
	const tricky = `/"},{"a":"\/\\//%ci'#é\`
	if line := send("GET", tricky, "shop.test"); line.Path != tricky {
		t.Errorf("got the path %q, want %q", line.Path, tricky)
	}
	for c := range 256 {
		text := "a" + string([]byte{byte(c)}) + "b"
		send("GET", "/"+text, "shop.test")
		send("GET", "/", text)
	}
	for _, text := range []string{"\x01", "\x7f", `"`, `\`, "é", "😀", "\xed\xa0\x80", "\xc0\xaf", "\xe2\x80\xa8", "\xff"} {
		for _, start := range []string{"", "a"} { // one of them is cut inside a character
			long := start + strings.Repeat(text, 1500)
			send(strings.Repeat("M", 1000), "/"+long, long)
		}
	}
	send("GET", "/"+strings.Repeat("a", 40000), "shop.test")
}

func TestAccessLogAsTextBesideHAProxysOwnLog(t *testing.T) {
	t.Parallel()
	b := newWithOneThread(t, rig.WebApp("/shop", 1))
	b.Env = []string{"HAPROXY_SYSLOGD=1"}
	b.Serve("--access-log", "text")
	b.Stats("/_haproxy_health_check").WantStatus(200)
	b.App("/shop").HTTP("/one/two?three").WantApp("/shop")
	b.Signal(syscall.SIGTERM)
	b.AwaitExit(0)
	requests := regexp.MustCompile(`(?m)^.*127\.0\.0\.1.*$`).FindAllString(b.Stdout(), -1)
	rig.WantMatches(t, strings.Join(requests, "\n"),
		`\A\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z 127\.0\.0\.1 "GET" "shop\.test" "/one/two" 200 \d+ \d+ shop_\d+ 127_0_0_1_\d+ [0-9a-f-]{36}\z`)
}

func TestReaderOfTheAccessLogHoldsNothingUp(t *testing.T) {
	t.Parallel()
	b := rig.New(t, rig.Marathon(t, rig.WebApp("/shop", 1)))
	fifo := filepath.Join(testbed.Dir(t), "stdout")
	rig.Must(t, syscall.Mkfifo(fifo, 0o600))
	reader, err := os.OpenFile(fifo, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	rig.Must(t, err)
	defer reader.Close()
	b.Wrapper = []string{"sh", "-c", `exec "$@" >"$0"`, fifo}
	b.Serve("--access-log", "json")

	load := b.App("/shop").HTTP("/" + strings.Repeat("%22", 130)).Load(4)
	dropped := regexp.MustCompile(`DroppedLogs: \d{3}`)
	rig.Await(t, "HAProxy drops lines", func() bool { return dropped.MatchString(b.Admin("show info")) })
	b.AddApp("/blog")
	b.AwaitLog("blog_")
	load.Stop()

	rig.Must(t, reader.SetReadDeadline(time.Now().Add(time.Minute)))
	for lines, n := json.NewDecoder(reader), 0; n < 500; n++ {
		rig.Must(t, lines.Decode(new(accessLine)))
	}
	rig.Must(t, reader.Close())
	b.AddApp("/after")
	b.Signal(syscall.SIGTERM)
	b.AwaitExit(0)
}

func TestRequestIDNeedsNeitherTheAccessLogNorOurHAProxy(t *testing.T) {
	t.Parallel()
	b, _ := rig.NewExternal(t, rig.Marathon(t, rig.WebApp("/shop", 1)))
	b.Start("--request-id-header", "X-Trace").AwaitExit(0)
	id := func() string { return b.App("/shop").HTTP("/").WantApp("/shop").Header.Get("X-Trace") }
	if first, second := id(), id(); len(first) != 36 || first == second {
		t.Errorf("got the ids %q and %q", first, second)
	}
}
