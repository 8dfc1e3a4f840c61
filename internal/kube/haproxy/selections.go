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
	on       [sha256.Size]byte // the definitions that current is about
	until    time.Time
	failures int
}

// holds reports whether what was left out is to stay out for now. Any change to
// the definitions ends that.
func (s *selections) holds(on [sha256.Size]byte) bool {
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

func fingerprint(template string, services []service, certs certificates) [sha256.Size]byte {
	hash := sha256.New()
	fmt.Fprintf(hash, "%q %q", template, certs.dir)
	for _, s := range services {
		fmt.Fprintf(hash, "%q %q", s.name, s.entry)
	}
	return [sha256.Size]byte(hash.Sum(nil))
}
