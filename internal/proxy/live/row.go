package live

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/netip"
	"strconv"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/proxy/socket"
)

// A mode is what "set server … state" sets. The values are HAProxy's flags.
type mode int

const (
	ready mode = 0
	maint mode = 0x01
	drain mode = 0x08
)

func (m mode) String() string {
	switch m {
	case maint:
		return "maint"
	case drain:
		return "drain"
	}
	return "ready"
}

// The other flags and values of "show servers state" that we use.
const (
	adminDisabled = 0x04 // "disabled" in the config; it stays set when the server is enabled
	adminAnyMaint = 0x23 // forced, inherited through "track", or because its name does not resolve

	checkConfigured = 0x02
	checkEnabled    = 0x04

	// statusCarried is HAProxy's "a check has started", which it never reports itself. In a
	// state file it stands for "no result in this worker yet". Real results are higher.
	statusCarried = 2

	stateStopped = 0
	stateRunning = 2

	// stateFields is how many fields every version writes, and the fewest that it loads.
	stateFields = 20
	stateHeader = "1\n"
)

// A row is one line of "show servers state".
type row struct {
	key
	backendID, id            string
	address, hostname        string
	port                     int
	state, admin             int
	weight                   int // as configured
	age                      int // seconds since the last change of state
	checkStatus, checkResult int
	checkHealth, checkFlags  int
}

func (r row) mode() mode {
	if mode(r.admin)&maint != 0 {
		return maint
	}
	return mode(r.admin) & drain
}

// checkIsOff reports whether the server has a check that has yet to be enabled.
func (r row) checkIsOff() bool { return r.checkFlags&(checkConfigured|checkEnabled) == checkConfigured }

// isAt reports whether the real server has the address of the configured one.
func (r row) isAt(s conf.Server) bool {
	if want, ok := s.AddrPort(); ok {
		addr, err := netip.ParseAddr(r.address)
		return err == nil && addr == want.Addr() && r.port == int(want.Port())
	}
	isPath := r.port == 0 && strings.Contains(s.Address, "/")
	return isPath || s.Address == r.hostname+":"+strconv.Itoa(r.port)
}

// saved returns a line for the state file that sets the mode and the result of
// the check, and nothing else. Whatever else a line holds overrides the config,
// so it has no address, the configured weight, an enabled check, and ends before
// the fields for TLS and the check's port.
func (r row) saved(m mode, h health) string {
	state := stateRunning
	if !h.up || m == maint {
		state = stateStopped
	}
	if h.streak > 0 {
		r.checkStatus = statusCarried
	}
	return fmt.Sprintf("0 %s 0 %s - %d %d %d %d %d %d %d 0 %d 0 0 0 - %d -\n", r.backend, r.server,
		state, int(m), r.weight, r.weight, r.age, r.checkStatus, r.checkResult, checkConfigured|checkEnabled, r.port)
}

// readAll streams the state of every server.
func (s *Servers) readAll(ctx context.Context, visit func(row)) error {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	return socket.Stream(ctx, s.socket, "show servers state", func(r io.Reader) error { return readRows(r, visit) })
}

// readRows parses a reply to "show servers state", up to the empty line that
// shows it to be whole.
func readRows(reply io.Reader, visit func(row)) error {
	lines := bufio.NewScanner(reply)
	lines.Buffer(make([]byte, 16<<10), 64<<10)
	if lines.Scan() && lines.Text()+"\n" != stateHeader {
		return unexpected("show servers state", lines.Text())
	}
	for lines.Scan() {
		line := lines.Text()
		if line == "" {
			return nil
		}
		if line[0] == '#' {
			continue
		}
		r, ok := parseRow(line)
		if !ok {
			return unexpected("show servers state", line)
		}
		visit(r)
	}
	return cmp.Or(lines.Err(), io.ErrUnexpectedEOF)
}

func parseRow(line string) (row, bool) {
	var fields [stateFields]string
	for i := range fields {
		fields[i], line, _ = strings.Cut(line, " ")
	}
	ok := fields[1] != "" && fields[3] != "" && fields[stateFields-1] != ""
	number := func(i int) int {
		n, err := strconv.Atoi(fields[i])
		ok = ok && err == nil
		return n
	}
	r := row{
		key: key{fields[1], fields[3]}, backendID: fields[0], id: fields[2], address: fields[4], state: number(5), admin: number(6), weight: number(8), age: number(9),
		checkStatus: number(10), checkResult: number(11), checkHealth: number(12), checkFlags: number(13),
		hostname: fields[17], port: number(18),
	}
	return r, ok
}
