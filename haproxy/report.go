package haproxy

import (
	"errors"
	"slices"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/logging"
	"github.com/marathonlb/marathon-lb/internal/problem"
)

// warn reports a problem of a template: to the app if its label supplies that, and
// else to the operator.
func (e *emitter) warn(origin conf.Origin, message string) {
	if origin.Label == "" {
		origin.App, origin.Label = "", "HAPROXY_"+origin.Template
	}
	e.problems = append(e.problems, problem.Warn(origin.App, origin.Label, message))
}

// outage is like warn, for a template that cuts off requests.
func (e *emitter) outage(origin conf.Origin, message string) {
	if origin.Label == "" {
		e.warn(origin, message)
		return
	}
	e.problems = append(e.problems, problem.Outage(origin.App, origin.Label, message))
}

// unusable is like outage, for a template that would cut off every app if it were
// global. Such a one is at fault, although HAProxy accepts it.
func (e *emitter) unusable(origin conf.Origin, message string) {
	if origin.Label == "" && e.options.RefuseUnusable {
		e.fail(origin, errors.New(message))
		return
	}
	e.outage(origin, message)
}

// quote shows a template as it was written, which is the same whatever the tasks are.
func (e *emitter) quote(origin conf.Origin) string { return quoteConfig(e.template(origin).String()) }

// quoteConfig shows config text in a message, without its secrets.
func quoteConfig(text string) string {
	return problem.Quote(logging.RedactConfig(strings.TrimSpace(text)))
}

// hasDirective reports whether the text has more than blank lines and comments.
func hasDirective(text string) bool {
	for line := range strings.Lines(text) {
		if conf.Keyword(line) != "" {
			return true
		}
	}
	return false
}

// sectionLine returns the line that opens a section.
func sectionLine(s *conf.Section) string {
	for line := range s.Lines() {
		if conf.OpensSection(line) {
			return line
		}
	}
	return ""
}

func fragmentsOf(sections []*conf.Section) (fragments []conf.Fragment) {
	for _, s := range sections {
		fragments = append(fragments, s.Fragments...)
	}
	return fragments
}

func anyHolds(fragments []conf.Fragment, text string) bool {
	return slices.ContainsFunc(fragments, func(f conf.Fragment) bool { return strings.Contains(f.Text, text) })
}
