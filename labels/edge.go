package labels

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/marathonlb/marathon-lb/internal/problem"
)

// A RateLimit is how many requests one client may send in a time. The zero value is no limit.
type RateLimit struct {
	Requests int
	Per      time.Duration
}

func (r RateLimit) String() string {
	if r.Requests == 0 {
		return ""
	}
	return fmt.Sprintf("%d/%ds", r.Requests, r.Per/time.Second)
}

var rateForm = regexp.MustCompile(`^([0-9]{1,9}) */ *([0-9]{1,5})?([smh])$`)

func setRateLimit(d *draft, value string) error {
	const want = "requests and a time from 1s to 24h, such as 100/10s"
	m := rateForm.FindStringSubmatch(value)
	if m == nil {
		return badValue(value, want)
	}
	requests, _ := strconv.Atoi(m[1])
	per, _ := time.ParseDuration(cmp.Or(m[2], "1") + m[3])
	if requests == 0 || per == 0 || per > 24*time.Hour {
		return badValue(value, want)
	}
	d.RateLimit = RateLimit{requests, per}
	return nil
}

// applyPassthrough puts the service in tcp mode. It refuses the labels that would have to read
// a request, since without them the service would be more open than it was asked to be.
func (d *draft) applyPassthrough() {
	if !d.Passthrough {
		return
	}
	const why = "cannot work with SSL_PASSTHROUGH, since the balancer does not see inside the TLS; remove one of the two"
	for name, given := range map[string]bool{"MODE": d.Mode == HTTP, "AUTH": d.Auth != nil, "PATH": len(d.Path) > 0} {
		if d.key = d.Label(name); given {
			d.fail(errors.New(why))
		}
	}
	d.Mode = TCP
	for _, host := range d.VHosts {
		if d.key = d.Label("VHOST"); strings.Contains(host, ":") {
			d.warn(problem.Quote(host) + " is never passed through, since a TLS handshake names a host and no port or address")
		}
	}
}
