package live

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/proxy/socket"
)

const (
	// commandTimeout bounds a command that is sent under the lock.
	commandTimeout = 10 * time.Second
	// readTimeout bounds reading the state of all servers.
	readTimeout = 20 * time.Second
)

// A badReply is an answer that we did not want, from a socket that still works.
type badReply string

func (r badReply) Error() string { return string(r) }

func isBadReply(err error) bool {
	_, ok := errors.AsType[badReply](err)
	return ok
}

// errBusy is HAProxy's refusal to delete a server that has requests in flight.
const errBusy = badReply("it still has connections")

// A client speaks to the admin socket, and connects only once it has to.
type client struct {
	path    string
	session *socket.Session
}

func (c *client) close() {
	if c.session != nil {
		_ = c.session.Close()
	}
}

func (c *client) run(ctx context.Context, command string) (string, error) {
	return c.runWithPayload(ctx, command, "")
}

func (c *client) runWithPayload(ctx context.Context, command, payload string) (reply string, err error) {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	if c.session == nil {
		if c.session, err = socket.Open(ctx, c.path); err != nil {
			return "", err
		}
	}
	if reply, err = c.session.RunWithPayload(ctx, command, payload); err != nil {
		c.close()
		c.session = nil
	}
	return reply, err
}

// do sends a command about a server, and expects a reply that ends as given.
func (c *client) do(ctx context.Context, verb string, k key, arguments, success string) error {
	reply, err := c.run(ctx, strings.TrimSpace(verb+" "+k.String()+" "+arguments))
	switch {
	case err != nil:
		return err
	case reply == success, success != "" && strings.HasSuffix(reply, success): // warnings come first
		return nil
	case strings.Contains(reply, "still has connections"):
		return errBusy
	}
	return unexpected(verb+" "+k.server, reply)
}

func (c *client) add(ctx context.Context, k key, line conf.Server) error {
	arguments := line.Address + " " + line.Options
	if line.ID != "" {
		arguments += " id " + line.ID
	}
	return c.do(ctx, "add server", k, arguments, "New server registered.")
}

func (c *client) enableCheck(ctx context.Context, k key) error {
	return c.do(ctx, "enable health", k, "", "")
}

func (c *client) setMode(ctx context.Context, k key, m mode) error {
	return c.do(ctx, "set server", k, "state "+m.String(), "")
}

func (c *client) delete(ctx context.Context, k key) error {
	return c.do(ctx, "del server", k, "", "Server deleted.")
}

func (c *client) info(ctx context.Context) (socket.Info, error) {
	reply, err := c.run(ctx, "show info")
	return socket.Info(reply), err
}

// usage is a server's present sessions, and its totals. In tcp mode HAProxy counts no answers.
type usage struct{ sessions, attempts, answers int }

// usage takes ids, since HAProxy would look the backend's name up among the frontends first.
func (c *client) usage(ctx context.Context, backendID, id string) (usage, error) {
	reply, err := c.run(ctx, "show stat "+backendID+" 4 "+id+" typed")
	if err == nil && !strings.Contains(reply, ".scur.") {
		err = unexpected("show stat", reply)
	}
	counter := func(name string) int { // from a line such as S.3.1.7.stot.1:MCP:u64:0
		_, rest, _ := strings.Cut(reply, "."+name+".")
		line, _, _ := strings.Cut(rest, "\n")
		n, _ := strconv.Atoi(line[strings.LastIndexByte(line, ':')+1:])
		return n
	}
	return usage{counter("scur"), counter("stot"), counter("req_tot")}, err
}

// servers returns the real servers of a backend by name.
func (c *client) servers(ctx context.Context, backend string) (map[string]row, error) {
	reply, err := c.run(ctx, "show servers state "+backend)
	if err != nil {
		return nil, err
	}
	rows := map[string]row{}
	return rows, readRows(strings.NewReader(reply+"\n\n"), func(r row) { rows[r.server] = r })
}

// unexpected makes one short line of a reply.
func unexpected(command, reply string) error {
	return badReply(fmt.Sprintf("HAProxy answered %s with %.160q", command, strings.Join(strings.Fields(reply), " ")))
}
