package services

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/marathonlb/marathon-lb/labels"
)

// web returns a Service with these ports. Each annotation is KEY=VALUE, and ~ stands for HAPROXY_.
func web(ports, annotations string) *service {
	o := &corev1.Service{Spec: corev1.ServiceSpec{Selector: map[string]string{"app": "web"}}}
	o.Namespace, o.Name, o.Annotations = "shop", "web", map[string]string{}
	o.CreationTimestamp.Time = time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	for name := range strings.SplitSeq(ports, ",") {
		o.Spec.Ports = append(o.Spec.Ports, corev1.ServicePort{Name: name, Protocol: corev1.ProtocolTCP})
	}
	o.Spec.Ports = append(o.Spec.Ports, corev1.ServicePort{Name: "dns", Protocol: corev1.ProtocolUDP})
	for pair := range strings.FieldsSeq(strings.ReplaceAll(annotations, "~", prefix)) {
		key, value, _ := strings.Cut(pair, "=")
		o.Annotations[key] = value
	}
	return serviceOf(o)
}

func TestAnnotationsBecomeLabels(t *testing.T) {
	const closed = "not served"
	for name, c := range map[string]struct{ ports, annotations, want, problem string }{
		"by name":           {"metrics,web", "~GROUP=g ~web_VHOST=a other=x haproxy.org/check=x", `["web"] ~0_VHOST=a ~GROUP=g`, ""},
		"in order of name":  {"web,admin", "~web_VHOST=a ~admin_PORT=1", `["admin" "web"] ~0_PORT=1 ~1_VHOST=a`, ""},
		"the only port":     {"", "~0_VHOST=a", `[""] ~0_VHOST=a`, ""},
		"both forms":        {"web", "~0_VHOST=a ~web_PATH=/b", `["web"] ~0_PATH=/b ~0_VHOST=a`, ""},
		"a number as name":  {"80,0", "~80_VHOST=a", `["80"] ~0_VHOST=a`, ""},
		"a port called app": {"app", "~app_VHOST=a ~APP_ID=/x", `["app"] ~0_VHOST=a ~APP_ID=/x`, ""},
		"a checked port":    {"web,alive", "~web_" + checkPort + "=alive", `["web" "alive"] ~0_` + checkPort + "=1", ""},

		"an unknown checked port": {"web,b", "~web_VHOST=a ~web_" + checkPort + "=1", `["web"] ~0_VHOST=a`, "set it to the name of a port"},
		"two values":              {"web", "~0_VHOST=b ~web_VHOST=a", `["web"] ~0_VHOST=a`, "~web_VHOST has another value"},
		"an unknown port":         {"web,b", "~wbe_VHOST=a", "[]", `no TCP port named "wbe"; write ~b_VHOST or ~web_VHOST`},
		"a UDP port":              {"web", "~dns_PORT=53", "[]", `no TCP port named "dns"`},
		"upper case":              {"web", "~WEB_VHOST=a", "[]", "write ~web_VHOST"},
		"lower case":              {"web", "haproxy_web_vhost=a", "[]", "upper case"},
		"no port":                 {"", "~VHOST=a", "[]", "write ~0_VHOST"},
		"only the prefix":         {"web", "~=a", "[]", "names no port"},
		"an index among several":  {"web,b", "~0_VHOST=a", "[]", "several ports"},
		"no route":                {"web", "~GROUP=g", "[] ~GROUP=g", "nothing leads to it: write ~web_VHOST"},
		"a removed port":          {"web", "~web_VHOST=a ~old_VHOST=b ~old_AUTH=x", `["web"] ~0_VHOST=a`, "~old_AUTH is ignored"},

		"a guard of an unknown port": {"web", "~web_VHOST=a ~wbe_AUTH=x", closed, "write ~web_AUTH"},
		"a guard of an index":        {"web,b", "~web_PORT=1 ~0_VHOST=a ~0_AUTH=x", closed, "several ports"},
		"a guard of no port":         {"web", "~web_VHOST=a ~AUTH=x", closed, "write ~web_AUTH"},
	} {
		t.Run(name, func(t *testing.T) {
			d, problems := web(c.ports, c.annotations).define()
			got := closed
			if d != nil {
				got = fmt.Sprintf("%q", d.ports)
				for _, key := range slices.Sorted(maps.Keys(d.labels)) {
					got += " " + strings.Replace(key, prefix, "~", 1) + "=" + d.labels[key]
				}
			}
			if got != c.want {
				t.Errorf("got %s, want %s", got, c.want)
			}
			wantProblem(t, problems, strings.ReplaceAll(c.problem, "~", prefix))
		})
	}
}

func wantProblem(t *testing.T, problems []error, want string) {
	t.Helper()
	if err := errors.Join(problems...); (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
		t.Errorf("got the problems %v, want %q", err, want)
	}
}

func TestSettingInALabelIsAProblem(t *testing.T) {
	s := web("web", "~web_VHOST=a")
	s.labels = map[string]string{"HAPROXY_web_STICKY": "true"}
	_, problems := s.define()
	wantProblem(t, problems, "make it an annotation")
}

// kube-sync does not link the table of labels, so this keeps the two in step.
func TestEveryLabelIsKnownForWhatItIs(t *testing.T) {
	for _, info := range labels.All() {
		name, perPort := strings.CutPrefix(info.Name, prefix+"{n}_")
		if isAppWide(info.Name) == perPort {
			t.Errorf("isAppWide is wrong about %s", info.Name)
		}
		guards := !labels.SameGuards(map[string]string{prefix + "0_" + name: "x"}, nil)
		if guards && name != "PORT" && !slices.Contains(restrictions, name) { // without PORT, fewer clients get in
			t.Errorf("%s is not among the restrictions", name)
		}
	}
}

func pod(name string, n int, s state) endpoint {
	return endpoint{name: name, uid: "uid-" + name, addr: netip.AddrFrom4([4]byte{192, 0, 2, byte(n)}), state: s}
}

func sliceWith(age int64, ports map[string]int32, pods ...endpoint) *slice {
	return &slice{created: time.Unix(-age, 0), family: corev1.IPv4Protocol, ports: ports, endpoints: pods}
}

func TestSlicesBecomeTasks(t *testing.T) {
	type ports = map[string]int32
	both := ports{"admin": 1, "web": 2}
	for name, c := range map[string]struct {
		slices        []*slice
		want, problem string
	}{
		"no pods": {[]*slice{sliceWith(0, nil)}, "", ""},
		"a pod lacks a port": {[]*slice{sliceWith(0, both, pod("a", 1, running)), sliceWith(0, ports{"web": 3}, pod("b", 2, starting))},
			"a RUNNING [1 2], b STARTING [0 3]", ""},
		"all lack a port": {[]*slice{sliceWith(0, ports{"web": 2}, pod("a", 1, running))}, "a RUNNING [0 2]", "none of its pods has the port admin"},
		"a pod moves": {[]*slice{sliceWith(0, ports{"web": 3}, pod("a", 1, running)), sliceWith(9, both, pod("a", 1, starting))},
			"a RUNNING [1 3]", ""},
		"a terminating pod moves": {[]*slice{sliceWith(0, both, pod("a", 1, running)), sliceWith(9, both, pod("a", 1, killing))},
			"a KILLING [1 2]", ""},
		"an address is used again": {[]*slice{sliceWith(0, both, pod("a", 1, killing), pod("b", 1, running))}, "a KILLING [1 2], b RUNNING [1 2]", ""},
		"a pod without a name":     {[]*slice{sliceWith(0, both, pod("", 1, running))}, "192-0-2-1 RUNNING [1 2]", ""},
		"names and no addresses":   {[]*slice{{family: "FQDN", ports: both, endpoints: []endpoint{pod("a", 1, running)}}}, "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			a, problems := Options{}.translate(web("web,admin", "~web_VHOST=a ~admin_VHOST=b"), c.slices, nil)
			var tasks []string
			for _, task := range a.Tasks {
				tasks = append(tasks, fmt.Sprintf("%s %s %v", strings.Split(task.ID, ".")[1], task.State[len("TASK_"):], task.Ports))
			}
			if got := strings.Join(tasks, ", "); got != c.want || a.Instances < 1 {
				t.Errorf("got %q and %d instances, want %q", got, a.Instances, c.want)
			}
			wantProblem(t, problems, c.problem)
		})
	}
}

func TestConditionsGiveTheState(t *testing.T) {
	yes, no := new(true), new(false)
	for want, all := range map[state][]discoveryv1.EndpointConditions{
		running:  {{}, {Ready: yes}, {Ready: yes, Serving: yes, Terminating: no}},
		starting: {{Ready: no}, {Ready: yes, Serving: no}},
		killing:  {{Ready: no, Serving: yes, Terminating: yes}, {Ready: yes, Serving: yes, Terminating: yes}},
	} {
		for i, conditions := range all {
			if got := stateOf(conditions); got != want {
				t.Errorf("case %d of %s: got %s", i, want, got)
			}
		}
	}
}

func TestExternalNameIsNotServed(t *testing.T) {
	s := web("web", "~web_VHOST=a")
	s.externalName = true
	a, problems := Options{}.translate(s, nil, nil)
	if wantProblem(t, problems, "ExternalName"); a != nil {
		t.Error("it is served")
	}
}

func TestNodeThatIsBeingRemovedDrains(t *testing.T) {
	o := &corev1.Node{Status: corev1.NodeStatus{
		Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		Addresses:  []corev1.NodeAddress{{Type: corev1.NodeExternalIP, Address: "192.0.2.8"}, {Type: corev1.NodeInternalIP, Address: "192.0.2.9"}},
	}}
	o.Spec.Taints = []corev1.Taint{{Key: autoscalerTaint}}
	targets := web("web", "").nodesFor([]target{{endpoint: pod("a", 1, running)}}, []node{nodeOf(o)}, corev1.IPv4Protocol)
	if len(targets) != 1 || targets[0].state != killing || targets[0].addr.String() != "192.0.2.9" {
		t.Errorf("got %v", targets)
	}
}

func TestVersionAndTaskIDsChangeOnlyWithWhatTheyName(t *testing.T) {
	build := func(ports, annotations string, pods ...endpoint) *app {
		a, _ := Options{}.translate(web(ports, annotations), []*slice{sliceWith(0, map[string]int32{"web": 1}, pods...)}, nil)
		return a
	}
	first := build("web", "~web_VHOST=a", pod("a", 1, running))
	same := build("more,web", "~web_VHOST=a other=x", pod("b", 2, running), pod("a", 1, starting))
	if !same.Version.Equal(first.Version) || same.Tasks[0].ID != first.Tasks[0].ID {
		t.Errorf("got %v, then %v", first, same)
	}
	namesake := pod("a", 1, running)
	namesake.uid = "another"
	edited := build("web", "~web_VHOST=b", namesake)
	if edited.Version.Equal(first.Version) || edited.Tasks[0].ID == first.Tasks[0].ID {
		t.Errorf("got %v, then %v", first, edited)
	}
}

func TestAppWaitsBrieflyForTheOtherHalfOfARename(t *testing.T) {
	r := renames{}
	for second, step := range []struct {
		ports, listed string
		want          time.Duration
	}{
		{"", "", 0},
		{"web,admin", "", renameWait},
		{"web,admin", "", renameWait - time.Second},
		{"web,admin", "web", 0}, // no pod has the other port
		{"web", "http", renameWait},
		{"web", "http", renameWait - time.Second},
		{"web", "http", renameWait - 2*time.Second},
		{"web", "http", 0},
		{"web", "http", 0},
	} {
		listed := []*slice{sliceWith(0, map[string]int32{step.listed: 1})}
		if got := r.wait("shop/web", web(step.ports, ""), listed, time.Unix(int64(second), 0)); got != step.want {
			t.Errorf("after %d s: got %s, want %s", second, got, step.want)
		}
	}
}
