package labels

import (
	"fmt"
	"slices"

	"github.com/marathonlb/marathon-lb/internal/problem"
)

// Options are the balancer's settings that affect how labels are read.
type Options struct {
	// Groups are the balancer's groups; * matches every app.
	Groups []string
	// Strict exposes only the ports whose ENABLED label is true.
	Strict bool
	// BindAddr is the address of service ports that have no BIND_ADDR label.
	BindAddr string
	// NoTemplates excludes apps that have template labels.
	NoTemplates bool
	// TrustedClusters are the other clusters whose apps may, like those of the main one, have
	// template labels and labels that name files or addresses.
	TrustedClusters []string
	// TCPVHosts lets a service in tcp mode keep its vhosts, since a shared frontend is in that mode too.
	TCPVHosts bool
}

func (o Options) inGroups(label string) bool {
	return slices.Contains(o.Groups, "*") ||
		slices.ContainsFunc(list(label), func(group string) bool { return slices.Contains(o.Groups, group) })
}

// Concerns reports whether an app's labels name any of our groups. For any other app,
// only a missing or misspelt group is reported.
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

// SameGuards reports whether two sets of labels agree on who can reach the
// app and where: its groups, authentication, networks, addresses and ports.
func SameGuards(a, b map[string]string) bool {
	covers := func(a, b map[string]string) bool {
		for key, value := range a {
			if other, ok := b[key]; controlsAccess(key) && (!ok || other != value) {
				return false
			}
		}
		return true
	}
	return covers(a, b) && covers(b, a)
}

func controlsAccess(key string) bool {
	_, name, _ := splitKey(key)
	l, _ := lookup(name)
	return l.guard || key == Group
}
