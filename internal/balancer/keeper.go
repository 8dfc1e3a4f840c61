package balancer

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/marathonlb/marathon-lb/internal/balancer/admin"
	"github.com/marathonlb/marathon-lb/internal/balancer/status"
	"github.com/marathonlb/marathon-lb/internal/certs"
	"github.com/marathonlb/marathon-lb/internal/proxy/files"
	"github.com/marathonlb/marathon-lb/internal/proxy/process"
	"github.com/marathonlb/marathon-lb/internal/schedule"
)

const keepInterval = 250 * time.Millisecond

// restoreRetry leaves time for the reloads that bring HAProxy's sockets back.
var restoreRetry = schedule.Backoff{First: 5 * time.Second, Max: time.Minute}

// A keeper makes the state folder again if someone deletes it, or a file in it that
// the balancer cannot work without. One goroutine owns its fields.
type keeper struct {
	*balancer
	store      *files.Store
	control    *admin.Server
	supervisor *process.Supervisor // nil if someone else runs HAProxy
	// rewrite brings back the config and HAProxy's sockets.
	rewrite func(reason string)
	// workDir is empty if it is not known.
	workDir string

	// attempts counts the restores since nothing was missing.
	attempts int
	retryAt  time.Time
}

func (b *balancer) newKeeper(store *files.Store, control *admin.Server, supervisor *process.Supervisor, rewrite func(string)) *keeper {
	workDir, _ := os.Getwd()
	return &keeper{balancer: b, store: store, control: control, supervisor: supervisor, rewrite: rewrite, workDir: workDir}
}

func (k *keeper) run(ctx context.Context) {
	tick := time.NewTicker(keepInterval)
	defer tick.Stop()
	for earlier := []string(nil); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
		switch missing := k.missing(); {
		case len(missing) == 0:
			k.tracker.ClearError(status.TopicState, "the state folder is whole again")
			earlier, k.attempts, k.retryAt = nil, 0, time.Time{}
		case !slices.Equal(missing, earlier): // files that we add now would make `rm -r` fail
			earlier = missing
		case !time.Now().Before(k.retryAt):
			k.attempts++
			k.retryAt = time.Now().Add(restoreRetry.After(k.attempts))
			k.restore(missing[0])
		}
	}
}

// missing returns the paths that should exist and do not, the state folder first.
func (k *keeper) missing() []string {
	paths := slices.DeleteFunc(k.needed(), exists)
	if k.control.Lost() {
		paths = append(paths, k.pipeline.Renderer.Places().ControlSocket)
	}
	return append(k.store.Lost(), paths...)
}

func (k *keeper) needed() (paths []string) {
	for _, file := range k.Certs.Write {
		paths = append(paths, file.Path)
	}
	if k.supervisor == nil {
		return paths
	}
	if k.ShutdownDelay > 0 {
		paths = append(paths, k.paths().stoppingFile())
	}
	if k.supervisor.Running() {
		paths = append(paths, k.ConfigPath, k.masterSocket(), k.pipeline.Renderer.Places().AdminSocket)
	}
	return paths
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

func (k *keeper) restore(missing string) {
	reason := missing + " was deleted"
	if err := k.makeAgain(); err != nil {
		k.tracker.SetError(status.TopicState, fmt.Sprintf("%s, and cannot be made again: %v", reason, err))
		return
	}
	k.tracker.SetError(status.TopicState, reason+"; making it again")
	k.rewrite(reason)
}

// writeMissingCerts leaves a file alone that an operator has replaced.
func (k *keeper) writeMissingCerts() (err error) {
	for _, file := range k.Certs.Write {
		if !exists(file.Path) {
			err = errors.Join(err, certs.Write(file.Path, file.PEM))
		}
	}
	return err
}

func (k *keeper) makeAgain() error {
	if err := k.store.Restore(); err != nil {
		return err
	}
	if _, err := os.Getwd(); err != nil && k.workDir != "" { // HAProxy reads no config without one
		if err := errors.Join(os.MkdirAll(k.workDir, 0o755), os.Chdir(k.workDir)); err != nil {
			return err
		}
	}
	err := errors.Join(k.makeFolders(k.pipeline.Renderer.Places()), k.writeMissingCerts())
	if k.supervisor != nil {
		err = errors.Join(err, writeInPlace(k.paths().stoppingFile(), ""))
	}
	if k.control.Lost() {
		err = errors.Join(err, k.control.Listen())
	}
	return err
}
