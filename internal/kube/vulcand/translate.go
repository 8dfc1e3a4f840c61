package vulcand

import (
	"cmp"
	"fmt"
	"slices"

	networkingv1 "k8s.io/api/networking/v1"
)

// These limits keep each value within one batch. A value that etcd refused
// would block all other changes.
const (
	maxPath    = 8 << 10
	maxKeyPair = 256 << 10
)

// A translator turns Ingresses into vulcand's keys. It does no I/O.
type translator struct {
	// ports and keyPair look up a Service and a TLS Secret by namespace/name.
	ports    func(key string) ([]servicePort, bool)
	keyPair  func(key string) (keyPair, bool)
	podPorts func(namespace string) ([]podPorts, error)
	sealKey  *sealKey // nil: no TLS
}

// A translation is the result so far.
type translation struct {
	translator
	stored   keys
	keys     keys
	routes   map[route]claim[backend]
	hosts    map[string]claim[string]
	broken   []brokenPair
	problems []error
}

// A claim is what the first Ingress to name a route or host wanted for it.
type claim[T any] struct {
	by     string
	wanted T
}

// translate returns the keys that the Ingresses need, and the parts of them that
// it had to leave out. Where two want the same, the older wins.
func (tr translator) translate(ingresses []*networkingv1.Ingress, stored keys) (keys, []error) {
	ingresses = slices.Clone(ingresses)
	slices.SortFunc(ingresses, func(a, b *networkingv1.Ingress) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(nameOf(a), nameOf(b)))
	})
	t := &translation{translator: tr, stored: stored, keys: keys{}, routes: map[route]claim[backend]{}, hosts: map[string]claim[string]{}}
	for _, ingress := range ingresses {
		t.addRules(ingress)
		t.addTLS(ingress)
	}
	t.keepFormerCertificates()
	// The default backend of an Ingress with rules serves all other hosts too,
	// but only if no Ingress without rules does.
	for _, ingress := range ingresses {
		everything := route{fallback: true}
		if _, taken := t.routes[everything]; !taken && ingress.Spec.DefaultBackend != nil {
			t.addRoute(ingress, everything, *ingress.Spec.DefaultBackend)
		}
	}
	return t.keys, t.problems
}

func nameOf(ingress *networkingv1.Ingress) string { return ingress.Namespace + "/" + ingress.Name }

func (t *translation) problem(ingress *networkingv1.Ingress, part string, err error) {
	t.problems = append(t.problems, fmt.Errorf("ingress %s: left out %s: %w", nameOf(ingress), part, err))
}

func (t *translation) addRules(ingress *networkingv1.Ingress) {
	fallback := ingress.Spec.DefaultBackend
	if fallback != nil && len(ingress.Spec.Rules) == 0 {
		t.addRoute(ingress, route{fallback: true}, *fallback)
	}
	for _, rule := range ingress.Spec.Rules {
		if fallback != nil && rule.Host != "" {
			t.addRoute(ingress, route{host: rule.Host, fallback: true}, *fallback)
		}
		if rule.HTTP == nil {
			continue
		}
		for _, path := range rule.HTTP.Paths {
			r := prefixRoute(rule.Host, path.Path)
			if path.PathType != nil && *path.PathType == networkingv1.PathTypeExact {
				r = route{host: rule.Host, path: path.Path, exact: true}
			}
			t.addRoute(ingress, r, path.Backend)
		}
	}
}

func (t *translation) addRoute(ingress *networkingv1.Ingress, r route, target networkingv1.IngressBackend) {
	b, err := t.resolve(ingress, target)
	first, taken := t.routes[r]
	switch {
	case len(r.path) > maxPath:
		t.problem(ingress, fmt.Sprintf("the path that starts with %.40q", r.path), fmt.Errorf("want at most %d bytes", maxPath))
	case err != nil:
		t.problem(ingress, r.String(), err)
	case !taken:
		t.routes[r] = claim[backend]{nameOf(ingress), b}
		t.keys.addRoute(r, b)
	case first.wanted != b:
		t.problem(ingress, r.String(), fmt.Errorf("ingress %s had it first", first.by))
	}
}
