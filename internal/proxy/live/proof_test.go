package live

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

// optionSamples holds a use of each server option that may go over the socket.
var optionSamples = map[string]string{
	"backup":           "backup",
	"check":            "check",
	"check-send-proxy": "check-send-proxy",
	"check-sni":        "check-ssl verify none check-sni check.test",
	"check-ssl":        "check-ssl verify none",
	"cookie":           "cookie crumb",
	"disabled":         "", // every proof drains and undrains
	"downinter":        "downinter 1s",
	"fall":             "fall 7",
	"fastinter":        "fastinter 1s",
	"id":               "", // every server has one
	"inter":            "", // every server has one
	"maxconn":          "maxconn 5",
	"maxqueue":         "maxqueue 6",
	"minconn":          "minconn 2 maxconn 9",
	"port":             "send-proxy port {port}",
	"rise":             "rise 4",
	"send-proxy":       "send-proxy",
	"send-proxy-v2":    "send-proxy-v2",
	"slowstart":        "slowstart 1ms",
	"sni":              "ssl verify none sni str(app.test)",
	"ssl":              "ssl verify none",
	"ssl-max-ver":      "ssl verify none ssl-max-ver TLSv1.2",
	"ssl-min-ver":      "ssl verify none ssl-min-ver TLSv1.3",
	"verify":           "ssl verify none send-proxy",
	"weight":           "weight 7",
}

// settingSamples holds a use of each backend setting. Those that are only for
// frontends reach a backend through defaults.
var settingSamples = map[string]string{
	"acl":                         "acl all always_true\n http-request set-header X-Acl 1 if all",
	"balance hdr":                 "balance hdr(host)\n hash-type consistent",
	"balance source":              "balance source\n hash-type consistent",
	"balance uri":                 "balance uri\n hash-type consistent",
	"balance url_param":           "balance url_param id\n hash-type consistent",
	"compression":                 "compression algo gzip",
	"cookie":                      "cookie id insert indirect nocache",
	"description":                 "description a shop",
	"errorfile":                   "errorfile 503 {file}",
	"errorloc":                    "errorloc 503 /sorry",
	"fullconn":                    "fullconn 10",
	"http-after-response":         "http-after-response set-header X-After 1",
	"http-check":                  "http-check expect string task",
	"http-request":                "http-request set-header X-Request 1",
	"http-response":               "http-response add-header X-Response 1",
	"http-send-name-header":       "http-send-name-header X-Server",
	"load-server-state-from-file": "load-server-state-from-file none",
	"log":                         "log global",
	"mode":                        "mode http",
	"option httpchk":              "option httpchk HEAD /health",
	"option tcp-check":            `option tcp-check` + "\n" + `tcp-check send "GET /health HTTP/1.0\r\n\r\n"` + "\n tcp-check expect string task",
	"redirect":                    "redirect location /new if { path /old }",
	"retries":                     "retries 2",
	"retry-on":                    "retry-on all-retryable-errors",
	"stats":                       "stats uri /stats",
	"tcp-check":                   "option tcp-check\n tcp-check connect\n" + `tcp-check send "GET /health HTTP/1.0\r\n\r\n"` + "\n tcp-check expect string task",
	"tcp-request":                 "tcp-request content accept",
	"tcp-response":                "tcp-response content accept",
	"timeout":                     "timeout queue 1m\n timeout tunnel 1h",

	"backlog":          "backlog 100",
	"log-format":       "log-format %ci",
	"maxconn":          "maxconn 100",
	"unique-id-format": "unique-id-format %ci",
	"unique-id-header": "unique-id-header X-Id",
}

// wholeSettings are their own samples.
var wholeSettings = []string{
	"balance", "balance first", "balance leastconn", "balance random", "balance roundrobin", "hash-type consistent",
	"http-reuse aggressive", "http-reuse always", "http-reuse safe",
	"option abortonclose", "option allbackups", "option clitcpka", "option contstats", "option dontlog-normal",
	"option dontlognull", "option forwardfor", "option http-buffer-request", "option http-ignore-probes",
	"option http-keep-alive", "option http-no-delay", "option http-pretend-keepalive", "option http-server-close",
	"option httpclose", "option httplog", "option idle-close-on-response", "option log-health-checks",
	"option log-separate-errors", "option originalto", "option redispatch", "option srvtcpka", "option tcpka", "option tcplog",
}

func TestEveryAllowedServerOptionWorksOverTheSocket(t *testing.T) {
	t.Parallel()
	for _, name := range conf.RuntimeOptions(haproxyVersion(t)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sample, ok := optionSamples[name]
			if !ok || !slices.Contains(strings.Fields(sample+" id inter disabled"), name) {
				t.Fatal("add a use of this option to optionSamples")
			}
			if name == "cookie" {
				prove(t, "backend x\n option httpchk GET /health\n cookie id insert", sample)
				return
			}
			prove(t, "backend x\n option httpchk GET /health", sample)
		})
	}
}

func TestEveryAllowedBackendSettingWorksOverTheSocket(t *testing.T) {
	t.Parallel()
	frontendOnly := []string{
		"backlog", "log-format", "maxconn", "unique-id-format", "unique-id-header", "option clitcpka", "option contstats",
		"option dontlog-normal", "option dontlognull", "option http-ignore-probes", "option httplog",
		"option idle-close-on-response", "option log-separate-errors", "option tcplog",
	}
	page := filepath.Join(t.TempDir(), "503.http")
	if err := os.WriteFile(page, []byte("HTTP/1.0 503 Sorry\r\n\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, name := range conf.RuntimeSettings(haproxyVersion(t)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sample := strings.ReplaceAll(settingSamples[name], "{file}", conf.Quote(page))
			switch {
			case slices.Contains(wholeSettings, name):
				sample = name
			case !strings.Contains(sample, name):
				t.Fatal("add a use of this setting to settingSamples")
			}
			switch check := "\n option httpchk GET /health\n "; {
			case slices.Contains(frontendOnly, name):
				prove(t, "defaults\n mode http\n timeout check 1m\n "+sample+"\nbackend x"+check, "")
			case strings.Contains(sample, "tcp-check"), name == "option httpchk":
				prove(t, "backend x\n "+sample, "")
			case name == "mode":
				prove(t, "backend x"+check+sample, "")
				proveTCP(t)
			default:
				prove(t, "backend x"+check+sample, "")
			}
		})
	}
}

// prove fills an empty backend over the socket, and replaces its server
// while a client keeps its connection. The last server must then look and behave
// as it does in an HAProxy that read it from the config.
func prove(t *testing.T, head, options string) {
	// The interval is also the time that a check has to connect, TLS included. So
	// checks are frequent only at the end, where the test can wait for one to pass.
	interval := "1h"
	withOptions := func(k *task, more string) string {
		_, port, _ := strings.Cut(k.address, ":")
		return k.line("check inter", interval, strings.ReplaceAll(options, "{port}", port), more)
	}
	r := start(t, head)
	var k *task
	for _, name := range []string{"task1", "task2", "task3"} {
		k = newTask(t, name)
		r.update(head, withOptions(k, ""))
		r.deleteIdle()
		r.wantAnswer("/x", name)
		r.wantAnswer("/x", name)
	}
	k, interval = newTask(t, "task4"), "50ms"
	if strings.Contains(options, "ssl") {
		interval = "500ms"
	}
	r.update(head, withOptions(k, ""))
	r.deleteIdle()
	r.update(head, withOptions(k, "disabled"))
	r.want("x/task4 MAINT")
	r.update(head, withOptions(k, ""))
	got := behaviour(r, k)
	r.stop()
	k.checked.Store("")
	if want := behaviour(start(t, head, withOptions(k, "")), k); got != want {
		t.Errorf("over the socket: %s\nfrom the config: %s", got, want)
	}
}

func behaviour(r *rig, k *task) (seen string) {
	testbed.Eventually(r.t, func() error {
		body, header, err := r.get("/x")
		if err != nil {
			return err
		}
		header.Del("Date")
		server := r.stats()["x/"+k.name]
		if checked, _ := k.checked.Load().(string); checked == "" || !strings.HasSuffix(server["check_status"], "L7OK") ||
			server["status"] != "UP" || server["throttle"] != "" && server["throttle"] != "100" {
			return fmt.Errorf("the check has not passed: %v", server)
		}
		seen = fmt.Sprint(body, header, k.checked.Load())
		for _, column := range []string{"addr", "sid", "weight", "bck", "slim", "qlimit", "cookie", "check_rise", "check_fall"} {
			seen += " " + column + "=" + server[column]
		}
		return nil
	})
	return seen
}

func proveTCP(t *testing.T) {
	a, b := newTask(t, "a"), newTask(t, "b")
	r := start(t)
	head := "listen tcp\n mode tcp\n bind " + r.path("tcp") + "\n default_backend x\nbackend x\n mode tcp"
	r.reload(head, a.line())
	r.update(head, b.line())
	if err := os.Rename(r.path("tcp"), r.path("http")); err != nil {
		t.Fatal(err)
	}
	r.wantAnswer("/", "b")
}

func TestAStickyServerAddedLaterSticks(t *testing.T) {
	t.Parallel()
	const head = "backend x\n balance roundrobin\n cookie id insert indirect nocache"
	a, b := newTask(t, "a"), newTask(t, "b")
	r := start(t, head, a.line("cookie ca"))
	both := []string{head, a.line("cookie ca"), b.line("cookie cb")}
	reason := r.Update(t.Context(), r.doc(both...), nil).Reload
	if (reason == "") != r.version.AtLeast(3, 0) {
		t.Fatalf("on %s the reason to reload is %q", r.version, reason)
	}
	if reason != "" {
		r.reload(both...)
	}
	for range 4 {
		if body, _, err := r.get("/x", &http.Cookie{Name: "id", Value: "cb"}); body != "b" {
			t.Fatalf("got %q, %v", body, err)
		}
	}
}
