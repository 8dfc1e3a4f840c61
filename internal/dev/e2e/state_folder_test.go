package e2e

import (
	"bytes"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/rig"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

var wholeStateFolder = []string{"lock", "format", "certs/self-signed.pem", "haproxy.cfg", "domain2backend.map", "socket", "master.sock", "marathon-lb.sock"}

func awaitStateFolder(t *testing.T, b *rig.Balancer, names ...string) {
	t.Helper()
	testbed.Eventually(t, func() error {
		for _, name := range names {
			if _, err := os.Stat(filepath.Join(b.Dir, name)); err != nil {
				return err
			}
		}
		return nil
	})
}

func TestDeletedStateIsMadeAgainAndNoRequestFails(t *testing.T) {
	t.Parallel()
	remove := func(name string) func(*testing.T, *rig.Balancer) {
		return func(t *testing.T, b *rig.Balancer) { removeAtOnce(t, filepath.Join(b.Dir, name)) }
	}
	for name, damage := range map[string]func(*testing.T, *rig.Balancer){
		"the folder":        remove(""),
		"all that it holds": func(_ *testing.T, b *rig.Balancer) { b.EmptyStateFolder() },
		"the admin socket":  remove("socket"),
		"the lock":          remove("lock"),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := rig.New(t, rig.Marathon(t, rig.WebApp("/shop", 1)))
			b.WorkDir = testbed.Dir(t)
			shop := b.Serve("--haproxy-map").App("/shop")
			cert := func() []byte { return shop.HTTPS("/").Get().TLS.PeerCertificates[0].Raw }
			load, finish, certBefore := shop.HTTP("/").Load(4), shop.HTTP("/").Hold(), cert()
			b.AwaitCaughtUp()

			damage(t, b)
			awaitStateFolder(t, b, wholeStateFolder...)
			b.AddApp("/blog")
			b.AwaitCaughtUp()
			b.AwaitIncrease(rig.RuntimeUpdates, shop.AddTask)
			b.AwaitNoError("")
			load.Stop()
			rig.Must(t, finish())
			if !bytes.Equal(cert(), certBefore) {
				t.Error("the self-signed certificate has changed")
			}
			if info, err := os.Stat(b.Dir); err != nil || info.Mode().Perm() != 0o700 {
				t.Errorf("the folder is no longer private: %v, %v", info, err)
			}
			b.Successor().Start("sse").AwaitExit(1) // the lock holds again

			rig.Must(t, syscall.Kill(b.HAProxyPIDs()[0], syscall.SIGKILL))
			b.AwaitMetric(rig.Failures("haproxy"), rig.Is(1))
			shop.AwaitServed()
		})
	}
}

func TestUpdatesResumeIfTheDeletedStateFolderWasTheWorkingDirectory(t *testing.T) {
	t.Parallel()
	b := rig.Serve(t, rig.Marathon(t, rig.WebApp("/shop", 1)), "--haproxy-map")
	b.AwaitCaughtUp()
	removeAtOnce(t, b.Dir)
	b.Deploy(rig.WebApp("/blog", 1))
	awaitStateFolder(t, b, wholeStateFolder...)
	b.App("/blog").AwaitServed()
	b.App("/shop").AddTask()
	b.AwaitNoError("")
}

// removeAtOnce moves the path away first, since RemoveAll fails on a file that the balancer adds meanwhile.
func removeAtOnce(t *testing.T, path string) {
	t.Helper()
	away := filepath.Join(testbed.Dir(t), "away")
	rig.Must(t, os.Rename(path, away))
	rig.Must(t, os.RemoveAll(away))
}
