// Package stats reads the CSV of HAProxy's statistics page. Columns are found by
// name, since each version of HAProxy adds some.
package stats

import (
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
)

// A State says whether a server gets requests.
type State int

// The states of a server.
const (
	// Down has failed its checks.
	Down State = iota
	// Maint is disabled: it finishes its requests and gets no more.
	Maint
	// Sticky gets only the clients that are pinned to it. An unknown status
	// counts as Sticky.
	Sticky
	// Unconfirmed gets requests, though its check has not passed yet or has begun to fail.
	Unconfirmed
	// Up has passed its checks, or has none.
	Up
)

// A Server is one server of one backend.
type Server struct {
	Backend, Name string
	State         State
	// Pending counts its sessions and the requests queued for it.
	Pending int
	// Status is HAProxy's own word for the state, such as "UP 1/3".
	Status string
	// Check is the result of the last health check, or empty if there has been none.
	Check string
	// Address is empty unless the statistics come from the admin socket.
	Address string
}

// columns holds the indexes of the fields that we use.
type columns struct {
	backend, name, status, sessions, queued int
	// These are -1 if the column is missing.
	address, checkResult, checkCode, checkText int
}

// Read returns the servers, without the rows of frontends, listeners and whole backends.
func Read(r io.Reader) ([]Server, error) {
	rows := csv.NewReader(r)
	rows.FieldsPerRecord, rows.LazyQuotes, rows.ReuseRecord = -1, true, true
	header, err := rows.Read()
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	at, err := findColumns(header)
	if err != nil {
		return nil, err
	}
	var servers []Server
	for {
		row, err := rows.Read()
		if errors.Is(err, io.EOF) {
			return servers, nil
		} else if err != nil {
			return nil, err
		}
		server, ok, err := at.server(row)
		if err != nil {
			line, _ := rows.FieldPos(0)
			return nil, fmt.Errorf("line %d: %w", line, err)
		}
		if ok {
			servers = append(servers, server)
		}
	}
}

func findColumns(header []string) (columns, error) {
	var err error
	find := func(name string) int {
		return slices.IndexFunc(header, func(title string) bool { return strings.TrimLeft(title, "# ") == name })
	}
	need := func(name string) int {
		i := find(name)
		if i < 0 && err == nil {
			err = fmt.Errorf("not HAProxy's statistics: no column %q", name)
		}
		return i
	}
	at := columns{
		need("pxname"), need("svname"), need("status"), need("scur"), need("qcur"),
		find("addr"), find("check_desc"), find("check_code"), find("last_chk"),
	}
	return at, err
}

func (at columns) server(row []string) (_ Server, isServer bool, _ error) {
	if len(row) <= max(at.backend, at.name, at.status, at.sessions, at.queued) {
		return Server{}, false, errors.New("the row is cut short")
	}
	name, status := row[at.name], row[at.status]
	if name == "FRONTEND" || name == "BACKEND" || slices.Contains([]string{"OPEN", "WAITING", "FULL"}, status) {
		return Server{}, false, nil
	}
	server := Server{Backend: row[at.backend], Name: name, State: stateOf(status), Status: status, Check: at.check(row), Address: field(row, at.address)}
	for _, text := range []*string{&server.Backend, &server.Name, &server.Status, &server.Check, &server.Address} {
		*text = strings.Clone(*text) // or it would keep the whole line of 200 columns in memory
	}
	for _, column := range []int{at.sessions, at.queued} {
		n, err := strconv.Atoi(cmp.Or(row[column], "0"))
		if err != nil {
			return Server{}, false, fmt.Errorf("want a count, got %.20q", row[column])
		}
		server.Pending += n
	}
	return server, true, nil
}

// check returns a text such as "Layer7 wrong status: 503 Service Unavailable".
func (at columns) check(row []string) string {
	code := strings.TrimPrefix(field(row, at.checkCode), "0") // a result from before a reload has the code 0
	result, detail := field(row, at.checkResult), strings.TrimSpace(code+" "+field(row, at.checkText))
	if result == "" || detail == "" {
		return result
	}
	return result + ": " + detail
}

func field(row []string, column int) string {
	if column < 0 || column >= len(row) {
		return ""
	}
	return row[column]
}

// stateOf reads a status such as UP, UP 1/3, DOWN (agent) or MAINT (via b/s).
func stateOf(status string) State {
	switch {
	case status == "UP", status == "no check":
		return Up
	case strings.HasPrefix(status, "UP"):
		return Unconfirmed
	case strings.HasPrefix(status, "MAINT"):
		return Maint
	case strings.HasPrefix(status, "DOWN"):
		return Down
	}
	return Sticky
}
