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

// A certClient saves certificates below a root folder as an ACME client does.
// It calls between after the certificate and before the key.
type certClient func(t *testing.T, root, host string, cert rig.Cert, issuer string, between func())

func certbot(t *testing.T, root, host string, cert rig.Cert, issuer string, between func()) {
	testbed.WriteFile(t, root, "live/README", "This folder holds your keys and certificates.")
	testbed.WriteFile(t, root, "live/"+host+"/README", "Do not move these files.")
	link := func(kind, text string) {
		earlier, _ := filepath.Glob(filepath.Join(root, "archive", host, kind+"*"))
		target := fmt.Sprintf("archive/%s/%s%d.pem", host, kind, len(earlier)+1)
		testbed.WriteFile(t, root, target, text)
		path := filepath.Join(root, "live", host, kind+".pem")
		rig.Must(t, os.RemoveAll(path))
		rig.Must(t, os.Symlink("../../"+target, path))
	}
	link("cert", cert.Certificate)
	link("chain", issuer)
	link("fullchain", cert.Certificate+issuer)
	between()
	link("privkey", cert.Key)
}

func lego(bundle bool) certClient {
	return func(t *testing.T, root, host string, cert rig.Cert, issuer string, between func()) {
		testbed.WriteFile(t, root, "accounts/ca.test/ops/account.json", "{}")
		chain, stem := cert.Certificate, "certificates/"+host
		if bundle {
			chain += "\n" + issuer
		}
		testbed.WriteFile(t, root, stem+".crt", chain)
		testbed.WriteFile(t, root, stem+".issuer.crt", issuer)
		between()
		testbed.WriteFile(t, root, stem+".key", cert.Key)
		testbed.WriteFile(t, root, stem+".json", "{}")
	}
}

func TestFoldersOfCertbotAndLegoAreServedAndRenewed(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		save    certClient
		folder  string
		oneName bool
		flags   []string
	}{
		"certbot's live":      {save: certbot, folder: "live"},
		"one name of certbot": {save: certbot, folder: "live/shop.test/", oneName: true, flags: routingFlags["by host"]},
		"lego's certificates": {save: lego(true), folder: "certificates", flags: routingFlags["map paths"]},
		"lego's root":         {save: lego(false), folder: ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			root, issuer, first := testbed.Dir(t), rig.NewCert(t, "ca.test").Certificate, rig.NewCert(t, "shop.test")
			c.save(t, root, "shop.test", first, issuer, func() {})
			flags := append([]string{"--ssl-certs", root + "/" + c.folder}, c.flags...)
			b := rig.Serve(t, rig.Marathon(t, rig.WebApp("/shop", 1)), flags...)
			wantChain := func(host string, cert rig.Cert) {
				t.Helper()
				b.HTTPS(host, "/").AwaitCert(cert)
				if chain := b.HTTPS(host, "/").Get().TLS.PeerCertificates; len(chain) != 2 {
					t.Errorf("%s has a chain of %d certificates, want 2", host, len(chain))
				}
			}
			wantChain("shop.test", first)
			if problems := b.StatusJSON().Problems; len(problems) > 0 {
				t.Errorf("got the problems %v", problems)
			}
			rig.WantMatches(t, explainAt(t, b, "https://shop.test/"), `certificate +`+root+`.*, for shop.test`)
			wantRun(t, 0, append([]string{"check", "-m", b.Sim.URL(), "--group", rig.Group, "--haproxy-bin", testbed.HAProxy(t)}, flags...))

			worker, renewed, added := b.Worker(), rig.NewCert(t, "shop.test"), rig.NewCert(t, "wiki.test")
			c.save(t, root, "shop.test", renewed, issuer, func() {
				b.AwaitError("", "", "does not belong")
				wantChain("shop.test", first)
			})
			c.save(t, root, "wiki.test", added, issuer, func() {})
			wantChain("shop.test", renewed)
			if !c.oneName {
				wantChain("wiki.test", added)
			}
			b.AwaitNoError("")
			wantWorker(t, b, worker)

			c.save(t, root, "shop.test", rig.NewCert(t, "shop.test"), issuer, func() {
				b.Signal(syscall.SIGTERM)
				b.AwaitExit(0)
				b.Serve(flags...)
				wantChain("shop.test", renewed)
			})
		})
	}
}
