package vulcand

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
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
	stored.addHost("old.test", "n/s", []byte("x"))
	frontend, backendID := root+"frontends/"+id(r.expression()), id("http://s.n:80")
	stored[frontend+"/middlewares/limit"] = "{}"
	stored[root+"backends/"+backendID+"/servers/extra"] = "{}"
	stored[root+"frontends/theirs/frontend"] = `{"BackendId":"` + backendID + `"}`
	stored[root+"hosts/a.test/host"] = `{"Name":"a.test"}`
	wanted.addHost("a.test", "n/s", []byte("x"))

	changes, foreign := plan(stored, wanted)
	if want := fmt.Sprintf("[%s/frontend /vulcand/hosts/old.test/host]", frontend); fmt.Sprint(changes) != want {
		t.Errorf("got the changes %v, want to delete %s", changes, want)
	}
	if len(foreign) != 1 || !strings.Contains(foreign[0].Error(), "hosts/a.test/host") {
		t.Errorf("got the problems %v", foreign)
	}
}

func TestDefaultClassAndNoClassGoTogether(t *testing.T) {
	for _, c := range []struct {
		asked []string
		class class
		want  []string
	}{
		{nil, class{"nginx", false, false}, []string{""}},
		{nil, class{"nginx", true, false}, []string{""}},
		{nil, class{"v", true, true}, []string{"", "v"}},
		{[]string{"v"}, class{"v", false, true}, []string{"v"}},
		{[]string{"v"}, class{"v", true, false}, []string{"", "v"}},
		{[]string{"w"}, class{"v", true, true}, []string{"w"}},
	} {
		got := slices.Compact(slices.Sorted(slices.Values(servedClasses(c.asked, []class{c.class}))))
		if !slices.Equal(got, c.want) {
			t.Errorf("%q with %v: got %q, want %q", c.asked, c.class, got, c.want)
		}
	}
}

func TestLastGoodCertificateStaysInItsNamespaceAndWithItsSealKey(t *testing.T) {
	key := &sealKey{1}
	tr := translator{sealKey: key, keyPair: func(string) (keyPair, bool) { return keyPair{}, false }}
	ingress := &networkingv1.Ingress{Spec: networkingv1.IngressSpec{TLS: []networkingv1.IngressTLS{{Hosts: []string{"a.test"}, SecretName: "s"}}}}
	ingress.Namespace = "n"
	for _, c := range []struct {
		from string
		key  *sealKey
		kept bool
	}{{"n/s", key, true}, {"n/former", key, true}, {"", key, true}, {"other/s", key, false}, {"n/s", &sealKey{2}, false}} {
		stored := keys{}
		stored.addHost("a.test", c.from, c.key.seal(keyPair{}))
		if got, problems := tr.translate([]*networkingv1.Ingress{ingress}, stored); len(got) == 1 != c.kept || len(problems) != 1 {
			t.Errorf("from %q: got %v and the problems %v", c.from, got, problems)
		}
	}
}

func TestCertificateTooLargeForEtcdIsLeftOut(t *testing.T) {
	secret := &corev1.Secret{Data: map[string][]byte{corev1.TLSCertKey: make([]byte, 900<<10)}}
	if err := keyPairOf(secret).err; err == nil || !strings.Contains(err.Error(), "at most") {
		t.Errorf("got %v", err)
	}
}
