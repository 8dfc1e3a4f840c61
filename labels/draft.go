package labels

import (
	"errors"
	"fmt"

	"github.com/marathonlb/marathon-lb/internal/appid"
	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/marathon"
	"github.com/marathonlb/marathon-lb/templates"
)

// A draft is a service while its labels are being read.
type draft struct {
	MarathonService
	app        *marathon.App
	checkIndex int // of the port that is checked, or negative if the check itself says which
	namesVHost bool
	untrusted  bool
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

func newDraft(app *marathon.App, index int, templateKeys []string, o Options) *draft {
	d := &draft{app: app, checkIndex: -1, untrusted: !o.trusts(app.ID), MarathonService: MarathonService{
		AppID: app.ID, ConfiguredAt: app.ConfiguredAt, Index: index, BindAddr: o.BindAddr,
	}}
	switch port := app.Ports[index]; {
	case app.Pod && port.UDP:
		return d
	case isPort(port.Service):
		d.Port = port.Service
	case app.IPPerTask && !app.Pod && appid.IsMain(app.ID): // the balancer has assigned it no service port
		return d
	}
	d.readTemplates(templateKeys, o)
	var inUse []label
	for _, l := range portLabels {
		if d.read(l) {
			inUse = append(inUse, l)
		}
	}
	d.applyDefaults(o)
	if d.isServedWithoutPort() {
		d.PortName = portName(app, index)
	}
	d.warnOfIneffective(inUse)
	return d
}

// templateKeysOf returns the names of an app's template labels, by port index.
func templateKeysOf(app *marathon.App) map[int][]string {
	keys := map[int][]string{}
	for key := range app.Labels {
		if index, name, ok := splitKey(key); ok {
			if info, _ := templates.Lookup(name); info.PerApp {
				keys[index] = append(keys[index], key)
			}
		}
	}
	return keys
}

func (d *draft) readTemplates(keys []string, o Options) {
	for _, key := range keys {
		_, name, _ := splitKey(key)
		value := d.app.Labels[key]
		d.key = key
		switch {
		case o.NoTemplates:
			d.fail(errTemplatesOff)
		case d.untrusted:
			d.fail(d.needsTrust("a template label is taken"))
		case len(value) > maxLabel:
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
	return fmt.Errorf("is %d bytes long; the limit is %d", len(value), maxLabel)
}

// read applies one label. It reports whether the label is in use: present,
// valid and not set to false.
func (d *draft) read(l label) bool {
	key := d.Label(l.Name)
	raw, ok := d.app.Labels[key]
	value := trim(raw)
	if !ok || l.set == nil || value == "" && !l.emptyCounts {
		return false
	}
	d.key, d.raw, d.switchedOff = key, raw, false
	err := d.checkPlain(value)
	if len(raw) > maxLabel {
		err = tooLong(raw)
	}
	if l.needsTrust && d.untrusted {
		err = d.needsTrust("this label is taken")
	}
	if err == nil {
		err = l.set(d, value)
	}
	if err != nil {
		d.fail(err)
	}
	return err == nil && !d.switchedOff
}

// readOnly applies just the named labels.
func (d *draft) readOnly(names ...string) {
	for _, name := range names {
		l, _ := lookup(name)
		d.read(l)
	}
}

// applyDefaults sets the defaults, and the values that depend on several
// labels.
func (d *draft) applyDefaults(o Options) {
	if len(d.Balance) == 0 {
		d.Balance = []string{"roundrobin"}
	}
	if len(d.Path) > 0 && d.Weight == 0 {
		d.Weight = 1
	}
	d.PortFromLabel = d.Port != d.app.Ports[d.Index].Service && trim(d.app.Labels[DeploymentGroup]) == ""
	d.applyPassthrough()
	borrowed := d.chooseCheck()
	if d.Mode == "" {
		d.Mode = TCP
		if d.namesVHost || d.Transport.Proto != "" || d.Check != nil && (d.Check.Protocol == "HTTP" || borrowed && asksHTTP(d.Check)) {
			d.Mode = HTTP
		}
	}
	d.limitTransport()
	d.limitTimeouts()
	d.checkHandshake()
	if d.CheckHost != "" && d.Mode == HTTP && !asksHTTP(d.Check) {
		d.key = d.Label(checkHostLabel)
		d.warn("does nothing without an HTTP or HTTPS health check; give the port one, or remove the label")
	}
	if d.Mode == TCP && len(d.VHosts) > 0 && !d.Passthrough {
		d.limitTCPVHosts(o)
	}
}

// limitTCPVHosts drops the vhosts of a service in tcp mode, unless a frontend can route them.
func (d *draft) limitTCPVHosts(o Options) {
	d.key = d.Label("VHOST")
	switch {
	case !o.TCPVHosts:
		d.warn("a service in tcp mode cannot have a vhost, so only its port is served; set MODE to http or SSL_PASSTHROUGH to true, or remove the vhost")
	case d.Auth != nil || len(d.Path) > 0:
		d.warn("AUTH and PATH cannot work in tcp mode, so only the service's port is served; set MODE to http, or remove them")
	default:
		return
	}
	d.VHosts = nil
}
