// Package vulcand keeps vulcand's keys in etcd in step with a cluster's Ingresses.
//
// Each pass translates all Ingresses, reads all keys and writes the difference,
// so it does not matter which events were seen.
package vulcand

import (
	"context"
	"maps"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/marathonlb/marathon-lb/internal/kube/cluster"
	"github.com/marathonlb/marathon-lb/internal/kube/runner"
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
	Class       string        // empty: the Ingresses that have no class
	SealKeyFile string        // empty: no TLS
}

type controller struct {
	translator
	env       *runner.Env
	queue     *runner.Queue
	store     *store
	ingresses *cluster.Cache[*networkingv1.Ingress]
}

// Load checks the options and reads the seal key.
func (o Options) Load() (runner.Controller, error) {
	endpoints, err := parseEndpoints(o.EtcdServers)
	tr := translator{class: o.Class}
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
		c := &controller{translator: tr, env: env, queue: env.NewQueue(), store: store}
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
		namedPorts, func(_ string, before, after map[string]int32) {
			if !maps.Equal(before, after) {
				c.wake()
			}
		})
	c.ports = services.Get
	if c.sealKey == nil {
		return []cluster.Informer{c.ingresses, services}
	}
	onlyTLS := cluster.Query{Fields: "type=" + string(corev1.SecretTypeTLS)}
	secrets := cluster.NewCache(cluster.Typed(api.Core, "secrets", &corev1.Secret{}, onlyTLS),
		keyPairOf, func(string, keyPair, keyPair) { c.wake() })
	c.keyPair = secrets.Get
	return []cluster.Informer{c.ingresses, services, secrets}
}

func namedPorts(service *corev1.Service) map[string]int32 {
	ports := map[string]int32{}
	for _, port := range service.Spec.Ports {
		ports[port.Name] = port.Port
	}
	return ports
}

func (c *controller) reconcile(ctx context.Context, _ string) error {
	stored, err := c.store.read(ctx)
	c.env.SetReady(err == nil)
	if err != nil {
		return err
	}
	wanted, problems := c.translate(c.ingresses.List(""))
	changes, foreign := plan(stored.keys, wanted)
	c.env.Report(everything, append(problems, foreign...)...)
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
