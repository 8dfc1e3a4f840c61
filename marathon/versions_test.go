package marathon

import (
	"errors"
	"strings"
	"testing"
	"time"
)

func TestOutdatedTaskIsDialledByItsOwnDefinition(t *testing.T) {
	const (
		host    = `"portDefinitions":[{"port":1},{"port":2}]`
		bridge  = `"networks":[{"mode":"container/bridge"}],"container":{"portMappings":[{"containerPort":80,"hostPort":0}]}`
		overlay = `"networks":[{"mode":"container"}],"container":{"portMappings":[{"containerPort":80},{"containerPort":0,"hostPort":0}]}`
	)
	for name, c := range map[string]struct {
		own, present, listed string
		ip                   string
		dial                 []int
	}{
		"host to container":      {host, overlay, "7,8", "", []int{7, 8}},
		"container to host":      {overlay, host, "7", "127.0.0.9", []int{80, 7}},
		"bridge to container":    {bridge, overlay, "7", "", []int{7}},
		"a port is removed":      {host, `"ports":[2]`, "7,8", "", []int{7, 8}},
		"another container port": {overlay, strings.Replace(overlay, "80", "81", 1), "7", "127.0.0.9", []int{80, 7}},
		"no host ports listed":   {host, host, "", "", []int{1, 2}},
	} {
		t.Run(name, func(t *testing.T) {
			apps := mustDecode(t, `{"id":"/a",`+c.own+`}`, `{"id":"/a",`+c.present+`,"versionInfo":{"lastConfigChangeAt":"2024-01-02T00:00:00Z"},
				"tasks":[{"version":"2024-01-01T00:00:00Z","ports":[`+c.listed+`],"ipAddresses":[{"ipAddress":"127.0.0.9"}]}]}`)
			task := apps[1].Tasks[0].Under(&apps[0])
			wantEqual(t, task.IP, c.ip)
			wantEqual(t, task.Ports, c.dial)
		})
	}
}

func TestOutdatedInstanceIsDialledByItsOwnEndpoints(t *testing.T) {
	own := decodePodSpec([]byte(`{"id":"/pod","containers":[{"endpoints":[{"name":"web"},{"name":"dns"}]}]}`))
	task := mustDecodePod(t, strings.Replace(shopPod, "container/bridge", "container", 1)).Tasks[0].Under(&own)
	wantEqual(t, task.IP, "")
	wantEqual(t, task.Ports, []int{31080, 31053})
}

func TestVersionsOfAppsAndPodsAreFetched(t *testing.T) {
	version := day(1).Add(123 * time.Millisecond).In(time.FixedZone("", 3600))
	for uri, want := range map[string]App{
		"/v2/apps/g/a/versions/2024-01-01T00:00:00.123Z":  {ID: "/g/a", Instances: 2},
		"/v2/pods/g/a::versions/2024-01-01T00:00:00.123Z": {ID: "/g/a", Instances: 1, Pod: true},
	} {
		c := newClient(t, Options{Hosts: []string{serve(t, answerAt(uri, `{"id":"/g/a","instances":2}`))}})
		got, err := c.Version(t.Context(), &want, version)
		wantEqual(t, err, nil)
		wantEqual(t, got, want)
	}
}

func TestOnlyMarathonsOwn404MeansThatAVersionIsGone(t *testing.T) {
	for _, c := range []struct {
		code       int
		body, want string
	}{
		{404, `{"message":"gone"}`, "no such app"},
		{404, `<html>`, "404 Not Found"},
		{403, ``, "403 Forbidden"},
		{200, `{"id":"/a","ports":7}`, "ports: want a list"},
	} {
		first := serve(t, answer(c.code, c.body))
		client := newClient(t, Options{Hosts: []string{first, serve(t, answer(200, `{"id":"/a"}`))}})
		_, err := client.Version(t.Context(), &App{ID: "/a"}, day(1))
		wantError(t, err, c.want)
		wantEqual(t, errors.Is(err, ErrNotFound), c.want == "no such app")
		wantEqual(t, client.Host(), first)
	}
}
