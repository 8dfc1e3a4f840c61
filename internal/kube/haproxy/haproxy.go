// Package haproxy runs an HAProxy whose config is a user's Jinja2 template,
// rendered with the ready pods of the services that a ConfigMap lists.
//
// Pods come and go over the Runtime API where the config allows it. Any other
// change is checked, installed and reloaded.
package haproxy

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/kube/jinja"
	"github.com/marathonlb/marathon-lb/internal/kube/runner"
	"github.com/marathonlb/marathon-lb/internal/proxy/process"
	"github.com/marathonlb/marathon-lb/internal/schedule"
)

// The queue's keys. It has one worker, which owns the controller's state.
const (
	configKey  = "config"
	outcomeKey = "outcome"
	resyncKey  = "resync"
)

const (
	debounce       = 10 * time.Millisecond // merges a burst of events
	resyncInterval = 30 * time.Second
)

// Options configure the controller.
type Options struct {
	Namespace     string // of the ConfigMaps and the Secret
	StateDir      string
	Program       string // HAProxy's name or path
	StatsPassword string
	// Templates see those variables of Environ whose names match one of EnvPatterns.
	Environ, EnvPatterns []string
}

type controller struct {
	env      *runner.Env
	queue    *runner.Queue
	started  time.Time
	renderer renderer
	haproxy  *instance
	certs    certStore
	pods     pods
	advisor  advisor
	slow     slowTemplate

	// listed are the entries of the ConfigMap "services", without their pods.
	listed []service
	// selections are made from the cluster's definitions, and fallbacks from the last good ones.
	selections, fallbacks selections
	// running is what the last applied config was rendered from.
	running selection
	setback setback

	// saved is written by the applier's goroutine, and never read here after the start.
	saved    *saved
	outcomes *schedule.Mailbox[outcomes]
	// submitted holds the configs that the applier may still load, oldest first.
	submitted []*submission
	// mustCheck is set from the applier's refusal of a config or its ports until the next submission.
	mustCheck bool

	services, certificates, config, keys input
}

// Run is a runner.Controller.
func (o Options) Run(ctx context.Context, env *runner.Env) error {
	variables, err := visibleVariables(o.Environ, o.EnvPatterns)
	if err != nil {
		return err
	}
	stateDir, err := filepath.Abs(o.StateDir)
	if err != nil {
		return fmt.Errorf("--state-dir: %w", err)
	}
	dir := stateDir
	if env.Dry { // it must leave a running instance's files alone
		if dir, err = os.MkdirTemp("", "kube-sync"); err != nil {
			return err
		}
		defer os.RemoveAll(dir)
	}
	// Without a password of the user's, a stats page must not be open to a guess.
	password := cmp.Or(o.StatsPassword, rand.Text())
	c := &controller{env: env, queue: env.NewQueue(), outcomes: schedule.NewMailbox[outcomes](),
		renderer: renderer{password, variables, filepath.Join(dir, adminSocket)}, advisor: advisor{hidden: hiddenVariables(o.Environ, variables)}}
	defer c.queue.Close()
	if c.haproxy, err = openInstance(ctx, env, o.Program, dir, o.haproxyEnviron(variables)); err != nil {
		return err
	}
	defer c.haproxy.close(ctx)
	c.certs = certStore{root: filepath.Join(dir, sslFolder), check: func(config string) error { return c.haproxy.check(ctx, conf.Parse(config)) }}
	if c.saved, c.running, err = loadSaved(dir); err != nil {
		return err
	}
	c.running.certs = c.certs.restore(c.haproxy.Inherited())
	c.selections.last = c.running
	c.pods = pods{env: env, changed: c.wake, namespaces: map[string]*namespace{}}
	defer c.pods.close()
	c.watch(o.Namespace)
	c.started = time.Now()
	defer env.Start(ctx, c.inputs()...)()
	if env.Dry {
		return c.dryRun(ctx, strings.NewReplacer(dir, stateDir))
	}
	return c.run(ctx)
}

func (c *controller) wake() { c.queue.AddAfter(configKey, debounce) }

func (c *controller) run(ctx context.Context) error {
	process.ReapOrphans(ctx)
	var waiting sync.WaitGroup
	defer waiting.Wait()
	waiting.Go(func() {
		c.haproxy.Run(ctx)
		c.env.SetReady(false)
	})
	c.queue.Add(configKey)
	c.queue.AddAfter(resyncKey, resyncInterval)
	return c.queue.Run(ctx, 1, c.reconcile)
}

func (c *controller) reconcile(ctx context.Context, key string) error {
	switch key {
	case outcomeKey:
		return c.takeOutcomes(ctx)
	case resyncKey:
		c.resync(ctx)
		return nil
	}
	return c.sync(ctx)
}

// haproxyEnviron keeps a config from reading, as "${NAME}", what its template may not see.
func (o Options) haproxyEnviron(visible jinja.Dict) []string {
	environ := []string{} // nil would mean all of ours
	for _, variable := range o.Environ {
		name, _, _ := strings.Cut(variable, "=")
		if _, ok := visible[name]; ok || alwaysPassed(name) {
			environ = append(environ, variable)
		}
	}
	return environ
}

func alwaysPassed(variable string) bool {
	return variable == "PATH" || variable == "STATISTICS_PASSWORD"
}
