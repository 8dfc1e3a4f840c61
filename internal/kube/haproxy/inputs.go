package haproxy

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/marathonlb/marathon-lb/internal/kube/cluster"
)

const (
	// listGrace is how long a first list may hold up pod changes.
	listGrace = 5 * time.Second
	// listPoll paces the looks at a list that is late. One that is empty gives no event.
	listPoll = time.Second
)

var errListing = errors.New("a first list is on its way")

// listed returns nil once an informer has its first list, errListing while that is
// worth waiting for, and otherwise a refusal.
func listed(informer cluster.Informer, started time.Time) error {
	err := informer.Synced()
	switch {
	case err == nil:
		return nil
	case errors.Is(err, cluster.ErrNoAnswer) && time.Since(started) < listGrace:
		return errListing
	}
	return refusal{fmt.Errorf("cannot read %s: %w", informer.Subject(), err)}
}

// An input is the data of one ConfigMap or Secret.
type input struct {
	*cluster.Cache[map[string]string]
	key string
}

func (i input) data() (map[string]string, bool) { return i.Get(i.key) }

// watch asks for each object by name, which lets a role name them too.
func (c *controller) watch(namespace string) {
	changed := func(string, map[string]string, map[string]string) { c.wake() }
	named := func(name string) cluster.Query {
		return cluster.Query{Namespace: namespace, Fields: "metadata.name=" + name}
	}
	configMap := func(name string) input {
		source := cluster.Typed(c.env.Cluster.Core, "configmaps", &corev1.ConfigMap{}, named(name))
		return input{cluster.NewCache(source, func(m *corev1.ConfigMap) map[string]string { return m.Data }, changed), namespace + "/" + name}
	}
	c.services, c.certificates, c.config = configMap("services"), configMap("certificates"), configMap("config")
	keys := cluster.Typed(c.env.Cluster.Core, "secrets", &corev1.Secret{}, named("keys"))
	c.keys = input{cluster.NewCache(keys, secretData, changed), namespace + "/keys"}
}

func secretData(secret *corev1.Secret) map[string]string {
	data := map[string]string{}
	for key, value := range secret.Data {
		data[key] = string(value)
	}
	return data
}

func (c *controller) inputs() []cluster.Informer {
	return []cluster.Informer{c.services, c.certificates, c.config, c.keys}
}

// read returns what the cluster asks for, and the mistakes in what it has left out.
func (c *controller) read(ctx context.Context) (definitions, []error, error) {
	for _, input := range c.inputs() {
		if err := listed(input, c.started); err != nil {
			c.queue.AddAfter(configKey, listPoll)
			return definitions{}, nil, err
		}
	}
	entries, exists := c.services.data()
	var malformed []error
	c.listed, malformed = parseServices(entries)
	c.followPods(ctx)
	services, forbidden, err := c.fill(c.listed)
	if err != nil {
		return definitions{}, malformed, err
	}
	certificates, _ := c.certificates.data()
	keys, _ := c.keys.data()
	pems, unpaired := pairUp(certificates, keys)
	certs, err := c.certs.update(pems)
	if err == nil && !exists {
		err = refusal{fmt.Errorf("there is no ConfigMap %s", c.services.key)}
	}
	config, _ := c.config.data()
	return definitions{config["template"], services, certs}, slices.Concat(malformed, forbidden, unpaired, certs.problems), err
}

// fill is pods.fill, with another look later at what cannot be read yet.
func (c *controller) fill(services []service) (filled []service, forbidden []error, err error) {
	filled, forbidden, err = c.pods.fill(services)
	switch {
	case errors.Is(err, errListing):
		c.wake()
	case err != nil:
		c.queue.AddAfter(configKey, listPoll)
	case len(forbidden) > 0:
		c.queue.AddAfter(configKey, resyncInterval)
	}
	return filled, forbidden, err
}
