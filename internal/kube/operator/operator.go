// Package operator renders Jinja2 manifests for each object of a custom resource,
// applies them, and removes those that are no longer rendered.
package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/marathonlb/marathon-lb/internal/kube/cluster"
	"github.com/marathonlb/marathon-lb/internal/kube/runner"
	"github.com/marathonlb/marathon-lb/internal/logging"
	"github.com/marathonlb/marathon-lb/internal/schedule"
)

const (
	workers     = 4
	passTimeout = 2 * time.Minute
	// resync covers the objects that are not watched: those outside --namespace.
	resync = 5 * time.Minute

	firstLookup, lastLookup   = 100 * time.Millisecond, 5 * time.Second
	firstRecheck, lastRecheck = 100 * time.Millisecond, 30 * time.Second
)

// Options configure the controller.
type Options struct {
	APIVersion, Kind string
	Namespace        string // empty: all
	Templates        string // empty: <kind in lower case>/manifests
}

// Load checks the options and reads the templates.
func (o Options) Load() (runner.Controller, error) {
	version, err := parseAPIVersion(o.APIVersion)
	if err != nil {
		return nil, fmt.Errorf("--api-version: %w", err)
	}
	templates, err := loadTemplates(cmp.Or(o.Templates, filepath.Join(strings.ToLower(o.Kind), "manifests")))
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context, env *runner.Env) error {
		c := &controller{env: env, kind: version.WithKind(o.Kind), namespace: o.Namespace, templates: templates}
		c.kinds.api = env.Cluster
		return c.run(ctx)
	}, nil
}

type controller struct {
	env       *runner.Env
	kind      schema.GroupVersionKind
	namespace string
	templates templates
	kinds     kinds

	queue    *runner.Queue
	resource cluster.Resource
	owners   *cluster.Cache[*object]
	watcher  *watcher
	memories syncMap[string, *memory]
}

// memory is what one pass leaves for the next pass of the same owner.
type memory struct {
	uid       types.UID
	inventory inventory // for when `kubectl replace` drops the annotation
	orphaned  bool      // it was deleted with --cascade=orphan
	blocked   int       // how many passes in a row had a problem
}

func (c *controller) run(ctx context.Context) (err error) {
	if c.resource, err = c.awaitKind(ctx); err != nil {
		return err
	}
	if !c.resource.Namespaced && c.namespace != "" {
		return fmt.Errorf("a %s has no namespace: leave out --namespace", c.kind.Kind)
	}
	c.queue = c.env.NewQueue()
	defer c.queue.Close()
	c.watcher = &watcher{controller: c, ctx: ctx}

	c.owners = cluster.NewCache(c.env.Cluster.Untyped(c.resource.GroupVersionResource, cluster.Query{Namespace: c.namespace}),
		cluster.Whole, func(key string, _, _ *object) { c.queue.Add(key) })
	defer c.env.Start(ctx, c.owners)()
	if err := c.env.WaitForSync(ctx, c.owners); err != nil {
		return err
	}
	c.env.SetReady(true)
	return c.queue.Run(ctx, workers, c.reconcile)
}

func (c *controller) awaitKind(ctx context.Context) (cluster.Resource, error) {
	var missing logging.Once[string]
	retry := schedule.Backoff{First: firstLookup, Max: lastLookup}
	for failures := 1; ; failures++ {
		attempt, cancel := context.WithTimeout(ctx, passTimeout)
		resource, err := c.kinds.find(attempt, c.kind)
		cancel()
		if err == nil || c.env.Dry {
			return resource, err
		}
		if missing.IsNew(err.Error()) {
			c.env.Log.Warnf("waiting: %v", err)
		}
		if err := schedule.Sleep(ctx, retry.After(failures)); err != nil {
			return resource, err
		}
	}
}

func (c *controller) wakeAll() {
	for _, key := range c.owners.Keys() {
		c.queue.Add(key)
	}
}

// errStale ends a pass whose owner has changed since it began. The change's own
// event starts another pass.
var errStale = errors.New("it has changed")

func (c *controller) reconcile(ctx context.Context, key string) error {
	owner, exists := c.owners.Get(key)
	if !exists {
		c.memories.delete(key)
		c.env.Report(key)
		return nil
	}
	m, known := c.memories.get(key)
	if !known || m.uid != owner.GetUID() {
		m = &memory{uid: owner.GetUID()}
		c.memories.set(key, m)
	}
	ctx, cancel := context.WithTimeout(ctx, passTimeout)
	defer cancel()
	p := &pass{controller: c, owner: owner, memory: m}
	err := p.run(ctx)
	if errors.Is(err, errStale) {
		c.queue.AddAfter(key, resync)
		return nil
	}
	return p.conclude(ctx, key, errors.Join(append(p.warnings, err)...))
}

// conclude reports a pass's problems, plans the next pass, and returns the failures.
func (p *pass) conclude(ctx context.Context, key string, outcome error) error {
	problems, _ := split(outcome)
	problems, failures := split(errors.Join(outcome, p.announce(ctx, p.owner, problems)))
	named := func(err error) error { return fmt.Errorf("%s %s: %w", p.kind.Kind, key, err) }
	next := resync
	if slices.ContainsFunc(problems, func(err error) bool { return !errors.As(err, &permanentError{}) }) {
		p.memory.blocked++
		next = schedule.Backoff{First: firstRecheck, Max: lastRecheck}.After(p.memory.blocked)
	} else {
		p.memory.blocked = 0
	}
	p.queue.AddAfter(key, next)
	for i, problem := range problems {
		problems[i] = named(problem)
	}
	if len(problems) > 0 || len(failures) == 0 { // a failure says nothing about the problems from before
		p.env.Report(key, problems...)
	}
	if len(failures) > 0 {
		return named(errors.Join(failures...))
	}
	return nil
}
