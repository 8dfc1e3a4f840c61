package certs

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
	"github.com/marathonlb/marathon-lb/internal/problem"
)

func TestClientsFilesMixWithPlainOnes(t *testing.T) {
	dir, plain := t.TempDir(), fresh(t)
	legoCert, legoKey := pair(t)
	certbotCert, certbotKey := pair(t)
	for name, text := range map[string]string{
		"a.test.crt": legoCert, "a.test.key": legoKey, "a.test.json": "{}", "a.test.pem": legoCert + legoKey, "a.test.pfx": "binary",
		"b.test/fullchain.pem": certbotCert, "b.test/privkey.pem": certbotKey, "README": "text",
		"cert.pem": plain, "old/unused.pem": fresh(t), ".hidden/fullchain.pem": certbotCert, ".hidden/privkey.pem": certbotKey,
	} {
		testbed.WriteFile(t, dir, name, text)
	}
	w := NewWatcher([]string{dir}, t.TempDir(), nil)
	wantNoProblem(t, w.Poll(nil))
	wantServed(t, w, dir, legoCert+legoKey, certbotCert+certbotKey, plain)
	chain := filepath.Join(dir, "b.test", "fullchain.pem")
	wantServed(t, w, chain, certbotCert+certbotKey)

	must(t, os.Remove(filepath.Join(dir, "b.test", "privkey.pem")))
	must(t, os.Remove(filepath.Join(dir, "README")))
	wantProblem(t, settle(w), problem.Error, chain, "no private key", "last good")
	wantServed(t, w, dir, legoCert+legoKey, certbotCert+certbotKey, plain)

	must(t, os.RemoveAll(filepath.Dir(chain)))
	wantNoProblem(t, settle(w))
	wantServed(t, w, dir, legoCert+legoKey, plain)
}
