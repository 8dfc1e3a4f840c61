package vulcand

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
)

// A brokenPair is a host whose Secret cannot be used.
type brokenPair struct {
	ingress      *networkingv1.Ingress
	host, secret string
}

func (t *translation) addTLS(ingress *networkingv1.Ingress) {
	for _, entry := range ingress.Spec.TLS {
		if entry.SecretName == "" {
			continue // vulcand's default certificate
		}
		secret := ingress.Namespace + "/" + entry.SecretName
		pair, err := t.usablePair(secret)
		if err != nil {
			t.problem(ingress, "the certificate "+entry.SecretName, err)
		}
		for _, host := range hostsOf(ingress, entry) {
			if err == nil {
				t.addHost(ingress, host, secret, t.sealKey.seal(pair))
			} else if last, ok := t.lastGood(host); ok && last.Secret == secret {
				t.addHost(ingress, host, secret, last.Settings.KeyPair)
			} else {
				t.broken = append(t.broken, brokenPair{ingress, host, secret})
			}
		}
	}
}

func (t *translation) addHost(ingress *networkingv1.Ingress, host, secret string, sealedPair []byte) {
	if first, taken := t.hosts[host]; !taken {
		t.hosts[host] = claim[string]{nameOf(ingress), secret}
		t.keys.addHost(host, secret, sealedPair)
	} else if first.wanted != secret {
		t.problem(ingress, "the certificate for "+host, fmt.Errorf("ingress %s had it first", first.by))
	}
}

// keepFormerCertificates covers the hosts that are still without one, because their
// Ingress has moved to a Secret that is not usable yet. A certificate never passes
// to another namespace. The first release did not note where it came from.
func (t *translation) keepFormerCertificates() {
	for _, b := range t.broken {
		last, ok := t.lastGood(b.host)
		if _, taken := t.hosts[b.host]; ok && !taken && (last.Secret == "" || strings.HasPrefix(last.Secret, b.ingress.Namespace+"/")) {
			t.addHost(b.ingress, b.host, cmp.Or(last.Secret, b.secret), last.Settings.KeyPair)
		}
	}
}

// lastGood returns the certificate that etcd holds for a host, unless it is sealed
// with another key: vulcand would not start with that.
func (t *translation) lastGood(name string) (host hostValue, ok bool) {
	err := json.Unmarshal([]byte(t.stored[hostKey(name)]), &host)
	return host, err == nil && host.ManagedBy == owner && t.sealKey != nil && t.sealKey.opens(host.Settings.KeyPair)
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
