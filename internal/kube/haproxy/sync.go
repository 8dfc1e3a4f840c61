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
	doc, template, err := c.build(ctx)
	if errors.Is(err, cluster.ErrNoAnswer) {
		c.wake()
		return nil
	}
	if err != nil {
		return err
	}
	if doc != nil {
		var wait time.Duration
		if wait, err = c.haproxy.apply(ctx, doc, template); wait > 0 {
			c.queue.AddAfter(configKey, wait)
		}
		c.queue.AddAfter(sweepKey, sweepInterval)
	}
	return errors.Join(err, c.certs.sweep(c.haproxy.installed.Config))
}

// build returns a vetted config and the template that gave it, or nil if the
// running one has to do. It reports all problems.
func (c *controller) build(ctx context.Context) (*conf.Document, string, error) {
	entries, exists := c.services.data()
	services, malformed := parseServices(entries)
	c.pods.follow(ctx, services)
	services, forbidden, err := c.pods.fill(services)
	if err != nil {
		return nil, "", err
	}
	if len(forbidden) > 0 { // an empty namespace gives no event once it is allowed
		c.queue.AddAfter(configKey, mendInterval)
	}
	certificates, _ := c.certificates.data()
	keys, _ := c.keys.data()
	pems, unpaired := pairUp(certificates, keys)
	certs, err := c.certs.update(pems)
	if err != nil {
		return nil, "", err
	}
	if !exists {
		c.env.Report(configKey, fmt.Errorf("keeping the last good config: there is no ConfigMap %s", c.services.key))
		return nil, "", nil
	}
	config, _ := c.config.data()
	doc, err := c.decide(ctx, config["template"], services, certs)
	if err != nil {
		return nil, "", err
	}
	if len(c.verdicts.current.problems) > 0 {
		c.queue.AddAfter(configKey, time.Until(c.verdicts.until))
	}
	c.env.Report(configKey, slices.Concat(malformed, forbidden, unpaired, certs.problems, c.verdicts.current.problems)...)
	return doc, c.verdicts.current.template, nil
}

// decide renders by the current verdict while that holds, and else asks for a new one.
func (c *controller) decide(ctx context.Context, template string, services []service, certs certificates) (*conf.Document, error) {
	var doc *conf.Document
	var suspect bool
	try := func(template string, services []service) (err error) {
		if doc, err = c.renderer.render(template, services, certs); err != nil {
			return refusal{err}
		}
		return c.haproxy.vet(ctx, doc, suspect)
	}
	v := &c.verdicts
	if v.holds(fingerprint(template, services, certs)) {
		accepted, _ := partition(services, v.current.services)
		if err := try(v.current.template, accepted); !isRefusal(err) {
			return doc, err
		}
	}
	suspect = len(v.current.problems) > 0
	next, err := judge{try, v.last}.decide(template, services)
	if err != nil {
		return nil, err
	}
	v.keep(next)
	switch {
	case next.template == "":
		return nil, nil
	case len(next.problems) > 0: // doc is from the judge's last try, whatever that was
		return c.renderer.render(next.template, next.services, certs)
	}
	return doc, nil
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
		_ = c.env.WaitForSync(ctx, n.cache) // build says what a failure costs
	}
	if doc, _, err := c.build(ctx); err != nil || doc == nil {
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
	doc, _, err := c.build(ctx)
	if err == nil && doc != nil {
		_, err = realPaths.WriteString(c.env.Out, logging.Redactor([]string{placeholder})(logging.RedactConfig(string(doc.Bytes()))))
	}
	return err
}
