package source

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"
)

func TestCertificatesAreReloadedOnceTheyHaveSettled(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.start()
		w.pass(time.Second / 2)
		for i := range 3 {
			w.with(func() { w.certStamp = strconv.Itoa(i) })
			w.pass(time.Second)
		}
		equal(t, "changes while they are being written", w.wanted().Certs, 0)
		w.pass(time.Second)
		equal(t, "changes", w.wanted().Certs, 1)
		w.pass(time.Minute)
		equal(t, "changes later on", w.wanted().Certs, 1)
	})
}

func TestCertificateOfALabelIsWatchedFromItsFirstBuild(t *testing.T) {
	for skip, want := range map[bool]int{false: 1, true: 0} {
		inWorld(t, func(t *testing.T, w *world) {
			a, path := app("/a", "1"), filepath.Join(t.TempDir(), "a.pem")
			a.Labels["HAPROXY_0_SSL_CERT"] = path
			w.put(a)
			equal(t, "error", os.WriteFile(path, []byte("old"), 0o600), nil)
			w.launch(Options{SkipCertFiles: skip})
			equal(t, "error", os.WriteFile(path, []byte("renewed"), 0o600), nil)
			w.pass(10 * time.Second)
			equal(t, "changes", w.wanted().Certs, want)
		})
	}
}
