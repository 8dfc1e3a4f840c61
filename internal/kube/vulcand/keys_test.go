package vulcand

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"pgregory.net/rapid"
)

func someKeys(t *rapid.T, label string) keys {
	k := keys{}
	for path, port := range rapid.MapOf(rapid.IntRange(0, 5), rapid.Int32Range(1, 4)).Draw(t, label) {
		k.addRoute(prefixRoute("a.test", fmt.Sprint("/", path)), backend{"n", "s", port})
	}
	return k
}

// checkServable fails if a frontend lacks its backend or that its server.
func checkServable(t *rapid.T, stored keys) {
	for key, value := range stored {
		var frontend frontendValue
		if !anyFrontend.MatchString(key) || json.Unmarshal([]byte(value), &frontend) != nil {
			continue
		}
		for _, part := range []string{"/backend", "/servers/" + owner} {
			if stored[root+"backends/"+frontend.BackendID+part] == "" {
				t.Fatalf("%s lacks its %s", key, part)
			}
		}
	}
}

func TestEachStepOfAPlanLeavesKeysThatVulcandCanStartFrom(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		stored, wanted := someKeys(t, "stored"), someKeys(t, "wanted")
		changes, _ := plan(stored, wanted)
		for _, c := range changes {
			if stored[c.key] == c.value {
				t.Fatalf("%s %s changes nothing", c.action(), c)
			}
			if stored[c.key] = c.value; c.value == "" {
				delete(stored, c.key)
			}
			checkServable(t, stored)
		}
		if !maps.Equal(stored, wanted) {
			t.Fatalf("ended with %v, want %v", stored, wanted)
		}
	})
}

func TestPlanKeepsWhatOthersWroteOrDependOn(t *testing.T) {
	stored, wanted := keys{}, keys{}
	r := prefixRoute("a.test", "/")
	stored.addRoute(r, backend{"n", "s", 80})
	stored.addHost("old.test", []byte("x"))
	frontend, backendID := root+"frontends/"+id(r.expression()), id("http://s.n:80")
	stored[frontend+"/middlewares/limit"] = "{}"
	stored[root+"backends/"+backendID+"/servers/extra"] = "{}"
	stored[root+"frontends/theirs/frontend"] = `{"BackendId":"` + backendID + `"}`
	stored[root+"hosts/a.test/host"] = `{"Name":"a.test"}`
	wanted.addHost("a.test", []byte("x"))

	changes, foreign := plan(stored, wanted)
	if want := fmt.Sprintf("[%s/frontend /vulcand/hosts/old.test/host]", frontend); fmt.Sprint(changes) != want {
		t.Errorf("got the changes %v, want to delete %s", changes, want)
	}
	if len(foreign) != 1 || !strings.Contains(foreign[0].Error(), "hosts/a.test/host") {
		t.Errorf("got the problems %v", foreign)
	}
}

func TestWithoutAClassOnlyIngressesWithoutOneAreServed(t *testing.T) {
	ingress := &networkingv1.Ingress{Spec: networkingv1.IngressSpec{DefaultBackend: &networkingv1.IngressBackend{
		Service: &networkingv1.IngressServiceBackend{Name: "web", Port: networkingv1.ServiceBackendPort{Number: 80}},
	}}}
	for class, want := range map[*string]int{nil: 3, new("nginx"): 0} {
		ingress.Spec.IngressClassName = class
		if got, _ := (translator{}).translate([]*networkingv1.Ingress{ingress}); len(got) != want {
			t.Errorf("got %v, want %d keys", got, want)
		}
	}
}

func TestCertificateTooLargeForEtcdIsLeftOut(t *testing.T) {
	secret := &corev1.Secret{Data: map[string][]byte{corev1.TLSCertKey: make([]byte, 900<<10)}}
	if err := keyPairOf(secret).err; err == nil || !strings.Contains(err.Error(), "at most") {
		t.Errorf("got %v", err)
	}
}
