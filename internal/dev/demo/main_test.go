package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/rig"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

func TestMain(m *testing.M) { rig.Main(m) }

func newDemo(t *testing.T) (d demo, printed func() string) {
	t.Helper()
	out, err := os.Create(filepath.Join(t.TempDir(), "out"))
	rig.Must(t, err)
	t.Cleanup(func() { _ = out.Close() })
	d = demo{
		balancer: rig.Binary(t), apps: "../../../examples/apps", flags: []string{"--haproxy-bin", testbed.HAProxy(t)},
		marathon: testbed.Port(t), http: testbed.Port(t), https: testbed.Port(t), stats: testbed.Port(t), appID: testbed.Port(t),
		token: filepath.Join(t.TempDir(), "token"), out: out, log: t.Output(),
	}
	// The examples' service ports are fixed, so each run has an address of its own.
	d.addr = fmt.Sprintf("127.80.%d.%d", d.http>>8, d.http&255)
	return d, func() string {
		text, err := os.ReadFile(out.Name())
		rig.Must(t, err)
		return string(text)
	}
}

// start returns once the demo has printed its hints.
func start(t *testing.T, d demo, printed func() string) (end func() error) {
	testbed.Program(t, "curl", "TEST_CURL")
	ctx, interrupt := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() { ended <- d.run(ctx) }()
	end = sync.OnceValue(func() error {
		interrupt()
		return <-ended
	})
	t.Cleanup(func() { _ = end() })
	testbed.Eventually(t, func() error {
		if !strings.Contains(printed(), "Ctrl-C") {
			return errors.New("the demo has not printed its hints")
		}
		return nil
	})
	return end
}

func TestCanaryOfTheGuideWorksAsPrinted(t *testing.T) {
	d, printed := newDemo(t)
	start(t, d, printed)
	guide, err := os.ReadFile("../../../docs/guides/shifting-traffic.md")
	rig.Must(t, err)
	section, _, _ := strings.Cut(string(guide), "\n## From Marathon")
	section = strings.NewReplacer("127.0.0.1:8000", d.at(d.http), "127.0.0.1:8080", d.at(d.marathon), "127.0.0.1:9090", d.at(d.stats),
		".bin/marathon-lb", d.balancer, ".bin/demo-token", d.token).Replace(section)
	functions := strings.Join(regexp.MustCompile(`(?m)^\w+\(\) .*\n`).FindAllString(section, -1), "")
	shell := func(starting string) string {
		cmd := exec.Command("sh", "-c", functions+regexp.MustCompile(`(?m)^`+starting+`.*$`).FindString(section))
		cmd.Dir, cmd.Env = "../../..", []string{"PATH=" + os.Getenv("PATH")} // no proxy
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v\n%s", starting, err, out)
		}
		return string(out)
	}
	shell("curl ")
	rig.Await(t, "the canary answers", func() bool { return strings.Contains(shell("count "), "/shop-canary") })
	shell("ctl shift .*--percent")
	rig.WantMatches(t, shell("count "), `\A *100 "appId":"/shop-canary"\n\z`)
	rig.WantMatches(t, shell("ctl shift .*--reset"), "95% to /shop, 5% to /shop-canary")
}

func TestPrintedCommandsWorkAndNothingIsLeft(t *testing.T) {
	d, printed := newDemo(t)
	end := start(t, d, printed)
	if !strings.Contains(printed(), `"appId":"/shop"`) {
		t.Errorf("no answer of the shop in:\n%s", printed())
	}

	shell := func(holding string) string {
		cmd := exec.Command("sh", "-c", regexp.MustCompile(`(?m)^.*`+holding+`.*$`).FindString(printed()))
		cmd.Env = []string{"PATH=" + os.Getenv("PATH")} // no proxy
		out, err := cmd.Output()
		rig.Must(t, err)
		return string(out)
	}
	shell("-X PUT")
	testbed.Eventually(t, func() error {
		tasks := map[string]bool{}
		for line := range strings.Lines(shell("for i in")) {
			tasks[line] = true
		}
		if len(tasks) != 5 {
			return fmt.Errorf("%d tasks answer, want 5", len(tasks))
		}
		return nil
	})
	if answer := shell("--resolve"); !strings.Contains(answer, `"appId":"/shop"`) {
		t.Errorf("over HTTPS: %s", answer)
	}

	rig.Must(t, end())
	for _, port := range []int{d.marathon, d.http, d.stats} {
		if conn, err := net.Dial("tcp", d.at(port)); err == nil {
			_ = conn.Close()
			t.Errorf("port %d is still open", port)
		}
	}
	config := regexp.MustCompile(`\S+/haproxy\.cfg`).FindString(printed())
	if _, err := os.Stat(filepath.Dir(config)); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the state folder of %q is left: %v", config, err)
	}
}

func TestBusyPortIsNamed(t *testing.T) {
	d, _ := newDemo(t)
	other, err := net.Listen("tcp", d.at(d.stats))
	rig.Must(t, err)
	defer other.Close()
	if err := d.run(t.Context()); err == nil || !strings.Contains(err.Error(), d.at(d.stats)) {
		t.Errorf("got %v, want an error that names %s", err, d.at(d.stats))
	}
}
