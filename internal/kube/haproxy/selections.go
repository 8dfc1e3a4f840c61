package haproxy

import (
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/marathonlb/marathon-lb/internal/schedule"
)

// recheck paces further checks of what was left out. The cause may be a busy port, or a pod.
var recheck = schedule.Backoff{First: time.Second, Max: time.Minute}

// selections remembers what was left out, so that each pod event need not search for it again.
type selections struct {
	last     selection // the last that gave a config
	current  selection
	on       fingerprint // the definitions that current is about
	until    time.Time
	failures int
}

// holds reports whether what was left out is to stay out for now. Any change to
// the definitions ends that.
func (s *selections) holds(on fingerprint) bool {
	if on != s.on {
		s.on, s.until, s.failures = on, time.Time{}, 0
	}
	return len(s.current.problems) > 0 && s.current.template != "" && time.Now().Before(s.until)
}

func (s *selections) keep(next selection) {
	s.current = next
	if next.template != "" {
		s.last = next
	}
	if len(next.problems) == 0 {
		s.failures = 0
		return
	}
	s.failures++
	s.until = time.Now().Add(recheck.After(s.failures))
}

// A setback keeps definitions that passed their check but could not be applied out of
// use for a while. New pods cannot join the backends of a config that does not load.
type setback struct {
	on       fingerprint
	failures int
	until    time.Time
}

func (s *setback) record(on fingerprint) {
	if on != s.on {
		*s = setback{on: on}
	}
	s.failures++
	s.until = time.Now().Add(recheck.After(s.failures))
}

// remaining returns how long these definitions still stay out of use.
func (s *setback) remaining(on fingerprint) time.Duration {
	if on != s.on {
		return 0
	}
	return time.Until(s.until)
}

// definitions are what a config is rendered from.
type definitions struct {
	template string
	services []service
	certs    certificates
}

// A fingerprint changes with the definitions, but not with their pods.
type fingerprint [sha256.Size]byte

func (d definitions) fingerprint() fingerprint {
	hash := sha256.New()
	fmt.Fprintf(hash, "%q %q", d.template, d.certs.dir)
	for _, s := range d.services {
		fmt.Fprintf(hash, "%q %q", s.name, s.entry)
	}
	return fingerprint(hash.Sum(nil))
}
