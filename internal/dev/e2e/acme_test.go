package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

const (
	acmeLabel = "HAPROXY_0_ACME"
	challenge = "/.well-known/acme-challenge/to-ken_1"
)

func acmeApp(id string, labels ...string) marathonsim.App {
	return rig.WebApp(id, 1, append([]string{"0_ACME", "true"}, labels...)...)
}

func withAuthority(t *testing.T, options rig.AuthorityOptions, apps ...marathonsim.App) (*rig.Balancer, *rig.Authority) {
	b := rig.New(t, rig.Marathon(t))
	b.Load(apps...)
	return b, rig.NewAuthority(t, b.HTTPPort, options)
}

func restart(b *rig.Balancer, flags ...string) {
	b.Signal(syscall.SIGTERM)
	b.AwaitExit(0)
	b.Serve(flags...)
}

func TestACMEIssuesBehindRedirectsAndPasswords(t *testing.T) {
	forEachRouting(t, []string{"rules", "maps", "by host map paths", "grouped"}, func(t *testing.T, flags ...string) {
		b, ca := withAuthority(t, rig.AuthorityOptions{},
			acmeApp("/shop", "0_VHOST", "shop~,www.shop~", "0_REDIRECT_TO_HTTPS", "true"),
			acmeApp("/staff", "0_VHOST", "staff~", "0_AUTH", "staff:ops:"+passwordHash), rig.App("/plain", 1, "0_VHOST", "plain~"))
		b.Env = []string{"HAPROXY_HTTP_FRONTEND_HEAD=  http-request deny if { hdr_beg(host) www. }"}
		b.Serve(append(flags, ca.Flags...)...)
		worker, load := b.Worker(), b.HTTPS("plain~", "/").Load(2)
		for _, host := range []string{"shop~", "www.shop~", "staff~"} {
			ca.AwaitCert(b.HTTPS(host, "/"), nil)
		}
		b.HTTP("plain~", challenge).WantApp("/plain")
		b.HTTP("shop~", challenge+"/more").WantStatus(301)
		b.HTTP("staff~", "/.well-known/acme-challenge/").WantStatus(401)

		b.Deploy(acmeApp("/plain", "0_VHOST", "plain~"))
		ca.AwaitCert(b.HTTPS("plain~", "/"), nil)
		if load.Stop(); !strings.Contains(t.Name(), "grouped") { // there, a vhost's first certificate changes its bind line
			wantWorker(t, b, worker)
		}
		b.WantMetric(rig.Errors, 0)
		if ca.Orders() != 4 {
			t.Errorf("got %d orders for four hosts", ca.Orders())
		}
		rig.WantMatches(t, explainAt(t, b, b.Expand("https://shop~/")), `certificate .*/shop\..*\.pem, for shop\.`)
		rig.WantMatches(t, explainAt(t, b, b.Expand("http://staff~")+challenge), `\A\S+ is answered by HAProxy itself\.$`)
		rig.WantMatches(t, explainAt(t, b, "/shop"), "automatic certificates")
		rig.WantMatches(t, b.Stats("/_mlb/status").Get().Body, `"acme": ?true`, `/www\.shop\.[^"]*\.pem`)
	})
}

func TestACMERestartOrdersNothingUnlessTheAuthorityAdvisesIt(t *testing.T) {
	t.Parallel()
	b, ca := withAuthority(t, rig.AuthorityOptions{}, acmeApp("/shop"), acmeApp("/blog"))
	b.WorkDir = testbed.Dir(t)
	b.Serve(ca.Flags...)
	shop, blog := ca.AwaitCert(b.App("/shop").HTTPS("/"), nil), ca.AwaitCert(b.App("/blog").HTTPS("/"), nil)
	answer := b.App("/shop").HTTP(challenge).Get().Body

	removeAtOnce(t, b.Dir)
	rig.Await(t, "the key and the certificates are back", func() bool {
		files, _ := filepath.Glob(filepath.Join(b.Dir, "acme", "*", "*.pem"))
		return len(files) == 2
	})
	b.AwaitCaughtUp()
	b.AwaitNoError("")

	ca.AdviseRenewal(blog)
	restart(b, ca.Flags...)
	worker := b.Worker()
	if got, err := ca.Verify(b.App("/shop").HTTPS("/")); err != nil || !got.Equal(shop) {
		t.Errorf("the first config has another certificate (%v)", err)
	}
	rig.WantText(t, answer, b.App("/shop").HTTP(challenge).Get().Body)
	ca.AwaitCert(b.App("/blog").HTTPS("/"), blog)
	if wantWorker(t, b, worker); ca.Orders() != 3 {
		t.Errorf("got %d orders, want two and a renewal", ca.Orders())
	}
}

func TestACMERenewsWithoutAdviceAndWithoutMarathon(t *testing.T) {
	t.Parallel()
	const life = 15 * time.Second
	b, ca := withAuthority(t, rig.AuthorityOptions{Life: life, NoAdvice: true}, acmeApp("/shop"))
	shop := b.Serve(ca.Flags...).App("/shop").HTTPS("/")
	first := ca.AwaitCert(shop, nil)
	b.Signal(syscall.SIGTERM)
	b.AwaitExit(0)
	b.Hosts = []string{"http://127.0.0.1:" + strconv.Itoa(testbed.Port(t))}
	b.Start(append([]string{"sse"}, ca.Flags...)...).AwaitLog("started from the last good config")
	worker, load := b.Worker(), shop.Load(2)
	if second := ca.AwaitCert(shop, first); second.NotBefore.Sub(first.NotBefore) < life*2/3-time.Second {
		t.Errorf("renewed too soon: from %s to %s", first.NotBefore, second.NotBefore)
	}
	load.Stop()
	wantWorker(t, b, worker)
}

func TestACMEWithTwoBalancers(t *testing.T) {
	t.Parallel()
	for name, shareFolder := range map[string]bool{"one folder": true, "one key": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			first, ca := withAuthority(t, rig.AuthorityOptions{}, rig.WebApp("/shop", 1), rig.WebApp("/blog", 1))
			second := rig.New(t, first.Sim)
			second.Addr, second.HTTPPort = "127.0.0.2", first.HTTPPort
			ca.Resolve("blog.test", second.Addr) // so whoever orders, the other answers a challenge
			dirs := []string{testbed.Dir(t), testbed.Dir(t)}
			first.Serve(append(ca.Flags, "--acme-dir", dirs[0])...)
			key, err := os.ReadFile(filepath.Join(dirs[0], "account.key"))
			rig.Must(t, err)
			testbed.WriteFile(t, dirs[1], "account.key", asNotepadSaves(string(key)))
			want := 4
			if shareFolder {
				dirs[1], want = dirs[0], 2
			}
			second.Serve(append(ca.Flags, "--acme-dir", dirs[1])...)

			first.Deploy(acmeApp("/shop"), acmeApp("/blog"))
			for _, id := range []string{"/shop", "/blog"} {
				if a, b := ca.AwaitCert(first.App(id).HTTPS("/"), nil), ca.AwaitCert(second.App(id).HTTPS("/"), nil); a.Equal(b) != shareFolder {
					t.Errorf("both serve the same certificate for %s: %t", id, a.Equal(b))
				}
			}
			if ca.Orders() != want {
				t.Errorf("got %d orders, want %d", ca.Orders(), want)
			}
		})
	}
}

func TestACMEFailureCostsOneHostAndIsNotRepeatedAfterARestart(t *testing.T) {
	t.Parallel()
	b, ca := withAuthority(t, rig.AuthorityOptions{Refuses: []string{"refused.test"}},
		acmeApp("/shop", "0_VHOST", "refused.test,shop.test,*.shop.test,127.0.0.1"), acmeApp("/elsewhere"),
		acmeApp("/own", "0_VHOST", "own.test,a.wild.test"), acmeApp("/db", "0_MODE", "tcp"))
	ca.Resolve("elsewhere.test", "127.0.0.9")
	folder := testbed.Dir(t)
	rig.WriteCert(t, filepath.Join(folder, "default.pem"), "default.test")
	own := rig.NewCertUntil(t, time.Now().Add(time.Hour), "own.test", "*.wild.test").Write(t, filepath.Join(folder, "own.pem"))
	flags := slices.Concat(ca.Flags, []string{"--ssl-certs", folder})
	b.Serve(flags...)
	wantProblems := func() {
		b.AwaitError("/shop", acmeLabel, "refused.test has no certificate", "forbidden by policy", "rejectedIdentifier", "next attempt")
		b.AwaitError("/elsewhere", acmeLabel, "connection refused", "port 80")
	}
	wantProblems()
	ca.AwaitCert(b.App("/shop").HTTPS("/"), nil)
	b.AwaitWarning("/shop", acmeLabel, "*.shop.test", "wildcard")
	b.AwaitWarning("/shop", acmeLabel, "127.0.0.1", "not a host name")
	b.AwaitWarning("/db", acmeLabel, "does nothing")
	b.WantRoute("refused.test", "/", "/shop")
	for _, host := range []string{"own.test", "a.wild.test"} {
		b.HTTPS(host, "/").WantCert(own)
		b.HTTP(host, challenge).WantApp("/own")
	}

	restart(b, flags...)
	wantProblems()
	b.Deploy(acmeApp("/later"))
	b.App("/later").AwaitServed()
	issued := ca.AwaitCert(b.App("/later").HTTPS("/"), nil)
	if ca.Orders() != 4 {
		t.Errorf("got %d orders, want three before the restart and one after it", ca.Orders())
	}

	// An operator's certificate also takes over from one that has been issued, and gives way again.
	worker := b.Worker()
	b.App("/later").HTTPS("/").AwaitCert(rig.WriteCert(t, filepath.Join(folder, "wild.pem"), "*.test"))
	b.AwaitNoError("/shop")
	rig.Must(t, os.Remove(filepath.Join(folder, "wild.pem")))
	if !ca.AwaitCert(b.App("/later").HTTPS("/"), nil).Equal(issued) {
		t.Error("the certificate was ordered again")
	}
	wantWorker(t, b, worker)
}

func TestACMEOutlastsAnOutageOfTheAuthority(t *testing.T) {
	t.Parallel()
	b, ca := withAuthority(t, rig.AuthorityOptions{}, acmeApp("/shop"))
	ca.Down.Store(true)
	b.Serve(ca.Flags...).AwaitError("/shop", acmeLabel, "does not answer", "out of order")
	b.AddApp("/blog")
	b.App("/shop").HTTPS("/").WantApp("/shop")
	ca.Down.Store(false)
	cert := ca.AwaitCert(b.App("/shop").HTTPS("/"), nil)
	b.AwaitNoError("/shop")

	ca.Down.Store(true)
	restart(b, ca.Flags...)
	if !ca.AwaitCert(b.App("/shop").HTTPS("/"), nil).Equal(cert) {
		t.Error("the certificate is lost")
	}
}

func TestACMELabelSaysWhyItHasNoEffect(t *testing.T) {
	t.Parallel()
	flags := []string{"--acme-email", "ops@example.test", "--acme-directory", "https://127.0.0.1:1/dir"}
	for why, c := range map[string]struct{ head, text string }{
		"without --acme-email": {},
		"shared HTTP frontend": {"HAPROXY_HTTP_FRONTEND_HEAD", ""},
		"{sslCerts}":           {"HAPROXY_HTTPS_FRONTEND_HEAD", "frontend own\n  bind 127.0.0.1:PORT\n  mode http\n"},
	} {
		t.Run(why, func(t *testing.T) {
			t.Parallel()
			b := rig.New(t, rig.Marathon(t, acmeApp("/shop")))
			if c.head == "" {
				b.Serve()
			} else {
				testbed.WriteFile(t, b.Dir, "templates/"+c.head, strings.Replace(c.text, "PORT", strconv.Itoa(b.HTTPSPort), 1))
				b.Serve(flags...)
			}
			b.AwaitWarning("/shop", acmeLabel, "no certificate is ordered", why)
			b.App("/shop").Port(0).WantApp("/shop")
		})
	}
}
