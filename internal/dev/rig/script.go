package rig

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

// A Script is a shell script that a test controls with switches. A switch is a
// file in the script's folder, which the script knows as $d.
type Script struct {
	Path string

	t   testing.TB
	dir string
}

// NewScript writes a script.
func NewScript(t testing.TB, body string) Script {
	t.Helper()
	dir := testbed.Dir(t)
	s := Script{filepath.Join(dir, "script"), t, dir}
	syscall.ForkLock.RLock() // a child that inherited the open file would make it "text file busy"
	defer syscall.ForkLock.RUnlock()
	Must(t, os.WriteFile(s.Path, []byte("#!/bin/sh\nd="+dir+"\n"+body), 0o700))
	return s
}

// CheckScript returns a wrapper for --haproxy-bin that counts config checks as runs.
// A check waits while the switch "hold" is on, and is killed while "kill" is.
func CheckScript(t testing.TB) Script {
	t.Helper()
	return NewScript(t, `if [ "$1" = -c ]; then
  echo >> $d/runs
  while [ -e $d/hold ]; do sleep 0.05; done
  [ -e $d/kill ] && kill -KILL $$
fi
exec `+testbed.HAProxy(t)+` "$@"
`)
}

// ReloadScript returns a script for --command. It says "out of order" and fails while
// the switch "fail" is on. Otherwise it reloads the master in the file "pid", if there is one.
// It waits before that while "hold" is on, and after it while "linger" is.
func ReloadScript(t testing.TB) Script {
	t.Helper()
	return NewScript(t, `echo >> $d/runs
[ -e $d/fail ] && { echo "out of order"; exit 3; }
while [ -e $d/hold ]; do sleep 0.05; done
[ ! -e $d/pid ] || kill -USR2 "$(cat $d/pid)"
while [ -e $d/linger ]; do sleep 0.05; done
`)
}

// On turns a switch on.
func (s Script) On(name string) { testbed.WriteFile(s.t, s.dir, name, "") }

// Off turns a switch off.
func (s Script) Off(name string) { Must(s.t, os.Remove(filepath.Join(s.dir, name))) }

// Runs returns how many runs the script has counted.
func (s Script) Runs() int {
	text, _ := os.ReadFile(filepath.Join(s.dir, "runs")) // missing until the first run
	return len(text)
}

// ResetRuns counts from zero again.
func (s Script) ResetRuns() { Must(s.t, os.Remove(filepath.Join(s.dir, "runs"))) }
