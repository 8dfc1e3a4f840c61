package cli

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sirupsen/logrus/hooks/test"

	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

func TestCertificatesComeFromFlagsThenEnvironmentElseSelfSigned(t *testing.T) {
	const (
		text   = "-----BEGIN PRIVATE KEY-----\nAAAA\n-----END PRIVATE KEY-----\n"
		bundle = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"
	)
	env := variables{
		"HAPROXY_SSL_CERT":    strings.ReplaceAll(text, "\n", `\n`),
		"HAPROXY_SSL_CERT0":   strings.ReplaceAll(text, "\n", "\r\n"),
		"HAPROXY_SSL_CERT100": strings.TrimSpace(text),
	}
	for _, tt := range []struct {
		line, onDisk string
		env          variables
		want         string // paths, how many to write, the self-signed one
	}{
		{"--sse", "", env, "[/etc/ssl/cert.pem] 0 "},
		{"sse", "", nil, "[/etc/ssl/cert.pem] 0 /etc/ssl/cert.pem"},
		{"sse", text, nil, "[/etc/ssl/cert.pem] 0 "},
		{"sse --ssl-certs=", text, nil, "[/etc/ssl/cert.pem] 0 "},
		{"sse --ssl-certs a,~b,", text, nil, "[a b] 0 "},
		{"sse", text, env, "[/etc/ssl/cert.pem /etc/ssl/cert0.pem /etc/ssl/cert100.pem] 3 "},
		{"sse", "", variables{"HAPROXY_SSL_CERT2": text}, "[/etc/ssl/cert2.pem] 1 "},
		{"sse --state-dir /s", bundle, nil, "[/s/certs/self-signed.pem] 0 /s/certs/self-signed.pem"},
		{"sse --state-dir /s", text, nil, "[/etc/ssl/cert.pem] 0 "},
		{"sse --state-dir /s", text, variables{"HAPROXY_SSL_CERT": text}, "[/s/certs/cert.pem] 1 "},
		{"poll --state-dir /s --ssl-certs a", "", env, "[a /s/certs/cert.pem /s/certs/cert0.pem /s/certs/cert100.pem] 3 "},
	} {
		sys := testSystem(t, tt.env)
		if tt.onDisk != "" {
			putFile(t, filepath.Join(sys.Root, defaultCert), tt.onDisk)
		}
		c := mustSettings(t, sys, tt.line).Certs
		if got := fmt.Sprintf("%v %d %s", c.Paths, len(c.Write), c.SelfSigned); got != tt.want {
			t.Errorf("%s: got %q, want %q", tt.line, got, tt.want)
		}
		for _, file := range c.Write {
			if file.PEM != text {
				t.Errorf("%s holds %q", file.Path, file.PEM)
			}
		}
	}
}

func TestKernelIsTunedOnlyWhereHAProxyRuns(t *testing.T) {
	for _, tt := range []struct {
		line, params, nonstrict, want, wantErr string
		warnings                               int
	}{
		{line: "sse", params: `net.eth0/1.range="1 2"`, want: "1 2\n"},
		{line: "poll", params: "net/eth0.1/range=3 net/eth0.1/range=4", want: "4\n"},
		{line: "sse --dry", params: "net/eth0.1/range=3", want: "before"},
		{line: "--sse", params: "net/eth0.1/range=3", want: "before"},
		{line: "sse", params: "net.missing=1", want: "before", wantErr: "HAPROXY_SYSCTL_NONSTRICT"},
		{line: "sse", params: "net/../../sys/net/eth0.1/range=1", want: "before", wantErr: "want key=value"},
		{line: "sse", params: "net.missing=1 odd net/eth0.1/range=3", nonstrict: "1", want: "3\n", warnings: 2},
	} {
		sys := testSystem(t, variables{"HAPROXY_SYSCTL_PARAMS": tt.params, "HAPROXY_SYSCTL_NONSTRICT": tt.nonstrict})
		path := putFile(t, filepath.Join(sys.Root, "proc/sys/net/eth0.1/range"), "before")
		log, logged := test.NewNullLogger()
		if err := mustSettings(t, sys, tt.line).tuneKernel(sys, log); tt.wantErr != "" {
			expectError(t, tt.params, err, tt.wantErr)
		} else if err != nil {
			t.Errorf("%s: %v", tt.params, err)
		}
		if got, _ := os.ReadFile(path); string(got) != tt.want || len(logged.Entries) != tt.warnings {
			t.Errorf("%s with %s: got %q and %d warnings", tt.line, tt.params, got, len(logged.Entries))
		}
	}
}

func TestSystemdHearsEachState(t *testing.T) {
	path := filepath.Join(testbed.Dir(t), "notify")
	if err := notifySystemd(testSystem(t, nil), systemdReady); err != nil {
		t.Errorf("without systemd: %v", err)
	}
	sys := testSystem(t, variables{"NOTIFY_SOCKET": path})
	expectError(t, "missing socket", notifySystemd(sys, systemdReady), "tell systemd")

	conn, err := net.ListenPacket("unixgram", path)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	for state, want := range map[string]string{systemdReady: "READY=1", systemdStopping: "STOPPING=1"} {
		if err := notifySystemd(sys, state); err != nil {
			t.Fatal(err)
		}
		got := make([]byte, 64)
		if n, _, err := conn.ReadFrom(got); string(got[:n]) != want {
			t.Errorf("got %q, %v; want %s", got[:n], err, want)
		}
	}
}
