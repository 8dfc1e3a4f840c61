package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/marathonlb/marathon-lb/internal/dev/rig"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

// A site is a certificate file, and a request that gets that certificate.
type site struct {
	path    string
	request rig.Request
	cert    rig.Cert
}

func (s *site) host() string { return strings.TrimSuffix(filepath.Base(s.path), ".pem") + ".test" }

// serveSites starts a balancer with a certificate of each kind: a file, one in a
// folder, one that a label names, and one with a .key file.
func serveSites(t *testing.T, flags ...string) (b *rig.Balancer, sites []*site, args []string) {
	files, folder := filepath.Join(testbed.Dir(t), "my certs"), testbed.Dir(t)
	file, member := &site{path: filepath.Join(files, "shop.pem")}, &site{path: filepath.Join(folder, "blog.pem")}
	label, apart := &site{path: filepath.Join(files, "own.pem")}, &site{path: filepath.Join(files, "apart.pem")}
	sites = []*site{file, member, label, apart}
	for _, s := range sites[:3] {
		s.cert = rig.WriteCert(t, s.path, s.host())
	}
	apart.cert = rig.NewCert(t, apart.host()).WriteApart(t, apart.path)
	args = append([]string{"--ssl-certs", file.path + "," + folder + "/," + apart.path}, flags...)
	b = rig.Serve(t, rig.Marathon(t, rig.WebApp("/shop", 1), rig.WebApp("/own", 1, "0_SSL_CERT", label.path)), args...)
	for _, s := range sites {
		s.request = b.HTTPS(s.host(), "/")
	}
	label.request = b.App("/own").Port(0).OverTLS()
	return b, sites, args
}

// renew writes a new certificate for each site, and waits until all are served.
func renew(t *testing.T, sites []*site) {
	t.Helper()
	for _, s := range sites {
		if _, err := os.Stat(s.path + ".key"); err == nil {
			s.cert = rig.NewCert(t, s.host()).WriteApart(t, s.path)
		} else {
			s.cert = rig.WriteCert(t, s.path, s.host())
		}
	}
	for _, s := range sites {
		s.request.AwaitCert(s.cert)
	}
}

func wantCerts(t *testing.T, sites []*site) {
	t.Helper()
	for _, s := range sites {
		s.request.WantCert(s.cert)
	}
}

func wantWorker(t *testing.T, b *rig.Balancer, worker int) {
	t.Helper()
	if b.Worker() != worker {
		t.Errorf("HAProxy was reloaded: %q", b.StatusJSON().ReloadReasons())
	}
}

func crashHAProxy(t *testing.T, b *rig.Balancer) {
	t.Helper()
	worker := b.Worker()
	rig.Must(t, syscall.Kill(worker, syscall.SIGKILL))
	rig.Await(t, "HAProxy runs again", func() bool { return b.Worker() != worker })
	b.AwaitReady()
}

// hugeCert returns one that does not fit in HAProxy's buffer.
func hugeCert(t *testing.T, host string) rig.Cert {
	hosts := []string{host}
	for i := range 500 {
		hosts = append(hosts, fmt.Sprint("one-of-very-many-names-", i, ".test"))
	}
	return rig.NewCertUntil(t, time.Now().Add(time.Hour), hosts...)
}

func TestRenewalTakesNoReload(t *testing.T) {
	t.Parallel()
	b, sites, _ := serveSites(t)
	worker, load := b.Worker(), sites[0].request.Load(2)
	b.AwaitIncrease(rig.RuntimeUpdates, func() { renew(t, sites) })
	load.Stop()
	wantWorker(t, b, worker)
	for _, s := range sites {
		b.AwaitLogLines(1, "changed without a reload", s.path)
	}
	b.AddApp("/other")
	wantCerts(t, sites)
}

func TestRenewalReloadsWithoutTheRuntimeAPI(t *testing.T) {
	t.Parallel()
	b, sites, _ := serveSites(t, "--no-runtime-api")
	renew(t, sites[:1])
	b.AwaitReloads(1, "certificate", sites[0].path)
	b.WantMetric(rig.RuntimeUpdates, 0)
}

func TestCertificateFromTheEnvironmentIsRenewedAndKept(t *testing.T) {
	t.Parallel()
	b := rig.New(t, rig.Marathon(t))
	b.Env = []string{"HAPROXY_SSL_CERT=" + rig.NewCert(t, "shop.test").PEM()}
	worker, path := b.Serve().Worker(), filepath.Join(b.Dir, "certs", "cert.pem")
	good := rig.WriteCert(t, path, "shop.test")
	b.HTTPS("shop.test", "/").AwaitCert(good)
	wantWorker(t, b, worker)

	b.Signal(syscall.SIGTERM)
	b.AwaitExit(0)
	b.Env = []string{"HAPROXY_SSL_CERT=" + rig.NewCert(t, "shop.test").Certificate + good.Key}
	b.Serve().HTTPS("shop.test", "/").WantCert(good)
	b.AwaitError("", "", path, "does not belong")
}

func TestCertificatesComeAndGoWithoutAReload(t *testing.T) {
	t.Parallel()
	for name, folders := range map[string]int{"folder": 1, "crt-list": 40} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var paths []string
			for i := range folders {
				paths = append(paths, testbed.Dir(t))
				rig.WriteCert(t, filepath.Join(paths[i], "m.pem"), fmt.Sprint("site", i, ".test"))
			}
			standard := rig.WriteCert(t, filepath.Join(paths[0], "b.pem"), "default.test")
			b := rig.Serve(t, rig.Marathon(t), "--ssl-certs", strings.Join(paths, ","))
			worker, path, r := b.Worker(), filepath.Join(paths[0], "new.pem"), b.HTTPS("new.test", "/")
			r.AwaitCert(rig.WriteCert(t, path, "new.test"))
			renewed := rig.WriteCert(t, path, "new.test")
			r.AwaitCert(renewed)
			rig.Must(t, os.Remove(filepath.Join(paths[0], "m.pem")))
			b.HTTPS("site0.test", "/").AwaitCert(standard)
			wantWorker(t, b, worker)

			testbed.WriteFile(t, paths[0], "new.pem", "")
			b.AwaitError("", "", path, "last good")
			crashHAProxy(t, b)
			r.WantCert(renewed)
			b.HTTPS("site0.test", "/").WantCert(standard)

			b.HTTPS("unknown.test", "/").AwaitCert(rig.WriteCert(t, filepath.Join(paths[0], "a.pem"), "first.test"))
			b.AwaitReloads(1, "default certificate")
		})
	}
}

func TestFirstOfTwoCertificatesForANameStaysFirst(t *testing.T) {
	t.Parallel()
	dir := testbed.Dir(t)
	rig.WriteCert(t, filepath.Join(dir, "a.pem"), "default.test")
	rig.WriteCert(t, filepath.Join(dir, "c.pem"), "shop.test")
	rig.WriteCert(t, filepath.Join(dir, "d.pem"), "shop.test")
	b := rig.Serve(t, rig.Marathon(t), "--ssl-certs", dir)
	worker := b.Worker()
	for _, name := range []string{"c.pem", "b.pem"} {
		cert := rig.WriteCert(t, filepath.Join(dir, name), "shop.test")
		b.AwaitLog("changed without a reload", name)
		b.HTTPS("shop.test", "/").WantCert(cert)
	}
	wantWorker(t, b, worker)
}

func TestRenewalThatTheSocketCannotTakeReloads(t *testing.T) {
	t.Parallel()
	b, sites, _ := serveSites(t)
	shop, own := sites[0], sites[2]
	shop.cert = hugeCert(t, "shop.test").Write(t, shop.path)
	shop.request.AwaitCert(shop.cert)
	b.AwaitReloads(1, shop.path, "longer than")

	// HAProxy 2.6 would put our certificate into the transaction that someone has left open.
	b.AdminPayload("set ssl cert "+strings.ReplaceAll(sites[3].path, " ", `\ `), sites[3].cert.PEM())
	renew(t, []*site{own})
	b.AwaitReloads(1, "transaction")
	wantCerts(t, sites)
	for _, s := range sites {
		b.WantNotLogged(strings.Split(s.cert.Key, "\n")[2])
	}
}

func TestLastGoodCertificateOutlastsReloadsCrashesAndRestarts(t *testing.T) {
	t.Parallel()
	b, sites, args := serveSites(t)
	renew(t, sites)
	other := rig.NewCert(t, "other.test")
	// The last one is well-formed PEM, which only HAProxy's own check refuses.
	const noCertificate = "-----BEGIN CERTIFICATE-----\nMAMCAQE=\n-----END CERTIFICATE-----\n"
	botches := []struct{ text, cause string }{
		{other.Certificate + sites[0].cert.Key, "does not belong"}, {other.PEM()[:300], "cut short"},
		{"", "no certificate"}, {noCertificate, "HAProxy cannot load it"},
	}
	for i, s := range sites {
		rig.Must(t, os.WriteFile(s.path, []byte(botches[i].text), 0o600))
	}
	b.AddApp("/sooner-than-the-next-poll")
	wantCerts(t, sites)
	for i, s := range sites {
		b.AwaitError("", "", s.path, botches[i].cause, "last good")
	}
	b.AddApp("/later")
	wantCerts(t, sites)
	b.WantMetric(rig.Failures("reload"), 0)
	b.WantMetric(rig.ExcludedApps, 0)
	crashHAProxy(t, b)
	wantCerts(t, sites)

	b.Signal(syscall.SIGTERM)
	b.AwaitExit(0)
	b.Serve(args...)
	wantCerts(t, sites)
	for i, s := range sites {
		b.AwaitError("", "", s.path, botches[i].cause, "last good")
	}

	b.AwaitCaughtUp()
	worker := b.Worker()
	renew(t, sites)
	b.AwaitNoError("")
	wantWorker(t, b, worker)
	rig.Await(t, "the config names the operator's files again", func() bool { return !strings.Contains(b.Config(), "last-good") })
}

func TestCertificatesAreKeptAndRenewedAfterAStartWithoutMarathon(t *testing.T) {
	t.Parallel()
	b, sites, args := serveSites(t)
	b.Signal(syscall.SIGTERM)
	b.AwaitExit(0)
	for _, s := range sites {
		rig.Must(t, os.WriteFile(s.path, []byte("<html>502</html>"), 0o600))
	}
	b.Hosts = []string{fmt.Sprint("http://127.0.0.1:", testbed.Port(t))}
	b.Start(append([]string{"sse"}, args...)...).AwaitLog("started from the last good config")
	wantCerts(t, sites)
	worker := b.Worker()
	renew(t, sites)
	wantWorker(t, b, worker)
	sites[0].request.AwaitCert(hugeCert(t, "shop.test").Write(t, sites[0].path))
}

func TestDeletedCertificateIsRemovedWithItsCopy(t *testing.T) {
	t.Parallel()
	b, sites, _ := serveSites(t)
	for _, s := range sites[1:] {
		rig.Must(t, os.Remove(s.path))
	}
	b.AwaitError("/own", "HAPROXY_0_SSL_CERT", "own.pem")
	sites[1].request.AwaitCert(sites[0].cert)
	sites[3].request.AwaitCert(sites[0].cert)
	for name, text := range testbed.ReadFolder(t, filepath.Join(b.Dir, "certs")) {
		if slices.ContainsFunc(sites[1:], func(s *site) bool { return strings.Contains(text, s.cert.Key) }) {
			t.Errorf("%s still holds the key", name)
		}
	}
}

func TestExpiredCertificateIsServedWithAnError(t *testing.T) {
	t.Parallel()
	b, sites, _ := serveSites(t)
	worker := b.Worker()
	for _, s := range sites[:3] {
		s.cert = rig.NewCertUntil(t, time.Now().Add(4*time.Second), s.host()).Write(t, s.path)
	}
	for _, s := range sites[:3] {
		b.AwaitError("", "", s.path, "expired")
		s.request.AwaitCert(s.cert)
	}
	renew(t, sites)
	b.AwaitNoError("")
	wantWorker(t, b, worker)
}

func TestRenewalDuringAReloadReachesTheNewWorker(t *testing.T) {
	t.Parallel()
	b, command := rig.NewExternal(t, rig.Marathon(t, rig.WebApp("/shop", 1)))
	path := filepath.Join(testbed.Dir(t), "own.pem")
	rig.WriteCert(t, path, "own.test")
	b.Start("--sse", "--runtime-api").AwaitFollowing()
	command.On("linger")
	b.Deploy(rig.WebApp("/own", 1, "0_SSL_CERT", path))
	b.App("/own").HTTP("/").AwaitApp("/own")

	// The new worker has read the old file. The error shows that the new one has been noticed.
	worker, renewed := b.Worker(), rig.NewCertUntil(t, time.Now().Add(-time.Hour), "own.test").Write(t, path)
	b.AwaitError("", "", path, "expired")
	command.Off("linger")
	b.App("/own").Port(0).OverTLS().AwaitCert(renewed)
	wantWorker(t, b, worker)
}

func TestRenewalGetsThroughWhileReloadsFail(t *testing.T) {
	t.Parallel()
	path := filepath.Join(testbed.Dir(t), "own.pem")
	rig.WriteCert(t, path, "own.test")
	b, command := rig.NewExternal(t, rig.Marathon(t, rig.WebApp("/own", 1, "0_SSL_CERT", path)))
	b.Start("--sse", "--runtime-api").AwaitFollowing()
	command.On("fail")
	b.Deploy(rig.WebApp("/blog", 1))
	b.AwaitError("", "", "out of order")
	b.App("/own").Port(0).OverTLS().AwaitCert(rig.WriteCert(t, path, "own.test"))
}

func TestSingleSyncKeepsTheLastGoodCertificateUntilItIsFixed(t *testing.T) {
	t.Parallel()
	dir := testbed.Dir(t)
	path := filepath.Join(dir, "own.pem")
	good := rig.WriteCert(t, path, "own.test")
	b, _ := rig.NewExternal(t, rig.Marathon(t, rig.WebApp("/own", 1, "0_SSL_CERT", path)))
	testbed.WriteFile(t, dir, "own.pem", good.Certificate)
	b.Load(rig.WebApp("/blog", 1))
	b.Start().AwaitExit(0)
	b.AwaitLog(path, "no private key", "last good")
	b.App("/blog").HTTP("/").AwaitApp("/blog")
	b.App("/own").Port(0).OverTLS().WantCert(good)

	fixed := rig.WriteCert(t, path, "own.test")
	b.Start().AwaitExit(0)
	b.App("/own").Port(0).OverTLS().AwaitCert(fixed)
}

func TestRenewalWithAKeyThatIsTooWeakIsNotTaken(t *testing.T) {
	t.Parallel()
	b := rig.New(t, rig.Marathon(t, rig.WebApp("/shop", 1)))
	path := filepath.Join(b.Dir, "shop.pem")
	good := rig.WriteCert(t, path, "shop.test")
	b.Serve("--ssl-certs", path, "--group-https-by-vhost")
	rig.Must(t, exec.Command(testbed.Program(t, "openssl", "TEST_OPENSSL"), "req", "-x509", "-nodes", "-subj", "/CN=shop.test",
		"-newkey", "rsa:512", "-out", path, "-keyout", path+".key").Run())
	b.AwaitError("", "", path, "HAProxy cannot load it (unable to", "last good")
	b.AddApp("/blog")
	b.App("/shop").HTTPS("/").WantCert(good)

	worker, fixed := b.Worker(), rig.WriteCert(t, path, "shop.test")
	b.App("/shop").HTTPS("/").AwaitCert(fixed)
	b.App("/blog").HTTPS("/").AwaitCert(fixed)
	wantWorker(t, b, worker)
}

func TestCertificateThatOnlyATemplateNamesIsRenewedAndKept(t *testing.T) {
	t.Parallel()
	dir := testbed.Dir(t)
	path := filepath.Join(dir, "own.pem")
	rig.WriteCert(t, path+".ecdsa", "own.test") // HAProxy finds a bundle's files by itself
	head := "\nfrontend {backend}\n  bind {bindAddr}:{servicePort} ssl crt " + path + "\n  mode {mode}\n"
	b := rig.Serve(t, rig.Marathon(t, rig.WebApp("/own", 1, "0_FRONTEND_HEAD", head)))
	worker, r := b.Worker(), b.App("/own").Port(0).OverTLS()
	good := rig.WriteCert(t, path+".ecdsa", "own.test")
	r.AwaitCert(good)
	testbed.WriteFile(t, dir, "own.pem.ecdsa", "")
	b.AwaitError("", "", path, "last good")
	wantWorker(t, b, worker)
	b.AddApp("/blog")
	r.WantCert(good)
}

func TestRenewalWithAnIssuerFileBesideItReloads(t *testing.T) {
	t.Parallel()
	b, sites, _ := serveSites(t)
	rig.Must(t, os.WriteFile(sites[0].path+".issuer", []byte(sites[1].cert.Certificate), 0o600))
	renew(t, sites[:1])
	b.AwaitReloads(1, sites[0].path)
}
