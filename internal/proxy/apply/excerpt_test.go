package apply

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/marathonlb/marathon-lb/internal/conf"
)

// An app has a rule in a shared frontend, and a backend with one more line.
type app struct{ name, line, label string }

// crowded returns a config of enough plain apps for an excerpt, and some more.
func crowded(global string, more ...app) *conf.Document {
	var apps []app
	for i := range minLeftOut {
		apps = append(apps, app{name: fmt.Sprint("plain", i)})
	}
	rules := []conf.Fragment{{Text: "global\n  description " + global + "\nfrontend shared\n"}}
	var backends []conf.Fragment
	for _, a := range append(apps, more...) {
		origin := conf.Origin{App: a.name, Label: a.label}
		rules = append(rules, conf.Fragment{Text: "  use_backend " + a.name + "\n", Origin: origin})
		backends = append(backends, conf.Fragment{Text: "backend " + a.name + "\n", Origin: origin}, conf.Fragment{Text: "  " + a.line + "\n"})
	}
	return &conf.Document{Sections: conf.Sections(slices.Concat(rules, backends)...)}
}

func TestExcerptHoldsWhatAChangeCanBreak(t *testing.T) {
	old, added, custom := app{name: "old"}, app{name: "new"}, app{name: "custom", label: "BACKEND_HEAD"}
	const whole = "the whole config"
	for name, c := range map[string]struct {
		running, next *conf.Document
		want          string
	}{
		"a new app":                         {crowded("a", old), crowded("a", old, added), "new"},
		"a changed app":                     {crowded("a", old), crowded("a", app{name: "old", line: "balance first"}), "old"},
		"beside an app with a template":     {crowded("a", custom), crowded("a", custom, added), "custom new"},
		"an app that a template names goes": {crowded("a", custom, old), crowded("a", custom), "custom"},
		"a new app with a template":         {crowded("a"), crowded("a", custom), whole},
		"the global text":                   {crowded("a"), crowded("b", added), whole},
		"a running config from the disk":    {conf.Parse(textOf(crowded("a"))), crowded("a", added), whole},
		"a small config":                    {config("a", 1), config("a", 1), whole},
	} {
		t.Run(name, func(t *testing.T) {
			part := excerpt(c.running, c.next)
			if (part == nil) != (c.want == whole) {
				t.Fatalf("want %s, got\n%s", c.want, textOf(part))
			}
			var rules, backends []string
			for line := range strings.Lines(textOf(part)) {
				switch words := conf.Words(line); conf.Keyword(line) {
				case "use_backend":
					rules = append(rules, words[1])
				case "backend":
					backends = append(backends, words[1])
				}
			}
			if part != nil && (strings.Join(rules, " ") != c.want || !slices.Equal(rules, backends)) {
				t.Errorf("want the apps %s, got\n%s", c.want, textOf(part))
			}
		})
	}
}

func TestWholeConfigIsCheckedOnlyIfTheExcerptIsNotEnough(t *testing.T) {
	for name, c := range map[string]struct {
		line        string
		external    bool
		outcome     string
		wholeChecks int
		loads       int
	}{
		"a good app":                      {outcome: "a applied", loads: 1},
		"a bad app":                       {line: invalid, outcome: "a refused", wholeChecks: 1},
		"a fault that only the whole has": {line: clash, outcome: "a refused", wholeChecks: 1, loads: 1},
		"a fault that only the part has":  {line: needsOthers, outcome: "a applied", wholeChecks: 1, loads: 1},
		"someone else's HAProxy":          {external: true, outcome: "a applied", wholeChecks: 1, loads: 1},
		"someone else's HAProxy, a clash": {external: true, line: clash, outcome: "a refused", wholeChecks: 1},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				m := newMachine(t)
				r := m.start(Options{MaxRetries: -1}, !c.external)
				want := crowded("a")
				r.set(want, Trigger{})
				m.with(func() { m.wholeChecks, m.loads = 0, nil })
				next := crowded("a", app{name: "new", line: c.line})
				r.set(next, Trigger{})
				time.Sleep(time.Second)
				if c.outcome == "a applied" {
					want = next
				}
				m.wantOnDisk("in the end", textOf(want))
				if r.outcome != c.outcome || m.wholeChecks != c.wholeChecks || len(m.loads) != c.loads || m.pending || len(r.errors) > 0 {
					t.Errorf("%q after %d whole checks and %d loads; pending is %t, the errors are %v", r.outcome, m.wholeChecks, len(m.loads), m.pending, r.errors)
				}
				if r.set(want, Trigger{}); len(m.loads) != c.loads {
					t.Error("going back to the running config took a reload")
				}
			})
		})
	}
}
