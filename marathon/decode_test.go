package marathon

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func wantEqual[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got error %v, want one with %q", err, part)
	}
}

func mustDecode(t *testing.T, entries ...string) []App {
	t.Helper()
	apps, err := decodeApps(strings.NewReader(`{"apps":[` + strings.Join(entries, ",") + `]}`))
	if err != nil {
		t.Fatal(err)
	}
	return apps
}

func day(n int) time.Time { return time.Date(2024, 1, n, 0, 0, 0, 0, time.UTC) }

const shopApp = `{"id":"/shop","instances":3,"cmd":null,
 "labels":{"HAPROXY_GROUP":"external","haproxy_0_vhost":"shop.test","HAPROXY_0_PATH":null,"owner":"ann"},
 "portDefinitions":[{"port":10000,"protocol":"tcp"}],
 "healthChecks":[{},{"protocol":"MESOS_HTTP","path":"/up","port":81,"portIndex":0,"gracePeriodSeconds":1,
  "intervalSeconds":2,"timeoutSeconds":3,"delaySeconds":4,"maxConsecutiveFailures":0}],
 "readinessChecks":[{"name":"r"}],"deployments":[{"id":"d"}],
 "readinessCheckResults":[{"taskId":"a","ready":true},{"taskId":"b","ready":false}],
 "versionInfo":{"lastScalingAt":"2024-01-02T00:00:00.000Z","lastConfigChangeAt":"2024-01-01T00:00:00.000Z"},
 "tasks":[
  {"id":"a","state":"TASK_RUNNING","host":"one","ports":[31000],"ipAddresses":[{"ipAddress":"127.0.0.9"}],
   "startedAt":"2024-01-03T00:00:00Z","version":"2024-01-02T00:00:00Z","healthCheckResults":[{"alive":true},{"alive":false}]},
  {"id":"b","host":"two","ports":[31001],"startedAt":null,"healthCheckResults":[{"alive":false}]},
  {"id":"c","state":"TASK_UNREACHABLE","host":"three","ports":[],"healthCheckResults":[null]}]}`

func TestAppIsReducedToWhatRoutingNeeds(t *testing.T) {
	wantEqual(t, mustDecode(t, shopApp, `{"id":"/bare","readinessChecks":[{}],"tasks":[{"id":"d","healthCheckResults":[]}]}`), []App{{
		ID:        "/shop",
		Labels:    map[string]string{"HAPROXY_GROUP": "external", "haproxy_0_vhost": "shop.test"},
		Instances: 3,
		Ports:     []Port{{Service: 10000}},
		HealthChecks: []HealthCheck{
			{Protocol: "HTTP", PortIndex: -1, GracePeriodSeconds: 300, IntervalSeconds: 60, TimeoutSeconds: 20, DelaySeconds: 15, MaxConsecutiveFailures: 3},
			{Protocol: "MESOS_HTTP", Path: "/up", Port: 81, GracePeriodSeconds: 1, IntervalSeconds: 2, TimeoutSeconds: 3, DelaySeconds: 4},
		},
		AwaitsReadiness: true,
		ScaledAt:        day(2),
		ConfiguredAt:    day(1),
		Tasks: []Task{
			{ID: "a", State: "TASK_RUNNING", Host: "one", Ports: []int{31000}, Healthy: Yes, Failing: true, Ready: Yes, StartedAt: day(3), Version: day(2)},
			{ID: "b", Host: "two", Ports: []int{31001}, Healthy: No, Failing: true, Ready: No},
			{ID: "c", State: "TASK_UNREACHABLE", Host: "three", Ports: []int{0}},
		},
	}, {ID: "/bare", Tasks: []Task{{ID: "d"}}}})
}

func TestTaskPortsLineUpWithTheAppsInEveryMode(t *testing.T) {
	const (
		bridge  = `"networks":[{"mode":"container/bridge"}],`
		overlay = `"networks":[{"mode":"container"}],`
		two     = `"portMappings":[{"containerPort":80,"servicePort":1},{"containerPort":81,"servicePort":2}]`
		gap     = `"container":{"portMappings":[{"containerPort":80,"hostPort":0},{"containerPort":81},{"containerPort":0,"hostPort":0}]}`
		changed = `,"versionInfo":{"lastConfigChangeAt":"2024-01-02T00:00:00Z"}`
	)
	mapped := []Port{{Service: 1, Container: 80, NoHostPort: true}, {Service: 2, Container: 81, NoHostPort: true}}
	gapped := []Port{{Container: 80}, {Container: 81, NoHostPort: true}, {}}
	defined := []Port{{Service: 1}, {Service: 2}}
	for name, c := range map[string]struct {
		app, listed string
		ports       []Port
		dial        []int
		ipPerTask   bool
	}{
		"host":                   {`"portDefinitions":[{"port":1,"protocol":"udp"},{"port":2,"protocol":"udp,tcp"}]`, "7,8", []Port{{Service: 1, UDP: true}, {Service: 2}}, []int{7, 8}, false},
		"old ports":              {`"ports":[1,2],"container":null,"ipAddress":null`, "7,8", defined, []int{7, 8}, false},
		"host ignores mappings":  {`"ports":[3],"container":{"docker":{"network":"HOST",` + two + `}}`, "7", []Port{{Service: 3}}, []int{7}, false},
		"bridge":                 {bridge + `"container":{` + two + `}`, "7,8", mapped, []int{7, 8}, false},
		"old bridge":             {`"container":{"docker":{"network":"BRIDGE",` + two + `}}`, "7,8", mapped, []int{7, 8}, false},
		"mirrored service port":  {bridge + `"ports":[5],"container":{"portMappings":[{"containerPort":80}]}`, "7", []Port{{Service: 5, Container: 80, NoHostPort: true}}, []int{7}, false},
		"bridge with a gap":      {bridge + gap, "7,8", gapped, []int{7, 0, 8}, false},
		"container":              {overlay + `"container":{` + two + `}`, "", mapped, []int{80, 81}, true},
		"container with a gap":   {overlay + gap, "7,8", gapped, []int{80, 81, 8}, true},
		"old user network":       {`"container":{"docker":{"network":"USER",` + two + `}}`, "", mapped, []int{80, 81}, true},
		"discovery":              {`"ipAddress":{"discovery":{"ports":[{"number":53,"protocol":"udp"}]}}`, "", []Port{{Container: 53, UDP: true}}, []int{53}, true},
		"unlisted, defined":      {`"ports":[1,2]`, "", defined, []int{1, 2}, false},
		"unlisted, mapped":       {bridge + `"container":{` + two + `}`, "", mapped, []int{80, 81}, false},
		"outdated with fewer":    {`"ports":[1,2]` + changed, "7", defined, []int{7, 0}, false},
		"outdated with none":     {`"ports":[1,2]` + changed, "", defined, []int{0, 0}, false},
		"outdated with too many": {`"ports":[1,2]` + changed, "7,8,9", defined, []int{7, 8}, false},
	} {
		t.Run(name, func(t *testing.T) {
			app := mustDecode(t, `{"id":"/a",`+c.app+`,"tasks":[{"version":"2024-01-01T00:00:00Z","ports":[`+c.listed+
				`],"ipAddresses":[{"ipAddress":"::1"},{"ipAddress":"127.0.0.2"}]}]}`)[0]
			wantEqual(t, app.Ports, c.ports)
			wantEqual(t, app.Tasks[0].Ports, c.dial)
			wantEqual(t, []bool{app.IPPerTask, app.Tasks[0].IP == "::1"}, []bool{c.ipPerTask, c.ipPerTask})
		})
	}
}

func TestWrongTypeAffectsOneApp(t *testing.T) {
	for field, want := range map[string]string{
		`"instances":"secret"`:                      "instances: want a whole number",
		`"tasks":{"secret":1}`:                      "tasks: want a list",
		`"tasks":[{"host":"h"},{"ports":[70000]}]`:  "tasks[1].ports[0]: want a whole number from 0 to 65535",
		`"healthChecks":[{"intervalSeconds":true}]`: "healthChecks[0].intervalSeconds: want a whole number",
		`"container":"secret"`:                      "container: want an object",
		`"labels":["secret"]`:                       "labels: want an object",
		`"labels":{"HAPROXY_\n":12345}`:             `labels.HAPROXY_\n: want a string`,
	} {
		bad := `{` + field + `,"id":"/bad","labels":{"HAPROXY_GROUP":"g","HAPROXY_0_PORT":80,"other":"x"}}`
		wantEqual(t, mustDecode(t, bad, `{"id":"/good","tasks":[{"id":"t"}]}`), []App{
			{ID: "/bad", Labels: map[string]string{"HAPROXY_GROUP": "g"}, Malformed: want},
			{ID: "/good", Tasks: []Task{{ID: "t"}}},
		})
	}
}

func TestUnusedFieldsNeverMatter(t *testing.T) {
	odd := `{"id":"/a","cpus":"x","cpus":[],"env":{"A":"\ud800` + "\xff" + `"},"labels":{"n":1},"Instances":{},"version":7}`
	wantEqual(t, mustDecode(t, odd), []App{{ID: "/a"}})
}

func TestEntryWithoutAnIDIsDropped(t *testing.T) {
	wantEqual(t, mustDecode(t, `null`, `7`, `[]`, `{}`, `{"id":7}`, `{"id":"/a"}`), []App{{ID: "/a"}})
}

func TestUnreadableReplyIsAnError(t *testing.T) {
	for body, want := range map[string]string{
		``:                      "cut short",
		`{"apps":[{"id":"/a"}`:  "cut short",
		`{"apps":[{"id":"/a"}]`: "cut short",
		`{}`:                    `"apps" is missing`,
		`{"message":"busy"}`:    `"apps" is missing`,
		`{"apps":null}`:         "want a list, got null",
		`[]`:                    "want an object, got a list",
		`<html>`:                "not JSON at byte 0",
		`{"apps":[]}<html>`:     "not JSON at byte 11",
		`{"apps":[]}{}`:         "more follows",
	} {
		_, err := decodeApps(strings.NewReader(body))
		wantError(t, err, want)
	}
}

func TestLimitsApplyToOneEntryAndToTheirNumber(t *testing.T) {
	padded := func(size int) string { return `{"id":"/a"` + strings.Repeat(" ", size) + `}` }
	wantEqual(t, len(mustDecode(t, padded(maxEntry*2/3), padded(maxEntry*2/3))), 2)
	_, err := decodeApps(strings.NewReader(`{"apps":[` + padded(maxEntry)))
	wantError(t, err, "larger than the limit of 16 MiB")
	_, err = decodeApps(strings.NewReader(`{"apps":[` + strings.Repeat(`{"id":"/a"},`, maxEntries+1)))
	wantError(t, err, "limit of 100000 entries")
}

func TestEntryWithTooManyItemsAffectsOnlyItself(t *testing.T) {
	list := func(item string, n int) string { return "[" + strings.Repeat(item+",", n-1) + item + "]" }
	for _, fields := range []string{
		`"tasks":` + list("{}", 250_001),
		`"tasks":` + list("{}", 1000) + `,"ports":` + list("0", 1000),
	} {
		apps := mustDecode(t, `{"id":"/a",`+fields+`}`, `{"id":"/b","cmd":"`+strings.Repeat(",", 250_001)+`"}`)
		wantEqual(t, strings.Contains(apps[0].Malformed, "limit of 250000"), true)
		wantEqual(t, len(apps[0].Tasks), 0)
		wantEqual(t, apps[1], App{ID: "/b"})
	}
	for _, fields := range []string{
		`"instances":[{"containers":` + list("null", 250_001) + `}]`,
		`"instances":` + list("{}", 1000) + `,"spec":{"containers":[{"endpoints":` + list("{}", 1000) + `}]}`,
	} {
		pod := decodePodStatus([]byte(`{"id":"/p",` + fields + `}`))
		wantEqual(t, strings.Contains(pod.Malformed, "limit of 250000"), true)
	}
	wide := `{"id":"/a","tasks":` + list("{}", 400) + `,"ports":` + list("0", 400) + `}`
	_, err := decodeApps(strings.NewReader(`{"apps":` + list(wide, 13) + `}`))
	wantError(t, err, "limit of 2000000 tasks")
}

func FuzzDecodeApps(f *testing.F) {
	for _, seed := range []string{shopApp, shopPod, `{"id":"/a","labels":{"HAPROXY":1}}`, `{"id":"/a","ports":[-1]}`, `null`, `{"id":`,
		`{"id":"/a","ipAddress":{},"container":{"portMappings":[{"hostPort":0},{}]},"tasks":[{"ports":[1,2,3]}]}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, entry string) {
		apps, err := decodeApps(strings.NewReader(`{"apps":[` + entry + `,{"id":"/last"}]}`))
		if err == nil && len(apps) > 0 && apps[len(apps)-1].ID == "/last" {
			wantEqual(t, apps[len(apps)-1], App{ID: "/last"}) // nothing leaks from a neighbour
		}
		pods, _ := decodePods(strings.NewReader(`[` + entry + `]`))
		defined, _ := ParseDefinitions([]byte(entry))
		for _, app := range append(append(apps, pods...), defined...) {
			if app.ID == "" || strings.ContainsAny(app.Malformed, "\r\n") || app.Malformed != "" && app.Tasks != nil {
				t.Errorf("got %+v", app)
			}
			for _, task := range app.Tasks {
				wantEqual(t, len(task.Ports), len(app.Ports))
			}
		}
	})
}

// BenchmarkDecodeApps reads 5,000 apps of 3 KB, each with three tasks.
func BenchmarkDecodeApps(b *testing.B) {
	const count = 5000
	env := strings.Repeat(`"SOME_SETTING":"a value of everyday length",`, 42)
	entries := make([]string, count)
	for i := range entries {
		entries[i] = strings.Replace(shopApp, `"/shop"`, fmt.Sprintf(`"/shop-%d","env":{%s"LAST":""}`, i, env), 1)
	}
	body := `{"apps":[` + strings.Join(entries, ",") + `]}`
	b.SetBytes(int64(len(body)))
	b.ReportAllocs()
	for b.Loop() {
		if apps, err := decodeApps(strings.NewReader(body)); len(apps) != count {
			b.Fatal(len(apps), err)
		}
	}
}
