// Package process runs HAProxy: to check a config, as our child, or through the
// reload command of whoever else runs it. It confirms each reload. It works on Linux.
package process

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/marathonlb/marathon-lb/internal/conf"
)

// loadTimeout bounds each wait for HAProxy to read a config. 20,000 services take about 10 s.
const loadTimeout = 2 * time.Minute

// A Binary is an HAProxy program and what it can do.
type Binary struct {
	Path       string
	Version    conf.Version
	Prometheus bool // it has the built-in exporter
	// Environ is what a config can read of the environment. Nil means ours, without its secrets.
	Environ []string
}

var versionLine = regexp.MustCompile(`(?m)^HA-?Proxy version (\d+)\.(\d+)`)

// Find locates HAProxy and asks it for its version and features. A bare name is
// also looked for in the sbin folders, which a user's PATH often lacks.
func Find(ctx context.Context, nameOrPath string) (Binary, error) {
	const hint = "install HAProxy %s or later, or name it with --haproxy-bin"
	path, err := locate(nameOrPath)
	if err != nil {
		return Binary{}, fmt.Errorf("find HAProxy: %w; "+hint, err, conf.Oldest)
	}
	ctx, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	b := Binary{Path: path}
	out, err := command(ctx, path, "-vv").CombinedOutput()
	if err != nil {
		return Binary{}, fmt.Errorf("run %s -vv: %w%s; "+hint, path, err, quoteOutput(out), conf.Oldest)
	}
	match := versionLine.FindSubmatch(out)
	if match == nil {
		return Binary{}, fmt.Errorf("%s is not HAProxy; "+hint, path, conf.Oldest)
	}
	b.Version.Major, _ = strconv.Atoi(string(match[1]))
	b.Version.Minor, _ = strconv.Atoi(string(match[2]))
	b.Prometheus = bytes.Contains(out, []byte("prometheus-exporter"))
	return b, nil
}

func locate(name string) (string, error) {
	path, err := exec.LookPath(name)
	if err == nil {
		return filepath.Abs(path)
	}
	if !strings.Contains(name, "/") {
		for _, dir := range []string{"/usr/local/sbin", "/usr/sbin"} {
			if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
				return path, nil
			}
		}
	}
	return "", err
}

// check runs `haproxy -c` with the given open files, and passes its output through rename.
func (b Binary) check(ctx context.Context, path string, staged []*os.File, rename *strings.Replacer) error {
	ctx, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	cmd := b.command(ctx, "-c", "-f", path)
	cmd.ExtraFiles = staged
	out, err := cmd.CombinedOutput()
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		return fmt.Errorf("run %s -c: %w", b.Path, context.Cause(ctx))
	}
	alerts := alertsOf(splitMessages(rename.Replace(string(out))), path)
	var exit *exec.ExitError
	if errors.As(err, &exit) {
		switch code := exit.ExitCode(); {
		case code == 1 && len(alerts) > 0 && !slices.ContainsFunc(alerts, Alert.isShortage):
			return &Refusal{Alerts: alerts}
		case code == 2 && bytes.Contains(out, []byte("no listener")):
			return &Refusal{Alerts: []Alert{{Text: "Configuration file has no error but will not start (no listener)."}}}
		}
	}
	return fmt.Errorf("run %s -c: %w%s", b.Path, err, quoteOutput(out))
}

func (b Binary) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := command(ctx, b.Path, args...)
	if b.Environ != nil {
		cmd.Env = b.Environ
	}
	return cmd
}

// command prepares a child in a session of its own, where Ctrl-C does not reach
// it and it cannot wait on a terminal for a key's passphrase.
func command(ctx context.Context, path string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), isPrivate)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.WaitDelay = 5 * time.Second
	return cmd
}

// isPrivate reports whether a variable must be kept from HAProxy. Any config
// line can read the environment, and only we may notify systemd.
func isPrivate(variable string) bool {
	name, _, _ := strings.Cut(variable, "=")
	switch strings.TrimRight(strings.TrimPrefix(name, "MARATHON_LB_"), "0123456789") {
	case "NOTIFY_SOCKET", "HAPROXY_SSL_CERT", "MARATHON_USER", "MARATHON_PASSWORD", "VAULT_TOKEN",
		"DCOS_SERVICE_ACCOUNT_CREDENTIAL", "AUTH_CREDENTIALS", "DCOS_AUTH_CREDENTIALS":
		return true
	}
	return name == "MARATHON_LB_MARATHON" || name == "VAULT_URL" // a URL may hold a password
}

// quoteOutput returns the end of a child's output, ready to append to an error.
func quoteOutput(out []byte) string {
	const most = 2000
	text := redact(strings.TrimSpace(string(out)))
	if text == "" {
		return ""
	}
	if len(text) > most {
		text = "…" + strings.ToValidUTF8(text[len(text)-most:], "")
	}
	return ": " + text
}
