package acme

import (
	"context"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/mholt/acmez/v3"
	protocol "github.com/mholt/acmez/v3/acme"

	"github.com/marathonlb/marathon-lb/internal/textfile"
)

const (
	requestTimeout = 30 * time.Second
	orderTimeout   = 3 * time.Minute
)

// An authority is an ACME server, and our account there.
type authority struct {
	directory  string
	http       *http.Client
	account    protocol.Account
	thumbprint string
}

func newAuthority(o Options, key crypto.Signer) (*authority, error) {
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, IdleConnTimeout: time.Minute}
	if o.CACert != "" {
		text, err := os.ReadFile(o.CACert)
		if err != nil {
			return nil, fmt.Errorf("--acme-ca-cert: %w", err)
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
		if !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM([]byte(textfile.Clean(text))) {
			return nil, fmt.Errorf("--acme-ca-cert: %s holds no certificate; want a PEM file", o.CACert)
		}
	}
	a := &authority{
		directory: o.Directory, http: &http.Client{Transport: transport, Timeout: requestTimeout},
		account: protocol.Account{Contact: []string{"mailto:" + o.Email}, TermsOfServiceAgreed: true, PrivateKey: key},
	}
	var err error
	if a.thumbprint, err = a.account.Thumbprint(); err != nil {
		return nil, fmt.Errorf("the ACME account key: %w; want an ECDSA or RSA key", err)
	}
	return a, nil
}

// client returns a new one each time, since a client keeps its nonces and its directory for ever.
func (a *authority) client() *protocol.Client {
	return &protocol.Client{Directory: a.directory, HTTPClient: a.http, UserAgent: "marathon-lb"}
}

// renewalAdvice fails if the authority gives none.
func (a *authority) renewalAdvice(ctx context.Context, leaf *x509.Certificate) (advice, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	info, err := a.client().GetRenewalInfo(ctx, leaf)
	given := advice{start: info.SuggestedWindow.Start, end: info.SuggestedWindow.End}
	if info.RetryAfter != nil {
		given.askAgainAt = *info.RetryAfter
	}
	return given, err
}

// A session places orders. It is safe for concurrent use.
type session struct {
	client  acmez.Client
	account protocol.Account
	// advises is set if the authority says when to renew, and so takes note of what an order replaces.
	advises bool
}

// signIn makes the account, or finds the one that has the key.
func (a *authority) signIn(ctx context.Context) (*session, error) {
	client := a.client()
	directory, err := client.GetDirectory(ctx)
	if err != nil {
		return nil, err
	}
	account, err := client.NewAccount(ctx, a.account)
	solvers := map[string]acmez.Solver{protocol.ChallengeTypeHTTP01: answeredByHAProxy{}}
	return &session{acmez.Client{Client: client, ChallengeSolvers: solvers}, account, directory.RenewalInfo != ""}, asRefusal(err)
}

type answeredByHAProxy struct{}

func (answeredByHAProxy) Present(context.Context, protocol.Challenge) error { return nil }
func (answeredByHAProxy) CleanUp(context.Context, protocol.Challenge) error { return nil }

// order gets a certificate with a new key. replaces may be nil. Whatever goes wrong other
// than the network counts as a refusal, since the authority may have counted the attempt.
func (s *session) order(ctx context.Context, host string, replaces *x509.Certificate) (certificate, error) {
	ctx, cancel := context.WithTimeout(ctx, orderTimeout)
	defer cancel()
	issued, err := s.obtain(ctx, host, replaces)
	return issued, asRefusal(err)
}

func (s *session) obtain(ctx context.Context, host string, replaces *x509.Certificate) (certificate, error) {
	key, keyPEM, err := newKey()
	if err != nil {
		return certificate{}, err
	}
	request, err := acmez.NewCSR(key, []string{host})
	if err != nil {
		return certificate{}, err
	}
	order, err := acmez.OrderParametersFromCSR(s.account, request)
	if err != nil {
		return certificate{}, err
	}
	if s.advises {
		order.Replaces = replaces
	}
	chains, err := s.client.ObtainCertificate(ctx, order)
	if err != nil {
		return certificate{}, err
	}
	if len(chains) == 0 {
		return certificate{}, errors.New("the authority has sent no certificate")
	}
	return parseCertificate(slices.Concat(chains[0].ChainPEM, []byte("\n"), keyPEM))
}

// A refusal is a failure of an authority that does answer.
type refusal struct{ text string }

func (r refusal) Error() string { return r.text }

// asRefusal quotes the authority and adds the fix. It returns an outage as it is.
func asRefusal(err error) error {
	p, isProblem := errors.AsType[protocol.Problem](err)
	switch _, unreachable := errors.AsType[*url.Error](err); {
	case err == nil, unreachable, p.Status >= http.StatusInternalServerError:
		return err
	case !isProblem:
		return refusal{fmt.Sprintf("the order failed with %.300q", err)}
	}
	kind := strings.TrimPrefix(p.Type, protocol.ProblemTypeNamespace)
	return refusal{fmt.Sprintf("the authority says %.300q (%.40q); %s", p.Detail, kind, fixFor(p.Type))}
}

func fixFor(problemType string) string {
	switch problemType {
	case protocol.ProblemTypeRateLimited:
		return "wait for the limit to pass, and keep --acme-dir on a lasting disk"
	case protocol.ProblemTypeRejectedIdentifier, protocol.ProblemTypeCAA:
		return "correct the name or its CAA record, or serve a certificate of your own"
	case protocol.ProblemTypeInvalidContact, protocol.ProblemTypeUnsupportedContact:
		return "correct --acme-email"
	case protocol.ProblemTypeExternalAccountRequired:
		return "choose an authority that needs no external account"
	}
	return "see that the name leads to port 80 of balancers that all have this account key"
}
