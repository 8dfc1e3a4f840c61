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
		out: out, log: t.Output(),
	}
	// The examples' service ports are fixed, so each run has an address of its own.
	d.addr = fmt.Sprintf("127.80.%d.%d", d.http>>8, d.http&255)
	return d, func() string {
		text, err := os.ReadFile(out.Name())
		rig.Must(t, err)
		return string(text)
	}
}

func TestPrintedCommandsWorkAndNothingIsLeft(t *testing.T) {
	testbed.Program(t, "curl", "TEST_CURL")
	d, printed := newDemo(t)
	ctx, interrupt := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() { ended <- d.run(ctx) }()
	end := sync.OnceValue(func() error {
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
