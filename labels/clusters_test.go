package labels

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/marathon"
)

func TestLabelsThatReachBeyondAnAppNeedTrustInItsCluster(t *testing.T) {
	risky := map[string]string{"BACKEND_HEAD": "backend {backend}\n", "FRONTEND_HEAD": "", "PATH": "-i -f /etc/paths", "BIND_ADDR": "::1", "BIND_OPTIONS": "ssl crt /k.pem"}
	for _, l := range portLabels { // so that a new label for a file cannot be forgotten
		if strings.HasPrefix(l.Example, "/etc/") || strings.HasSuffix(l.Name, "_FILE") {
			risky[l.Name] = l.Example
		}
	}
	o := Options{Groups: []string{"*"}, TrustedClusters: []string{"west"}}
	for name, value := range risky {
		for id, want := range map[string]bool{"/shop": false, "west:/shop": false, "east:/shop": true} {
			def := &marathon.App{ID: id, Ports: []marathon.Port{{Service: 10000}}, Labels: map[string]string{"HAPROXY_0_VHOST": "shop.test", "HAPROXY_0_" + name: value}}
			services, problems := Services(App{Definition: def}, o)
			refused := slices.ContainsFunc(problems, func(p Problem) bool {
				return p.Severity == problem.Error && p.Label == "HAPROXY_0_"+name && strings.Contains(p.Message, "--cluster-trust-labels east")
			})
			if refused != want || refused && len(services) > 0 {
				t.Errorf("%s of %s: %d services, and %v", name, id, len(services), problems)
			}
		}
	}
}

func TestServicesOfAnotherClusterNeedNoPort(t *testing.T) {
	ports := []marathon.Port{{Name: "web"}, {Name: "web"}, {}, {Name: "8080"}, {Name: "a_b"}, {Name: "dns", UDP: true}, {Name: "db"}, {Name: "metrics"}}
	all := map[string]string{"HAPROXY_6_PORT": "8080"}
	for index := range 6 {
		all[portLabel(index, "VHOST")] = fmt.Sprint("h", index, ".test")
	}
	want := []string{"east:a_b_web", "east:a_b_index.1", "east:a_b_index.2", "east:a_b_index.3", "east:a_b_index.4", "east:a_b_8080"}
	for _, def := range []marathon.App{{}, {IPPerTask: true}, {Pod: true}} {
		def.ID, def.Ports, def.Labels = "east:/a/b", ports, all
		services, problems := Services(App{Definition: &def}, Options{Groups: []string{"*"}})
		var got []string
		for _, s := range services {
			got = append(got, s.Backend())
		}
		if !slices.Equal(got, want) || len(problems) > 0 {
			t.Errorf("pod %t, IP per task %t: backends %q, problems %v", def.Pod, def.IPPerTask, got, problems)
		}
	}
}
