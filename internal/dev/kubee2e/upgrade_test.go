package kubee2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

// The first release wrote testdata/format-1, from the example. Never edit or regenerate it.
func TestHAProxyOpensAStateFolderOfFormat1Whole(t *testing.T) {
	b := newHAProxyFixture(t)
	b.pod("a", "app: web", readiness(true))
	testbed.CopyFolder(t, filepath.Join("testdata", "format-1"), b.stateDir, "/var/lib/kube-sync", b.stateDir,
		"127.0.0.1:18080", b.http, "127.0.0.1:18443", b.https, "127.0.0.1:18090", b.stats, ":18101", fmt.Sprint(":", b.port))
	stored := read(t, b.stateDir, "ssl/e3f354aaea6c114ba740588c/www.pem")
	b.setData("config", "template", "{% broken")

	b.link.Cut()
	b.start()
	b.awaitWeb("a")
	if cert := servedCert(b.https); !strings.HasPrefix(cert, "-----BEGIN") || !strings.Contains(stored, cert) {
		t.Errorf("HTTPS does not show the stored certificate: %s", cert)
	}

	t.Log("the stored template is used in place of the broken one")
	b.link.Restore()
	b.pod("b", "app: web", readiness(true))
	b.awaitWeb("a", "b")
}
