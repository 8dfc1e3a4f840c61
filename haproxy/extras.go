package haproxy

import (
	"fmt"
	"slices"

	"github.com/marathonlb/marathon-lb/internal/conf"
)

// The templates that add lines to the head.
const globalExtra, defaultsExtra = "GLOBAL_EXTRA", "DEFAULTS_EXTRA"

// firstWins are the global settings of which HAProxy keeps the first line, or refuses a second.
var firstWins = []string{
	"chroot", "fd-hard-limit", "gid", "group", "localpeer", "log-send-hostname", "max-spread-checks", "maxconn", "maxconnrate",
	"maxpipes", "maxsessrate", "maxsslrate", "pidfile", "server-state-base", "server-state-file", "spread-checks",
	"tune.maxpollevents", "uid", "ulimit-n", "user",
}

// hasCustomHead reports whether the operator has written any line of the head.
func (r *Renderer) hasCustomHead() bool {
	return r.global("HEAD").Overridden() || r.global(globalExtra).String()+r.global(defaultsExtra).String() != ""
}

// addExtra adds a template's lines to the last section of a kind, where they override
// earlier ones. Any other sections that it opens go to the end of the head.
func (h *head) addExtra(e *emitter, name, kind string) error {
	extra := e.emit(name)
	if extra.Text == "" {
		return nil
	}
	e.checkSectionLines(extra)
	extra.Text = conf.EditLines(extra.Text, func(line string) string {
		if slices.Equal(conf.Words(line), []string{kind}) { // a second defaults section would forget the first
			return ""
		}
		return line
	})
	sections := e.sections(conf.Fragment{Text: kind + "\n", Origin: extra.Origin}, extra)
	if e.fault != nil {
		return fmt.Errorf("HAPROXY_%s: %w", name, e.fault.err)
	}
	lines, others := without(kind)(sections[0]), sections[1:]
	for _, s := range others {
		if s.Kind == "global" || s.Kind == "defaults" {
			return fmt.Errorf("HAPROXY_%s: it adds lines to the %s section, and cannot open %s; "+
				"use HAPROXY_%s and HAPROXY_%s without section lines, or HAPROXY_HEAD", name, kind, quoteConfig(sectionLine(s)), globalExtra, defaultsExtra)
		}
	}
	if kind == "global" {
		h.edit(kind, without(slices.DeleteFunc(slices.Clone(firstWins), func(keyword string) bool { return !lines.Has(keyword) })...))
	}
	for i, s := range slices.Backward(h.sections) {
		if s.Kind == kind {
			h.sections[i] = s.Append(lines.Fragments...)
			break
		}
	}
	h.sections = append(h.sections, others...)
	return nil
}
