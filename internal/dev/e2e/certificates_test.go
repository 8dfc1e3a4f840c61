package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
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

func TestMoreCertificatesThanALineHolds(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string][]string{"shared": nil, "grouped": {"--group-https-by-vhost"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := rig.New(t, rig.Marathon(t))
			b.Load(rig.App("/all", 1, "0_VHOST", "*.certs~"))
			files := []string{"folder/a.pem", "example.com/a.pem", "with space.pem", "bare"}
			for i := len(files); i < 70; i += 2 {
				files = append(files, fmt.Sprint(i, ".pem"), fmt.Sprint(i+1, ".d/a.pem"))
			}
			var (
				certs []rig.Cert
				paths []string
			)
			for i, file := range files {
				certs = append(certs, rig.WriteCert(t, filepath.Join(b.Dir, file), b.Expand(fmt.Sprint(i, ".certs~"))))
				paths = append(paths, filepath.Join(b.Dir, strings.TrimSuffix(file, "/a.pem")))
			}
			b.Serve(append(flags, "--ssl-certs", strings.Join(paths, ","))...)
			for i, cert := range certs {
				b.HTTPS(fmt.Sprint(i, ".certs~"), "/").WantCert(cert)
			}
			b.HTTPS("unknown.certs~", "/").WantCert(certs[0])
		})
	}
}
