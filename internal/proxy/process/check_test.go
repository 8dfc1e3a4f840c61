package process

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/proxy/files"
)

const front = "frontend f\n  bind 127.0.0.1:1\n" // lines 6 and 7

func TestFindReadsVersionAndFeatures(t *testing.T) {
	t.Parallel()
	if b := haproxy(t); !b.Version.AtLeast(2, 6) || !filepath.IsAbs(b.Path) {
		t.Errorf("got %+v", b)
	}
	for services, want := range map[string]bool{"prometheus-exporter": true, "none": false} {
		b, err := Find(t.Context(), script(t, "echo HAProxy version 3.10-dev2; echo Available services : "+services))
		if err != nil || b.Version != (conf.Version{Major: 3, Minor: 10}) || b.Prometheus != want {
			t.Errorf("%s: got %+v, %v", services, b, err)
		}
	}
}

func TestFindLeavesAnOldReleaseToTheCaller(t *testing.T) {
	t.Parallel()
	if b, err := Find(t.Context(), script(t, "echo HA-Proxy version 2.0.1")); err != nil || b.Version != (conf.Version{Major: 2}) {
		t.Errorf("got %+v, %v", b, err)
	}
}

func TestFindGivesAHint(t *testing.T) {
	t.Parallel()
	for path, want := range map[string]string{
		"no-such-haproxy":                     "not found",
		script(t, "echo hello"):               "is not HAProxy",
		script(t, "echo no libssl; exit 127"): "no libssl",
	} {
		_, err := Find(t.Context(), path)
		wantError(t, err, want, "--haproxy-bin")
	}
}

func TestRefusalNamesLinesInStableWords(t *testing.T) {
	t.Parallel()
	b := haproxy(t)
	for name, c := range map[string]struct {
		config string
		want   Alert
	}{
		"keyword":       {"backend a\n  bogus\n", Alert{7, 0, "unknown keyword 'bogus' in 'backend' section"}},
		"server option": {"backend a\n  server s 127.0.0.1:1 zzzz\n", Alert{7, 0, "'server a/s' : unknown keyword 'zzzz'."}},
		"no line":       {front + "  use_backend x if TRUE\n", Alert{0, 0, "Proxy 'f': unable to find required use_backend: 'x'."}},
		"same name":     {"backend a\nbackend a\n", Alert{7, 6, "backend 'a' has the same name as backend 'a' declared elsewhere."}},
		"line at the end": {"frontend f\n  bind 127.0.0.1:1 ssl\n",
			Alert{7, 0, "Proxy 'f': no SSL certificate specified for bind '127.0.0.1:1' (use 'crt')."}},
		"modes": {front + "  default_backend x\nbackend x\n  mode tcp\n",
			Alert{6, 9, "http frontend 'f' tries to use incompatible tcp backend 'x' as its default backend (see 'mode')."}},
		"same server": {"backend a\n  server s 127.0.0.1:1\n  server s 127.0.0.1:2\n",
			Alert{8, 7, "backend 'a', another server named 's' was already defined elsewhere, please use distinct names."}},
		"echoed password": {"userlist u\n  user a insecure-password \"sec ret\n",
			Alert{7, 0, "unmatched quote at position 28:\n  user a insecure-password ***\n" + strings.Repeat(" ", 27) + "^"}},
		"excerpt of a password": {"userlist u\n  user a insecure-password " + strings.Repeat("x", 100) + "\"secret\n",
			Alert{7, 0, "unmatched quote at position 128:"}},
		"user's words": {"backend a\n  'out of memory'\n", Alert{7, 0, "unknown keyword 'out of memory' in 'backend' section"}},
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "a (b).cfg")
			put(t, path, defaults+c.config)
			for _, err := range []error{b.Check(t.Context(), t.TempDir(), files.Set{Config: []byte(defaults + c.config)}), b.check(t.Context(), path, nil, strings.NewReplacer())} {
				var refusal *Refusal
				if !errors.As(err, &refusal) || refusal.Alerts[0] != c.want {
					t.Fatalf("got %#v, want first %#v", err, c.want)
				}
				if strings.Contains(err.Error(), "found in configuration") {
					t.Errorf("a summary is left in %v", err)
				}
			}
		})
	}
}

func TestCheckReadsStagedMapsSideBySide(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "with space")
	b := haproxy(t)
	must(t, os.Mkdir(dir, 0o700))
	put(t, filepath.Join(dir, "a.map.own"), "127.0.0.1 x\n")
	config := fmt.Appendf(nil, "%s%s  use_backend %%[src,map_ip(%[3]s)]\n  use_backend %%[src,map_ip(%[3]s.own)]\n",
		defaults, front, conf.Escape(filepath.Join(dir, "a.map"), conf.Bare))
	var checks sync.WaitGroup
	for i := range 6 {
		checks.Go(func() {
			key := []string{"127.0.0.1", "no..address"}[i%2]
			err := b.Check(t.Context(), dir, files.Set{Config: config, Maps: []conf.Map{{Name: "a.map", Text: key + " x\n"}}})
			if (err != nil) != (i%2 == 1) || err != nil && (!strings.Contains(err.Error(), key) || strings.Contains(err.Error(), "/proc/")) {
				t.Errorf("key %s: got %v", key, err)
			}
		})
	}
	checks.Wait()
	if _, err := os.Stat(filepath.Join(dir, "a.map")); err == nil {
		t.Error("a check wrote the map")
	}
}

func TestCheckThatCannotRunIsNotARefusal(t *testing.T) {
	t.Parallel()
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	check := func(ctx context.Context, body string) error {
		return Binary{Path: script(t, body)}.Check(ctx, t.TempDir(), files.Set{})
	}
	for name, err := range map[string]error{
		"killed":    check(t.Context(), "echo '[ALERT] (1) : bad'; kill -9 $$"),
		"no memory": check(t.Context(), "echo '[ALERT] (1) : parsing [/proc/self/fd/3:4] : out of memory.'; exit 1"),
		"silent":    check(t.Context(), "exit 1"),
		"cancelled": check(ended, "echo '[ALERT] (1) : bad'; exit 1"),
	} {
		if err == nil || errors.As(err, new(*Refusal)) {
			t.Errorf("%s: got %#v", name, err)
		}
	}
}

func FuzzReplies(f *testing.F) {
	f.Add("[ALERT]    (1) : config : parsing [c:7]: bad\n  ^\n[WARNING]  (1) : at c:99999999999999999999\n")
	f.Add("12 master 3 [failed: 1] 0d\n# old workers\n13 worker 1 0d\n")
	f.Fuzz(func(t *testing.T, reply string) {
		for _, a := range alertsOf(splitMessages(reply), "c") {
			if a.Line < 0 || a.Also != 0 && (a.Line == 0 || a.Line == a.Also) {
				t.Errorf("got %#v", a)
			}
		}
		if r, ok := parseProcList(reply); !ok && r.workers != nil {
			t.Errorf("workers without a master: %v", r)
		}
	})
}
