package deploy

import (
	"fmt"

	"github.com/sirupsen/logrus"
)

// progress logs the state of a swap whenever it changes.
type progress struct {
	log logrus.FieldLogger
	// seen holds, by app, every task that this run has seen.
	seen         map[string]map[string]bool
	last         string
	warnedOfPIDs bool
}

func (p *progress) show(v view, next step) {
	if v.noPIDs && !p.warnedOfPIDs {
		p.warnedOfPIDs = true
		p.log.Warn("a balancer has no /_haproxy_getpids, so requests from before its reloads get one --step-delay to finish")
	}
	line := p.tally(v.grow)
	if !v.shrink.deleted {
		line += "; " + p.tally(v.shrink)
	}
	switch {
	case next.wait != "":
		line += "; waiting for " + next.wait
	case next.remove:
		line += "; next: delete " + v.shrink.id
	case len(next.kill) > 0:
		line += fmt.Sprintf("; next: kill %s of %s", tasks(len(next.kill)), next.killFrom)
	case next.scaleTo > 0:
		line += fmt.Sprintf("; next: scale %s to %d", v.grow.id, next.scaleTo)
	}
	if p.changed(line) {
		p.log.Info(line)
	}
}

func (p *progress) warn(line string) {
	if p.changed(line) {
		p.log.Warn(line)
	}
}

func (p *progress) changed(line string) bool {
	differs := line != p.last
	p.last = line
	return differs
}

func (p *progress) tally(c colour) string {
	if p.seen[c.id] == nil {
		p.seen[c.id] = map[string]bool{}
	}
	for _, t := range c.tasks {
		p.seen[c.id][t.id] = true
	}
	up, draining := c.count(task.serves), c.count(func(t task) bool { return t.inMaintenance && t.shouldDrain })
	text := fmt.Sprintf("%s: %d up, %d draining, %d gone", c.id, up, draining, len(p.seen[c.id])-len(c.tasks))
	if rest := len(c.tasks) - up - draining; rest > 0 {
		text += fmt.Sprintf(", %d not up", rest)
	}
	return text
}

func (p *progress) finish(v view, end plan) {
	if v.grow.instances > end.goal {
		p.log.Warnf("%s is larger than its target of %d; scale it down when you like", v.grow.id, end.goal)
	}
	if end.canary && !v.shrink.deleted {
		p.log.Infof("done: %s has %s and %s has %d; finish with --complete-cur, or roll back with --complete-prev",
			v.grow.id, tasks(v.grow.instances), v.shrink.id, v.shrink.instances)
		return
	}
	p.log.Infof("done: %s serves all traffic, with %s", v.grow.id, tasks(v.grow.instances))
}
