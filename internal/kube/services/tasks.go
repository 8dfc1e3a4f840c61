package services

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// translate returns the app for a Service, or nil if it cannot be served.
func (o Options) translate(s *service, all []*slice, nodes []node) (*app, []error) {
	if s.externalName {
		return nil, []error{errors.New("an ExternalName has no pods to send requests to: give it a selector, or remove the label " + exposeLabel)}
	}
	d, problems := s.define()
	if d == nil {
		return nil, problems
	}
	family := o.familyOf(s, all)
	targets := podsIn(all, family)
	problems = append(problems, s.missingPods(d, all, targets)...)
	if o.NodePorts {
		targets = s.nodesFor(targets, nodes, family)
		problems = append(problems, s.missingNodePorts(d)...)
	}
	tasks := make([]task, len(targets))
	for i, t := range targets {
		tasks[i] = t.task(s, d)
	}
	slices.SortFunc(tasks, func(a, b task) int { return cmp.Compare(a.ID, b.ID) })
	return o.newApp(s, d, tasks), problems
}

// familyOf chooses one family, or each pod of a dual-stack Service would count twice.
func (o Options) familyOf(s *service, all []*slice) corev1.IPFamily {
	for _, family := range slices.Concat([]corev1.IPFamily{o.Family}, s.families, []corev1.IPFamily{corev1.IPv4Protocol, corev1.IPv6Protocol}) {
		if slices.ContainsFunc(all, func(sl *slice) bool { return sl.family == family }) {
			return family
		}
	}
	return corev1.IPv4Protocol
}

// A target is an endpoint with its number for each port, by name.
type target struct {
	endpoint
	ports map[string]int32
}

// podsIn joins the slices of one family. While a pod moves between two, the newer is
// right, except that a pod which is terminating never stops being so.
func podsIn(all []*slice, family corev1.IPFamily) []target {
	byAge := func(a, b *slice) int { return cmp.Or(a.created.Compare(b.created), cmp.Compare(a.name, b.name)) }
	pods := map[endpoint]target{}
	for _, sl := range slices.SortedFunc(slices.Values(all), byAge) {
		if sl.family != family {
			continue
		}
		for _, e := range sl.endpoints {
			identity, pod := endpoint{name: e.name, uid: e.uid, addr: e.addr}, target{e, sl.ports}
			if older, twice := pods[identity]; twice {
				pod.ports = maps.Clone(older.ports)
				maps.Copy(pod.ports, sl.ports)
				if older.state == killing {
					pod.state = killing
				}
			}
			pods[identity] = pod
		}
	}
	return slices.Collect(maps.Values(pods))
}

// nodesFor returns the nodes whose ports lead to some of the pods. A node is as ready as the best of those.
func (s *service) nodesFor(pods []target, nodes []node, family corev1.IPFamily) (targets []target) {
	order := []state{"", killing, starting, running}
	byReadiness := func(a, b state) int { return slices.Index(order, a) - slices.Index(order, b) }
	reach := func(node string) string {
		if s.local {
			return node
		}
		return "" // every node leads to every pod
	}
	best := map[string]state{}
	for _, pod := range pods {
		best[reach(pod.node)] = slices.MaxFunc([]state{best[reach(pod.node)], pod.state}, byReadiness)
	}
	for _, n := range nodes {
		if ofPods, addr := best[reach(n.name)], n.address(family); ofPods != "" && addr.IsValid() {
			worse := slices.MinFunc([]state{ofPods, n.state}, byReadiness)
			targets = append(targets, target{endpoint{name: n.name, uid: n.uid, addr: addr, state: worse}, s.nodePorts})
		}
	}
	return targets
}

// idDashes keeps one id from being the start of another up to a dot, which the balancer reads as the same task.
var idDashes = strings.NewReplacer(".", "-", ":", "-")

// task gives a pod an id that is the same on every balancer. A later pod of that name or address gets another.
func (t target) task(s *service, d *definition) task {
	sum := sha256.Sum256([]byte(t.uid + " " + t.addr.String()))
	id := fmt.Sprintf("%s_%s.%s.%x", s.reference.Namespace, s.reference.Name, idDashes.Replace(cmp.Or(t.name, t.addr.String())), sum[:4])
	ports := make([]int32, len(d.ports))
	for i, name := range d.ports {
		ports[i] = t.ports[name]
	}
	return task{ID: id, State: t.state, Host: t.addr, Ports: ports}
}

// missingPods finds the mistakes that keep pods from being found. That a Service has none just now is for the balancer to report.
func (s *service) missingPods(d *definition, all []*slice, pods []target) (problems []error) {
	if !s.hasSelector && !slices.ContainsFunc(all, func(sl *slice) bool { return sl.family != "FQDN" }) {
		return []error{errors.New("it has no selector: give it an EndpointSlice of IP addresses, with the label " + exposeLabel)}
	}
	for _, name := range d.ports {
		if len(pods) > 0 && !slices.ContainsFunc(pods, func(t target) bool { return t.ports[name] != 0 }) {
			problems = append(problems, fmt.Errorf("none of its pods has the port %s: make its targetPort a number, or the name of a container's port", slot(name)))
		}
	}
	return problems
}

func (s *service) missingNodePorts(d *definition) (problems []error) {
	for _, name := range d.ports {
		if s.nodePorts[name] == 0 {
			problems = append(problems, fmt.Errorf("the port %s has no node port, which --node-ports needs: set the Service's type to NodePort", slot(name)))
		}
	}
	return problems
}
