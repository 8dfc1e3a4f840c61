package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/rig"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

func TestBadCertificatesAreSkippedAndNamed(t *testing.T) {
	t.Parallel()
	dir := testbed.Dir(t)
	good := rig.WriteCert(t, filepath.Join(dir, "shop.pem"), "shop.test")
	cert, other := rig.NewCert(t, "blog.test"), rig.NewCert(t, "blog.test")
	testbed.WriteFile(t, dir, "keyless.pem", cert.Certificate)
	testbed.WriteFile(t, dir, "mismatched.pem", cert.Certificate+other.Key)
	sim := rig.Marathon(t, rig.WebApp("/shop", 1))
	b := rig.Serve(t, sim, "--ssl-certs", "/nonexistent/absent.pem,"+dir)
	b.HTTPS("shop.test", "/").WantCert(good)
	causes := map[string]string{"absent.pem": "cannot be read", "keyless.pem": "no private key", "mismatched.pem": "does not belong"}
	for name, cause := range causes {
		b.AwaitWarning("", "", name, cause)
	}

	load := b.HTTPS("shop.test", "/").Load(2)
	b.AddApp("/blog")
	b.HTTPS("blog.test", "/").AwaitCert(rig.WriteCert(t, filepath.Join(dir, "keyless.pem"), "blog.test"))
	load.Stop()
	for name, cause := range causes {
		b.AwaitLogLines(1, name, cause)
	}
}

func TestManyCertificateFoldersAreServed(t *testing.T) {
	t.Parallel()
	var (
		folders []string
		last    rig.Cert
	)
	for i := range 40 {
		folders = append(folders, testbed.Dir(t))
		last = rig.WriteCert(t, filepath.Join(folders[i], "site.pem"), fmt.Sprint("site", i, ".test"))
	}
	b := rig.Serve(t, rig.Marathon(t), "--ssl-certs", strings.Join(folders, ","))
	b.HTTPS("site39.test", "/").WantCert(last)
}

func TestRenewedCertificatesAreServed(t *testing.T) {
	t.Parallel()
	files, folder := testbed.Dir(t), testbed.Dir(t)
	shared, own := filepath.Join(files, "shop.pem"), filepath.Join(files, "own.pem")
	rig.WriteCert(t, shared, "shop.test")
	rig.WriteCert(t, own, "own.test")
	rig.WriteCert(t, filepath.Join(folder, "other.pem"), "other.test")
	sim := rig.Marathon(t, rig.WebApp("/shop", 1), rig.WebApp("/blog", 1), rig.WebApp("/own", 1, "0_SSL_CERT", own))
	b := rig.Serve(t, sim, "--ssl-certs", shared+","+folder)
	load := b.HTTPS("shop.test", "/").Load(2)
	b.HTTPS("shop.test", "/").AwaitCert(rig.WriteCert(t, shared, "shop.test"))
	b.HTTPS("blog.test", "/").AwaitCert(rig.WriteCert(t, filepath.Join(folder, "blog.pem"), "blog.test"))
	b.App("/own").Port(0).OverTLS().AwaitCert(rig.WriteCert(t, own, "own.test"))
	load.Stop()
	b.AwaitReloads(3, "certificate")
}
