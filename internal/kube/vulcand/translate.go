package vulcand

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	networkingv1 "k8s.io/api/networking/v1"
)

const classAnnotation = "kubernetes.io/ingress.class"

// These limits keep each value within one batch. A value that etcd refused
// would block all other changes.
const (
	maxPath    = 8 << 10
	maxKeyPair = 256 << 10
)

// A backend is one port of one Service.
type backend struct {
	namespace, service string
	port               int32
}

// A translator turns Ingresses into vulcand's keys. It does no I/O.
type translator struct {
	class string
	// ports and keyPair look up a Service and a TLS Secret by namespace/name.
	ports   func(key string) (map[string]int32, bool)
	keyPair func(key string) (keyPair, bool)
	sealKey *sealKey // nil: no TLS
}

// A translation is the result so far.
type translation struct {
	translator
	keys     keys
	routes   map[route]claim[backend]
	hosts    map[string]claim[string]
	problems []error
}

// A claim is what the first Ingress to name a route or host wanted for it.
type claim[T any] struct {
	by     string
	wanted T
}

// translate returns the keys that the Ingresses need, and the parts of them that
// it had to leave out. Where two want the same, the older wins.
func (tr translator) translate(ingresses []*networkingv1.Ingress) (keys, []error) {
	ingresses = slices.DeleteFunc(slices.Clone(ingresses), func(i *networkingv1.Ingress) bool { return classOf(i) != tr.class })
	slices.SortFunc(ingresses, func(a, b *networkingv1.Ingress) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(nameOf(a), nameOf(b)))
	})
	t := &translation{translator: tr, keys: keys{}, routes: map[route]claim[backend]{}, hosts: map[string]claim[string]{}}
	for _, ingress := range ingresses {
		t.addRules(ingress)
		t.addTLS(ingress)
	}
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

func classOf(ingress *networkingv1.Ingress) string {
	if ingress.Spec.IngressClassName != nil {
		return *ingress.Spec.IngressClassName
	}
	return ingress.Annotations[classAnnotation]
}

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
	b, err := t.resolve(ingress.Namespace, target)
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

func (t *translation) resolve(namespace string, target networkingv1.IngressBackend) (backend, error) {
	if target.Service == nil {
		return backend{}, errors.New("vulcand cannot serve a resource backend: name a service")
	}
	b := backend{namespace, target.Service.Name, target.Service.Port.Number}
	name := target.Service.Port.Name
	if name == "" {
		return b, nil
	}
	ports, ok := t.ports(namespace + "/" + b.service)
	if !ok {
		return b, fmt.Errorf("there is no service %s to look up the port %q in", b.service, name)
	}
	if b.port, ok = ports[name]; !ok {
		return b, fmt.Errorf("service %s has no port named %q", b.service, name)
	}
	return b, nil
}

func (t *translation) addTLS(ingress *networkingv1.Ingress) {
	for _, entry := range ingress.Spec.TLS {
		secret := ingress.Namespace + "/" + entry.SecretName
		if entry.SecretName == "" {
			continue // vulcand's default certificate
		}
		pair, err := t.usablePair(secret)
		if err != nil {
			t.problem(ingress, "the certificate "+entry.SecretName, err)
			continue
		}
		for _, host := range hostsOf(ingress, entry) {
			if first, taken := t.hosts[host]; !taken {
				t.hosts[host] = claim[string]{nameOf(ingress), secret}
				t.keys.addHost(host, t.sealKey.seal(pair))
			} else if first.wanted != secret {
				t.problem(ingress, "the certificate for "+host, fmt.Errorf("ingress %s had it first", first.by))
			}
		}
	}
}

func (t *translation) usablePair(secret string) (keyPair, error) {
	if t.sealKey == nil {
		return keyPair{}, errors.New("vulcand takes only sealed certificates: pass --seal-key-file")
	}
	pair, ok := t.keyPair(secret)
	if !ok {
		return pair, errors.New("there is no such secret of type kubernetes.io/tls")
	}
	return pair, pair.err
}

func hostsOf(ingress *networkingv1.Ingress, entry networkingv1.IngressTLS) []string {
	if len(entry.Hosts) > 0 {
		return entry.Hosts
	}
	var hosts []string
	for _, rule := range ingress.Spec.Rules {
		if rule.Host != "" {
			hosts = append(hosts, rule.Host)
		}
	}
	return hosts
}
