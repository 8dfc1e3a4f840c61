package acme

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/marathonlb/marathon-lb/internal/certs"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

// nowhere is an authority that no test gets as far as.
const nowhere = "https://127.0.0.1:1/dir"

func open(t *testing.T, dir, directory string) *Manager {
	t.Helper()
	m, err := Open(Options{Email: "ops@example.test", Directory: directory, Dir: dir}, logrus.New())
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func TestBalancersThatStartTogetherShareOneKey(t *testing.T) {
	dir, thumbprints := t.TempDir(), make([]string, 8)
	var starts sync.WaitGroup
	for i := range thumbprints {
		starts.Go(func() { thumbprints[i] = open(t, dir, nowhere).Thumbprint() })
	}
	starts.Wait()
	info, err := os.Stat(filepath.Join(dir, keyFile))
	if strings.Count(strings.Join(thumbprints, " "), thumbprints[0]) != len(thumbprints) || err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("got %q, and the file %v (%v)", thumbprints, info, err)
	}
	if files := testbed.ReadFolder(t, dir); len(files) != 1 {
		t.Errorf("%d files are left", len(files))
	}
}

func TestDamagedKeyIsRefusedAndKept(t *testing.T) {
	dir := t.TempDir()
	path := testbed.WriteFile(t, dir, keyFile, "no key")
	_, err := Open(Options{Directory: nowhere, Dir: dir}, logrus.New())
	if text, _ := os.ReadFile(path); err == nil || !strings.Contains(err.Error(), path) || string(text) != "no key" {
		t.Errorf("got %v, and the file holds %q", err, text)
	}
}

func TestOnlyWholeCertificatesOfTheAuthorityAreServed(t *testing.T) {
	dir := t.TempDir()
	m := open(t, dir, nowhere)
	if err := certs.SelfSigned(m.folder.certPath("good.test")); err != nil {
		t.Fatal(err)
	}
	testbed.WriteFile(t, m.folder.dir, "damaged.test.pem", "-----BEGIN")
	if files := m.Files(); len(files) != 1 || files["good.test"] != m.folder.certPath("good.test") {
		t.Errorf("got %q", files)
	}
	if files := open(t, dir, "https://127.0.0.1:2/dir").Files(); len(files) > 0 {
		t.Errorf("another authority has %q", files)
	}
	if err := os.Rename(dir, dir+".away"); err != nil || len(m.Files()) != 1 {
		t.Errorf("got %q while the folder cannot be read (%v)", m.Files(), err)
	}
}

type untouchable struct{ t *testing.T }

func (u untouchable) RoundTrip(r *http.Request) (*http.Response, error) {
	u.t.Errorf("the authority is asked for %s", r.URL)
	return nil, errors.ErrUnsupported
}

func TestNothingIsOrderedThatCannotBeNoted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, hosts := open(t, t.TempDir(), nowhere), []Host{{Name: "shop.test"}}
		testbed.WriteFile(t, m.folder.dir, "shop.test.json/in the way", "")
		m.authority.http.Transport = untouchable{t}
		var running sync.WaitGroup
		t.Cleanup(running.Wait)
		running.Go(func() { m.Run(t.Context(), func() []Host { return hosts }) })
		time.Sleep(time.Minute + lookInterval/2)
		if _, problems := m.Report(hosts); len(problems) != 1 || !strings.Contains(problems[0].Message, "cannot be written") {
			t.Errorf("got %q", problems)
		}
	})
}
