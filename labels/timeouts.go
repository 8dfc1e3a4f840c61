package labels

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/marathonlb/marathon-lb/internal/problem"
)

const (
	day = 24 * time.Hour
	// maxTimeout is the last whole day that HAProxy's timers can count to.
	maxTimeout = 24 * day
	maxMaxConn = 1_000_000
)

// A Timeout is a time as HAProxy writes it, such as 5m. It is empty if there is none.
type Timeout string

var (
	timeoutSyntax = regexp.MustCompile(`^([0-9]+)([a-z]*)$`)
	timeoutUnits  = map[string]time.Duration{"ms": time.Millisecond, "s": time.Second, "m": time.Minute, "h": time.Hour, "d": day}
)

func timeout(field func(*draft) *Timeout) func(*draft, string) error {
	return func(d *draft, value string) error {
		const want = "a whole number and one of the units ms, s, m, h and d, from 1ms to 24d, such as 90s or 5m"
		parts := timeoutSyntax.FindStringSubmatch(strings.ToLower(value))
		if parts == nil {
			return badValue(value, want)
		}
		n, err := strconv.ParseInt(parts[1], 10, 32)
		switch unit, known := timeoutUnits[parts[2]]; {
		case err == nil && n > 0 && parts[2] == "":
			return fmt.Errorf("%s has no unit; write %ds for seconds, or %[2]dms for milliseconds", problem.Quote(value), n)
		case err != nil || !known || n == 0 || n > int64(maxTimeout/unit):
			return badValue(value, want)
		}
		*field(d) = Timeout(fmt.Sprint(n, parts[2]))
		return nil
	}
}

// limitTimeouts needs the mode.
func (d *draft) limitTimeouts() {
	if d.Mode == TCP && d.ServerTimeout != "" {
		d.key = d.Label("TIMEOUT_SERVER")
		d.warn(problem.Quote(string(d.ServerTimeout)) + " does nothing in tcp mode, where every connection is a tunnel; use " + d.Label("TIMEOUT_TUNNEL"))
		d.ServerTimeout = ""
	}
}

func setMaxConn(d *draft, value string) error {
	n, err := strconv.Atoi(value)
	if err != nil || n < 1 || n > maxMaxConn {
		return badValue(value, fmt.Sprintf("a whole number from 1 to %d; for no limit, remove the label", maxMaxConn))
	}
	d.MaxConn = n
	return nil
}
