package haproxy

import (
	"slices"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/labels"
)

// longestTimeout is the last whole day that HAProxy's timers can count to.
const longestTimeout = "24d"

// setTimeouts puts the labels' timeouts in each section that leads to the tasks.
func (e *emitter) setTimeouts(sections []*conf.Section) {
	s := e.service
	for i, section := range sections {
		if e.leadsToTasks(section) {
			origin := conf.Origin{App: s.AppID}
			sections[i] = withTimeout(withTimeout(section, "server", s.ServerTimeout, origin), "tunnel", s.TunnelTimeout, origin)
		}
	}
}

// leaveTimeoutsToVHost edits the backend that leads to a vhost's own frontend. To that backend each
// connection is a tunnel, and it would cut those that the labels allow to be idle for longer.
func (g *vhostGroup) leaveTimeoutsToVHost(sections []*conf.Section) []*conf.Section {
	if !slices.ContainsFunc(g.routed, func(p *placement) bool { return p.service.ServerTimeout != "" || p.service.TunnelTimeout != "" }) {
		return sections
	}
	for i, section := range sections {
		if section.IsBackend() {
			sections[i] = withTimeout(section, "tunnel", longestTimeout, conf.Origin{})
		}
	}
	return sections
}

// withTimeout puts a timeout, unless it is empty, in the place of any that a template has written.
func withTimeout(section *conf.Section, kind string, timeout labels.Timeout, origin conf.Origin) *conf.Section {
	if timeout == "" {
		return section
	}
	return section.Edit(func(line string, _ conf.Origin) string {
		if conf.Keyword(line) == "timeout" && wordAt(conf.Words(line), 1) == kind {
			return ""
		}
		return line
	}).Append(conf.Fragment{Text: conf.Directive("timeout", kind, string(timeout)), Origin: origin})
}
