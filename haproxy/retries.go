package haproxy

import (
	"slices"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/problem"
)

// onlySafeRetries keeps HAProxy from sending any other request again. One whose
// connection was refused has not been sent, and is still retried.
const onlySafeRetries = "  http-request disable-l7-retry unless { method GET HEAD OPTIONS }\n"

// retrySafeRequests changes each http section that leads to the service's tasks. The
// lines cannot go into defaults: an unnamed one takes no rule, and its retry-on would
// reach the operator's own backends without the guard.
func (e *emitter) retrySafeRequests(sections []*conf.Section) {
	defaults := conf.Document{Sections: e.shared.defaults}
	for i, s := range sections {
		if !e.leadsToTasks(s) || defaults.Mode(s) != "http" {
			continue
		}
		// The settings go first, so that a template's own retry-on wins.
		sections[i] = guardRetries(s.Edit(withoutRedispatch)).Prepend(
			conf.Directive("option redispatch 1") + conf.Directive(retryOn(e.shared.defaults)...))
	}
}

// withoutRedispatch drops a backend's own choice, under which a retry could go to the
// address of the task that has just died.
func withoutRedispatch(line string, _ conf.Origin) string {
	words := conf.Words(line)
	if wordAt(words, 0) == "no" {
		words = words[1:]
	}
	if wordAt(words, 0) == "option" && wordAt(words, 1) == "redispatch" {
		return ""
	}
	return line
}

// guardRetries puts the guard first, since an `http-request allow` would skip it. The guard sees
// only the client's method, so a request whose method a rule changes is not retried either.
func guardRetries(s *conf.Section) *conf.Section {
	return s.Edit(func(line string, _ conf.Origin) string {
		switch words := conf.RawWords(line); {
		case conf.OpensSection(line):
			return line + onlySafeRetries
		case wordAt(words, 1) == "set-method" && len(words) > 2:
			return conf.Directive(append([]string{"http-request disable-l7-retry"}, words[3:]...)...) + line
		}
		return line
	})
}

// retryOn returns a backend's line. It replaces that of the head, so it repeats the head's causes.
func retryOn(defaults []*conf.Section) []string {
	causes := slices.DeleteFunc(inheritedSetting(defaults, "retry-on"), func(cause string) bool { return cause == "none" })
	return append([]string{"retry-on"}, distinct(append(causes, "conn-failure", "empty-response"))...)
}

// inheritedSetting returns the arguments that the apps get from the last defaults section, or nil.
func inheritedSetting(defaults []*conf.Section, keyword string) (last []string) {
	if len(defaults) > 0 {
		for last = range defaults[len(defaults)-1].Directives(keyword) {
			continue
		}
	}
	return last
}

// prepareRetries guards the rules of named defaults, which run ahead of a backend's own.
func (h *head) prepareRetries() {
	h.edit("defaults", func(s *conf.Section) *conf.Section {
		if s.Has("http-request") {
			return guardRetries(s)
		}
		return s
	})
	if wordAt(inheritedSetting(h.defaults(), "retries"), 0) == "0" {
		h.problems = append(h.problems, problem.Warn("", "",
			"--retry-safe-requests has no effect under the `retries 0` of the defaults section; put `retries 3` in HAPROXY_DEFAULTS_EXTRA, or drop the flag"))
	}
}
