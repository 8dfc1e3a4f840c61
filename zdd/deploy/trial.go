package deploy

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/marathonlb/marathon-lb/labels"
)

// trialShare is the part of --max-wait that balancers get to refuse new labels. Their
// status says when they have refused some, but not when they have accepted them.
const trialShare = 10

// A trial finds out whether the balancers accept the labels of the colour that takes over.
//
// A balancer reads only the labels of the colour that it treats as the old one. It would see the
// new colour's once the other is deleted, which is too late. But it also sees them while the
// roles are flipped, so the first flip is made to last until every balancer has had its say.
type trial struct {
	// pending is set until the labels have passed. length is how long that takes.
	pending bool
	length  time.Duration
	// quietSince is when every balancer began to have the labels without a new error, or zero.
	quietSince time.Time
	// judges holds the balancers that have shown a status.
	judges map[string]bool

	rollback bool
	// excused holds the causes of the errors that the colour that gives way has.
	excused map[string]bool
}

// newTrial starts from the reports taken while the earlier colour's labels were in use, if any.
func newTrial(p plan, before []report, maxWait time.Duration) *trial {
	t := &trial{length: maxWait / trialShare, rollback: p.rollback, judges: map[string]bool{}, excused: map[string]bool{}}
	if !p.rollback {
		t.pending = !maps.Equal(ownLabels(p.grow), ownLabels(p.shrink)) || quoteFirst(before, fault.rejectsLabels) != ""
		t.addJudges(before)
		t.excuse(before)
	}
	return t
}

// ownLabels returns an app's labels without those that differ for every colour.
func ownLabels(a app) map[string]string {
	own := maps.Clone(a.Definition.Labels)
	maps.DeleteFunc(own, func(name, _ string) bool {
		return name == labels.AppID || strings.HasPrefix(name, "HAPROXY_DEPLOYMENT_")
	})
	return own
}

func (t *trial) addJudges(reports []report) {
	for _, r := range reports {
		if r.status != nil {
			t.judges[r.balancer] = true
		}
	}
}

func (t *trial) excuse(reports []report) {
	for _, r := range reports {
		for _, f := range r.faults() {
			t.excused[f.cause()] = true
		}
	}
}

// view returns the view of one poll, with what the balancers' status adds to it.
func (t *trial) view(grow app, shrink *app, reports []report, now time.Time) view {
	v := newView(grow, shrink, reports)
	if shrink == nil {
		return v
	}
	if t.rollback && !v.flipped {
		t.excuse(reports)
	}
	// A balancer that excludes the group for shrink's labels sends no requests, and
	// will list no task until those labels are out of use. So nothing waits for it.
	if serving := slices.DeleteFunc(slices.Clone(reports), t.excludesForShrink); len(serving) < len(reports) {
		v = newView(grow, shrink, serving)
		v.unserved = len(serving) == 0 && !v.flipped
	}
	if t.rollback {
		return v
	}
	t.addJudges(reports)
	v.refusal, v.lagging = quoteFirst(reports, func(f fault) bool { return !t.excused[f.cause()] }), t.lagging(v, reports)
	switch {
	case !v.flipped || v.shrink.deploying || v.refusal != "" || v.lagging != "":
		t.quietSince = time.Time{}
	case t.quietSince.IsZero():
		t.quietSince = now
	case t.pending && now.Sub(t.quietSince) >= t.length:
		v.refusal = lastingRefusal(reports)
		t.pending = v.refusal != ""
	}
	v.untried = t.pending && len(t.judges) > 0
	return v
}

func (t *trial) excludesForShrink(r report) bool {
	return len(r.servers) == 0 && slices.ContainsFunc(r.faults(), func(f fault) bool { return f.rejectsLabels() && t.excused[f.cause()] })
}

// lastingRefusal quotes what fails a trial only if it is still there at the end: an error
// that both colours have, or a warning that comes with no server at all.
func lastingRefusal(reports []report) string {
	for _, r := range reports {
		if problems := r.problems(); len(problems) > 0 && len(r.servers) == 0 {
			return r.quote(problems[0])
		}
	}
	return quoteFirst(reports, fault.rejectsLabels)
}

// lagging names a balancer that may not know of the last kill, and so of the flip.
func (t *trial) lagging(v view, reports []report) string {
	live := map[string]bool{}
	for _, task := range slices.Concat(v.grow.tasks, v.shrink.tasks) {
		live[task.id] = true
	}
	for _, r := range reports {
		if t.judges[r.balancer] && (r.status == nil || slices.ContainsFunc(r.status.tasks, func(id string) bool { return !live[id] })) {
			return r.balancer
		}
	}
	return ""
}
