package labels

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"github.com/marathonlb/marathon-lb/internal/appid"
	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/marathon"
)

// This file has what differs for an app of another cluster than the main one.

// trusts reports whether an app's labels may reach beyond its own routes.
func (o Options) trusts(appID string) bool {
	return appid.IsMain(appID) || slices.Contains(o.TrustedClusters, appid.Cluster(appID))
}

func (d *draft) needsTrust(what string) error {
	return fmt.Errorf("%s from another cluster only with --cluster-trust-labels %s; remove the label, or ask the balancer's operator",
		what, appid.Cluster(d.AppID))
}

// setPath keeps HAProxy's flags from an untrusted app, since -f reads a file.
func setPath(d *draft, value string) error {
	if err := words(func(d *draft) *[]string { return &d.Path })(d, value); err != nil {
		return err
	}
	if _, _, plain := conf.PathPrefixes(d.Path); !plain && d.untrusted {
		return d.needsTrust("a flag other than -i is taken")
	}
	return nil
}

// plainPortName admits no name that a port number or an index could give too.
var plainPortName = regexp.MustCompile(`^[a-z][a-z0-9-]{0,62}$`)

// portName returns what stands for a port without a number in its backend's name.
func portName(def *marathon.App, index int) string {
	nameOf := func(p marathon.Port) string { return p.Name + p.Endpoint } // only one is set
	name := nameOf(def.Ports[index])
	if plainPortName.MatchString(name) && slices.IndexFunc(def.Ports, func(p marathon.Port) bool { return nameOf(p) == name }) == index {
		return name
	}
	return "index." + strconv.Itoa(index)
}

// isServedWithoutPort reports whether a shared frontend, or a template, can lead to a service that has no port.
func (d *draft) isServedWithoutPort() bool {
	return d.Port == 0 && !appid.IsMain(d.AppID) && !d.app.Ports[d.Index].UDP && (d.Mode == HTTP || d.namesVHost || len(d.Templates) > 0)
}
