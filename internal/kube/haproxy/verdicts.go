package haproxy

import (
	"crypto/sha256"
	"fmt"
	"time"
)

// What was refused is tried again with backoff: the cause may be a busy port, or a pod.
const firstRetrial, lastRetrial = time.Second, time.Minute

// verdicts spares each pod event the search for the same bad service.
type verdicts struct {
	last    verdict // the last that gave a config
	current verdict
	on      [sha256.Size]byte // the definitions that current is about
	until   time.Time
	delay   time.Duration
}

// holds reports whether what was left out is to stay out for now. Any change to
// the definitions ends that.
func (v *verdicts) holds(on [sha256.Size]byte) bool {
	if on != v.on {
		v.on, v.until, v.delay = on, time.Time{}, 0
	}
	return len(v.current.problems) > 0 && v.current.template != "" && time.Now().Before(v.until)
}

func (v *verdicts) keep(next verdict) {
	v.current = next
	if next.template != "" {
		v.last = next
	}
	if len(next.problems) == 0 {
		v.delay = 0
		return
	}
	v.delay = min(max(2*v.delay, firstRetrial), lastRetrial)
	v.until = time.Now().Add(v.delay)
}

func fingerprint(template string, services []service, certs certificates) [sha256.Size]byte {
	hash := sha256.New()
	fmt.Fprintf(hash, "%q %q", template, certs.dir)
	for _, s := range services {
		fmt.Fprintf(hash, "%q %q", s.name, s.entry)
	}
	return [sha256.Size]byte(hash.Sum(nil))
}
