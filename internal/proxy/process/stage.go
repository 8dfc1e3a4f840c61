package process

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/marathonlb/marathon-lb/internal/proxy/files"
)

// Check runs `haproxy -c` on a staged copy of files that are meant for dir. It
// does not touch the files in dir. If HAProxy refuses the config, the error is
// a *Refusal; any other error says nothing about the config. Checks may run
// concurrently.
//
// The copy lives in memory, so a full disk does not stop it and a crash leaves
// no password behind.
func (b Binary) Check(ctx context.Context, dir string, f files.Set) error {
	staged := make([]*os.File, 1+len(f.Maps))
	for i := range staged {
		file, err := memoryFile()
		if err != nil {
			return fmt.Errorf("stage the config: %w", err)
		}
		defer file.Close()
		staged[i] = file
	}
	var mentions []files.Mention
	var back []string
	for i, m := range slices.Backward(f.Maps) { // so that fd/40 is tried before fd/4
		if _, err := staged[1+i].WriteString(m.Text); err != nil {
			return fmt.Errorf("stage %s: %w", m.Name, err)
		}
		mentions = append(mentions, files.FindPath(f.Config, filepath.Join(dir, m.Name), stagedPath(1+i))...)
		back = append(back, stagedPath(1+i), filepath.Join(dir, m.Name))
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

func writeReplacing(file *os.File, config []byte, mentions []files.Mention) error {
	slices.SortFunc(mentions, func(a, b files.Mention) int { return a.From - b.From })
	w := bufio.NewWriter(file) // Flush reports the first error
	at := 0
	for _, m := range mentions {
		if m.From >= at {
			_, _ = w.Write(config[at:m.From])
			_, _ = w.WriteString(m.Path)
			at = m.To
		}
	}
	_, _ = w.Write(config[at:])
	return w.Flush()
}
