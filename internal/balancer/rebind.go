package balancer

import (
	"bytes"
	"context"
	"errors"
	"path/filepath"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/proxy/files"
	"github.com/marathonlb/marathon-lb/internal/proxy/process"
)

// A rebinder is a supervisor whose reloads bring back admin sockets that were deleted.
//
// A new worker of HAProxy 3 takes over the old one's sockets even if their files are
// gone, and then nobody can connect to them. It binds one anew only after a worker
// that did not have it.
type rebinder struct {
	*process.Supervisor
	store *files.Store
}

func (r rebinder) Reload(ctx context.Context) error {
	if err := r.Supervisor.Reload(ctx); err != nil {
		return err
	}
	whole, err := r.store.Load()
	if err != nil {
		return nil // deleted again since the reload; the keeper will ask for another
	}
	without := withoutDeletedSockets(whole.Config)
	if without == nil {
		return nil
	}
	if _, err = r.store.Install(files.Set{Config: without}); err == nil {
		err = r.Supervisor.Reload(ctx)
	}
	if _, failure := r.store.Install(whole); err != nil || failure != nil {
		return errors.Join(err, failure)
	}
	return r.Supervisor.Reload(ctx)
}

// withoutDeletedSockets returns nil if the file of every `stats socket` is there.
func withoutDeletedSockets(config []byte) (without []byte) {
	for line := range bytes.Lines(config) {
		if !bytes.Contains(line, []byte("socket")) { // a config has many megabytes
			continue
		}
		words := conf.Words(string(line))
		if len(words) < 3 || words[0] != "stats" || words[1] != "socket" {
			continue
		}
		if path := strings.TrimPrefix(words[2], "unix@"); filepath.IsAbs(path) && !strings.Contains(path, "$") && !exists(path) {
			config = bytes.Replace(config, line, []byte("\n"), 1)
			without = config
		}
	}
	return without
}
