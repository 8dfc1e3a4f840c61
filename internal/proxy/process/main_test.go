package process

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

// TestMain lets a test run this binary again in a part that needs a process of its own.
func TestMain(m *testing.M) {
	switch os.Getenv("PROXY_TEST_PART") {
	case "supervise":
		superviseForever(os.Args[1], os.Args[2])
	case "reap":
		reapAsSubreaper()
	default:
		os.Exit(m.Run())
	}
}

// defaults is five lines long.
const defaults = "defaults\n  mode http\n  timeout connect 1m\n  timeout client 5m\n  timeout server 5m\n"

// site returns a config that answers with body, and has its admin socket in dir.
func site(dir string, port int, body string) string {
	return fmt.Sprintf("global\n  maxconn 100\n  nbthread 2\n  stats socket %s/admin level admin\n%s"+
		"frontend site\n  bind 127.0.0.1:%d\n  http-request return status 200 content-type text/plain string %s unless { path /slow }\n",
		dir, defaults, port, body)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got error %v, want one with %q", err, part)
		}
	}
}

func haproxy(t testing.TB) Binary {
	t.Helper()
	b, err := Find(t.Context(), testbed.HAProxy(t))
	must(t, err)
	return b
}

func put(t testing.TB, path, text string) {
	t.Helper()
	must(t, os.WriteFile(path, []byte(text), 0o644))
}

func wantMode(t *testing.T, path string, want os.FileMode) {
	t.Helper()
	info, err := os.Stat(path)
	must(t, err)
	if info.Mode().Perm() != want {
		t.Fatalf("%s has mode %o, want %o", path, info.Mode().Perm(), want)
	}
}

func script(t *testing.T, body string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "script")
	// Written by a child: a file that we hold open while another test forks cannot be run.
	must(t, command(t.Context(), "sh", "-c", `printf '#!/bin/sh\n%s\n' "$1" >"$0" && chmod +x "$0"`, path, body).Run())
	return path
}

func get(port int, path string) (string, error) {
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get(fmt.Sprintf("http://127.0.0.1:%d%s", port, path))
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return string(body), err
}

func wantBody(t *testing.T, port int, want string) {
	t.Helper()
	if got, err := get(port, "/"); err != nil || got != want {
		t.Fatalf("got %q (%v), want %q", got, err, want)
	}
}

func gone(pids []int) error {
	all, err := processes()
	for _, pid := range pids {
		if p, ok := all.find(pid); ok && !isZombie(p) {
			return fmt.Errorf("process %d is alive", pid)
		}
	}
	return err
}
