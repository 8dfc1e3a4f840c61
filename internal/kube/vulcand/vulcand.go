// Package vulcand keeps vulcand's keys in etcd in step with a cluster's Ingresses.
//
// Each pass translates all Ingresses, reads all keys and writes the difference,
// so it does not matter which events were seen.
package vulcand

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/marathonlb/marathon-lb/internal/kube/cluster"
	"github.com/marathonlb/marathon-lb/internal/kube/runner"
	"github.com/marathonlb/marathon-lb/internal/logging"
)

const (
	everything = "ingresses" // the queue's only key
	debounce   = 20 * time.Millisecond
	// resync covers what no watch reports, such as etcd restored from a backup.
	resync = time.Minute
)

// Options configure the controller.
type Options struct {
	EtcdServers string        // URLs, separated by commas
	EtcdTimeout time.Duration // for each request
	Classes     []string      // empty: the Ingresses that have no class
	SealKeyFile string        // empty: no TLS
}

type controller struct {
	translator
	env       *runner.Env
	queue     *runner.Queue
	store     *store
	ingresses *cluster.Cache[*networkingv1.Ingress]
	classes   optional[class]
	asked     []string // the classes on the command line
	warned    logging.Once[string]
}

// Load checks the options and reads the seal key.
func (o Options) Load() (runner.Controller, error) {
	endpoints, err := parseEndpoints(o.EtcdServers)
	var tr translator
	if err == nil && o.SealKeyFile != "" {
		tr.sealKey, err = readSealKey(o.SealKeyFile)
	}
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context, env *runner.Env) error {
		store, err := openStore(endpoints, o.EtcdTimeout)
		if err != nil {
			return err
		}
		defer store.client.Close()
		c := &controller{translator: tr, env: env, queue: env.NewQueue(), store: store, asked: o.Classes}
		defer c.queue.Close()
		return c.run(ctx)
	}, nil
}

func (c *controller) run(ctx context.Context) error {
	informers := c.informers()
	defer c.env.Start(ctx, informers...)()
	if err := c.env.WaitForSync(ctx, informers...); err != nil {
		return err
	}
	if !c.env.Dry {
		var watching sync.WaitGroup
		defer watching.Wait()
		watching.Go(func() { c.store.watch(ctx, c.wake) })
	}
	c.queue.Add(everything)
	return c.queue.Run(ctx, 1, c.reconcile)
}

func (c *controller) wake() { c.queue.AddAfter(everything, debounce) }

func (c *controller) informers() []cluster.Informer {
	api := c.env.Cluster
	c.ingresses = cluster.NewCache(cluster.Typed(api.Networking, "ingresses", &networkingv1.Ingress{}, cluster.Query{}),
		cluster.Whole, func(string, *networkingv1.Ingress, *networkingv1.Ingress) { c.wake() })
	services := cluster.NewCache(cluster.Typed(api.Core, "services", &corev1.Service{}, cluster.Query{}),
		portsOf, func(_ string, before, after []servicePort) {
			if !slices.Equal(before, after) {
				c.wake()
			}
		})
	c.classes = optional[class]{cluster.NewCache(cluster.Typed(api.Networking, "ingressclasses", &networkingv1.IngressClass{}, cluster.Query{}),
		ingressClassOf, func(string, class, class) { c.wake() }), "ingressclasses"}
	headless := api.Untyped(discoveryv1.SchemeGroupVersion.WithResource("endpointslices"), cluster.Query{Labels: corev1.IsHeadlessService})
	endpoints := optional[podPorts]{cluster.NewCache(headless, podPortsOf, func(_ string, before, after podPorts) {
		if before.service != after.service || !maps.Equal(before.numbers, after.numbers) {
			c.wake()
		}
	}), "endpointslices"}
	c.ports, c.podPorts = services.Get, endpoints.list
	informers := []cluster.Informer{c.ingresses, services, c.classes, endpoints}
	if c.sealKey == nil {
		return informers
	}
	onlyTLS := cluster.Query{Fields: "type=" + string(corev1.SecretTypeTLS)}
	secrets := cluster.NewCache(cluster.Typed(api.Core, "secrets", &corev1.Secret{}, onlyTLS),
		keyPairOf, func(string, keyPair, keyPair) { c.wake() })
	c.keyPair = secrets.Get
	return append(informers, secrets)
}

// served returns the Ingresses of our classes. If the IngressClasses cannot be read,
// it goes on without a default class, and says so.
func (c *controller) served() ([]*networkingv1.Ingress, []error) {
	classes, err := c.classes.list("")
	served := servedClasses(c.asked, classes)
	ingresses := slices.DeleteFunc(c.ingresses.List(""), func(i *networkingv1.Ingress) bool { return !slices.Contains(served, classOf(i)) })
	for _, warning := range c.warned.Replace(warnings(served, classes, ingresses)) {
		c.env.Log.Warn(warning)
	}
	if err != nil {
		return ingresses, []error{fmt.Errorf("cannot tell which IngressClass is the default: %w", err)}
	}
	return ingresses, nil
}

func (c *controller) reconcile(ctx context.Context, _ string) error {
	stored, err := c.store.read(ctx)
	c.env.SetReady(err == nil)
	if err != nil {
		return err
	}
	ingresses, unread := c.served()
	wanted, problems := c.translate(ingresses, stored.keys)
	changes, foreign := plan(stored.keys, wanted)
	c.env.Report(everything, slices.Concat(unread, problems, foreign)...)
	for _, batch := range batches(changes) {
		if !c.env.Dry {
			if err := c.store.write(ctx, stored, batch); err != nil {
				return err
			}
		}
		for _, change := range batch {
			c.env.Changed(change.action(), change.String())
		}
	}
	c.queue.AddAfter(everything, resync)
	return nil
}
