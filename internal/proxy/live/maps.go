package live

import (
	"context"
	"iter"
	"path/filepath"
	"slices"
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
		if ids := idsOf(op.Map, loaded); err == nil && len(ids) > 0 {
			err = c.setEntry(ctx, ids[0]+" "+op.Key+" "+escapeValue(op.Value))
		}
	}
	return err
}

// idsOf finds a file in lines such as "3 (/etc/haproxy/a.map) pattern loaded from file …", and returns "#3".
func idsOf(name, loaded string) (ids []string) {
	for line := range strings.Lines(loaded) {
		id, rest, _ := strings.Cut(line, " (")
		if path, _, _ := strings.Cut(rest, ") pattern loaded"); filepath.Base(path) == name {
			ids = append(ids, "#"+id)
		}
	}
	return ids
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

// swapMaps replaces the entries of each map that HAProxy has loaded.
func (c *client) swapMaps(ctx context.Context, swaps []plan.MapSwap) error {
	maps, err := c.run(ctx, "show map")
	if err != nil {
		return err
	}
	acls, err := c.run(ctx, "show acl")
	for _, swap := range swaps {
		ids := idsOf(swap.Name, maps)
		// An ACL that shares the map's entries has the map's id. Any other has a copy, which a swap would miss.
		hasCopy := slices.ContainsFunc(idsOf(swap.Name, acls), func(id string) bool { return !slices.Contains(ids, id) })
		switch {
		case err != nil:
		case len(ids) > 1, hasCopy:
			err = badReply("a template reads " + swap.Name + " as an ACL, or under a second path")
		case len(ids) == 1:
			err = c.swapMap(ctx, ids[0], swap.To)
		}
	}
	return err
}

// swapMap fills a new version of a map, and then puts it in force. HAProxy drops a
// version that was left unfinished once a later one is committed.
func (c *client) swapMap(ctx context.Context, id, entries string) error {
	reply, err := c.run(ctx, "prepare map "+id)
	if err != nil {
		return err
	}
	version, created := strings.CutPrefix(reply, "New version created: ")
	if !created {
		return unexpected("prepare map", reply)
	}
	target := " map @" + version + " " + id
	for payload := range batches(entries) {
		if err := c.silently(ctx, "add"+target, payload); err != nil {
			return err
		}
	}
	return c.silently(ctx, "commit"+target, "")
}

// silently sends a command that has no reply if it works.
func (c *client) silently(ctx context.Context, command, payload string) error {
	reply, err := c.runWithPayload(ctx, command, payload)
	if err == nil && reply != "" {
		return unexpected(command, reply)
	}
	return err
}

// batchSize is well below what one command may hold, so that the rest of the last line fits too.
const batchSize = 8000

// batches cuts text into pieces of whole lines.
func batches(text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for text != "" {
			_, rest, _ := strings.Cut(text[min(batchSize, len(text)):], "\n")
			if !yield(text[:len(text)-len(rest)]) {
				return
			}
			text = rest
		}
	}
}
