package cli

import (
	"errors"
	"fmt"
	"net/mail"
	"net/url"
	"path/filepath"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/marathonlb/marathon-lb/internal/balancer"
)

const letsEncrypt = "https://acme-v02.api.letsencrypt.org/directory"

func (s *settings) acmeFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "acme-email", EnvVars: env("ACME_EMAIL"), Category: groupACME, Action: parseInto(&s.ACME.Email, parseEmail),
			Usage: "Get certificates for the apps with HAPROXY_{n}_ACME=true, under an account with this `ADDRESS`. You thereby accept the authority's terms of service."},
		&cli.StringFlag{Name: "acme-directory", EnvVars: env("ACME_DIRECTORY"), Category: groupACME,
			Value: letsEncrypt, Destination: &s.ACME.Directory, Action: parseInto(&s.ACME.Directory, parseDirectory),
			Usage: "The `URL` of the authority's ACME directory."},
		&cli.StringFlag{Name: "acme-ca-cert", EnvVars: env("ACME_CA_CERT"), Category: groupACME, Destination: &s.ACME.CACert, Action: checkPath,
			Usage: "Trust the CAs in this PEM `FILE`, and not the system's, when talking to the authority."},
		&cli.StringFlag{Name: "acme-dir", EnvVars: env("ACME_DIR"), Category: groupACME, Destination: &s.ACME.Dir, Action: checkPath,
			Usage: "Keep the account key and the certificates in `DIR`, which balancers may share. The default is acme in the state folder."},
	}
}

func parseEmail(value string) (string, error) {
	if address, err := mail.ParseAddress(value); err != nil || address.Address != value {
		return "", errors.New("want one address, such as ops@example.com")
	}
	return value, nil
}

func parseDirectory(value string) (string, error) {
	if u, err := url.Parse(value); err != nil || u.Scheme != "https" || u.Hostname() == "" {
		return "", errors.New("want an https URL, such as " + letsEncrypt)
	}
	return value, nil
}

// resolveACME refuses the settings with which a certificate would never be ordered or served.
func (s *settings) resolveACME(in invocation) (err error) {
	if s.ACME.Email == "" {
		for _, name := range []string{"acme-directory", "acme-ca-cert", "acme-dir"} {
			if in.given(name) {
				return usagef("--%s does nothing without --acme-email: add that, or drop it", name)
			}
		}
		return nil
	}
	if s.ACME.Dir != "" {
		if s.ACME.Dir, err = filepath.Abs(s.ACME.Dir); err != nil {
			return fmt.Errorf("locate --acme-dir: %w", err)
		}
	}
	switch {
	case s.DontBindHTTPHTTPS:
		return usageError("--acme-email needs the shared HTTP and HTTPS frontends: drop it, or --dont-bind-http-https")
	case strings.ContainsAny(s.ACMEDir(), " \t\r\n#[]"):
		return usagef("HAProxy cannot list certificates in %q, which has a space, a # or a bracket in its path: name another folder in --acme-dir", s.ACMEDir())
	}
	return nil
}

// checkACMEMode is for the balancer alone: `check` and the like order nothing.
func (s *settings) checkACMEMode() error {
	switch {
	case s.ACME.Email == "" || s.Dry:
	case s.Mode == balancer.ModeOnce:
		return usageError("--acme-email needs a balancer that keeps running, to renew the certificates: use sse, poll or --sse")
	case s.SkipValidation:
		return usageError("--acme-email cannot work with --skip-validation, under which no certificate is read: drop one")
	}
	return nil
}
