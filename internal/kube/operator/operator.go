// Package operator renders Jinja2 manifests for each object of a custom resource,
// applies them, and removes those that are no longer rendered.
package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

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

	firstLookup, lastLookup = 100 * time.Millisecond, 5 * time.Second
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
	// remembered holds each owner's inventory by key, for when `kubectl replace`
	// drops the annotation.
	remembered syncMap[string, inventory]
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

// A permanentError is a mistake in an owner or in the templates, so retrying
// cannot fix it.
type permanentError struct{ error }

// errStale ends a pass whose owner has changed since it began. The change's own
// event starts another pass.
var errStale = errors.New("it has changed")

func (c *controller) reconcile(ctx context.Context, key string) error {
	owner, exists := c.owners.Get(key)
	if !exists {
		c.remembered.delete(key)
		c.env.Report(key)
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, passTimeout)
	defer cancel()
	err := (&pass{controller: c, key: key, owner: owner}).run(ctx)
	if err != nil {
		err = fmt.Errorf("%s %s: %w", c.kind.Kind, key, err)
	}
	if errors.As(err, &permanentError{}) {
		c.env.Report(key, err)
		return nil
	}
	c.env.Report(key)
	if err != nil && !errors.Is(err, errStale) {
		return err
	}
	c.queue.AddAfter(key, resync)
	return nil
}
