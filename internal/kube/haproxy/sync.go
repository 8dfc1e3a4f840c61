package haproxy

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/kube/cluster"
	"github.com/marathonlb/marathon-lb/internal/logging"
)

// sync brings HAProxy in line with the caches.
func (c *controller) sync(ctx context.Context) error {
	if slices.ContainsFunc(c.inputs(), func(i cluster.Informer) bool { return i.Synced() != nil }) {
		return nil // run wakes us
	}
	b, err := c.build(ctx)
	if errors.Is(err, cluster.ErrNoAnswer) {
		c.wake()
		return nil
	}
	if err != nil {
		return err
	}
	if b.doc != nil {
		c.submit(b)
	}
	return c.deleteOldCerts()
}

// built is a config with what it was made from.
type built struct {
	doc *conf.Document // nil if the running config has to do
	// checked is false if the server lines are left for HAProxy to check as it gets them.
	checked           bool
	template, certDir string
}

// build renders the config, and reports all problems.
func (c *controller) build(ctx context.Context) (built, error) {
	entries, exists := c.services.data()
	services, malformed := parseServices(entries)
	c.pods.follow(ctx, services)
	services, forbidden, err := c.pods.fill(services)
	if err != nil {
		return built{}, err
	}
	if len(forbidden) > 0 { // an empty namespace gives no event once it is allowed
		c.queue.AddAfter(configKey, resyncInterval)
	}
	certificates, _ := c.certificates.data()
	keys, _ := c.keys.data()
	pems, unpaired := pairUp(certificates, keys)
	certs, err := c.certs.update(pems)
	if err != nil {
		return built{}, err
	}
	if !exists {
		c.env.Report(configKey, fmt.Errorf("keeping the last good config: there is no ConfigMap %s", c.services.key))
		return built{}, nil
	}
	config, _ := c.config.data()
	b, err := c.decide(ctx, config["template"], services, certs)
	if err != nil {
		return built{}, err
	}
	if len(c.selections.current.problems) > 0 {
		c.queue.AddAfter(configKey, time.Until(c.selections.until))
	}
	c.env.Report(configKey, slices.Concat(malformed, forbidden, unpaired, certs.problems, c.selections.current.problems)...)
	b.template, b.certDir = c.selections.current.template, certs.dir
	return b, nil
}

// decide renders the current selection while that holds, and otherwise makes a new one.
func (c *controller) decide(ctx context.Context, template string, services []service, certs certificates) (b built, _ error) {
	// A pod change must be quick, so its config is checked only if something is known to be wrong.
	alwaysCheck := c.mustCheck
	check := func(template string, services []service) (err error) {
		if b.doc, err = c.renderer.render(template, services, certs); err != nil {
			return refusal{err}
		}
		if b.checked = alwaysCheck || c.haproxy.needsReload(b.doc); !b.checked {
			return nil
		}
		return c.haproxy.checkWithPorts(ctx, b.doc)
	}
	s := &c.selections
	if s.holds(fingerprint(template, services, certs)) {
		accepted, _ := partition(services, s.current.services)
		if err := check(s.current.template, accepted); !isRefusal(err) {
			return b, err
		}
	}
	alwaysCheck = alwaysCheck || len(s.current.problems) > 0
	next, err := selector{check, s.last}.decide(template, services)
	if err != nil {
		return built{}, err
	}
	s.keep(next)
	switch {
	case next.template == "":
		return built{}, nil
	case len(next.problems) > 0: // b is from the selector's last check, whatever that was
		doc, err := c.renderer.render(next.template, next.services, certs)
		return built{doc: doc}, err
	}
	return b, nil
}

// dryRun prints the config without its passwords.
func (c *controller) dryRun(ctx context.Context, realPaths *strings.Replacer) error {
	if err := c.env.WaitForSync(ctx, c.inputs()...); err != nil {
		return err
	}
	entries, _ := c.services.data()
	services, _ := parseServices(entries)
	c.pods.follow(ctx, services)
	for _, n := range c.pods.namespaces {
		_ = c.env.WaitForSync(ctx, n.cache) // build reports a failure
	}
	if b, err := c.build(ctx); err != nil || b.doc == nil {
		return err
	}
	// The template may put the password anywhere, and the password may be a word
	// such as "stats". So what is printed is rendered with one that is easy to find.
	placeholder := rand.Text()
	for name, value := range c.renderer.env {
		if value == c.renderer.password {
			c.renderer.env[name] = placeholder
		}
	}
	c.renderer.password = placeholder
	b, err := c.build(ctx)
	if err == nil && b.doc != nil {
		_, err = realPaths.WriteString(c.env.Out, logging.Redactor([]string{placeholder})(logging.RedactConfig(string(b.doc.Bytes()))))
	}
	return err
}
