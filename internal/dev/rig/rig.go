// Package rig runs the real binary with a real HAProxy against the simulator,
// for end-to-end tests. All of it is on loopback, and ends with the test.
package rig

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

// Group is the group of the balancers that the rig starts, and of the apps that App makes.
const Group = "external"

var binDir string

// Main is the TestMain of a package that uses the rig.
func Main(m *testing.M) {
	dir, err := os.MkdirTemp("", "mlb-bin")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	binDir = dir
	m.Run()
}

// build compiles the binary, with the race detector if the tests have it.
var build = sync.OnceValues(func() (string, error) {
	path := filepath.Join(binDir, "marathon-lb")
	args := []string{"build", "-o", path}
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		args = append(args, "-race")
	}
	if out, err := exec.Command("go", append(args, "github.com/marathonlb/marathon-lb/cmd/marathon-lb")...).CombinedOutput(); err != nil {
		return "", fmt.Errorf("go build: %w\n%s", err, out)
	}
	return path, nil
})

// Binary returns the path of marathon-lb, built from this checkout.
func Binary(t testing.TB) string {
	t.Helper()
	if binDir == "" {
		t.Fatal("the package's TestMain must call rig.Main")
	}
	path, err := build()
	Must(t, err)
	return path
}

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// killGrace is how long a killed task still accepts requests. It is short, so that
// a balancer which is late to remove the task sends requests to a closed port.
const killGrace = time.Second

// UntilEndGrace is a KillGrace for a test that decides itself when each killed task dies.
const UntilEndGrace = time.Hour

// Marathon starts a simulator with the given apps. Its service ports are free
// ones, and a killed task dies soon after the kill.
func Marathon(t testing.TB, apps ...marathonsim.Definition) *marathonsim.Sim {
	t.Helper()
	return MarathonWith(t, marathonsim.Options{}, apps...)
}

// MarathonWith is like Marathon, with options.
func MarathonWith(t testing.TB, options marathonsim.Options, apps ...marathonsim.Definition) *marathonsim.Sim {
	t.Helper()
	if options.ServicePort == nil {
		options.ServicePort = func() int { return testbed.Port(t) }
	}
	if options.KillGrace == 0 {
		options.KillGrace = killGrace
	}
	sim, err := marathonsim.Start(options)
	Must(t, err)
	t.Cleanup(sim.Close)
	Must(t, sim.Load(apps...))
	return sim
}

// App returns an app in our group. The labels are pairs of a name without HAPROXY_ and a value.
func App(id string, instances int, labels ...string) marathonsim.App {
	app := marathonsim.App{ID: id, Instances: instances, Labels: map[string]string{"HAPROXY_GROUP": Group}}
	for pair := range slices.Chunk(labels, 2) {
		app.Labels["HAPROXY_"+pair[0]] = pair[1]
	}
	return app
}

// ServicePort returns the service port of one of an app's ports.
func ServicePort(t testing.TB, sim *marathonsim.Sim, id string, index int) int {
	t.Helper()
	info, ok := sim.Info(id)
	if !ok {
		t.Fatalf("no app %s", id)
	}
	return info.ServicePorts[index]
}
