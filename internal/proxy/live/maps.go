package live

import (
	"context"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/proxy/plan"
)

var escapeValue = strings.NewReplacer(`\`, `\\`, ";", `\;`).Replace

// setEntries carries out the operations on maps. It passes over a map that HAProxy
// has not loaded: nothing looks into that before the next reload.
func (c *client) setEntries(ctx context.Context, ops []plan.MapOp) error {
	if len(ops) == 0 {
		return nil
	}
	loaded, err := c.run(ctx, "show map")
	for _, op := range ops {
		if id := mapID(loaded, op.Map); err == nil && id != "" {
			err = c.setEntry(ctx, "#"+id+" "+op.Key+" "+escapeValue(op.Value))
		}
	}
	return err
}

// mapID finds a map in lines such as "3 (/etc/haproxy/a.map) pattern loaded from file …".
func mapID(loaded, name string) string {
	for line := range strings.Lines(loaded) {
		if id, rest, _ := strings.Cut(line, " ("); strings.Contains(rest, name+") ") {
			return id
		}
	}
	return ""
}

// setEntry can be repeated. A second `add map` would make a second entry, which never matches.
func (c *client) setEntry(ctx context.Context, arguments string) error {
	reply, err := c.run(ctx, "set map "+arguments)
	if strings.Contains(reply, "not found") {
		reply, err = c.run(ctx, "add map "+arguments)
	}
	if err == nil && reply != "" {
		return unexpected("set map", reply)
	}
	return err
}
