package haproxy

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/marathonlb/marathon-lb/internal/conf"
)

// sync brings HAProxy in line with the caches. If they give no config, it follows
// the pods all the same.
func (c *controller) sync(ctx context.Context) error {
	b, err := c.build(ctx)
	if errors.Is(err, errListing) {
		c.wake()
		return nil
	}
	c.followPods(ctx)
	var leftOutOfFallback []error
	if b.doc == nil {
		b = c.fallBack(ctx)
		leftOutOfFallback = b.from.problems
	}
	c.env.Report("fallback", leftOutOfFallback...)
	if b.doc != nil {
		c.submit(b)
	}
	c.advise()
	return errors.Join(err, c.deleteOldCerts())
}

// followPods watches the pods of every config that is wanted or may be fallen back on.
func (c *controller) followPods(ctx context.Context) {
	c.pods.follow(ctx, slices.Concat(c.listed, c.selections.last.services, c.running.services))
}

// built is a config with what it was made from.
type built struct {
	doc *conf.Document // nil if there is none
	// checked is false if the server lines are left for HAProxy to check as it gets them.
	checked bool
	from    selection // zero if the config was not rendered
	// wanted names the definitions in the cluster. It is zero for a fallback.
	wanted fingerprint
}

// build renders the config that the cluster asks for, and reports all problems.
// It returns an error only if it is worth retrying.
func (c *controller) build(ctx context.Context) (b built, err error) {
	wanted, problems, err := c.read(ctx)
	if errors.Is(err, errListing) {
		return built{}, err
	}
	if err == nil {
		if wait := c.setback.remaining(wanted.fingerprint()); wait > 0 {
			c.queue.AddAfter(configKey, wait)
		} else {
			b, err = c.decide(ctx, &c.selections, wanted)
			b.wanted = wanted.fingerprint()
			c.advisor.notice(wanted)
		}
		problems = append(problems, c.selections.current.problems...)
	}
	if err != nil && ctx.Err() == nil {
		problems = append(problems, fmt.Errorf("keeping the last good config: %w", err))
	}
	c.env.Report(configKey, problems...)
	if isRefusal(err) {
		err = nil
	}
	return b, err
}

// decide renders the current selection while that holds, and otherwise makes a new one.
func (c *controller) decide(ctx context.Context, s *selections, wanted definitions) (b built, _ error) {
	// A pod change must be quick, so its config is checked only if something is known to be wrong.
	alwaysCheck := c.mustCheck
	check := func(d definitions) (err error) {
		if b.doc, err = c.render(d); err != nil {
			return refusal{err}
		}
		if b.checked = alwaysCheck || c.haproxy.needsReload(b.doc); !b.checked {
			return nil
		}
		return c.renderer.explain(c.haproxy.checkWithPorts(ctx, b.doc), b.doc)
	}
	defer func() {
		if len(s.current.problems) > 0 {
			c.queue.AddAfter(configKey, time.Until(s.until))
		}
	}()
	if s.holds(wanted.fingerprint()) {
		b.from = s.current
		b.from.services, _ = partition(wanted.services, s.current.services)
		if err := check(b.from.definitions()); err == nil {
			return b, nil
		} else if !isRefusal(err) {
			return built{}, err
		}
	}
	alwaysCheck = alwaysCheck || len(s.current.problems) > 0
	next, err := chooser{check, c.certs.write, s.last, c.haproxy.Servers.Running() == nil}.choose(wanted)
	if err != nil {
		return built{}, err
	}
	s.keep(next)
	switch b.from = next; {
	case next.template == "":
		return built{}, nil
	case len(next.problems) > 0: // b is from the last check, whatever that was
		doc, err := c.render(next.definitions())
		return built{doc: doc, from: next}, err
	}
	return b, nil
}

func (c *controller) render(d definitions) (doc *conf.Document, err error) {
	if d.template == c.selections.last.template { // it has worked, so a service or a pod is at fault
		return c.renderer.render(d)
	}
	return c.slow.guard(d.template, func() (*conf.Document, error) { return c.renderer.render(d) })
}
