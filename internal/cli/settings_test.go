package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"
)

type variables map[string]string

// testSystem returns a machine with an empty root and only the given variables.
// urfave/cli reads the environment of the process, so that is replaced until the test ends.
func testSystem(t *testing.T, env variables) System {
	root := t.TempDir()
	for _, pair := range os.Environ() {
		name, _, _ := strings.Cut(pair, "=")
		t.Setenv(name, "")
	}
	os.Clearenv()
	for name, value := range env {
		t.Setenv(name, value)
	}
	return System{Getenv: os.Getenv, Stdout: io.Discard, Stderr: io.Discard, Root: root}
}

// settingsOf reads a command line, and stops short of doing anything.
func settingsOf(t *testing.T, sys System, line string) (*settings, error) {
	s := new(settings)
	cmd := balancerCommand(s).withDefaults()
	cmd.run = func(_ context.Context, in invocation) error { return s.resolve(in) }
	return s, cmd.execute(t.Context(), words("--group g "+line), sys)
}

func mustSettings(t *testing.T, sys System, line string) *settings {
	t.Helper()
	s, err := settingsOf(t, sys, line)
	if err != nil {
		t.Fatalf("%s: %v", line, err)
	}
	return s
}

// expectError also fails if the error shows the password that the tests use.
func expectError(t *testing.T, name string, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("%s: got %v, want %q and no password", name, err, want)
	}
}

func putFile(t *testing.T, path, text string) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o600)); err != nil {
		t.Fatal(err)
	}
}

func TestFlagsAndEnvironmentBecomeSettings(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	for _, folder := range []string{"templates", "mine", "box/templates"} {
		putFile(t, filepath.Join(folder, "HAPROXY_HEAD"), "")
	}
	container := variables{"SYSLOG_SOCKET": "log", "HAPROXY_SYSLOGD": "1", "MESOS_SANDBOX": "box"}
	for _, tt := range []struct {
		line string
		env  variables
		want string // fields as %+v prints them, separated by "; "
	}{
		{"", nil, "Mode:once; Marathon:[http://master.mesos:8080]; MaxBackoff:5m0s; CacheCapacity:1000; MinServicePort:10050; " +
			"MaxServicePort:10100; Certs:{Paths:[/etc/ssl/cert.pem]; HTTPBind:*:80; HTTPSBind:*:443; AppIDBind:*:9091; " +
			"StatsBind:0.0.0.0:9090; ServiceAddr:*; DefaultOptions:[redispatch http-server-close dontlognull]; " +
			"ConfigPath:/etc/haproxy/haproxy.cfg; HAProxyBin:haproxy; RuntimeAPI:true; MaxReloadRetries:10; " +
			"ReloadInterval:10s; HardStopAfter:0s; ArchiveVersions:5; Log:{Level:INFO"},
		{"sse -m http://a/x/ https://b --health-check --haproxy-map --max-reload-retries -1 --group a,b", nil,
			"Mode:sse; Marathon:[http://a/x/ https://b]; HealthCheck:true; HAProxyMap:true; MaxReloadRetries:-1; Groups:[g a,b]"},
		{"-s --sse", nil, "Mode:follow"},
		{"poll", nil, "Mode:poll; PollInterval:1m0s"},
		{"poll", variables{"POLL_INTERVAL": "0.5"}, "PollInterval:500ms"},
		{"poll --sse", nil, "Mode:sse"},
		{"--archive-versions 3 --archive-versions 010 --lru-cache-capacity 0", nil, "ArchiveVersions:10; CacheCapacity:1"},
		{"--min-serv 0 --max-serv 0 --hard-stop-after 1h", nil, "MinServicePort:0; MaxServicePort:0; HardStopAfter:1h0m0s"},
		{"--http-bind :81 --https-bind [::1]:0443 --service-addr [::1]", nil, "HTTPBind:*:81; HTTPSBind:[::1]:443; ServiceAddr:::1"},
		{"--admin-allow 10.1.2.3/8,~::1 --admin-allow 127.0.0.1", nil, "AdminAllow:[10.0.0.0/8 ::1/128 127.0.0.1/32]"},
		{"--http-bind a:1", variables{"MARATHON_LB_HTTP_BIND": "b:2", "MARATHON_LB_STATS_BIND": "c:3", "MARATHON_LB_STRICT_AUTH": "Yes", "MARATHON_LB_DRY": "1"},
			"HTTPBind:a:1; StatsBind:c:3; StrictAuth:true; Dry:false"},
		{"", variables{"MARATHON_LB_HTTP_BIND": "", "MARATHON_LB_RUNTIME_API": "", "MARATHON_LB_HARD_STOP_AFTER": " 90"},
			"HTTPBind:*:80; RuntimeAPI:true; HardStopAfter:1m30s"},
		{"--strict-auth --admin-allow ::1", variables{"MARATHON_LB_STRICT_AUTH": "ture", "MARATHON_LB_ADMIN_ALLOW": "10.0.0.1"},
			"StrictAuth:true; AdminAllow:[::1/128]"},
		{"--archive-versions x --log-level loud --archive-versions ~+7 --log-level debug", nil, "ArchiveVersions:7; Log:{Level:debug"},
		{"-m ~http://a/x,y~ --group ~b", nil, "Marathon:[http://a/x,y]; Groups:[g b]"},
		{`-c sh~-c~'a~~b'`, nil, "Command:[sh -c a  b]; RuntimeAPI:false"},
		{"-c true --runtime-api", nil, "RuntimeAPI:true"},
		{"--command=", nil, "Command:[]; RuntimeAPI:true"},
		{"sse --shutdown-delay 30", variables{"MARATHON_LB_DRAIN_TIMEOUT": "3s"}, "ShutdownDelay:30s; DrainTimeout:3s"},
		{"--no-runtime-api", nil, "RuntimeAPI:false"},
		{"", variables{"MARATHON_LB_RUNTIME_API": "false"}, "RuntimeAPI:false"},
		{"--state-dir s", nil, "StateDir:DIR/s; ConfigPath:/etc/haproxy/haproxy.cfg"},
		{"sse", variables{"MARATHON_LB_STATE_DIR": "s"}, "ConfigPath:DIR/s/haproxy.cfg"},
		{"sse --state-dir s --haproxy-config h.cfg", nil, "ConfigPath:DIR/h.cfg"},
		{"--sse", container, "SyslogSocket:/dev/log; HAProxyLogsToStdout:false; TemplateDirs:[DIR/templates]"},
		{"sse --templates-dir mine", container, "SyslogSocket:log; HAProxyLogsToStdout:true; TemplateDirs:[DIR/box/templates DIR/mine]"},
		{"poll --syslog-socket mine", container, "SyslogSocket:mine"},
		{"sse", variables{"MESOS_SANDBOX": "none"}, "SyslogSocket:; TemplateDirs:[DIR/none/templates DIR/templates]"},
		{"", variables{"HAPROXY_GLOBAL_DEFAULT_OPTIONS": " httplog,,a,httplog", "FRAMEWORK_NAME": "lb"}, "DefaultOptions:[httplog a]; FrameworkName:lb"},
	} {
		got := fmt.Sprintf(" %+v ", mustSettings(t, testSystem(t, tt.env), tt.line).Settings)
		got = strings.Replace(strings.ReplaceAll(got, dir, "DIR"), "{", "", 1)
		for field := range strings.SplitSeq(tt.want, "; ") {
			if !strings.Contains(got, " "+field+" ") {
				t.Errorf("%s %v: want %s in%s", tt.line, tt.env, field, got)
			}
		}
	}
}

func TestEverySwitchSetsAValueOfItsOwn(t *testing.T) {
	seen := map[*bool]string{}
	for _, f := range new(settings).flags() {
		if f, ok := f.(*cli.BoolFlag); ok {
			if other, taken := seen[f.Destination]; taken || f.Destination == nil {
				t.Errorf("--%s sets nothing, or the same as --%s", f.Name, other)
			}
			seen[f.Destination] = f.Name
		}
	}
}

func TestCommandRunsWithTheVariablesAsTheUserSetThem(t *testing.T) {
	env := variables{"MARATHON_LB_STRICT_AUTH": "Yes", "MARATHON_LB_HTTP_BIND": "a:1"}
	cmd := commands()[0]
	cmd.run = func(context.Context, invocation) error {
		for name, want := range env {
			if got := os.Getenv(name); got != want {
				t.Errorf("%s is %q, want %q", name, got, want)
			}
		}
		return nil
	}
	if err := cmd.execute(t.Context(), words("--group g --http-bind b:2"), testSystem(t, env)); err != nil {
		t.Fatal(err)
	}
}

func TestBadSettingsAreUsageErrors(t *testing.T) {
	for _, tt := range []struct {
		line string
		env  variables
		want string
	}{
		{"-m marathon:8080", nil, `--marathon="marathon:8080": want a URL`},
		{"-m http://a/,http://b/", nil, "a word of its own"},
		{"-m http://me:hunter2%@a", nil, "--marathon: want a URL"},
		{"--auth-credentials hunter2", nil, "--auth-credentials: want user:password"},
		{"--group=", nil, "not empty"},
		{"--max-reload-retries -2", nil, "-1 or more"},
		{"--archive-versions 0x10", nil, "whole number"},
		{"--max-serv 70000", nil, "from 0 to 65535"},
		{"--min-serv 0", nil, "to 0, or neither"},
		{"--min-serv 20000", nil, "(20000) is above"},
		{"--reload-interval -1", nil, "want seconds"},
		{"--hard-stop-after 1e99", nil, "want seconds"},
		{"--http-bind 80", nil, "want host:port"},
		{"--http-bind a~ssl:80", nil, "want host:port"},
		{"--stats-bind *:0", nil, "want host:port"},
		{"--service-addr 127.0.0.1:80", nil, "with no port"},
		{"--admin-allow ,", nil, "at least one"},
		{"--admin-allow 10.0.0.0/33", nil, "want addresses or ranges"},
		{"-c a~'b", nil, "left open"},
		{"--ssl-certs ,", nil, "--ssl-certs is empty"},
		{"--runtime-api --no-runtime-api", nil, "contradict"},
		{"--sse --shutdown-delay 30", nil, "need the mode sse or poll"},
		{"--route-https-by-host --group-https-by-vhost", nil, "drop one"},
		{"sse --acme-email ops", nil, "want one address"},
		{"sse --acme-email o@a.test --acme-directory http://127.0.0.1:1/dir", nil, "want an https URL"},
		{"sse --acme-dir certs", nil, "does nothing without --acme-email"},
		{"sse --acme-email o@a.test --acme-dir my~certs", nil, "name another folder"},
		{"sse --acme-email o@a.test --dont-bind-http-https", nil, "needs the shared HTTP and HTTPS frontends"},
		{"--proxy-protocol", nil, "needs --trusted-proxies"},
		{"--trusted-proxies lb.test", nil, "want addresses or ranges"},
		{"--templates-dir missing", nil, "--templates-dir: stat missing"},
		{"--templates-dir cli.go", nil, "not a folder"},
		{"--log-level loud", nil, `--log-level="loud": want`},
		{"--log-format %(nme)s", nil, "no attribute"},
		{"", variables{"MARATHON_LB_STRICT_AUTH": "ture"}, `MARATHON_LB_STRICT_AUTH="ture": want true or false`},
		{"", variables{"HAPROXY_GLOBAL_DEFAULT_OPTIONS": "a\nb"}, "on one line"},
		{"", variables{"MARATHON_LB_HTTP_BIND": "80"}, `MARATHON_LB_HTTP_BIND="80": want host:port`},
		{"poll", variables{"POLL_INTERVAL": "0"}, "POLL_INTERVAL"},
		{"sse", variables{"HAPROXY_SSL_CERT7": "hunter2"}, "HAPROXY_SSL_CERT7 is not PEM"},
	} {
		_, err := settingsOf(t, testSystem(t, tt.env), tt.line)
		expectError(t, tt.line, err, tt.want)
		if !errors.As(err, new(usageError)) {
			t.Errorf("%s: %v is no usage error", tt.line, err)
		}
	}
}

func TestACMENeedsABalancerThatRunsAndReadsCertificates(t *testing.T) {
	for line, want := range map[string]string{"": "keeps running", "sse --skip-validation": "drop one", "--dry": "", "--sse": "", "poll": ""} {
		err := mustSettings(t, testSystem(t, nil), line+" --acme-email o@a.test").checkACMEMode()
		if want != "" {
			expectError(t, line, err, want)
		} else if err != nil {
			t.Errorf("%s: %v", line, err)
		}
	}
}
