package orders

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/labels"
)

// The route that takes an Order as JSON, and the header that holds the token. Authorization
// is left free for a password on the stats port.
const (
	Route       = "/_mlb/orders"
	TokenHeader = "X-Marathon-Lb-Token"
)

// A Verb is the kind of an order.
type Verb string

// The verbs.
const (
	VerbFreeze  Verb = "freeze"
	VerbThaw    Verb = "thaw"
	VerbDrain   Verb = "drain"
	VerbUndrain Verb = "undrain"
	VerbShift   Verb = "shift"
)

// An Order is one request of an operator.
type Order struct {
	Verb Verb `json:"verb"`
	// ForSeconds limits a freeze, unless it is 0.
	ForSeconds float64 `json:"forSeconds,omitzero"`
	// Cluster limits a freeze or a thaw to one cluster, unless it is empty.
	Cluster string   `json:"cluster,omitzero"`
	Tasks   []string `json:"tasks,omitempty"`
	Agents  []string `json:"agents,omitempty"`
	// Force allows a drain that leaves an app with no task in service.
	Force bool `json:"force,omitzero"`
	// A shift gives an App a Percent, or with Reset that of its label.
	App     string   `json:"app,omitempty"`
	Percent *float64 `json:"percent,omitzero"`
	Reset   bool     `json:"reset,omitzero"`
}

// A Reply says what an order has done.
type Reply struct {
	Message string `json:"message"`
	// Servers are those of a drain's tasks.
	Servers []Server `json:"servers"`
	// Shifted is the app of a shift, and Splits are its routes as HAProxy has to have them before the reply is sent.
	Shifted string            `json:"-"`
	Splits  []conf.SplitRoute `json:"-"`
}

// A Server is named as in HAProxy's statistics.
type Server struct {
	Backend string `json:"backend"`
	Name    string `json:"name"`
}

// A Refusal says why a valid order is not carried out.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// Names reports whether the order names a task, or its agent.
func (o Order) Names(task labels.Task) bool {
	return slices.Contains(o.Tasks, task.ID) || runsOn(task, o.Agents)
}

// Validate returns an error for an order that is incomplete, or has parts of another verb's.
func (o Order) Validate() error {
	const longest = 10 * 365 * 24 * time.Hour
	targets := slices.Concat(o.Tasks, o.Agents)
	switch drains := o.Verb == VerbDrain || o.Verb == VerbUndrain; {
	case o.Verb == VerbShift:
		return o.validateShift()
	case !drains && o.Verb != VerbFreeze && o.Verb != VerbThaw:
		return fmt.Errorf("%s is no order; want freeze, thaw, drain, undrain or shift", problem.Quote(string(o.Verb)))
	case o.App != "" || o.Percent != nil || o.Reset:
		return errors.New("--app, --percent and --reset go only with shift")
	case drains && len(targets) == 0:
		return fmt.Errorf("%s needs --task ID or --agent HOST", o.Verb)
	case !drains && len(targets) > 0:
		return fmt.Errorf("%s applies to all apps; drop --task and --agent", o.Verb)
	case o.Cluster != "" && o.Verb != VerbFreeze && o.Verb != VerbThaw:
		return errors.New("--cluster-name goes only with freeze and thaw")
	case o.ForSeconds != 0 && o.Verb != VerbFreeze:
		return errors.New("--for goes only with freeze")
	case o.ForSeconds < 0 || o.ForSeconds > longest.Seconds():
		return errors.New("--for: want a time such as 2h")
	case o.Force && o.Verb != VerbDrain:
		return errors.New("--force goes only with drain")
	}
	for _, target := range targets {
		if target == "" || strings.ContainsFunc(target, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }) {
			return fmt.Errorf("%s: want the id of one task, or the name or address of one agent", problem.Quote(target))
		}
	}
	return nil
}

func (o Order) validateShift() error {
	switch {
	case len(o.Tasks)+len(o.Agents) > 0 || o.ForSeconds != 0 || o.Force || o.Cluster != "":
		return errors.New("shift takes only --app, and --percent or --reset")
	case o.App == "" || o.Reset == (o.Percent != nil):
		return errors.New("shift needs --app ID, and either --percent N or --reset")
	case o.Reset:
		return nil
	}
	_, err := labels.ParsePercent(fmt.Sprint(*o.Percent))
	return err
}

// WithShift returns the orders with an app's share set, or with nil left to its label.
func (o *Orders) WithShift(app string, percent *float64) *Orders {
	return o.edited(func(next *Orders) {
		if delete(next.Shifts, app); percent != nil {
			next.Shifts[app] = *percent
		}
	})
}

// WithFreeze returns the orders with a freeze of these apps. One that stands keeps its apps, and gets the new end.
func (o *Orders) WithFreeze(apps []FrozenApp, until time.Time) *Orders {
	if o.Frozen() {
		apps = o.Freeze.Apps
	}
	return o.edited(func(next *Orders) { next.Freeze = &Freeze{until, apps} })
}

// WithoutFreeze returns the orders after a thaw of all clusters.
func (o *Orders) WithoutFreeze() *Orders {
	return o.edited(func(next *Orders) { next.Freeze, next.ClusterFreezes = nil, nil })
}

// WithDrain returns the orders with an order's tasks and agents drained. An agent need
// not have a task yet, but each task must be among the apps'.
func (o *Orders) WithDrain(order Order, apps []*labels.App) (*Orders, error) {
	var err error
	next := o.edited(func(next *Orders) {
		for _, id := range order.Tasks {
			i := slices.IndexFunc(apps, func(app *labels.App) bool {
				return slices.ContainsFunc(app.Tasks, func(t labels.Task) bool { return t.ID == id })
			})
			if i < 0 {
				err = Refusal("there is no task " + problem.Quote(id) + "; the status page lists their ids")
				return
			}
			next.Tasks[id] = apps[i].Definition.ID
		}
		for _, agent := range order.Agents {
			next.Agents = append(next.Agents, strings.ToLower(agent))
		}
	})
	return next, err
}

// WithoutDrain returns the orders with an order's tasks and agents back in service, and how many of them were drained.
func (o *Orders) WithoutDrain(order Order) (next *Orders, drained int) {
	next = o.edited(func(next *Orders) {
		drained = len(next.Tasks) + len(next.Agents)
		for _, id := range order.Tasks {
			delete(next.Tasks, id)
		}
		for _, agent := range order.Agents {
			next.Agents = slices.DeleteFunc(next.Agents, func(known string) bool { return strings.EqualFold(known, agent) })
		}
		drained -= len(next.Tasks) + len(next.Agents)
	})
	return next, drained
}
