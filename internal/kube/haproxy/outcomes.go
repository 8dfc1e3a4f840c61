package haproxy

import (
	"context"
	"fmt"
	"slices"

	"github.com/marathonlb/marathon-lb/internal/proxy/apply"
	"github.com/marathonlb/marathon-lb/internal/proxy/process"
)

// A submission is a config that was handed to the applier.
type submission struct {
	built
	desired apply.Desired
}

// outcomes is what the applier has reported since the controller last looked.
type outcomes struct {
	// latest is the last submission with any outcome, and applied the last rendered one that was applied.
	latest, applied *submission
	result          apply.Result // of latest
	refused         bool
}

// submit hands a config to the applier.
func (c *controller) submit(b built) {
	s := &submission{built: b}
	env, saved, renderer, inbox, queue := c.env, c.saved, c.renderer, c.outcomes, c.queue
	s.desired = apply.Desired{Document: b.doc, Checked: b.checked, OptionalPorts: b.doc.Binds, Report: func(_ context.Context, o apply.Outcome) {
		applied := o.Result == apply.Applied && b.from.template != ""
		if applied {
			if err := saved.save(b.from); err != nil {
				env.Failed(err)
			}
		}
		if o.Result == apply.Refused { // a server line that we had left to HAProxy
			env.Failed(renderer.explain(&process.Refusal{Alerts: o.Alerts}, b.doc))
		}
		inbox.Put(func(news *outcomes) {
			news.latest, news.result = s, o.Result
			news.refused = news.refused || o.Result == apply.Refused || o.Result == apply.PortsBusy
			if applied {
				news.applied = s
			}
		})
		queue.Add(outcomeKey)
	}}
	c.submitted = append(c.submitted, s)
	c.haproxy.Set(s.desired, apply.Trigger{Retry: c.mustCheck || c.setback.failures > 0 && b.wanted == c.setback.on})
	c.mustCheck = false
}

// takeOutcomes builds again after a failure, and deletes the certificates that no config needs now.
func (c *controller) takeOutcomes(ctx context.Context) error {
	news := c.outcomes.Take()
	if news.refused {
		c.mustCheck = true
		c.queue.Add(configKey)
	}
	if news.applied != nil {
		c.running = news.applied.from
		c.followPods(ctx)
		if news.applied.wanted != (fingerprint{}) {
			c.setback = setback{}
			c.env.Report(outcomeKey)
		}
	}
	if news.latest != nil && news.result != apply.Applied {
		c.noteFailure(news.latest, news.result)
	}
	if at := slices.Index(c.submitted, news.latest); at > 0 {
		c.submitted = slices.Delete(c.submitted, 0, at) // the applier never goes back to these
	}
	return c.deleteOldCerts()
}

// noteFailure makes what runs the last good selection again, in place of one that only passed its check.
func (c *controller) noteFailure(s *submission, result apply.Result) {
	canFallBack := c.running.template != ""
	if canFallBack {
		c.selections.last = c.running
	}
	if result == apply.Refused || result == apply.PortsBusy { // the next build finds what is at fault
		return
	}
	c.env.Report(outcomeKey, fmt.Errorf("keeping the last good config: the new one could not be applied (%s): see the error before this", result))
	if canFallBack && s.wanted != (fingerprint{}) {
		c.setback.record(s.wanted)
		c.queue.Add(configKey)
	}
}

func (c *controller) deleteOldCerts() error {
	keep := []string{c.running.certs.dir, c.selections.last.certs.dir}
	for _, s := range c.submitted {
		keep = append(keep, s.from.certs.dir)
	}
	return c.certs.deleteAllBut(append(keep, c.selections.current.certs.dir))
}

// resync has the applier undo what was changed in HAProxy or its files behind our back.
func (c *controller) resync(ctx context.Context) {
	c.queue.AddAfter(resyncKey, resyncInterval)
	if n := len(c.submitted); n > 0 {
		c.haproxy.Set(c.submitted[n-1].desired, apply.Trigger{Resync: true})
	} else { // HAProxy runs from the files of an earlier run
		c.haproxy.Reconcile(ctx)
	}
}
