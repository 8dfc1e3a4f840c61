package files

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/marathonlb/marathon-lb/internal/conf"
)

func reopen(dir string) (*Store, error) {
	return OpenStore(filepath.Join(dir, "etc", "haproxy.cfg"), filepath.Join(dir, "state"), 2)
}

func open(t *testing.T, dir string) *Store {
	t.Helper()
	s, err := reopen(dir)
	must(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func version(n int) Set {
	return Set{fmt.Appendf(nil, "config %d\n", n), []conf.Map{{Name: "a.map", Text: fmt.Sprintf("map %d\n", n)}}}
}

func install(t *testing.T, s *Store, f Set, wantChanged bool) {
	t.Helper()
	if changed, err := s.Install(f); err != nil || changed != wantChanged {
		t.Fatalf("got changed=%t, %v; want %t", changed, err, wantChanged)
	}
}

func wantInPlace(t *testing.T, s *Store, want Set) {
	t.Helper()
	got, err := s.Load(namesEnding(s.Dir(), ".map")...)
	must(t, err)
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatal(diff)
	}
	if temps, _ := filepath.Glob(filepath.Join(s.Dir(), ".*")); temps != nil {
		t.Fatalf("left behind: %v", temps)
	}
}

func TestSecondInstanceIsRefused(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	if _, err := reopen(dir); !errors.Is(err, ErrLocked) {
		t.Fatalf("got %v", err)
	}
	must(t, s.Close())
	open(t, dir)
}

func TestNewerFormatIsRefused(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	wantFile(t, s.statePath(formatFile), "1\n")
	put(t, s.statePath(formatFile), "2\n")
	must(t, s.Close())
	_, err := reopen(dir)
	wantError(t, err, "format 2", "upgrade")
}

func TestEqualBytesAreNotWritten(t *testing.T) {
	s := open(t, t.TempDir())
	if _, err := s.Load(); !errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("got %v", err)
	}
	f := version(1)
	f.Config = slices.Repeat(f.Config, 20000)
	install(t, s, f, true)
	before, _ := os.Stat(s.configPath)
	install(t, s, f, false)
	f.Maps = version(2).Maps
	install(t, s, f, true)
	if after, _ := os.Stat(s.configPath); !os.SameFile(before, after) {
		t.Error("the config was replaced")
	}
	f.Config[len(f.Config)-2] = 'x'
	install(t, s, f, true)
	wantInPlace(t, s, f)
}

func TestFailedWriteChangesNothing(t *testing.T) {
	s := open(t, t.TempDir())
	install(t, s, version(1), true)
	obstacle := stagingDir(s.mapPath("a.map"))
	must(t, os.MkdirAll(filepath.Join(obstacle, "x"), 0o700))
	if changed, err := s.Install(version(2)); changed || err == nil {
		t.Fatalf("got changed=%t, %v", changed, err)
	}
	wantInPlace(t, s, version(1))
	must(t, os.RemoveAll(obstacle))
	install(t, s, version(2), true)
	wantInPlace(t, s, version(2))
}

func TestRepeatedFailureGivesTheSameError(t *testing.T) {
	s := open(t, t.TempDir())
	must(t, os.MkdirAll(filepath.Join(s.configPath, "in the way"), 0o700))
	_, first := s.Install(version(1))
	_, second := s.Install(version(1))
	if first == nil || second == nil || first.Error() != second.Error() {
		t.Errorf("got %v, then %v", first, second)
	}
}

func TestInterruptedInstallLeavesOneVersion(t *testing.T) {
	// Each of these leaves a new file on disk, and returns its path.
	stagers := map[string]func(*testing.T, write) string{
		"this release": func(t *testing.T, w write) string {
			file, err := w.stage()
			must(t, err)
			must(t, file.Close())
			return file.Name()
		},
		"the first release": func(t *testing.T, w write) string {
			var text strings.Builder
			_, err := w.text.WriteTo(&text)
			must(t, err)
			temp := filepath.Join(filepath.Dir(w.path), "."+filepath.Base(w.path)+".mlb-new")
			put(t, temp, text.String())
			return temp
		},
	}
	for release, stage := range stagers {
		for moment, want := range map[string]int{"before the journal": 1, "between the renames": 2} {
			t.Run(release+" "+moment, func(t *testing.T) {
				dir := t.TempDir()
				s := open(t, dir)
				install(t, s, version(1), true)
				var temps []string
				for _, w := range s.writes(version(2)) {
					temps = append(temps, stage(t, w))
				}
				if want == 2 {
					put(t, s.statePath(journalFile), s.configPath+"\x00"+s.mapPath("a.map"))
					must(t, os.Rename(temps[0], s.configPath))
				}
				must(t, s.Close())
				wantInPlace(t, open(t, dir), version(want))
			})
		}
	}
}

func TestInstallKeepsLinkOwnerAndMode(t *testing.T) {
	dir := t.TempDir()
	s, target := open(t, dir), filepath.Join(dir, "real.cfg")
	must(t, os.Symlink("../real.cfg", s.configPath))
	install(t, s, version(1), true)
	wantMode(t, target, 0o644)
	must(t, os.Chmod(target, 0o664))
	owner := os.Getuid()
	if os.Chown(target, 12345, 12345) == nil {
		owner = 12345
	}
	install(t, s, version(2), true)
	wantFile(t, target, "config 2\n")
	wantMode(t, target, 0o664)
	if info, _ := os.Stat(target); int(info.Sys().(*syscall.Stat_t).Uid) != owner {
		t.Error("the owner changed")
	}
}

func TestPasswordsAreClosedToOthers(t *testing.T) {
	for line, want := range map[string]os.FileMode{
		"  user a password $6$x": 0o640, "\tuser a groups g insecure-password x": 0o640, "  stats auth a:b": 0o640,
		`  http-request set-header Authorization "Bearer t"`: 0o640, "  cluster-secret k": 0o640,
		"  user haproxy": 0o644, "  acl reset path /password x": 0o644,
	} {
		s, f := open(t, t.TempDir()), Set{Config: []byte(line + "\n")}
		install(t, s, f, true)
		wantMode(t, s.configPath, want)
		must(t, os.Chmod(s.configPath, 0o644))
		install(t, s, f, false)
		wantMode(t, s.configPath, want)
	}
}

func TestEmptyMapIsWrittenOnlyWhenNeeded(t *testing.T) {
	s := open(t, t.TempDir())
	install(t, s, version(1), true)
	config := []byte("map(" + s.mapPath("named.map") + ")\n")
	install(t, s, Set{config, []conf.Map{{Name: "a.map"}, {Name: "named.map"}, {Name: "unused.map"}}}, true)
	wantInPlace(t, s, Set{config, []conf.Map{{Name: "a.map"}, {Name: "named.map"}}})
}

func TestArchiveKeepsTheLatestDistinctVersions(t *testing.T) {
	s := open(t, t.TempDir())
	for n := 1; n <= 5; n++ {
		must(t, s.Archive())
		must(t, s.Archive())
		install(t, s, version(n), true)
	}
	if got := s.archiveNumbers(); !slices.Equal(got, []int{3, 4}) {
		t.Fatalf("got archives %v", got)
	}
	wantFile(t, filepath.Join(s.archivePath(3), "haproxy.cfg"), "config 3\n")
	wantFile(t, filepath.Join(s.archivePath(4), "a.map"), "map 4\n")
	wantMode(t, s.archivePath(4), 0o700)
}

func TestLastRefusedConfigIsKeptPrivately(t *testing.T) {
	s := open(t, t.TempDir())
	for n := range 2 {
		path, err := s.KeepRefused(version(n))
		must(t, err)
		wantFile(t, path, string(version(n).Config))
		wantMode(t, path, 0o600)
	}
}

func TestPendingSurvivesARestart(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	for _, want := range []bool{false, true, true, false} {
		must(t, s.SetPending(want))
		must(t, s.Close())
		if s = open(t, dir); s.Pending() != want {
			t.Fatalf("want pending=%t", want)
		}
	}
}

func TestFailedRenameOfAMapPutsTheOtherFilesBack(t *testing.T) {
	s := open(t, t.TempDir())
	install(t, s, version(1), true)
	must(t, os.Mkdir(s.mapPath("z.map"), 0o755)) // no file can be renamed over it
	next := version(2)
	next.Maps = append(next.Maps, conf.Map{Name: "new.map", Text: "n\n"}, conf.Map{Name: "z.map", Text: "z\n"})
	changed, err := s.Install(next)
	if wantError(t, err, "replace", "z.map"); changed {
		t.Error("it reports a change")
	}
	wantInPlace(t, s, version(1))
}

func TestConfirmedFilesLastUntilNothingIsPending(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	must(t, errors.Join(s.KeepConfirmed(version(1)), s.SetPending(true)))
	install(t, s, version(2), true)
	must(t, s.Close())
	s = open(t, dir)
	got, err := s.LoadConfirmed("a.map")
	if must(t, err); !cmp.Equal(got, version(1)) {
		t.Errorf("got %q", got)
	}
	must(t, s.SetPending(false))
	if _, err := s.LoadConfirmed(); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v", err)
	}
}

func TestDeletedFolderIsRestoredUnlessAnotherInstanceHasIt(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	if lost := s.Lost(); lost != nil {
		t.Fatalf("lost from the start: %v", lost)
	}
	must(t, os.RemoveAll(dir))
	other := open(t, dir)
	install(t, other, version(1), true)
	restoring := s.Restore()
	_, installing := s.Install(version(2))
	for _, err := range []error{restoring, installing, s.SetPending(true)} {
		if !errors.Is(err, ErrLocked) {
			t.Fatalf("got %v", err)
		}
	}
	wantInPlace(t, other, version(1))

	must(t, errors.Join(other.Close(), os.RemoveAll(dir), s.Restore()))
	wantFile(t, s.statePath(formatFile), "1\n")
	install(t, s, version(2), true)
	if _, err := reopen(dir); !errors.Is(err, ErrLocked) || s.Lost() != nil {
		t.Fatalf("a second instance gets %v, and %v is lost", err, s.Lost())
	}
}
