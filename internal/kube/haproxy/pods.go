package haproxy

import (
	"context"
	"encoding/json"
	"errors"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/marathonlb/marathon-lb/internal/kube/cluster"
	"github.com/marathonlb/marathon-lb/internal/kube/jinja"
	"github.com/marathonlb/marathon-lb/internal/kube/runner"
)

// A pod is one that may get traffic. Any other is the zero value.
type pod struct {
	name   string
	labels labels.Set
	ips    []netip.Addr
	fields func() jinja.Dict // made on first use: no service selects most pods
}

func podOf(p *corev1.Pod) pod {
	if !isReady(p) {
		return pod{}
	}
	p.APIVersion, p.Kind = "v1", "Pod"
	var ips []netip.Addr
	for _, podIP := range append([]corev1.PodIP{{IP: p.Status.PodIP}}, p.Status.PodIPs...) {
		if ip, err := netip.ParseAddr(podIP.IP); err == nil {
			ips = append(ips, ip)
		}
	}
	return pod{p.Name, p.Labels, slices.Compact(ips), sync.OnceValue(func() jinja.Dict {
		text, _ := json.Marshal(p) // a pod is a JSON object
		fields, _ := jinja.Decode(text)
		return fields
	})}
}

func isReady(p *corev1.Pod) bool {
	status := &p.Status
	if status.PodIP == "" || p.DeletionTimestamp != nil || status.Phase == corev1.PodSucceeded || status.Phase == corev1.PodFailed ||
		slices.ContainsFunc(status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return !c.Ready }) {
		return false
	}
	// The condition also knows of readiness gates, and of a node that was lost.
	for _, condition := range status.Conditions {
		if condition.Type == corev1.PodReady {
			return condition.Status == corev1.ConditionTrue
		}
	}
	return len(status.ContainerStatuses) > 0
}

func (p pod) matches(selector labels.Selector) bool {
	return p.name != "" && selector.Matches(p.labels)
}

// pods watches just the namespaces that services name, so that it needs no
// rights in others.
type pods struct {
	env        *runner.Env
	changed    func()
	namespaces map[string]*namespace
}

type namespace struct {
	cache     *cluster.Cache[pod]
	started   time.Time
	stop      func()
	selectors atomic.Pointer[[]labels.Selector]
}

// follow starts and stops watches to suit the services.
func (p *pods) follow(ctx context.Context, services []service) {
	wanted := map[string][]labels.Selector{}
	for _, s := range services {
		wanted[s.namespace] = append(wanted[s.namespace], s.selector)
	}
	for name, n := range p.namespaces {
		if wanted[name] == nil {
			n.stop()
			delete(p.namespaces, name)
		}
	}
	for name, selectors := range wanted {
		if n := p.namespaces[name]; n != nil {
			n.selectors.Store(&selectors)
		} else {
			p.namespaces[name] = p.watch(ctx, name, selectors)
		}
	}
}

func (p *pods) watch(ctx context.Context, name string, selectors []labels.Selector) *namespace {
	n := &namespace{started: time.Now()}
	n.selectors.Store(&selectors)
	source := cluster.Typed(p.env.Cluster.Core, "pods", &corev1.Pod{}, cluster.Query{Namespace: name})
	n.cache = cluster.NewCache(source, podOf, func(_ string, before, after pod) {
		if selectors := *n.selectors.Load(); slices.ContainsFunc(selectors, before.matches) || slices.ContainsFunc(selectors, after.matches) {
			p.changed()
		}
	})
	n.stop = p.env.Start(ctx, n.cache)
	return n
}

func (p *pods) close() {
	for _, n := range p.namespaces {
		n.stop()
	}
}

// fill gives each service its pods. A namespace that we may not read costs its
// services. Any other that has not been listed is an error, since taking it for
// empty would drop its traffic.
func (p *pods) fill(services []service) (filled []service, problems []error, err error) {
	byNamespace := map[string][]pod{}
	for _, s := range services {
		n := p.namespaces[s.namespace]
		if err := listed(n.cache, n.started); apierrors.IsForbidden(err) {
			problems = append(problems, leftOut(s.name, errors.New("kube-sync may not list and watch the pods in "+s.namespace+": bind its role there")))
			continue
		} else if err != nil {
			return nil, nil, err
		}
		if byNamespace[s.namespace] == nil {
			byNamespace[s.namespace] = n.cache.List(s.namespace)
		}
		s.pods, s.selected = jinja.Dict{}, nil
		for _, pod := range byNamespace[s.namespace] {
			if pod.matches(s.selector) {
				s.pods[pod.name], s.selected = pod.fields(), append(s.selected, pod)
			}
		}
		filled = append(filled, s)
	}
	return filled, problems, nil
}

// gone says, for the address of each pod that the services were filled with, whether
// it should no longer get traffic.
func (p *pods) gone(services []service) map[netip.Addr]bool {
	gone := map[netip.Addr]bool{}
	for _, s := range services {
		n := p.namespaces[s.namespace]
		if n == nil || n.cache.Synced() != nil {
			continue
		}
		for _, then := range s.selected {
			now, _ := n.cache.Get(s.namespace + "/" + then.name)
			for _, ip := range then.ips {
				if isGone, seen := gone[ip]; isGone || !seen { // pods on a node's network share its address
					gone[ip] = !now.matches(s.selector) || !slices.Contains(now.ips, ip)
				}
			}
		}
	}
	return gone
}
