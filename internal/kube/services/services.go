// Package services serves Services and their EndpointSlices in the shape of Marathon's read
// API and event stream, so that marathon-lb can follow Kubernetes as one more cluster.
//
// An app follows from the cluster's objects alone, so each balancer's kube-sync gives the same.
package services

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/marathonlb/marathon-lb/internal/kube/cluster"
	"github.com/marathonlb/marathon-lb/internal/kube/runner"
)

// exposeLabel narrows both watches, since Kubernetes copies a Service's labels to its slices.
const exposeLabel = "marathon-lb/expose=true"

// Options configure the controller.
type Options struct {
	Namespaces []string // one empty name: all
	Address    string   // to serve on
	NodePorts  bool
	// Family is dialled if a Service has it. Otherwise, the Service's first is.
	Family corev1.IPFamily
	// CheckInterval is that of HAProxy's health checks; 0 for none.
	CheckInterval time.Duration
}

type controller struct {
	Options
	env     *runner.Env
	queue   *runner.Queue
	reports *reporter
	catalog *catalog

	// services and slices have a cache for each of the Namespaces.
	services  []*cluster.Cache[*service]
	slices    []*cluster.Cache[*slice]
	nodes     *cluster.Cache[node] // nil without NodePorts
	informers []cluster.Informer

	// complete is set once every Service of the first lists is in the catalog.
	complete atomic.Bool
	renames  renames
}

// Run is the controller.
func (o Options) Run(ctx context.Context, env *runner.Env) error {
	c := &controller{
		Options: o, env: env, queue: env.NewQueue(), reports: newReporter(env), catalog: newCatalog(), renames: renames{},
	}
	defer c.queue.Close()
	defer c.reports.queue.Close()
	c.watch()
	if !env.Dry {
		listener, err := net.Listen("tcp", o.Address)
		if err != nil {
			return fmt.Errorf("--serve: %w", err)
		}
		server := api{c.catalog, c.doubt}.server()
		defer server.Close()
		go func() { _ = server.Serve(listener) }() // it ends only when closed
	}
	defer env.Start(ctx, c.informers...)()
	if err := env.WaitForSync(ctx, c.informers...); err != nil {
		return err
	}
	for _, key := range c.keys() {
		c.update(key)
	}
	if env.Dry {
		out := json.NewEncoder(env.Out)
		out.SetIndent("", "  ")
		return out.Encode(map[string][]*app{"apps": c.catalog.list()})
	}
	c.complete.Store(true)
	env.SetReady(true)
	go c.reports.run(ctx)
	return c.queue.Run(ctx, 1, func(_ context.Context, key string) error { c.update(key); return nil })
}

func (c *controller) watch() {
	client := c.env.Cluster
	for _, namespace := range c.Namespaces {
		exposed := cluster.Query{Namespace: namespace, Labels: exposeLabel}
		services := cluster.NewCache(cluster.Typed(client.Core, "services", &corev1.Service{}, exposed),
			serviceOf, func(key string, _, _ *service) { c.queue.Add(key) })
		pods := cluster.NewCache(cluster.Typed(client.Discovery, "endpointslices", &discoveryv1.EndpointSlice{}, exposed),
			sliceOf, func(_ string, before, after *slice) {
				for _, sl := range []*slice{before, after} {
					if sl != nil {
						c.queue.Add(sl.service)
					}
				}
			})
		c.services, c.slices, c.informers = append(c.services, services), append(c.slices, pods), append(c.informers, services, pods)
	}
	if c.NodePorts {
		c.nodes = cluster.NewCache(cluster.Typed(client.Core, "nodes", &corev1.Node{}, cluster.Query{Labels: "!" + corev1.LabelNodeExcludeBalancers}),
			nodeOf, c.nodeChanged)
		c.informers = append(c.informers, c.nodes)
	}
}

func (c *controller) nodeChanged(_ string, before, after node) {
	if before != after {
		for _, key := range c.keys() {
			c.queue.Add(key)
		}
	}
}

// keys lists the Services.
func (c *controller) keys() (keys []string) {
	for _, cache := range c.services {
		keys = append(keys, cache.Keys()...)
	}
	slices.Sort(keys)
	return keys
}

// doubt says why the balancer should rather keep what it has.
func (c *controller) doubt() error {
	for _, informer := range c.informers {
		if err := informer.Synced(); err != nil {
			return fmt.Errorf("kube-sync has not read %s yet: %w", informer.Subject(), err)
		}
		if informer.State() != cluster.Current {
			return fmt.Errorf("kube-sync cannot watch %s: see its log", informer.Subject())
		}
	}
	if !c.complete.Load() {
		return errors.New("kube-sync is starting")
	}
	return nil
}

// lookUp returns a Service with its slices, or nil.
func (c *controller) lookUp(key string) (*service, []*slice) {
	namespace, _, _ := strings.Cut(key, "/")
	for i, cache := range c.services {
		if s, ok := cache.Get(key); ok {
			return s, slices.DeleteFunc(c.slices[i].List(namespace), func(sl *slice) bool { return sl.service != key })
		}
	}
	return nil, nil
}

// update brings one Service's app up to date.
func (c *controller) update(key string) {
	s, all := c.lookUp(key)
	if wait := c.renames.wait(key, s, all, time.Now()); wait > 0 && c.catalog.get("/"+key) != nil {
		c.queue.AddAfter(key, wait)
		return
	}
	var after *app
	var problems []error
	if s != nil {
		var nodes []node
		if c.NodePorts {
			nodes = c.nodes.List("")
		}
		after, problems = c.translate(s, all, nodes)
	}
	before := c.catalog.set("/"+key, after)
	c.reports.set(key, s, problems)
	switch {
	case c.env.Dry:
	case after != nil && (before == nil || !before.Version.Equal(after.Version)):
		c.env.Changed("serve", after.describe())
	case after == nil && before != nil:
		c.env.Changed("withdraw", before.ID)
	}
}
