package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

// pemPairFor returns a self-signed certificate for a name, and its key.
func pemPairFor(t *testing.T, name string) string {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	rig.Must(t, err)
	template := &x509.Certificate{DNSNames: []string{name}, NotAfter: time.Now().AddDate(1, 0, 0)}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	rig.Must(t, err)
	der, err := x509.MarshalPKCS8PrivateKey(key)
	rig.Must(t, err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})) + string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))
}

func TestCertificatesAndCredentialsWorkAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	sim := rig.MarathonWith(t, marathonsim.Options{TLS: true, User: "lb", Password: "pass word"}, rig.App("/shop", 1, "0_VHOST", "*.shop.test"))
	b := rig.New(t, sim)
	b.Env = []string{
		"HAPROXY_SSL_CERT=" + pemPairFor(t, "plain.shop.test"),
		"HAPROXY_SSL_CERT0=" + strings.ReplaceAll(pemPairFor(t, "typed.shop.test"), "\n", `\n`),
		"HAPROXY_SSL_CERT100=" + asNotepadSaves(pemPairFor(t, "last.shop.test")),
	}
	b.Serve("--ssl-certs", saveUnder(t, b.Dir, "file.pem", asNotepadSaves(pemPairFor(t, "file.shop.test"))),
		"--marathon-ca-cert", saveUnder(t, b.Dir, "ca.pem", asNotepadSaves(string(sim.CAPEM()))),
		"--marathon-auth-credential-file", saveUnder(t, b.Dir, "credentials", "\ufefflb:pass word\r\n"))
	for asked, want := range map[string]string{"plain": "plain", "typed": "typed", "last": "last", "file": "file", "other": "file"} {
		got := b.HTTPS(asked+".shop.test", "/").Get()
		if name := got.TLS.PeerCertificates[0].DNSNames[0]; name != want+".shop.test" || got.Echo.AppID != "/shop" {
			t.Errorf("%s: status %d with the certificate of %s, want %s", asked, got.Status, name, want)
		}
	}
}

func TestRepeatedMarathonFlagsAddUp(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, rig.App("/shop", 1, "0_VHOST", "shop.test"))
	dead := fmt.Sprint("http://127.0.0.1:", testbed.Port(t))
	for name, hosts := range map[string][2]string{"first": {sim.URL(), dead}, "last": {dead, sim.URL()}} {
		t.Run("the live one is "+name, func(t *testing.T) {
			t.Parallel()
			b := rig.New(t, sim)
			b.Hosts = hosts[:1]
			rig.Must(t, b.Serve("-m", hosts[1]).HTTP("shop.test", "/").Reaches("/shop"))
		})
	}
}

func TestUntrustedMarathonStartsNoHAProxy(t *testing.T) {
	t.Parallel()
	sim := rig.MarathonWith(t, marathonsim.Options{TLS: true}, rig.App("/shop", 1, "0_VHOST", "shop.test"))
	b := rig.New(t, sim).Start("sse")
	b.AwaitLog("--marathon-ca-cert", "--marathon-insecure")
	trialProbe{T: t}.unanswered(b.Stats("/_haproxy_health_check"))
	if n := sim.Requests(marathonsim.All); n > 0 {
		t.Errorf("%d requests went to a Marathon that is not trusted", n)
	}
	rig.Must(t, rig.Serve(t, sim, "--marathon-insecure").HTTP("shop.test", "/").Reaches("/shop"))
}

func TestHealthCheckPassesOnlyOnceMarathonHasAnswered(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, rig.App("/shop", 1, "0_VHOST", "shop.test"))
	heal := sim.Break(marathonsim.Fetches, marathonsim.Status(503))
	b := rig.New(t, sim).Start("sse", "--max-backoff", "1")
	b.AwaitLog("503")
	trialProbe{T: t}.unanswered(b.Stats("/_haproxy_health_check"))
	heal()
	b.Stats("/_haproxy_health_check").AwaitStatus(200)
	rig.Must(t, b.HTTP("shop.test", "/").Reaches("/shop"))
}

func TestDryPrintsWithoutHAProxyAndTouchesNoFile(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, rig.App("/shop", 1, "0_VHOST", "shop.test"), rig.App("/bad", 1, "0_PORT", "none"))
	for _, args := range [][]string{{"--dry"}, {"--dry", "--haproxy-map", "--sse"}, {"sse", "--dry"}} {
		b := rig.New(t, sim)
		b.Env = []string{"HAPROXY_SSL_CERT=" + pemPairFor(t, "shop.test")}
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
		return rig.App("/"+name, 1, append(labels, "0_VHOST", name+".test", "0_AUTH", "staff:ada:$5$salt$"+digest)...)
	}
	sim := rig.MarathonWith(t, marathonsim.Options{User: "lb", Password: password}, guarded("first"),
		guarded("refused", "0_USERLIST_HEAD", "userlist user_{backend}\n  user {user} {passwd}"))
	b := rig.Serve(t, sim, "--auth-credentials", "lb:"+password, "--log-level", "debug")
	rig.Must(t, sim.Deploy(guarded("second")))
	b.HTTP("second.test", "/").AwaitStatus(401)
	b.AwaitLog("/refused: ")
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
	// The shell writes the script: a file that this process has open for writing may be busy in a child.
	script := fmt.Sprintf("#!/bin/sh\n[ \"$1\" = -vv ] && exec echo 'HA-Proxy version 2.2.9'\nexec '%s' \"$@\"\n", testbed.HAProxy(t))
	saveUnder(t, b.Dir, "script", script)
	b.Wrapper = []string{"sh", "-c", `install script old-haproxy && exec "$@"`, "sh"}
	b.Start("--haproxy-bin", "./old-haproxy", "--dont-bind-http-https", "--command", "true")
	if status := b.Wait(); status != 0 || b.Logged("HAProxy 2.2 is older than 2.6") != 1 || !strings.Contains(b.Config(), "\nbackend shop_") {
		t.Errorf("status %d, want 0 with one warning and a config", status)
	}
}
