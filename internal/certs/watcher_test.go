package certs

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
	"github.com/marathonlb/marathon-lb/internal/problem"
)

func fresh(t *testing.T) string {
	cert, key := pair(t)
	return cert + key
}

// settle polls as often as a change needs.
func settle(w *Watcher, labelPaths ...string) Set {
	w.Poll(labelPaths)
	return w.Poll(labelPaths)
}

// wantServed checks what would be sent over the socket, and what a reload would read.
func wantServed(t *testing.T, w *Watcher, path string, want ...string) Group {
	t.Helper()
	g := w.Groups([]string{path})[path]
	files, _ := list(g.LoadFrom)
	if len(g.Files) != len(want) || len(files) != len(want) {
		t.Fatalf("got %+v with the files %q, want %d", g, files, len(want))
	}
	for i, f := range g.Files {
		if string(f.PEM) != want[i] || string(load(f.Name).pem) != want[i] {
			t.Fatalf("%s, loaded from %s, is another certificate", f.Path, f.Name)
		}
	}
	if got := w.Original(g.LoadFrom); got != path {
		t.Errorf("the original of %s is %s", g.LoadFrom, got)
	}
	return g
}

func wantProblem(t *testing.T, set Set, severity problem.Severity, words ...string) {
	t.Helper()
	if len(set.Problems) != 1 || set.Problems[0].Severity != severity || !testbed.ContainsAll(set.Problems[0].Message, words...) {
		t.Errorf("got %q, want one %s with %q", set.Problems, severity, words)
	}
}

func wantNoProblem(t *testing.T, set Set) {
	t.Helper()
	if len(set.Problems) > 0 {
		t.Errorf("got %q", set.Problems)
	}
}

func TestLastGoodCertificateStaysUntilTheFileIsFixed(t *testing.T) {
	cert, key := pair(t)
	_, otherKey := pair(t)
	write := func(text string) func(string) error {
		return func(path string) error { return os.WriteFile(path, []byte(text), 0o600) }
	}
	for cause, botch := range map[string]func(path string) error{
		"does not belong": write(cert + otherKey),
		"no private key":  write(cert),
		"cut short":       write(cert + key[:100]),
		"no certificate":  write(""),
		"limit":           write(strings.Repeat("x", maxSize+1)),
		"too weak":        write(cert + key),
		"cannot be read":  func(path string) error { return errors.Join(os.Remove(path), os.Symlink("nowhere", path)) },
	} {
		for kind, names := range map[string][2]string{"file": {"a.pem", "a.pem"}, "folder": {"", "a.pem"}, "bundle": {"a.pem", "a.pem.ecdsa"}} {
			t.Run(cause+" in a "+kind, func(t *testing.T) {
				dir, state, good := t.TempDir(), t.TempDir(), fresh(t)
				path, file := filepath.Join(dir, names[0]), put(t, dir, names[1], good)
				check := func(path string) (string, error) {
					if string(load(path).pem) == cert+key {
						return path + " is too weak.", nil
					}
					return "", nil
				}
				w := NewWatcher(nil, state, check)
				wantNoProblem(t, w.Poll([]string{path}))

				must(t, botch(file))
				wantPrivate(t, wantServed(t, w, path, good).Files[0].Name)
				wantProblem(t, settle(w, path), problem.Error, file, cause, "last good")
				wantServed(t, w, path, good)

				w = NewWatcher([]string{path}, state, check)
				wantProblem(t, w.Poll(nil), problem.Error, file, cause, "last good")
				must(t, os.RemoveAll(filepath.Join(state, "certs")))
				wantServed(t, w, path, good)

				must(t, os.Remove(file))
				fixed := fresh(t)
				put(t, dir, names[1], fixed)
				wantNoProblem(t, settle(w))
				if g := wantServed(t, w, path, fixed); g.LoadFrom != path {
					t.Errorf("it is still loaded from %s", g.LoadFrom)
				}
			})
		}
	}
}

func TestLinkToAFolderThatLeadsNowhereKeepsItsCertificates(t *testing.T) {
	dir, link, good := t.TempDir(), filepath.Join(t.TempDir(), "live"), fresh(t)
	put(t, dir, "a.pem", good)
	must(t, os.Symlink(dir, link))
	w := NewWatcher([]string{link}, t.TempDir(), nil)
	w.Poll(nil)
	must(t, os.RemoveAll(dir))
	if set := settle(w); !problem.Fatal(set.Problems) {
		t.Errorf("got %q", set.Problems)
	}
	wantServed(t, w, link, good)
}

func TestVersionFollowsContent(t *testing.T) {
	dir, versions, state, first := t.TempDir(), t.TempDir(), t.TempDir(), fresh(t)
	link := func(target string) {
		_ = os.Remove(filepath.Join(dir, "link.pem"))
		must(t, os.Symlink(target, filepath.Join(dir, "link.pem")))
	}
	w := NewWatcher([]string{dir}, state, nil)
	w.Poll(nil)
	for i, change := range []func(){
		func() { put(t, dir, "a.pem", first) },
		func() { put(t, dir, "a.pem", fresh(t)) },
		func() { put(t, dir, "a.pem.key", "x") },
		func() { link(put(t, versions, "1", fresh(t))) },
		func() { link(put(t, versions, "2", fresh(t))) },
		func() { put(t, dir, "a.pem", strings.ReplaceAll(first, "\n", "\r")) },
		func() { must(t, os.Remove(filepath.Join(dir, "a.pem"))) },
	} {
		change()
		if got := fmt.Sprint(w.Poll(nil).Version, w.Poll(nil).Version, w.Poll(nil).Version); got != fmt.Sprint(i, i+1, i+1) {
			t.Fatalf("change %d: the next three polls give the versions %s", i, got)
		}
	}
	for name, text := range testbed.ReadFolder(t, state) {
		if text == first {
			t.Errorf("the key of a removed certificate is left in %s", name)
		}
	}
}

func TestRenewalWaitsWhileHAProxyCannotBeAsked(t *testing.T) {
	dir, good, renewed, failure := t.TempDir(), fresh(t), fresh(t), errors.New("cannot fork")
	path := put(t, dir, "a.pem", good)
	w := NewWatcher([]string{path}, t.TempDir(), func(string) (string, error) { return "", failure })
	w.Poll(nil)
	put(t, dir, "a.pem", renewed)
	wantProblem(t, settle(w), problem.Error, path, "cannot fork")
	wantServed(t, w, path, good)
	failure = nil
	wantNoProblem(t, w.Poll(nil))
	wantServed(t, w, path, renewed)
}

func TestRenewalGoesOnWhenNoCopyCanBeKept(t *testing.T) {
	dir, renewed := t.TempDir(), fresh(t)
	path := put(t, dir, "a.pem", fresh(t))
	w := NewWatcher([]string{path}, put(t, t.TempDir(), "a file", ""), func(string) (string, error) { return "", nil })
	w.Poll(nil)
	put(t, dir, "a.pem", renewed)
	wantProblem(t, settle(w), problem.Warning, path, "no last good copy")
	wantServed(t, w, path, renewed)
}

func TestCertificateWithAnOCSPResponseIsLeftToAReload(t *testing.T) {
	dir := t.TempDir()
	path := put(t, dir, "a.pem", fresh(t))
	put(t, dir, "a.pem.ocsp", "response")
	w := NewWatcher([]string{path}, t.TempDir(), nil)
	w.Poll(nil)
	put(t, dir, "a.pem", "")
	f := w.Groups([]string{path})[path].Files[0]
	if text, _ := read(f.Name + ".ocsp"); f.PEM != "" || f.Name == path || string(text) != "response" {
		t.Errorf("got %+v, and the response %q", f, text)
	}
}

func TestKeyIsNeverFormatted(t *testing.T) {
	f := File{PEM: "PRIVATE"}
	if text := fmt.Sprintf("%v %+v %#v %s %q", f, f, f, f.PEM, f.PEM); strings.Contains(text, "PRIVATE") {
		t.Error(text)
	}
}

// run polls on the fake clock until the test ends. after lets time pass, and returns the latest set.
func run(t *testing.T, w *Watcher) (p *Poller, after func(time.Duration) Set) {
	p = NewPoller(w.Poll)
	var (
		mu      sync.Mutex
		running sync.WaitGroup
		latest  = p.First()
	)
	running.Go(func() {
		p.Run(t.Context(), func(set Set) {
			mu.Lock()
			defer mu.Unlock()
			latest = set
		})
	})
	t.Cleanup(running.Wait)
	time.Sleep(pollInterval / 2)
	return p, func(d time.Duration) Set {
		time.Sleep(d)
		synctest.Wait()
		mu.Lock()
		defer mu.Unlock()
		return latest
	}
}

func TestFileThatKeepsChangingHoldsBackNoOtherAndNotItselfForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, restless, renewed := t.TempDir(), fresh(t), fresh(t)
		put(t, dir, "a.pem", restless)
		put(t, dir, "b.pem", fresh(t))
		w := NewWatcher([]string{dir}, t.TempDir(), nil)
		_, after := run(t, w)
		put(t, dir, "b.pem", renewed)
		for second := 1; second <= maxUnsettledPolls; second++ {
			next := fresh(t)
			put(t, dir, "a.pem", next)
			if after(time.Second); second == maxUnsettledPolls {
				restless = next
			}
			if second >= 2 {
				wantServed(t, w, dir, restless, renewed)
			}
		}
	})
}

func TestFileThatIsDeletedAndWrittenAgainIsNeverMissing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, good := t.TempDir(), fresh(t)
		path := put(t, dir, "a.pem", good)
		w := NewWatcher([]string{path}, t.TempDir(), nil)
		_, after := run(t, w)
		must(t, os.Remove(path))
		wantNoProblem(t, after(time.Second))
		wantServed(t, w, path, good)
		put(t, dir, "a.pem", good)
		if set := after(time.Minute); set.Version != 0 {
			t.Errorf("got %+v", set)
		}
	})
}

func TestCertificateThatExpiresIsAnErrorAndStays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		good := fresh(t)
		path := put(t, t.TempDir(), "a.pem", good)
		w := NewWatcher([]string{path}, t.TempDir(), nil)
		_, after := run(t, w)
		wantNoProblem(t, after(time.Hour-time.Second))
		wantProblem(t, after(2*time.Second), problem.Error, path, "expired at 2000-01-01T01:00:00Z")
		wantServed(t, w, path, good)
	})
}

func TestCopyOutlastsItsLabelForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path, state := put(t, t.TempDir(), "a.pem", fresh(t)), t.TempDir()
		p, after := run(t, NewWatcher(nil, state, nil))
		p.SetLabelPaths(func() []string { return []string{path} })
		after(time.Second)
		p.SetLabelPaths(func() []string { return nil })
		if after(keepUnused); len(testbed.ReadFolder(t, state)) == 0 {
			t.Error("the copy is gone too soon")
		}
		if after(time.Second); len(testbed.ReadFolder(t, state)) > 0 {
			t.Error("the copy is still there")
		}
	})
}
