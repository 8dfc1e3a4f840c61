package cli

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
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
