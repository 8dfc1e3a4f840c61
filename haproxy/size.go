package haproxy

import (
	"fmt"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/labels"
)

// A size is an amount of config, by what HAProxy spends its time on.
type size struct {
	bytes int
	// lines counts those from template labels. HAProxy's time grows with the square of the names that they declare.
	lines int
	// rounds counts those of password hashes.
	rounds int
}

var (
	// appLimit is what one app may render, so that it holds up no other.
	appLimit = size{bytes: 4 << 20, lines: 20_000, rounds: 2_000_000}
	// perServer comes on top, so that no ordinary app is refused for scaling up.
	perServer = size{bytes: 1 << 10, lines: 4}
)

func (s size) plus(t size) size {
	return size{s.bytes + t.bytes, s.lines + t.lines, s.rounds + t.rounds}
}

func (s size) times(n int) size { return size{n * s.bytes, n * s.lines, n * s.rounds} }

// share returns the largest part that s takes of any of the limit's measures.
func (s size) share(limit size) float64 {
	return max(float64(s.bytes)/float64(limit.bytes), float64(s.lines)/float64(limit.lines), float64(s.rounds)/float64(limit.rounds))
}

// A meter adds up what an app renders. Rendering stops once that passes the limit.
// A nil meter has no limit.
type meter struct {
	used, limit size
	// largest is the share of the largest single addition, which came from cause.
	largest float64
	cause   conf.Origin
}

func newMeter(services []labels.MarathonService) *meter {
	m := &meter{limit: appLimit}
	for i := range services {
		m.limit = m.limit.plus(perServer.times(len(services[i].Servers)))
	}
	return m
}

func (m *meter) add(s size, origin conf.Origin) {
	if m == nil {
		return
	}
	m.used = m.used.plus(s)
	if share := s.share(m.limit); share > m.largest {
		m.largest, m.cause = share, origin
	}
}

func (m *meter) exceeded() bool { return m != nil && m.used.share(m.limit) > 1 }

// since returns what has been added after an earlier reading.
func (m *meter) since(earlier size) size { return m.used.plus(earlier.times(-1)) }

// problem says which limit has been passed. s is the service with which that happened.
func (m *meter) problem(s *labels.MarathonService) problem.Problem {
	const fix = "; shorten the labels that are repeated for each vhost or task, or split the app"
	label, message := m.cause.Label, ""
	switch {
	case m.used.rounds > m.limit.rounds:
		if label == "" && s.Auth != nil {
			label = s.Label("AUTH")
		}
		message = fmt.Sprintf("the app's password hashes take more than the limit of %d rounds together, and HAProxy computes them at each reload; "+
			"use fewer or cheaper hashes, such as those of `openssl passwd -6`", appLimit.rounds)
	case m.used.lines > m.limit.lines:
		message = fmt.Sprintf("the app's template labels render more than the limit of %d lines, plus %d for each server", appLimit.lines, perServer.lines) + fix
	default:
		message = fmt.Sprintf("the app's config is larger than the limit of %d MiB, plus %d KiB for each server", appLimit.bytes>>20, perServer.bytes>>10) + fix
	}
	return problem.Fail(s.AppID, label, message)
}

// sizeOf measures a template's output, of which some bytes have been counted already.
func sizeOf(text string, counted int, origin conf.Origin) size {
	s := size{bytes: max(0, len(text)-counted), rounds: hashRounds(text)}
	if origin.Label != "" {
		s.lines = strings.Count(text, "\n")
	}
	return s
}

// meterRepeats counts what the layout repeats for each of the service's vhosts.
func (e *emitter) meterRepeats(r rules) {
	s := e.service
	repeat := func(label string, times int, words ...string) {
		bytes := 0
		for _, word := range words {
			bytes += times * len(word)
		}
		e.meter.add(size{bytes: bytes}, conf.Origin{Label: s.Label(label)})
	}
	if len(s.Path) > 0 { // each pair of a vhost and a path is a route
		repeat("PATH", len(s.VHosts), s.Path...)
		repeat("VHOST", len(s.Path), s.VHosts...)
	}
	if e.options.GroupByVHost && len(r.https) > 0 {
		shared := r.https[0]
		e.meter.add(sizeOf(shared.Text, 0, shared.Origin).times(len(s.VHosts)), shared.Origin)
		repeat("SSL_CERT", len(s.VHosts), s.SSLCerts...)
		repeat("BIND_OPTIONS", len(s.VHosts), s.BindOptions...)
	}
}
