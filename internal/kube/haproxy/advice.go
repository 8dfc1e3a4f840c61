package haproxy

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/kube/jinja"
	"github.com/marathonlb/marathon-lb/internal/logging"
	"github.com/marathonlb/marathon-lb/internal/problem"
)

// An advisor warns of what is likely a mistake in a template, although it may work.
// Warnings are no problems: nothing has been left out.
type advisor struct {
	hidden map[string]string // the environment variables that templates do not see

	// due holds the definitions that are still to be looked at, or nil.
	due *definitions
	// A template may take other branches for other definitions, or for another number of services with pods.
	seen       fingerprint
	seenCounts map[int]bool
	logged     logging.Once[string]
}

func hiddenVariables(environ []string, visible jinja.Dict) map[string]string {
	hidden := map[string]string{}
	for _, variable := range environ {
		name, value, _ := strings.Cut(variable, "=")
		if _, ok := visible[name]; !ok {
			hidden[name] = value
		}
	}
	return hidden
}

// notice makes advice due if the template may take branches that have not been looked at.
func (a *advisor) notice(wanted definitions) {
	if now := wanted.fingerprint(); now != a.seen {
		a.seen, a.seenCounts = now, map[int]bool{}
	}
	withPods := 0
	for _, s := range wanted.services {
		withPods += min(len(s.pods), 1)
	}
	if !a.seenCounts[withPods] {
		a.due, a.seenCounts[withPods] = &wanted, true
	}
}

// advise logs the warnings that are new. It takes more renderings, so call it once HAProxy has its config.
func (c *controller) advise() {
	a := &c.advisor
	if a.due == nil {
		return
	}
	wanted := *a.due
	if a.due = nil; c.slow.is(wanted.template) {
		return
	}
	if chosen := c.selections.current; chosen.template == wanted.template {
		wanted = chosen.definitions()
	}
	for _, warning := range a.logged.Replace(a.warnings(c.renderer, wanted)) {
		c.env.Log.Warn(warning)
	}
}

func (a *advisor) warnings(r renderer, d definitions) (warnings []string) {
	text, err := r.text(d)
	read := a.readBy(r, d, fmt.Sprint(text, err))
	for _, name := range expandedIn(text) {
		if _, ok := a.hidden[name]; ok && !alwaysPassed(name) {
			read = append(read, name)
		}
	}
	for _, name := range read {
		warnings = append(warnings, fmt.Sprintf("the template reads the variable %[1]s, which is set but hidden from it: pass --env %[1]s", name))
	}
	hide := r.redactor()
	for _, t := range translations(conf.Parse(text)) {
		warnings = append(warnings, problem.Quote(hide(t.Old))+" "+t.Explain(hide))
	}
	slices.Sort(warnings)
	return slices.Compact(warnings)
}

// maxVariableWarnings ends the search in a template that lists the whole environment.
const maxVariableWarnings = 10

// readBy finds the hidden variables that would change a template's outcome. That
// finds a name which the template computes, too. No output of these trials is used.
func (a *advisor) readBy(r renderer, d definitions, outcome string) (read []string) {
	visible := r.env
	_, _ = bisect(nil, slices.Sorted(maps.Keys(a.hidden)), func(names []string) error {
		r.env = maps.Clone(visible)
		for _, name := range names {
			r.env[name] = a.hidden[name]
		}
		if text, err := r.text(d); fmt.Sprint(text, err) != outcome {
			return refusal{errors.New("the outcome differs")}
		}
		return nil
	}, func(name string, differs error) error {
		if read = append(read, name); len(read) == maxVariableWarnings {
			return differs
		}
		return nil
	})
	return read
}

var (
	// quoting matches an escape or a quoted part of a word. HAProxy expands variables only in double quotes.
	quoting   = regexp.MustCompile(`\\.|'[^']*'|"(?:\\.|[^"\\])*"`)
	expansion = regexp.MustCompile(`\\.|\$\{?(\w+)`)
)

// expandedIn lists the variables that HAProxy itself reads in a config, as in "${NAME}".
func expandedIn(config string) (names []string) {
	for line := range strings.Lines(config) {
		if !strings.Contains(line, "$") {
			continue
		}
		for _, part := range quoting.FindAllString(strings.Join(conf.RawWords(line), " "), -1) {
			for _, match := range expansion.FindAllStringSubmatch(part, -1) {
				if part[0] == '"' && match[1] != "" {
					names = append(names, match[1])
				}
			}
		}
	}
	return names
}
