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
	"alpn":                 "ssl verify none alpn h2",
	"backup":               "backup",
	"ca-file":              "ssl verify required ca-file {ca} sni str(example.com)",
	"check":                "check",
	"check-alpn":           "check-ssl verify none check-alpn h2",
	"check-proto":          "check-proto h2",
	"check-send-proxy":     "check-send-proxy",
	"check-sni":            "check-ssl verify none check-sni check.test",
	"check-ssl":            "check-ssl verify none",
	"ciphers":              "ssl verify none ssl-max-ver TLSv1.2 ciphers ECDHE-RSA-AES256-GCM-SHA384",
	"ciphersuites":         "ssl verify none ciphersuites TLS_CHACHA20_POLY1305_SHA256",
	"cookie":               "cookie crumb",
	"disabled":             "", // every proof drains and undrains
	"downinter":            "downinter 1s",
	"error-limit":          "observe layer4 error-limit 3",
	"fall":                 "fall 7",
	"fastinter":            "fastinter 1s",
	"force-tlsv12":         "ssl verify none force-tlsv12",
	"force-tlsv13":         "ssl verify none force-tlsv13",
	"id":                   "", // every server has one
	"init-addr":            "init-addr last,libc,none",
	"inter":                "", // every server has one
	"maxconn":              "maxconn 5",
	"maxqueue":             "maxqueue 6",
	"minconn":              "minconn 2 maxconn 9",
	"no-check-sni-auto":    "ssl verify none no-check-sni-auto",
	"no-sni-auto":          "ssl verify required ca-file {ca} no-sni-auto",
	"no-ssl-reuse":         "ssl verify none no-ssl-reuse",
	"no-sslv3":             "ssl verify none no-sslv3",
	"no-tls-tickets":       "ssl verify none no-tls-tickets",
	"no-tlsv10":            "ssl verify none no-tlsv10",
	"no-tlsv11":            "ssl verify none no-tlsv11",
	"no-tlsv13":            "ssl verify none no-tlsv13",
	"observe":              "observe layer7",
	"on-error":             "observe layer4 on-error mark-down",
	"pool-low-conn":        "pool-low-conn 4",
	"pool-max-conn":        "pool-max-conn 5",
	"pool-purge-delay":     "pool-purge-delay 9s",
	"port":                 "send-proxy port {port}",
	"proto":                "proto h2",
	"proxy-v2-options":     "send-proxy-v2 proxy-v2-options authority",
	"resolve-opts":         "resolvers dns resolve-opts allow-dup-ip",
	"resolve-prefer":       "resolvers dns resolve-prefer ipv4",
	"resolvers":            "resolvers dns",
	"rise":                 "rise 4",
	"send-proxy":           "send-proxy",
	"send-proxy-v2":        "send-proxy-v2",
	"send-proxy-v2-ssl":    "send-proxy-v2-ssl",
	"send-proxy-v2-ssl-cn": "send-proxy-v2-ssl-cn",
	"slowstart":            "slowstart 1ms",
	"sni":                  "ssl verify none sni str(app.test)",
	"source":               "source 127.0.0.9",
	"ssl":                  "ssl verify none",
	"ssl-max-ver":          "ssl verify none ssl-max-ver TLSv1.2",
	"ssl-min-ver":          "ssl verify none ssl-min-ver TLSv1.3",
	"verify":               "ssl verify none send-proxy",
	"verifyhost":           "ssl verify required ca-file {ca} verifyhost example.com sni str(example.com)",
	"weight":               "weight 7",
	"ws":                   "ws h1",
}

// settingSamples holds a use of each backend setting.
var settingSamples = map[string]string{
	"acl":                                "acl all always_true\n http-request set-header X-Acl 1 if all",
	"balance hash":                       "balance hash path\n hash-type consistent",
	"balance hdr":                        "balance hdr(host)\n hash-type consistent",
	"balance source":                     "balance source\n hash-type consistent",
	"balance uri":                        "balance uri\n hash-type consistent",
	"balance url_param":                  "balance url_param id\n hash-type consistent",
	"compression":                        "compression algo gzip",
	"cookie":                             "cookie id insert indirect nocache",
	"default-server":                     "default-server weight 3 fall 5 maxconn 7 ssl verify none send-proxy init-addr none",
	"description":                        "description a shop",
	"errorfile":                          "errorfile 503 {file}",
	"errorfiles":                         "errorfiles pages",
	"errorloc":                           "errorloc 503 /sorry",
	"errorloc302":                        "errorloc302 503 /sorry",
	"errorloc303":                        "errorloc303 503 /sorry",
	"filter":                             "filter compression\n compression algo gzip",
	"fullconn":                           "fullconn 10",
	"hash-balance-factor":                "balance uri\n hash-type consistent\n hash-balance-factor 150",
	"http-after-response":                "http-after-response set-header X-After 1",
	"http-check":                         "http-check expect string task",
	"http-error":                         "http-error status 503 content-type text/plain string sorry",
	"http-request":                       "http-request set-header X-Request 1",
	"http-response":                      "http-response add-header X-Response 1",
	"http-send-name-header":              "http-send-name-header X-Server",
	"id":                                 "id 77",
	"load-server-state-from-file":        "load-server-state-from-file none",
	"log":                                "log global",
	"log-tag":                            "log-tag shop",
	"max-keep-alive-queue":               "max-keep-alive-queue 5",
	"mode":                               "mode http",
	"option http-restrict-req-hdr-names": "option http-restrict-req-hdr-names delete",
	"option httpchk":                     "option httpchk HEAD /health",
	"option tcp-check":                   `option tcp-check` + "\n" + `tcp-check send "GET /health HTTP/1.0\r\n\r\n"` + "\n tcp-check expect string task",
	"redirect":                           "redirect location /new if { path /old }",
	"retries":                            "retries 2",
	"retry-on":                           "retry-on all-retryable-errors",
	"source":                             "source 127.0.0.9",
	"srvtcpka-cnt":                       "srvtcpka-cnt 3",
	"srvtcpka-idle":                      "srvtcpka-idle 9s",
	"srvtcpka-intvl":                     "srvtcpka-intvl 9s",
	"stats":                              "stats uri /stats",
	"stick":                              "stick-table type string size 9\n stick on path",
	"stick-table":                        "stick-table type string size 9 store http_req_cnt\n http-request track-sc0 path",
	"tcp-check":                          "option tcp-check\n tcp-check connect\n" + `tcp-check send "GET /health HTTP/1.0\r\n\r\n"` + "\n tcp-check expect string task",
	"tcp-request":                        "tcp-request content accept",
	"tcp-response":                       "tcp-response content accept",
	"timeout":                            "timeout queue 1m\n timeout tunnel 1h",
}

// wholeSettings are their own samples.
var wholeSettings = []string{
	"balance", "balance first", "balance leastconn", "balance random", "balance roundrobin", "enabled",
	"hash-type consistent", "http-reuse aggressive", "http-reuse always", "http-reuse safe", "option abortonclose",
	"option accept-invalid-http-response", "option accept-unsafe-violations-in-http-response", "option allbackups",
	"option checkcache", "option forwarded", "option forwardfor", "option h1-case-adjust-bogus-server",
	"option http-buffer-request", "option http-keep-alive", "option http-no-delay", "option http-pretend-keepalive",
	"option http-server-close", "option httpclose", "option independent-streams", "option log-health-checks",
	"option nolinger", "option originalto", "option prefer-last-server", "option redispatch", "option splice-auto",
	"option splice-request", "option splice-response", "option srvtcpka", "option tcp-smart-connect", "option tcpka",
}

// frontendSamples holds a use of each setting that is only for frontends, and
// reaches a backend through defaults. frontendOptions are their own samples.
var (
	frontendSamples = map[string]string{
		"backlog":               "backlog 100",
		"clitcpka-cnt":          "clitcpka-cnt 3",
		"clitcpka-idle":         "clitcpka-idle 9s",
		"clitcpka-intvl":        "clitcpka-intvl 9s",
		"default_backend":       "default_backend x",
		"error-log-format":      "error-log-format %ci",
		"log-format":            "log-format %ci",
		"log-format-sd":         "log-format-sd %ci",
		"max-session-srv-conns": "max-session-srv-conns 3",
		"maxconn":               "maxconn 100",
		"monitor-uri":           "monitor-uri /alive",
		"rate-limit":            "rate-limit sessions 100",
		"unique-id-format":      "unique-id-format %ci",
		"unique-id-header":      "unique-id-header X-Id",
	}
	frontendOptions = []string{
		"option accept-invalid-http-request", "option accept-unsafe-violations-in-http-request", "option clitcpka",
		"option contstats", "option disable-h2-upgrade", "option dontlog-normal", "option dontlognull",
		"option h1-case-adjust-bogus-client", "option http-ignore-probes", "option http-use-proxy-header", "option httplog",
		"option httpslog", "option idle-close-on-response", "option log-separate-errors", "option logasap",
		"option socket-stats", "option tcp-smart-accept", "option tcplog",
	}
)

// checkSamples holds each health check that is not HTTP, with what a healthy task
// says: first by itself, and then to each message.
var checkSamples = map[string]struct {
	arguments string
	replies   []string
}{
	"option ldap-check":    {"", []string{"", "\x30\x0c\x02\x01\x01\x61\x07\x0a\x01\x00\x04\x00\x04\x00"}},
	"option mysql-check":   {"", []string{"\x08\x00\x00\x00\x0a8.0.0\x00\x00"}},
	"option pgsql-check":   {"user probe", []string{"", "R\x00\x00\x00\x08\x00\x00\x00\x00"}},
	"option redis-check":   {"", []string{"", "+PONG\r\n"}},
	"option smtpchk":       {"", []string{"220 ready\r\n", "250 ok\r\n", "221 bye\r\n"}},
	"option ssl-hello-chk": {"", []string{"", "\x16\x03\x00\x00\x00"}},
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
			head := "backend x\n option httpchk GET /health"
			switch {
			case name == "cookie":
				head += "\n cookie id insert"
			case strings.Contains(sample, "resolvers"):
				head = "resolvers dns\n nameserver unused 127.0.0.1:9\n" + head
			case strings.Contains(sample, "{ca}"): // the socket takes only a file that the config has loaded
				file := conf.Quote(writeCA(t))
				head, sample = head+"\n default-server ca-file "+file, strings.ReplaceAll(sample, "{ca}", file)
			}
			prove(t, head, sample)
		})
	}
}

func TestEveryAllowedBackendSettingWorksOverTheSocket(t *testing.T) {
	t.Parallel()
	page := filepath.Join(t.TempDir(), "503.http")
	if err := os.WriteFile(page, []byte("HTTP/1.0 503 Sorry\r\n\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, name := range conf.RuntimeSettings(haproxyVersion(t)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if check, ok := checkSamples[name]; ok {
				proveCheck(t, name+" "+check.arguments, check.replies)
				return
			}
			sample := strings.ReplaceAll(settingSamples[name]+frontendSamples[name], "{file}", conf.Quote(page))
			switch {
			case slices.Contains(wholeSettings, name), slices.Contains(frontendOptions, name):
				sample = name
			case !strings.Contains(sample, name):
				t.Fatal("add a use of this setting to settingSamples")
			}
			switch check := "\n option httpchk GET /health\n "; {
			case frontendSamples[name] != "", slices.Contains(frontendOptions, name):
				prove(t, "defaults\n mode http\n timeout check 1m\n "+sample+"\nbackend x"+check, "")
			case strings.Contains(sample, "tcp-check"), name == "option httpchk":
				prove(t, "backend x\n "+sample, "")
			case name == "errorfiles":
				prove(t, "http-errors pages\n errorfile 503 "+conf.Quote(page)+"\nbackend x"+check+sample, "")
			case name == "default-server": // a backend adds to what it inherits, and a server to both
				prove(t, "defaults\n mode http\n timeout check 1m\n default-server rise 3 weight 2\nbackend x"+check+sample, "fall 6")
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
	if strings.Contains(head+options, "ssl") {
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

// proveCheck adds two servers over the socket, of which only one speaks the check's protocol.
func proveCheck(t *testing.T, setting string, replies []string) {
	head := "backend x\n " + setting
	good, bad := newTask(t, "good"), newTask(t, "bad")
	r := start(t, head)
	r.update(head, good.line("check inter 500ms port", replyingPort(t, replies...)), bad.line("check inter 500ms port", replyingPort(t)))
	r.await("x/bad DOWN, x/good UP")
	testbed.Eventually(t, func() error {
		if status := r.stats()["x/good"]["check_status"]; !strings.HasSuffix(status, "L7OK") && !strings.HasSuffix(status, "L6OK") {
			return fmt.Errorf("the check has not passed: %s", status)
		}
		return nil
	})
	r.wantAnswer("/x", "good")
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

func TestAStickTableFollowsItsServers(t *testing.T) {
	t.Parallel()
	const head = "backend x\n balance roundrobin\n stick-table type string size 9\n stick on path"
	a, b, c := newTask(t, "a"), newTask(t, "b"), newTask(t, "c")
	r := start(t, head)
	r.update(head, a.line())
	r.wantAnswer("/x", "a")
	r.update(head, a.line(), b.line())
	for range 4 {
		r.wantAnswer("/x", "a")
	}
	r.update(head, b.line())
	r.wantAnswer("/x", "b")
	r.deleteIdle()
	r.update(head, b.line(), c.line())
	for range 4 {
		r.wantAnswer("/x", "b")
	}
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
