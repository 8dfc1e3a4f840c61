package deploy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/marathonlb/marathon-lb/internal/marathonapi"
	"github.com/marathonlb/marathon-lb/internal/source/state"
	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/marathon"
	"github.com/marathonlb/marathon-lb/zdd"
)

const (
	lookupTimeout = 10 * time.Second
	// writeTimeout is long because Marathon answers a write only after all those before it.
	writeTimeout = 2 * time.Minute
)

// lenient accepts odd JSON, so that an unrelated app cannot make the whole
// reply unreadable.
var lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// An app is one colour as Marathon has it.
type app struct {
	labels.App
	// deploying is set while a deployment locks it.
	deploying bool
	raw       jsontext.Value
}

func (a app) id() string               { return a.Definition.ID }
func (a app) instances() int           { return a.Definition.Instances }
func (a app) startedAt() time.Time     { return zdd.StartedAt(a.Definition.Labels) }
func (a app) label(name string) string { return strings.TrimSpace(a.Definition.Labels[name]) }

// count returns the number in a label, or else the fallback.
func (a app) count(label string, fallback int) int {
	if n, err := strconv.Atoi(a.label(label)); err == nil && n >= 0 {
		return n
	}
	return fallback
}

// find returns the current state of an app, or nil. A later deployment with the
// same id counts as a different app.
func find(apps []app, was app) *app {
	for i, a := range apps {
		if a.id() == was.id() && a.startedAt().Equal(was.startedAt()) {
			return &apps[i]
		}
	}
	return nil
}

// A cluster reads and changes the apps of one deployment group.
type cluster struct {
	api    *marathonapi.Client
	group  string
	lookup func(context.Context, string) ([]netip.Addr, error)
	// known resolves the tasks' addresses, and remembers their health across a
	// Marathon election, as a balancer does.
	known *state.Cluster
}

func newCluster(o Options, group string) (*cluster, error) {
	m := o.Marathon
	api, err := marathonapi.New(marathonapi.Options{
		Hosts: m.Hosts, User: m.User, Password: m.Password, DCOSCredential: m.DCOSCredential, CACert: m.CACert, Insecure: m.Insecure,
	})
	known := state.New(state.Options{IgnoreReadiness: true, MayServe: func(map[string]string) bool { return true }})
	return &cluster{api: api, group: group, lookup: o.LookupHost, known: known}, err
}

// colours returns the group's apps, oldest deployment first.
func (c *cluster) colours(ctx context.Context) ([]app, error) {
	stamp := c.known.NewStamp()
	entries, err := c.list(ctx)
	if err != nil {
		return nil, failf(statusRead, "fetch apps from %w", err)
	}
	var listed []marathon.App
	byID := map[string]app{}
	for _, raw := range entries {
		parsed, err := marathon.ParseDefinitions(slices.Concat([]byte(`{"app":`), raw, []byte("}")))
		if err != nil || zdd.GroupID(parsed[0].Labels) != c.group {
			continue
		}
		var locks struct {
			Deployments []jsontext.Value `json:"deployments"`
		}
		if err := json.Unmarshal(raw, &locks, lenient); err != nil || parsed[0].Malformed != "" {
			return nil, failf(statusRead, "Marathon's %s cannot be read: %s", parsed[0].ID, whyUnreadable(parsed[0]))
		}
		listed, byID[parsed[0].ID] = append(listed, parsed[0]), app{deploying: len(locks.Deployments) > 0, raw: raw}
	}
	c.known.SetList(state.Apps, stamp, listed, time.Now())
	c.resolveAgents(ctx)

	var apps []app
	for _, known := range c.known.Apps() {
		a := byID[known.Definition.ID]
		a.App = *known
		apps = append(apps, a)
	}
	slices.Reverse(apps) // if two have the same start time, the balancers treat the first as new
	slices.SortStableFunc(apps, func(a, b app) int { return a.startedAt().Compare(b.startedAt()) })
	return apps, nil
}

func whyUnreadable(a marathon.App) string {
	if a.Malformed == "" {
		return "deployments: want a list"
	}
	return a.Malformed
}

func (c *cluster) list(ctx context.Context) (entries []jsontext.Value, err error) {
	err = c.api.Do(ctx, marathonapi.Request{
		Path: "/v2/apps?embed=apps.tasks&label=" + labels.DeploymentGroup,
		Decode: func(r io.Reader) error {
			var reply struct {
				Apps []jsontext.Value `json:"apps"`
			}
			if err := json.UnmarshalRead(r, &reply, lenient); err != nil {
				return err
			}
			if entries = reply.Apps; entries == nil {
				return errors.New(`"apps" is missing`)
			}
			return nil
		},
	})
	return entries, err
}

// resolveAgents looks up the agents' names. If a lookup fails, that agent's
// tasks have no address, and the progress log says so.
func (c *cluster) resolveAgents(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	c.known.ResolveAll(func(host string) []netip.Addr {
		addrs, _ := c.lookup(ctx, host)
		return addrs
	})
}

func (c *cluster) create(ctx context.Context, a app) error {
	return c.write(ctx, statusCreate, "create "+a.id(), marathonapi.Request{Method: http.MethodPost, Path: "/v2/apps", Body: a.raw})
}

func (c *cluster) scale(ctx context.Context, id string, instances int) error {
	return c.write(ctx, statusScale, "scale "+id, marathonapi.Request{
		Method: http.MethodPut, Path: appPath(id), Body: encode(object{"instances": number(instances)}),
	})
}

func (c *cluster) killAndScale(ctx context.Context, id string, taskIDs []string) error {
	return c.write(ctx, statusScale, "scale down "+id, marathonapi.Request{
		Method: http.MethodPost, Path: "/v2/tasks/delete?scale=true", Body: encode(object{"ids": encode(taskIDs)}),
	})
}

// delete always sends the force parameter, since for this call Marathon
// defaults to true.
func (c *cluster) delete(ctx context.Context, id string, cancelDeployment bool) error {
	err := c.write(ctx, statusDelete, "delete "+id, marathonapi.Request{
		Method: http.MethodDelete, Path: appPath(id) + "?force=" + strconv.FormatBool(cancelDeployment),
	})
	if status, ok := errors.AsType[*marathonapi.StatusError](err); ok && status.Code == http.StatusNotFound && status.Message != "" {
		return nil
	}
	return err
}

func (c *cluster) write(ctx context.Context, status int, action string, request marathonapi.Request) error {
	if err := c.api.Do(marathonapi.WithTimeouts(ctx, marathonapi.Timeouts{Reply: writeTimeout}), request); err != nil {
		return failure{status, fmt.Errorf("%s at %w", action, err)}
	}
	return nil
}

func appPath(id string) string { return (&url.URL{Path: "/v2/apps" + id}).EscapedPath() }

// isTemporary reports whether an error may go away with time, as a lock, an
// election or a lost reply does.
func isTemporary(err error) bool {
	status, ok := errors.AsType[*marathonapi.StatusError](err)
	return !ok || errors.Is(err, marathonapi.ErrUnconfirmed) || status.Code >= http.StatusInternalServerError ||
		status.Code == http.StatusTooManyRequests || status.Code == http.StatusConflict && !isTaken(err) || isCrowded(status)
}

// isCrowded tells the 403 for too many running deployments from a refusal. Only its text differs.
func isCrowded(status *marathonapi.StatusError) bool {
	return status.Code == http.StatusForbidden && strings.Contains(status.Message, "running deployments")
}

// mayBeQueued reports whether a failed write may yet be carried out. A 503 without a message
// comes from in front of the queue: there is no leader, or there are too many requests.
func mayBeQueued(err error) bool {
	status, ok := errors.AsType[*marathonapi.StatusError](err)
	return errors.Is(err, marathonapi.ErrUnconfirmed) && (!ok || status.Code != http.StatusServiceUnavailable || status.Message != "")
}

// isTaken reports whether a create was refused because the id exists.
func isTaken(err error) bool {
	status, ok := errors.AsType[*marathonapi.StatusError](err)
	return ok && status.Code == http.StatusConflict && len(status.Deployments) == 0 && statusOf(err) == statusCreate
}
