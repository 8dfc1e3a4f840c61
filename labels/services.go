package labels

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/marathon"
	"github.com/marathonlb/marathon-lb/templates"
)

// Options are the balancer's settings that bear on labels.
type Options struct {
	// Groups are the balancer's groups; * matches every app.
	Groups []string
	// Strict exposes only the ports that say ENABLED.
	Strict bool
	// BindAddr is the address of service ports that name none.
	BindAddr string
	// NoTemplates refuses apps that supply HAProxy text.
	NoTemplates bool
}

func (o Options) inGroups(label string) bool {
	return slices.Contains(o.Groups, "*") ||
		slices.ContainsFunc(list(label), func(group string) bool { return slices.Contains(o.Groups, group) })
}

// Concerns reports whether an app's labels name any of our groups. The mistakes
// of other apps are none of our business.
func (o Options) Concerns(labels map[string]string) bool {
	if o.inGroups(labels[Group]) {
		return true
	}
	for key, value := range labels {
		if _, name, ok := splitKey(key); ok && name == "GROUP" && o.inGroups(value) {
			return true
		}
	}
	return false
}

// Hidden says why a port of an app is not exposed, and is empty if it is.
func (o Options) Hidden(labels map[string]string, index int) string {
	key := portLabel(index, "GROUP")
	if _, ok := labels[key]; !ok {
		key = Group
	}
	if !o.inGroups(labels[key]) {
		return fmt.Sprintf("%s is %s, which names none of this balancer's groups", key, problem.Quote(labels[key]))
	}
	key = portLabel(index, "ENABLED")
	value, ok := labels[key]
	if enabled, _ := readBool(value); !enabled && (ok || o.Strict) {
		return key + " is not true"
	}
	return ""
}

// safeID holds for every id that Marathon accepts; a deployment group can be any text.
var safeID = regexp.MustCompile(`^/[A-Za-z0-9_.:-][A-Za-z0-9_./:-]*$`)

// Services returns the services that an app exposes, by port, those without a
// task included. If any problem is an error, it returns none.
func Services(app App, o Options) ([]MarathonService, []problem.Problem) {
	def := app.Definition
	switch {
	case !o.Concerns(def.Labels):
		return nil, nil
	case def.Malformed != "":
		return nil, []problem.Problem{problem.Fail(def.ID, "", "the definition cannot be read: "+def.Malformed)}
	case !safeID.MatchString(def.ID):
		return nil, []problem.Problem{problem.Fail(def.ID, idLabel(def),
			problem.Quote(def.ID)+" cannot name a backend; use only letters, digits and - _ . /")}
	}
	problems := lint(def)
	var drafts []*draft
	for index := range def.Ports {
		if o.Hidden(def.Labels, index) != "" {
			continue
		}
		d := newDraft(def, index, o)
		problems = append(problems, d.problems...)
		if d.Port != 0 {
			drafts = append(drafts, d)
		}
	}
	if problem.Fatal(problems) {
		return nil, problems
	}
	services, twins := finish(drafts, app.Tasks)
	return services, append(problems, twins...)
}

func idLabel(def *marathon.App) string {
	if def.Labels[DeploymentGroup] != "" {
		return DeploymentGroup
	}
	return ""
}

// finish orders the services, gives them their servers, and keeps one per port.
func finish(drafts []*draft, tasks []Task) (services []MarathonService, problems []problem.Problem) {
	rank := func(d *draft) int {
		if d.app.Ports[d.Index].UDP { // yields to a TCP port of the same number
			return 2*d.Port + 1
		}
		return 2 * d.Port
	}
	slices.SortStableFunc(drafts, func(a, b *draft) int { return rank(a) - rank(b) })
	for _, d := range drafts {
		if last := len(services) - 1; last < 0 || services[last].Port != d.Port {
			d.Servers = servers(tasks, d.Index, d.checkIndex)
			services = append(services, d.MarathonService)
		} else if !d.app.Ports[d.Index].UDP {
			problems = append(problems, problem.Warn(d.AppID, d.Label("PORT"), fmt.Sprintf(
				"port index %d has service port %d already, so this one is not exposed; give it another", services[last].Index, d.Port)))
		}
	}
	return services, problems
}

// A draft is a service while its labels are being read.
type draft struct {
	MarathonService
	app        *marathon.App
	checkIndex int
	namesVHost bool
	problems   []problem.Problem

	// About the label being read:
	key, raw    string
	switchedOff bool
}

func (d *draft) warn(message string) {
	d.problems = append(d.problems, problem.Warn(d.AppID, d.key, message))
}

func (d *draft) fail(err error) {
	d.problems = append(d.problems, problem.Fail(d.AppID, d.key, err.Error()))
}

func newDraft(app *marathon.App, index int, o Options) *draft {
	d := &draft{app: app, checkIndex: -1, MarathonService: MarathonService{
		AppID: app.ID, ConfiguredAt: app.ConfiguredAt, Index: index, BindAddr: o.BindAddr,
	}}
	switch port := app.Ports[index]; {
	case app.Pod && port.UDP:
		return d
	case isPort(port.Service):
		d.Port = port.Service
	case app.IPPerTask && !app.Pod: // it was assigned none
		return d
	}
	d.readTemplates(o)
	var inUse []label
	for _, l := range portLabels {
		if d.read(l) {
			inUse = append(inUse, l)
		}
	}
	d.settle()
	d.warnOfIdle(inUse)
	return d
}

func (d *draft) readTemplates(o Options) {
	for key, value := range d.app.Labels {
		index, name, ok := splitKey(key)
		if !ok || index != d.Index {
			continue
		}
		if info, _ := templates.Lookup(name); !info.PerApp {
			continue
		}
		if d.key = key; o.NoTemplates {
			d.fail(errTemplatesOff)
		} else if len(value) > maxLabel {
			d.fail(tooLong(value))
		}
		if d.Templates == nil {
			d.Templates = map[string]string{}
		}
		d.Templates[name] = value
	}
}

var errTemplatesOff = errors.New("this balancer runs with --no-label-templates; remove the label, or ask its operator")

func tooLong(value string) error {
	return fmt.Errorf("holds %d bytes; the limit is %d", len(value), maxLabel)
}

// read applies one label, and reports whether it asks for anything.
func (d *draft) read(l label) bool {
	key := d.Label(l.Name)
	raw, ok := d.app.Labels[key]
	value := trim(raw)
	if !ok || l.set == nil || value == "" && !l.emptyCounts {
		return false
	}
	d.key, d.raw, d.switchedOff = key, raw, false
	err := checkPlain(value)
	if len(raw) > maxLabel {
		err = tooLong(raw)
	}
	if err == nil {
		err = l.set(d, value)
	}
	if err != nil {
		d.fail(err)
	}
	return err == nil && !d.switchedOff
}

// settle fills in what follows from the labels together.
func (d *draft) settle() {
	if len(d.Balance) == 0 {
		d.Balance = []string{"roundrobin"}
	}
	if len(d.Path) > 0 && d.Weight == 0 {
		d.Weight = 1
	}
	d.Check = checkOf(d.app, d.Index)
	if d.Mode == "" {
		if d.Mode = TCP; d.namesVHost || d.Check != nil && d.Check.Protocol == "HTTP" {
			d.Mode = HTTP
		}
	}
	if d.Check == nil && d.checkIndex >= 0 {
		if d.Check = checkOf(d.app, d.checkIndex); d.Check != nil && strings.Contains(d.Check.Protocol, "HTTP") {
			d.Mode = HTTP
		}
	}
	if d.Mode == TCP && len(d.VHosts) > 0 {
		d.key, d.VHosts = d.Label("VHOST"), nil
		d.warn("a service in tcp mode cannot have a vhost, so only its port is served; set MODE to http, or remove the vhost")
	}
}

func checkOf(app *marathon.App, index int) *marathon.HealthCheck {
	for i, check := range app.HealthChecks {
		if check.Port != 0 || check.PortIndex == index {
			return &app.HealthChecks[i]
		}
	}
	return nil
}

// warnOfIdle reports the labels that parse but have no effect.
func (d *draft) warnOfIdle(inUse []label) {
	if d.key = d.Label("PORT"); d.Port == 0 && !problem.Fatal(d.problems) {
		if d.app.Pod && (len(inUse) > 0 || d.Index == 0) {
			d.warn("a pod has no service ports, so this endpoint is not exposed; give it one with this label")
		}
		return
	}
	for _, l := range inUse {
		switch d.key = d.Label(l.Name); {
		case l.needs == needsHTTP && d.Mode != HTTP:
			d.warn("does nothing in tcp mode; set " + d.Label("MODE") + " to http")
		case l.needs == needsVHost && len(d.VHosts) == 0:
			d.warn("does nothing without a vhost; set " + d.Label("VHOST"))
		}
	}
}

// SameGuards reports whether two sets of labels agree on who can reach the
// app and where: its groups, authentication, networks, addresses and ports.
func SameGuards(a, b map[string]string) bool {
	covers := func(a, b map[string]string) bool {
		for key, value := range a {
			if other, ok := b[key]; isGuard(key) && (!ok || other != value) {
				return false
			}
		}
		return true
	}
	return covers(a, b) && covers(b, a)
}

func isGuard(key string) bool {
	_, name, _ := splitKey(key)
	l, _ := lookup(name)
	return l.guard || key == Group
}
