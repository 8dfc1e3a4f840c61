package haproxy

import (
	"context"
	"net/netip"
	"slices"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/conf"
)

// fallBack returns a config that follows the pods while the cluster's definitions
// give none: the last good definitions with today's pods or, failing that, the
// running config with the pods that are gone drained. build has reported the cause.
func (c *controller) fallBack(ctx context.Context) built {
	last := c.selections.last
	if last.template != "" && !last.servicesUnknown {
		if services, forbidden, err := c.fill(last.services); err == nil {
			c.fallbacks.last = last
			if b, err := c.decide(ctx, &c.fallbacks, definitions{last.template, services, last.certs}); err == nil && b.doc != nil {
				b.from.problems = slices.Concat(forbidden, b.from.problems)
				return b
			}
		}
	}
	running := c.haproxy.Running()
	if running == nil {
		return built{}
	}
	served := slices.Concat(c.running.services, last.services)
	for _, s := range c.submitted {
		served = append(served, s.from.services...)
	}
	if doc := withDrained(running, c.pods.gone(served)); !slices.Equal(doc.Sections, running.Sections) {
		return built{doc: doc}
	}
	return built{}
}

// drainMark ends a server line that withDrained has changed.
const drainMark = " disabled # its pod is gone\n"

// withDrained drains the servers at the addresses that are gone, and no others. They
// are not removed, since other lines may name them.
func withDrained(doc *conf.Document, gone map[netip.Addr]bool) *conf.Document {
	sections := make([]*conf.Section, len(doc.Sections))
	for i, section := range doc.Sections {
		sections[i] = section.Edit(func(line string, _ conf.Origin) string {
			if conf.Keyword(line) != "server" {
				return line
			}
			plain, marked := strings.CutSuffix(line, drainMark)
			words := conf.RawWords(plain)
			if len(words) < 3 {
				return line
			}
			switch isGone, known := gone[hostOf(conf.Words(plain)[2])]; {
			case !known || isGone == marked:
				return line
			case marked:
				return plain + "\n"
			}
			return strings.TrimSuffix(conf.Directive(words...), "\n") + drainMark
		})
	}
	return &conf.Document{Sections: sections, Maps: doc.Maps}
}

// hostOf returns the IP address in a server's address, whose port is optional.
func hostOf(address string) netip.Addr {
	if at, ok := (conf.Server{Address: address}).AddrPort(); ok {
		return at.Addr()
	}
	host, _ := netip.ParseAddr(address)
	return host
}
