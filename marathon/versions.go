package marathon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/marathonlb/marathon-lb/internal/marathonapi"
)

// Version returns the definition that an app or pod had at an earlier version, such as a
// task's. Marathon keeps only the latest versions, and gives [ErrNotFound] for the rest.
func (c *Client) Version(ctx context.Context, of *App, version time.Time) (App, error) {
	id, ok := escapeID(of.ID)
	if !ok {
		return App{}, fmt.Errorf("fetch a version of %q: not an app id", of.ID)
	}
	name := version.UTC().Format(time.RFC3339Nano)
	path, decode := "/v2/apps/"+id+"/versions/"+name, decodeStoredApp
	if of.Pod {
		path, decode = "/v2/pods/"+id+"::versions/"+name, decodePodSpec
	}
	var def App
	err := c.api.Do(ctx, marathonapi.Request{
		Path:     path,
		Decode:   func(r io.Reader) (err error) { def, err = decodeDefinition(r, decode); return err },
		IsAnswer: anyStatus,
	})
	if status, ok := errors.AsType[*marathonapi.StatusError](err); ok && isAppMissing(status) {
		return App{}, fmt.Errorf("fetch version %s of %q: %w", name, of.ID, ErrNotFound)
	}
	if err != nil {
		return App{}, fmt.Errorf("fetch version %s of %q from %w", name, of.ID, err)
	}
	if def.Malformed != "" {
		return App{}, fmt.Errorf("read version %s of %q: %s", name, of.ID, def.Malformed)
	}
	return def, nil
}

// setAllocation sets the task's IP, and keeps the allocation if the task is outdated. A
// task that has ended is listed without a version.
func (t *Task) setAllocation(held Allocation, ipPerTask bool, configuredAt time.Time) {
	if ipPerTask {
		t.IP = held.IP
	}
	if !t.Version.IsZero() && t.Version.Before(configuredAt) {
		t.Outdated = new(held)
	}
}

// Under returns the task with the IP and Ports that it has under def, the definition of
// its own version. A task that is not outdated has them already.
func (t Task) Under(def *App) Task {
	held := t.Outdated
	if held == nil {
		return t
	}
	t.IP = ""
	if def.IPPerTask {
		t.IP = held.IP
	}
	if def.Pod {
		t.Ports = endpointPorts(def, held)
		return t
	}
	layout := portLayout{ipPerTask: def.IPPerTask, ports: def.Ports}
	if !slices.ContainsFunc(def.Ports, func(p Port) bool { return p.Container != 0 }) {
		layout.defined = def.Ports
	}
	t.Ports = layout.dialPorts(held.HostPorts, false)
	return t
}
