package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

// definitionFile writes an app of our group. The labels are pairs of a name without HAPROXY_ and a value.
func definitionFile(t *testing.T, id string, labels ...string) string {
	t.Helper()
	text := fmt.Sprintf(`{"id": %q, "labels": {"HAPROXY_GROUP": %q`, id, rig.Group)
	for pair := range slices.Chunk(labels, 2) {
		text += fmt.Sprintf(`, %q: %q`, "HAPROXY_"+pair[0], pair[1])
	}
	return testbed.WriteFile(t, t.TempDir(), "app.json", text+"}}")
}

// wantRun runs a command, and checks its exit status and what it prints.
func wantRun(t *testing.T, status int, args []string, patterns ...string) (output string) {
	t.Helper()
	output, got := rig.Run(t, args...)
	if got != status {
		t.Errorf("%q: exit status %d, want %d\n%s", args, got, status, output)
	}
	rig.WantMatches(t, output, patterns...)
	return output
}

func TestCheckLaysFilesOverTheLiveCluster(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, rig.WebApp("/shop", 1), rig.WebApp("/typo", 1, "0_VHOTS", "x"), rig.WebApp("/refused", 1, "0_BALANCE", "fastest"),
		rig.App("/wiki", 1, "0_PORT", "10500"), rig.App("/suspended", 0, "0_VHOST", "shop.test"))
	shopPort := fmt.Sprint(rig.ServicePort(t, sim, "/shop", 0))
	for name, c := range map[string]struct {
		file           string
		status, strict int
		patterns       []string
	}{
		"the cluster's own mistakes do not count": {definitionFile(t, "/new", "0_VHOST", "new.test"), 0, 0,
			[]string{`\A/new: served \(`, `^1 app, 1 served; 0 errors, 0 warnings`}},
		"a file replaces its live app, and keeps its service port": {definitionFile(t, "/shop", "0_VHOST", "store.test"), 0, 0,
			[]string{`^  route .*:` + shopPort + ` +store.test`}},
		"a file can fix its live app": {definitionFile(t, "/refused", "0_BALANCE", "leastconn"), 0, 0, []string{`\A/refused: served`}},
		"last good labels hide no mistake": {definitionFile(t, "/shop", "0_VHOST", "shop.test", "0_BALANCE", "fastest"), 1, 1,
			[]string{`\A/shop: excluded`}},
		"a route stays with the live app": {definitionFile(t, "/a-copy", "0_VHOST", "shop.test"), 0, 1,
			[]string{`\A/a-copy: served`, `^  warning +HAPROXY_0_VHOST: "shop.test" stays with /shop`}},
		"a port stays with the live app": {definitionFile(t, "/a-copy", "0_PORT", "10500"), 0, 1,
			[]string{`\A/a-copy: served`, `^  warning +HAPROXY_0_PORT: .*/wiki`}},
		"what a file does to a live app counts": {definitionFile(t, "/takeover", "0_VHOST", "shop.test", "0_BACKEND_WEIGHT", "5"), 0, 1,
			[]string{`^/shop: served$`, `^  warning +HAPROXY_0_VHOST: .*/takeover`}},
	} {
		t.Run(name, func(t *testing.T) {
			output := wantRun(t, c.status, []string{"check", c.file, "-m", sim.URL()}, c.patterns...)
			if strings.Contains(output, "/typo") {
				t.Errorf("an app that the file leaves alone is listed:\n%s", output)
			}
			wantRun(t, c.strict, []string{"check", "--strict", "--group", rig.Group, "-m", sim.URL(), c.file})
		})
	}
}

func TestCheckAndExplainTakeTheBalancersCommandLine(t *testing.T) {
	t.Parallel()
	sim, dir := rig.Marathon(t, rig.WebApp("/shop", 1), rig.WebApp("/poll", 1)), t.TempDir()
	reload := rig.NewScript(t, "touch "+dir+"/reloaded")
	flags := []string{"--group", rig.Group, "--haproxy-map", "--max-reload-retries", "10", "--reload-interval", "10", "--dry",
		"--state-dir", dir + "/state", "--haproxy-config", dir + "/haproxy.cfg", "-c", reload.Path, "--hard-stop-after", "5m"}
	for _, line := range [][]string{
		slices.Concat([]string{"sse", "--shutdown-delay", "5"}, flags, []string{"-m", sim.URL()}),
		slices.Concat(flags, []string{"-m", sim.URL(), "poll"}),
		slices.Concat([]string{"-sm", sim.URL()}, flags),
	} {
		run := func(command string, last ...string) []string { return slices.Concat([]string{command}, line, last) }
		wantRun(t, 0, run("check"), `^2 apps, 2 served; 0 errors`)
		wantRun(t, 0, run("check", definitionFile(t, "/new")), `^1 app, 1 served; 0 errors`)
		wantRun(t, 0, run("explain", "http://shop.test/"), `\Ahttp://shop.test/ goes to /shop\.$`, `^  rule .*map\(`)
	}
	wantRun(t, 0, []string{"explain", "--group", rig.Group, "-m", sim.URL(), "poll"}, `\A/poll is served`)
	if left, _ := filepath.Glob(dir + "/*"); len(left) > 0 {
		t.Errorf("the balancer's flags had an effect: %q", left)
	}
}

func TestZddStopsOnALabelThatCutsOffRequests(t *testing.T) {
	t.Parallel()
	const label = "HAPROXY_0_BACKEND_SERVER_OPTIONS"
	g := newZddCluster(t, marathonsim.Options{}).group(t, "shop", 2)
	g.launch().app.Labels[label] = "maxconn 2"
	g.zdd("--dry-run").exits(2, label, "no server")
	g.zdd("-f").exits(2, label, "no server", "--skip-check")
	g.wrote("")
	g.endsWith(2, -1)
}
