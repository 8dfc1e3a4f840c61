package balancer

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/marathonlb/marathon-lb/internal/logging"
	"github.com/marathonlb/marathon-lb/internal/proxy/files"
	"github.com/marathonlb/marathon-lb/internal/proxy/socket"
)

const (
	stoppingPoll = 100 * time.Millisecond
	// lockGrace covers the moments in which an instance has been told to stop, but its
	// stopping file does not say so.
	lockGrace = 2 * time.Second
)

// stoppingFile holds a line from the stop signal until the state folder is free, and is
// empty otherwise. With --shutdown-delay the head reads it as an ACL, so the health
// check fails in every worker that starts meanwhile.
func (p paths) stoppingFile() string { return filepath.Join(p.state, "stopping") }

const stoppingLine = "stopping"

// fillStoppingFile does not truncate, since a new worker may be reading the file.
func (b *balancer) fillStoppingFile() error {
	return writeInPlace(b.paths().stoppingFile(), stoppingLine+"\n")
}

func writeInPlace(path, text string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	return errors.Join(err, file.Close())
}

// clearStoppingFile keeps the file, which the last good config may name.
func (b *balancer) clearStoppingFile() {
	if err := os.WriteFile(b.paths().stoppingFile(), nil, 0o644); err != nil {
		b.log.Warnf("empty the stopping file: %v", err)
	}
}

// failHealthCheck returns when ctx ends. It repeats its work, because a reload that
// was under way may have read the file while it was empty.
func (b *balancer) failHealthCheck(ctx context.Context) {
	var warned logging.Once[string]
	for {
		if err := b.fillStoppingFile(); err != nil && warned.IsNew(err.Error()) {
			b.log.Warnf("the health check will pass for a moment after each reload: %v", err)
		}
		b.tellWorkerOfStop(ctx)
		select {
		case <-ctx.Done():
			return
		case <-time.After(stoppingPoll):
		}
	}
}

// tellWorkerOfStop ignores a worker that does not answer. The next one reads the file.
func (b *balancer) tellWorkerOfStop(ctx context.Context) {
	admin := b.pipeline.Renderer.Places().AdminSocket
	acl := strings.NewReplacer(`\`, `\\`, " ", `\ `).Replace(b.paths().stoppingFile())
	if entries, err := socket.Run(ctx, admin, "show acl "+acl); err == nil && entries == "" {
		_, _ = socket.Run(ctx, admin, "add acl "+acl+" "+stoppingLine)
	}
}

// openStore waits for an instance that is stopping to give up the state folder.
func (b *balancer) openStore(ctx context.Context) (*files.Store, error) {
	var logged logging.Once[string]
	giveUp, limit := time.Now().Add(lockGrace), time.Now().Add(b.ShutdownDelay+time.Minute)
	for {
		store, err := files.OpenStore(b.ConfigPath, b.paths().state, b.ArchiveVersions)
		if now := time.Now(); !errors.Is(err, files.ErrLocked) || !b.Mode.RunsHAProxy() || now.After(giveUp) || now.After(limit) {
			return store, err
		}
		if info, err := os.Stat(b.paths().stoppingFile()); err == nil && info.Size() > 0 {
			giveUp = time.Now().Add(lockGrace)
			if text := fmt.Sprintf("waiting for the instance in %s to stop listening", b.paths().state); logged.IsNew(text) {
				b.log.Info(text)
			}
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(stoppingPoll):
		}
	}
}
