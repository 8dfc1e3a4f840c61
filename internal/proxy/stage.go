package proxy

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/marathonlb/marathon-lb/internal/conf"
)

// Check runs `haproxy -c` on a staged copy of the files, and touches none of
// those in place. When HAProxy says no, the error is a *Refusal; any other error
// says nothing about the config. Checks may run side by side.
//
// The copy lives in memory, so a full disk does not stop it and a crash leaves
// no password behind.
func (s *Store) Check(ctx context.Context, b Binary, f Files) error {
	staged := make([]*os.File, 1+len(f.Maps))
	for i := range staged {
		file, err := memoryFile()
		if err != nil {
			return fmt.Errorf("stage the config: %w", err)
		}
		defer file.Close()
		staged[i] = file
	}
	var mentions []mention
	var back []string
	for i, m := range slices.Backward(f.Maps) { // so that fd/40 is tried before fd/4
		if _, err := staged[1+i].WriteString(m.Text); err != nil {
			return fmt.Errorf("stage %s: %w", m.Name, err)
		}
		mentions = append(mentions, findPath(f.Config, s.mapPath(m.Name), stagedPath(1+i))...)
		back = append(back, stagedPath(1+i), s.mapPath(m.Name))
	}
	if err := writeReplacing(staged[0], f.Config, mentions); err != nil {
		return fmt.Errorf("stage the config: %w", err)
	}
	return b.check(ctx, stagedPath(0), staged, strings.NewReplacer(back...))
}

// stagedPath is where a child finds the i-th of its extra files.
func stagedPath(i int) string { return fmt.Sprintf("/proc/self/fd/%d", 3+i) }

func memoryFile() (*os.File, error) {
	fd, err := unix.MemfdCreate("marathon-lb", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	return os.NewFile(uintptr(fd), "memory"), nil
}

// A mention is a place where the config names a file, and the path to put there.
type mention struct {
	from, to int
	path     string
}

// findPath returns the places where the config names a path, in any quoting.
func findPath(config []byte, path, replacement string) []mention {
	spellings := []string{path}
	for _, in := range []conf.Quoting{conf.Bare, conf.SingleQuoted, conf.DoubleQuoted} {
		if escaped := conf.Escape(path, in); !slices.Contains(spellings, escaped) {
			spellings = append(spellings, escaped)
		}
	}
	endsPath := func(i int) bool {
		return i < 0 || i == len(config) || strings.IndexByte(" \t\r\n(),'\"\\", config[i]) >= 0
	}
	var mentions []mention
	for _, spelling := range spellings {
		for at := 0; ; {
			i := bytes.Index(config[at:], []byte(spelling))
			if i < 0 {
				break
			}
			from := at + i
			at = from + len(spelling)
			if endsPath(from-1) && endsPath(at) {
				mentions = append(mentions, mention{from, at, replacement})
			}
		}
	}
	return mentions
}

func writeReplacing(file *os.File, config []byte, mentions []mention) error {
	slices.SortFunc(mentions, func(a, b mention) int { return a.from - b.from })
	w := bufio.NewWriter(file) // Flush reports the first error
	at := 0
	for _, m := range mentions {
		if m.from >= at {
			_, _ = w.Write(config[at:m.from])
			_, _ = w.WriteString(m.path)
			at = m.to
		}
	}
	_, _ = w.Write(config[at:])
	return w.Flush()
}
