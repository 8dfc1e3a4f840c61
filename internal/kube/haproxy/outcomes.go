package haproxy

import (
	"context"
	"slices"

	"github.com/marathonlb/marathon-lb/internal/proxy/apply"
	"github.com/marathonlb/marathon-lb/internal/proxy/process"
)

// A submission is a config that was handed to the applier.
type submission struct {
	desired apply.Desired
	certDir string
}

// outcomes is what the applier has reported since the controller last looked.
type outcomes struct {
	// latest is the last submission with any outcome, and applied the last that was applied.
	latest, applied *submission
	refused         bool
}

// submit hands a config to the applier.
func (c *controller) submit(b built) {
	s := &submission{certDir: b.certDir}
	env, saved, inbox, queue := c.env, c.template, c.outcomes, c.queue
	s.desired = apply.Desired{Document: b.doc, Checked: b.checked, OptionalPorts: b.doc.Binds, Report: func(_ context.Context, o apply.Outcome) {
		switch o.Result {
		case apply.Applied:
			if err := saved.save(b.template); err != nil {
				env.Failed(err)
			}
		case apply.Refused: // a server line that we had left to HAProxy
			env.Failed(&process.Refusal{Alerts: o.Alerts})
		}
		inbox.Put(func(news *outcomes) {
			news.latest, news.refused = s, news.refused || o.Result == apply.Refused || o.Result == apply.PortsBusy
			if o.Result == apply.Applied {
				news.applied = s
			}
		})
		queue.Add(outcomeKey)
	}}
	c.submitted = append(c.submitted, s)
	c.haproxy.Set(s.desired, apply.Trigger{Retry: c.mustCheck})
	c.mustCheck = false
}

// takeOutcomes builds again after a refusal, and deletes the certificates that no config needs now.
func (c *controller) takeOutcomes() error {
	news := c.outcomes.Take()
	if news.refused {
		c.mustCheck = true
		c.queue.Add(configKey)
	}
	if news.applied != nil {
		c.runningCertDir = news.applied.certDir
	}
	if at := slices.Index(c.submitted, news.latest); at > 0 {
		c.submitted = slices.Delete(c.submitted, 0, at) // the applier never goes back to these
	}
	return c.deleteOldCerts()
}

func (c *controller) deleteOldCerts() error {
	keep := []string{c.runningCertDir}
	for _, s := range c.submitted {
		keep = append(keep, s.certDir)
	}
	return c.certs.deleteAllBut(keep)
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
