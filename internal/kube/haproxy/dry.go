package haproxy

import (
	"context"
	"crypto/rand"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/logging"
)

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
	b, err := c.build(ctx)
	if c.advise(); err != nil || b.doc == nil {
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
	b, err = c.build(ctx)
	if err == nil && b.doc != nil {
		_, err = realPaths.WriteString(c.env.Out, logging.Redactor([]string{placeholder})(logging.RedactConfig(string(b.doc.Bytes()))))
	}
	return err
}
