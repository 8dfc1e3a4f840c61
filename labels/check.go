package labels

import (
	"slices"
	"strings"

	"github.com/marathonlb/marathon-lb/marathon"
)

const (
	checkIndexLabel = "BACKEND_HEALTHCHECK_PORT_INDEX"
	checkHostLabel  = "BACKEND_HEALTHCHECK_HOST"
)

func setCheckHost(d *draft, value string) error {
	if strings.HasPrefix(value, "*") || !hostName.MatchString(strings.ToLower(value)) {
		return badValue(value, "a host name such as shop.example.test")
	}
	d.CheckHost = value
	return nil
}

// chooseCheck gives the service the health check of its port, or else borrows that of
// the port which its label names.
func (d *draft) chooseCheck() (borrowed bool) {
	d.Check = checkOf(d.app, d.Index)
	if borrowed = d.Check == nil && d.checkIndex >= 0; borrowed {
		d.Check = checkOf(d.app, d.checkIndex)
	}
	if d.Check != nil && d.checkIndex < 0 && isInsideContainer(d.app, d.Check) {
		d.checkIndex = mappingOf(d.app, d.Check.Port)
	}
	return borrowed
}

// checkOf returns the first check for a port that HAProxy can run too, or nil.
func checkOf(app *marathon.App, index int) *marathon.HealthCheck {
	for _, check := range app.HealthChecks {
		if check.Port == 0 && check.PortIndex != index || isInsideContainer(app, &check) && mappingOf(app, check.Port) < 0 {
			continue
		}
		if check.Path != "" && !strings.HasPrefix(check.Path, "/") { // Marathon adds it too
			check.Path = "/" + check.Path
		}
		return &check
	}
	return nil
}

// isInsideContainer reports whether a check's fixed port lies behind a bridge. Mesos
// runs its checks inside the container, and Marathon runs its own from outside.
func isInsideContainer(app *marathon.App, check *marathon.HealthCheck) bool {
	return check.Port != 0 && strings.HasPrefix(check.Protocol, "MESOS_") && !app.IPPerTask &&
		slices.ContainsFunc(app.Ports, func(p marathon.Port) bool { return p.Container != 0 })
}

func mappingOf(app *marathon.App, containerPort int) int {
	return slices.IndexFunc(app.Ports, func(p marathon.Port) bool { return p.Container == containerPort && !p.UDP })
}

func asksHTTP(check *marathon.HealthCheck) bool {
	return check != nil && strings.Contains(check.Protocol, "HTTP")
}

// sharedCheckPort returns the port on which every task is checked, or 0 if each has its own.
func (d *draft) sharedCheckPort() int {
	switch {
	case !d.app.IPPerTask:
		return 0
	case d.checkIndex >= 0:
		return d.app.Ports[d.checkIndex].Container
	}
	return d.app.Ports[d.Index].Container
}
