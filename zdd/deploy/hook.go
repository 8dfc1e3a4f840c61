package deploy

import (
	"context"
	"fmt"
	"os/exec"
	"syscall"
	"time"

	"github.com/go-json-experiment/json"
)

const (
	// maxArgument is the size at which Linux refuses one argument of a program.
	maxArgument = 128 << 10
	// hookGrace is how long we wait for an interrupted hook, or for a child
	// process that it left behind.
	hookGrace = 5 * time.Second
)

func (r *run) findHook() error {
	if r.PreKillHook == "" {
		return nil
	}
	if _, err := exec.LookPath(r.PreKillHook); err != nil {
		return fmt.Errorf("--pre-kill-hook: %w; give the path of a program, without arguments", err)
	}
	return nil
}

func (r *run) runHook(ctx context.Context, owner app, taskIDs []string, other app) error {
	if r.PreKillHook == "" {
		return nil
	}
	r.Log.Infof("running %s", r.PreKillHook)
	hook := exec.CommandContext(ctx, r.PreKillHook, argument(owner), string(encode(taskIDs)), argument(other))
	hook.Stdout, hook.Stderr, hook.WaitDelay = r.HookOutput, r.HookOutput, hookGrace
	hook.Cancel = func() error { return hook.Process.Signal(syscall.SIGTERM) }
	if err := hook.Run(); err != nil && (hook.ProcessState == nil || !hook.ProcessState.Success()) {
		return fmt.Errorf("the hook %s failed, so %s of %s kept running: %w", r.PreKillHook, tasks(len(taskIDs)), owner.id(), err)
	}
	return nil
}

// argument returns an app's JSON, without its tasks if they make it too large to pass.
func argument(a app) string {
	var fields object
	if len(a.raw) < maxArgument || json.Unmarshal(a.raw, &fields, lenient) != nil {
		return string(a.raw)
	}
	delete(fields, "tasks")
	return string(encode(fields))
}
