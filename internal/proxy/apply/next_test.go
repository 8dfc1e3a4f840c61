package apply

import (
	"fmt"
	"testing"
	"time"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/schedule"
)

var (
	noon = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

	first      = &Desired{Document: config("first", 1)}
	firstMoved = &Desired{Document: config("first", 2)}
	second     = &Desired{Document: config("second", 1)}
	// secondMoved differs from second only in a server.
	secondMoved = &Desired{Document: config("second", 2)}
	third       = &Desired{Document: config("third", 1)}
)

// describe words an action as the table does.
func describe(act action) string {
	short := func(doc *conf.Document) string {
		text := textOf(doc)
		return nameIn(text) + "/" + text[len(text)-2:len(text)-1]
	}
	switch act := act.(type) {
	case check:
		return "check " + short(act.doc)
	case reload:
		return "reload " + short(act.doc) + ": " + act.reason
	case write:
		return "write " + short(act.doc)
	case report:
		return fmt.Sprint("report ", short(act.desired.Document), " ", act.Result)
	case wait:
		if !act.until.IsZero() {
			return fmt.Sprint(act.in, " for ", act.until.Sub(noon))
		}
	}
	return string(act.phase())
}

// A setup changes the policy, the state or the input of a case. By default an HAProxy
// of ours is idle on the config first, and nothing has happened.
type setup func(*policy, *state, *input)

// hears is progress from the fast path, in the present epoch.
func hears(desired *Desired, trigger Trigger) setup {
	return func(_ *policy, s *state, in *input) {
		in.progress = &progress{desired: desired, trigger: trigger, epoch: s.request.epoch, running: desired.Document}
		if nameIn(textOf(desired.Document)) != "first" {
			in.progress.running, in.progress.reload = first.Document, "global changed"
		}
	}
}

func wants(desired *Desired) setup { return hears(desired, Trigger{}) }

// ends is the end of an action on the config second. It failed unless the result is empty.
func ends(p phase, result Result) setup {
	return func(_ *policy, s *state, in *input) {
		s.phase, s.attempt = p, attempt{second, second.Document, "global changed"}
		s.goal = goal{desired: second, fresh: true, reload: "global changed"}
		if result != "" {
			in.failure = &Outcome{Result: result}
		}
	}
}

// after is a failed attempt at the config second, with five seconds left to wait.
func after(result Result) setup {
	return func(_ *policy, s *state, _ *input) {
		s.lastFailure = failure{result: result, desired: second, retryAt: noon.Add(5 * time.Second), attempts: 2, failures: 2}
	}
}

func reloadedJustNow(reloads int) setup {
	return func(p *policy, s *state, _ *input) {
		p.reloadGap, s.haproxy.burst = schedule.Backoff{First: time.Second, Max: time.Minute}, burst{reloads, noon}
	}
}

func later(d time.Duration) setup {
	return func(_ *policy, _ *state, in *input) { in.now = noon.Add(d) }
}

func downIn(round roundStep) setup {
	return func(_ *policy, s *state, in *input) {
		s.haproxy.up, in.up, s.haproxy.restart = false, false, restart{round: round, failures: 2}
	}
}

func dies(_ *policy, _ *state, in *input)     { in.up = false }
func external(p *policy, _ *state, _ *input)  { p.ours = false }
func noRuntime(p *policy, _ *state, _ *input) { p.runtimeAPI = false }

func notRunning(_ *policy, _ *state, in *input) {
	in.progress.running, in.progress.reload = nil, "first config"
}

func awaitsNews(_ *policy, s *state, _ *input) {
	s.goal, s.haproxy.restart.newsDueAt = goal{}, noon.Add(time.Second)
}

func writtenJustNow(_ *policy, s *state, _ *input) { s.disk.gapEnd = noon.Add(writeGap) }

func unconfirmed(_ *policy, s *state, _ *input) {
	s.disk = diskState{holds: second.Document, unconfirmed: true}
}

func TestNext(t *testing.T) {
	type setups = []setup
	for name, c := range map[string]struct {
		given setups
		want  string
	}{
		"nothing has happened":                    {nil, "idle"},
		"the same config again":                   {setups{wants(first)}, "idle"},
		"a server has changed":                    {setups{wants(firstMoved)}, "write first/2"},
		"the files were written just now":         {setups{wants(firstMoved), writtenJustNow}, "report first/2 applied"},
		"they follow after the gap":               {setups{wants(firstMoved), writtenJustNow, func(_ *policy, s *state, _ *input) { s.applied = firstMoved }}, "idle for 3s"},
		"someone else may load them any time":     {setups{wants(firstMoved), writtenJustNow, external}, "write first/2"},
		"a resync looks at the files":             {setups{hears(first, Trigger{Resync: true})}, "write first/1"},
		"a new config with the same document":     {setups{wants(&Desired{Document: first.Document})}, "report first/1 applied"},
		"a change that needs a reload":            {setups{wants(second)}, "check second/1"},
		"a certificate has changed":               {setups{wants(&Desired{Document: first.Document, CertVersion: 1})}, "updating certificates"},
		"it goes ahead of a reload that waits":    {setups{after(Refused), wants(&Desired{Document: second.Document, CertVersion: 1})}, "updating certificates"},
		"the socket was not enough for it":        {setups{wants(first), func(_ *policy, s *state, _ *input) { s.haproxy.certReload = "too long" }}, "check first/1"},
		"a checked one still has its ports tried": {setups{wants(&Desired{Document: second.Document, Checked: true})}, "check second/1"},
		"there is no check":                       {setups{wants(second), func(p *policy, _ *state, _ *input) { p.checks = false }}, "reload second/1: global changed"},
		"an incomplete config":                    {setups{wants(&Desired{Document: first.Document, Incomplete: true})}, "report first/1 refused"},
		"progress from before a reload":           {setups{wants(second), func(_ *policy, s *state, _ *input) { s.request.epoch++ }}, "idle"},
		"the last reload was just now":            {setups{wants(second), reloadedJustNow(1)}, "pausing between reloads for 1s"},
		"it was the third of a burst":             {setups{wants(second), reloadedJustNow(3)}, "pausing between reloads for 4s"},
		"a backend has no server meanwhile":       {setups{wants(second), reloadedJustNow(3), func(_ *policy, _ *state, in *input) { in.progress.urgent = true }}, "pausing between reloads for 1s"},

		"the check passes":                    {setups{ends(checking, "")}, "reload second/1: global changed"},
		"a task died during the check":        {setups{ends(checking, ""), wants(secondMoved)}, "reload second/2: global changed"},
		"a new config came during the check":  {setups{ends(checking, ""), wants(third)}, "reload second/1: global changed"},
		"the check refuses":                   {setups{ends(checking, Refused)}, "report second/1 refused"},
		"the check cannot run":                {setups{ends(checking, CheckFailed)}, "report second/1 check failed"},
		"the reload works":                    {setups{ends(reloading, "")}, "report second/1 applied"},
		"the reload fails":                    {setups{ends(reloading, ReloadFailed)}, "report second/1 reload failed"},
		"the last retry fails":                {setups{after(ReloadFailed), ends(reloading, ReloadFailed)}, "report second/1 gave up"},
		"a start never gives up":              {setups{after(ReloadFailed), downIn(filesFailed), ends(reloading, ReloadFailed)}, "report second/1 reload failed"},
		"a report waits for fresh progress":   {setups{ends(reporting, "")}, "idle"},
		"the running config cannot be stored": {setups{ends(writing, WriteFailed)}, "report second/1 write failed"},

		"a refused config waits":                      {setups{after(Refused), wants(second)}, "blocked for 5s"},
		"other servers do not fix a refusal":          {setups{after(Refused), wants(secondMoved)}, "blocked for 5s"},
		"another config may":                          {setups{after(Refused), wants(third)}, "check third/1"},
		"a refused config is checked again in time":   {setups{after(Refused), wants(second), later(5 * time.Second)}, "check second/1"},
		"a retry is asked for":                        {setups{after(Refused), hears(second, Trigger{Retry: true})}, "check second/1"},
		"other servers do not hurry a failed reload":  {setups{after(ReloadFailed), wants(secondMoved)}, "waiting to retry for 5s"},
		"without the Runtime API they do":             {setups{after(ReloadFailed), wants(secondMoved), noRuntime}, "check second/2"},
		"time does not end giving up":                 {setups{after(GaveUp), wants(second), later(time.Hour)}, "gave up"},
		"any change does":                             {setups{after(GaveUp), wants(secondMoved)}, "check second/2"},
		"our files go back after a failed reload":     {setups{after(ReloadFailed), unconfirmed, wants(second)}, "write first/1"},
		"someone else's HAProxy may still load them":  {setups{after(ReloadFailed), unconfirmed, wants(second), external}, "waiting to retry for 5s"},
		"going back takes a reload while unconfirmed": {setups{unconfirmed, wants(first)}, "check first/1"},
		"a failed write waits":                        {setups{wants(firstMoved), func(_ *policy, s *state, _ *input) { s.applied, s.disk.retryAt = firstMoved, noon.Add(time.Second) }}, "idle for 1s"},

		"HAProxy dies": {setups{dies}, "starting from the files"},
		"it dies while the files lag": {setups{dies, func(_ *policy, s *state, _ *input) {
			s.haproxy.running, s.goal.desired = firstMoved.Document, firstMoved
		}}, "write first/2"},
		"a task has died while it was down":        {setups{downIn(filesUntried), wants(firstMoved), notRunning}, "write first/2"},
		"the first start waits for news":           {setups{downIn(filesUntried), awaitsNews}, "down for 1s"},
		"the news ends that wait":                  {setups{downIn(filesUntried), awaitsNews, wants(first), notRunning}, "starting from the files"},
		"so does time":                             {setups{downIn(filesUntried), awaitsNews, later(time.Second)}, "starting from the files"},
		"it dies again soon":                       {setups{dies, func(_ *policy, s *state, _ *input) { s.haproxy.restart = restart{failures: 2, startedAt: noon} }}, "down for 200ms"},
		"the files do not start, so try the goal":  {setups{downIn(filesUntried), ends(starting, ReloadFailed)}, "check second/1"},
		"neither starts, so wait for a new round":  {setups{downIn(filesFailed), after(Refused), wants(second)}, "down for 200ms"},
		"there are no files and there is no goal":  {setups{downIn(filesMissing), func(_ *policy, s *state, _ *input) { s.goal = goal{} }}, "down"},
		"a reload that we gave up on may start it": {setups{downIn(filesFailed), after(GaveUp), wants(second)}, "check second/1"},

		"the operator asks for the files": {setups{func(_ *policy, _ *state, in *input) { in.reloadFiles = true }}, "reloading the files"},
		"an edit stays":                   {setups{wants(first), unconfirmed, func(_ *policy, s *state, _ *input) { s.request.replacedByEdit = first }}, "idle"},
		"a change ends it":                {setups{wants(second), func(_ *policy, s *state, _ *input) { s.request.replacedByEdit = first }}, "check second/1"},
	} {
		t.Run(name, func(t *testing.T) {
			p := policy{version: conf.Oldest, ours: true, checks: true, runtimeAPI: true, reloadRetry: everyTenSeconds, maxRetries: 2}
			s := state{
				phase: idle, goal: goal{desired: first, fresh: true}, applied: first,
				haproxy: haproxyState{up: true, running: first.Document}, disk: diskState{holds: first.Document},
			}
			in := input{now: noon, up: true}
			for _, change := range c.given {
				change(&p, &s, &in)
			}
			if next, act := p.next(s, in); describe(act) != c.want || next.phase != act.phase() {
				t.Errorf("got %q in phase %q, want %q", describe(act), next.phase, c.want)
			}
		})
	}
}
