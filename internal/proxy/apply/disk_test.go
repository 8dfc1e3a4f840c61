package apply

import (
	"testing"
	"testing/synctest"
	"time"
)

func (m *machine) wantOnDisk(when, want string) {
	m.t.Helper()
	synctest.Wait()
	m.with(func() {
		if m.disk != want {
			m.t.Errorf("%s the disk has\n%swant\n%s", when, m.disk, want)
		}
	})
}

func TestFilesFollowABurstOfServerChangesEveryFewSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, r := serving(t, Options{RuntimeAPI: true})
		before := m.installs
		for server := range 300 {
			doc := config("first", 2+server)
			r.set(doc, Trigger{})
			if shown, _ := r.Files(); string(shown.Config) != textOf(doc) || r.reports != 2+server {
				t.Fatalf("change %d: %d outcomes, and the files are shown as\n%s", server, r.reports, shown.Config)
			}
			time.Sleep(100 * time.Millisecond)
		}
		time.Sleep(writeGap)
		m.wantOnDisk("after the gap", textOf(config("first", 301)))
		if writes := m.installs - before; writes != 11 {
			t.Errorf("%d writes in 30 s, want 11", writes)
		}
	})
}

func TestFilesCatchUpBeforeAnythingLoadsThem(t *testing.T) {
	for name, then := range map[string]func(*run){
		"HAProxy's death":       func(r *run) { r.m.kill() },
		"a reload of the files": func(r *run) { r.ReloadFiles() },
		"a rewrite":             func(r *run) { r.Rewrite("deleted") },
		"our exit":              func(r *run) { r.stop() },
	} {
		synctest.Test(t, func(t *testing.T) {
			m, r := serving(t, Options{RuntimeAPI: true})
			r.set(config("first", 2), Trigger{})
			r.set(config("first", 3), Trigger{})
			m.wantOnDisk("before "+name, textOf(config("first", 2)))
			then(r)
			m.wantOnDisk("after "+name, textOf(config("first", 3)))
			if m.loaded != textOf(config("first", 3)) && name != "our exit" {
				t.Errorf("after %s HAProxy has loaded\n%s", name, m.loaded)
			}
		})
	}
}

func TestFilesOfSomeoneElsesHAProxyFollowAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMachine(t)
		r := m.start(Options{RuntimeAPI: true}, false)
		for server := range 4 {
			r.set(config("first", 1+server), Trigger{})
			m.wantOnDisk("after a change", textOf(config("first", 1+server)))
		}
	})
}
