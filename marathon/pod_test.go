package marathon

import (
	"strings"
	"testing"
)

const shopPod = `{"id":"/pod","spec":{"version":"2024-01-02T00:00:00Z","labels":{"HAPROXY_1_PORT":"80"},"scaling":{"instances":2},
 "networks":[{"mode":"container/bridge"}],"containers":[
  {"endpoints":[{"name":"dns","containerPort":53,"protocol":["udp"]}]},
  {"endpoints":[{"name":"web","containerPort":80,"protocol":["udp","tcp"]},{"name":"new","containerPort":81}],
   "healthCheck":{"http":{"endpoint":"web","path":"/up","scheme":"HTTPS"},"intervalSeconds":5}}]},
 "instances":[{"id":"pod.1","status":"STABLE","agentHostname":"one","specReference":"/v2/pods/pod::versions/2024-01-01T00:00:00Z",
  "networks":[{"addresses":[]},{"addresses":["127.0.0.5","::1"]}],"containers":[
   {"status":"TASK_RUNNING","statusSince":"2024-01-04T00:00:00Z","endpoints":[{"name":"web","allocatedHostPort":31080}]},
   {"status":"TASK_RUNNING","statusSince":"2024-01-03T00:00:00Z","endpoints":[{"name":"dns","allocatedHostPort":31053}]}]}]}`

func mustDecodePod(t *testing.T, status string) App {
	t.Helper()
	pods, err := decodePods(strings.NewReader("[" + status + "]"))
	if err != nil || len(pods) != 1 {
		t.Fatal(pods, err)
	}
	return pods[0]
}

func TestPodBecomesAnApp(t *testing.T) {
	want := App{
		ID: "/pod", Pod: true, Instances: 2, ScaledAt: day(2), ConfiguredAt: day(2),
		Labels: map[string]string{"HAPROXY_1_PORT": "80"},
		Ports:  []Port{{Container: 53, UDP: true, Endpoint: "dns"}, {Container: 80, Endpoint: "web"}, {Container: 81, Endpoint: "new"}},
		HealthChecks: []HealthCheck{{
			Protocol: "MESOS_HTTPS", Path: "/up", PortIndex: 1,
			GracePeriodSeconds: 300, IntervalSeconds: 5, TimeoutSeconds: 20, DelaySeconds: 15, MaxConsecutiveFailures: 3,
		}},
		Tasks: []Task{{
			ID: "pod.1", State: "TASK_RUNNING", Host: "one", Ports: []int{31053, 31080, 0},
			Healthy: Yes, StartedAt: day(4), Version: day(1),
			Outdated: &Allocation{IP: "127.0.0.5", HostPorts: []int{31080, 31053}, Endpoints: []string{"web", "dns"}},
		}},
	}
	wantEqual(t, mustDecodePod(t, shopPod), want)

	want.IPPerTask, want.Tasks[0].IP, want.Tasks[0].Ports = true, "127.0.0.5", []int{53, 80, 81}
	wantEqual(t, mustDecodePod(t, strings.Replace(shopPod, "container/bridge", "container", 1)), want)
}

func TestPodChecksAreRunByMesos(t *testing.T) {
	checks := mustDecodePod(t, `{"id":"/p","spec":{"containers":[{"healthCheck":{"exec":{}}},
		{"endpoints":[{"name":"db"}],"healthCheck":{"tcp":{"endpoint":"db"}}}]}}`).HealthChecks
	wantEqual(t, []string{checks[0].Protocol, checks[1].Protocol}, []string{"COMMAND", "MESOS_TCP"})
	wantEqual(t, []int{checks[0].PortIndex, checks[1].PortIndex}, []int{-1, 0})
}

func TestInstanceStateAndHealthComeFromItsContainers(t *testing.T) {
	const (
		running    = `{"status":"TASK_RUNNING"}`
		finished   = `{"status":"TASK_FINISHED"}`
		unreported = `{"status":"TASK_RUNNING","conditions":[{"name":"healthy","value":"false","reason":"health-unreported-by-mesos"}]}`
		failing    = `{"status":"TASK_RUNNING","conditions":[{"name":"healthy","value":"false","reason":"health-reported-by-mesos"}]}`
	)
	for name, c := range map[string]struct {
		status, containers, state string
		healthy                   Verdict
	}{
		"pending":             {"PENDING", "", "TASK_STAGING", No},
		"partly started":      {"STAGING", running + `,{"status":"TASK_STARTING"}`, "TASK_STARTING", No},
		"not reported yet":    {"DEGRADED", running + "," + unreported, "TASK_RUNNING", Unknown},
		"one check fails":     {"DEGRADED", unreported + "," + failing, "TASK_RUNNING", No},
		"set-up has finished": {"STABLE", finished + "," + running + "," + finished, "TASK_RUNNING", Yes},
		"all have finished":   {"TERMINAL", finished, "TASK_FINISHED", No},
	} {
		t.Run(name, func(t *testing.T) {
			pod := mustDecodePod(t, `{"id":"/p","instances":[{"status":"`+c.status+`","containers":[`+c.containers+`]}]}`)
			wantEqual(t, pod.Tasks, []Task{{State: c.state, Healthy: c.healthy}})
		})
	}
}

func TestMalformedPodKeepsItsIDAndLabels(t *testing.T) {
	wantEqual(t, mustDecodePod(t, strings.Replace(shopPod, `"one"`, "1", 1)), App{
		ID: "/pod", Pod: true, Labels: map[string]string{"HAPROXY_1_PORT": "80"},
		Malformed: "instances[0].agentHostname: want a string",
	})
}
