package e2e

import (
	"encoding/base64"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

func TestCertificatesAndCredentialsWorkAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	sim := rig.MarathonWith(t, marathonsim.Options{TLS: true, User: "lb", Password: "pass word"}, rig.App("/shop", 1, "0_VHOST", "*.shop.test"))
	b := rig.New(t, sim)
	certs := map[string]rig.Cert{}
	for _, name := range []string{"plain", "typed", "last", "file"} {
		certs[name] = rig.NewCert(t, name+".shop.test")
	}
	b.Env = []string{
		"HAPROXY_SSL_CERT=" + certs["plain"].PEM(),
		"HAPROXY_SSL_CERT0=" + strings.ReplaceAll(certs["typed"].PEM(), "\n", `\n`),
		"HAPROXY_SSL_CERT100=" + asNotepadSaves(certs["last"].PEM()),
	}
	b.Serve("--ssl-certs", testbed.WriteFile(t, b.Dir, "file.pem", asNotepadSaves(certs["file"].PEM())),
		"--marathon-ca-cert", testbed.WriteFile(t, b.Dir, "ca.pem", asNotepadSaves(string(sim.CAPEM()))),
		"--marathon-auth-credential-file", testbed.WriteFile(t, b.Dir, "credentials", "\ufefflb:pass word\r\n"))
	for asked, want := range map[string]string{"plain": "plain", "typed": "typed", "last": "last", "file": "file", "other": "file"} {
		r := b.HTTPS(asked+".shop.test", "/")
		r.WantCert(certs[want])
		r.WantApp("/shop")
	}
}

func TestRepeatedMarathonFlagsAddUp(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, rig.WebApp("/shop", 1))
	dead := fmt.Sprint("http://127.0.0.1:", testbed.Port(t))
	for name, hosts := range map[string][2]string{"first": {sim.URL(), dead}, "last": {dead, sim.URL()}} {
		t.Run("the live one is "+name, func(t *testing.T) {
			t.Parallel()
			b := rig.New(t, sim)
			b.Hosts = hosts[:1]
			b.Serve("-m", hosts[1]).HTTP("shop.test", "/").WantApp("/shop")
		})
	}
}

func TestUntrustedMarathonStartsNoHAProxy(t *testing.T) {
	t.Parallel()
	sim := rig.MarathonWith(t, marathonsim.Options{TLS: true}, rig.WebApp("/shop", 1))
	b := rig.New(t, sim).Start("sse")
	b.AwaitLog("--marathon-ca-cert", "--marathon-insecure")
	b.Stats("/_haproxy_health_check").WantNoAnswer()
	if n := sim.Requests(marathonsim.All); n > 0 {
		t.Errorf("%d requests went to a Marathon that is not trusted", n)
	}
	rig.Serve(t, sim, "--marathon-insecure").HTTP("shop.test", "/").WantApp("/shop")
}

func TestHealthCheckPassesOnlyOnceMarathonHasAnswered(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, rig.WebApp("/shop", 1))
	heal := sim.Break(marathonsim.Fetches, marathonsim.Status(503))
	b := rig.New(t, sim).Start("sse", "--max-backoff", "1")
	b.AwaitLog("503 Service Unavailable")
	b.Stats("/_haproxy_health_check").WantNoAnswer()
	heal()
	b.Stats("/_haproxy_health_check").AwaitStatus(200)
	b.HTTP("shop.test", "/").WantApp("/shop")
}

func TestDryPrintsWithoutHAProxyAndTouchesNoFile(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, rig.WebApp("/shop", 1), rig.App("/bad", 1, "0_PORT", "none"))
	for _, args := range [][]string{{"--dry"}, {"--dry", "--haproxy-map", "--sse"}, {"sse", "--dry"}} {
		b := rig.New(t, sim)
		b.Env = []string{"HAPROXY_SSL_CERT=" + rig.NewCert(t, "shop.test").PEM()}
		if status := b.Start(append(args, "--haproxy-bin", "./absent")...).Wait(); status != 0 || !strings.Contains(b.Stdout(), "\nbackend shop_") {
			t.Errorf("%q: status %d, and printed:\n%s", args, status, b.Stdout())
		}
		if files, err := os.ReadDir(b.Dir); err != nil || len(files) > 0 {
			t.Errorf("%q left %v (%v)", args, files, err)
		}
	}
}

func TestPasswordsAndHashesReachNoLogOrStatsRoute(t *testing.T) {
	t.Parallel()
	const password, digest = "marathon-password", "AbCdEfGhIjKlMnOpQrStUvWxYz0123456789./AbCdE"
	guarded := func(name string, labels ...string) marathonsim.App {
		return rig.WebApp("/"+name, 1, append(labels, "0_AUTH", "staff:ada:$5$salt$"+digest)...)
	}
	sim := rig.MarathonWith(t, marathonsim.Options{User: "lb", Password: password}, guarded("first"),
		guarded("refused", "0_USERLIST_HEAD", "userlist user_{backend}\n  user {user} {passwd}"))
	b := rig.Serve(t, sim, "--auth-credentials", "lb:"+password, "--log-level", "debug")
	rig.Must(t, sim.Deploy(guarded("second")))
	b.HTTP("second.test", "/").AwaitStatus(401)
	b.AwaitError("/refused", "HAPROXY_0_USERLIST_HEAD")
	if !strings.Contains(b.Config(), digest) {
		t.Fatal("the config itself lacks the hash")
	}
	shown := map[string]string{"the log": b.Log() + b.Stdout()}
	for _, path := range []string{"/_haproxy_getconfig", "/haproxy?stats", "/_mlb/", "/_mlb/status", "/_mlb/metrics"} {
		shown[path] = b.Stats(path).Get().Body
	}
	for place, text := range shown {
		for _, secret := range []string{password, digest, base64.StdEncoding.EncodeToString([]byte("lb:" + password))} {
			if strings.Contains(text, secret) {
				t.Errorf("%s shows %s", place, secret)
			}
		}
	}
}

func TestOldHAProxyGetsAWarning(t *testing.T) {
	t.Parallel()
	// The app has no frontend: the real HAProxy behind the script may refuse the name that an old one would get.
	sim := rig.Marathon(t, rig.App("/shop", 1, "0_FRONTEND_HEAD", ""))
	b := rig.New(t, sim)
	old := rig.NewScript(t, fmt.Sprintf("[ \"$1\" = -vv ] && exec echo 'HA-Proxy version 2.2.9'\nexec '%s' \"$@\"\n", testbed.HAProxy(t)))
	b.Start("--haproxy-bin", old.Path, "--dont-bind-http-https", "--command", "true").AwaitExit(0)
	b.AwaitLogLines(1, "HAProxy 2.2", "2.6")
	rig.WantMatches(t, b.Config(), "^backend shop_")
}
