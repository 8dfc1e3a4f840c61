package marathonapi

import (
	"bytes"
	"context"
	"crypto/rsa"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/golang-jwt/jwt/v5"

	"github.com/marathonlb/marathon-lb/internal/textfile"
)

const (
	loginTimeout     = 8 * time.Second
	loginJWTLifetime = time.Minute
	tokenLifetime    = time.Hour
	tokenCookie      = "dcos-acs-auth-cookie"
	maxLoginReply    = 1 << 20
)

// errLogin marks a failed login, which is no Marathon host's fault.
var errLogin = errors.New("log in to DC/OS")

var errBadAccount = errors.New("want a JSON object with the strings uid, private_key and login_endpoint")

// An account is a DC/OS service account and its current token.
type account struct {
	uid      string
	key      *rsa.PrivateKey
	endpoint *url.URL
	client   *http.Client

	lock   chan struct{} // guards header; unlike a mutex, it can be waited for under a context
	header string
}

// accountFields are a service account as the operator gives it.
type accountFields struct {
	UID      string `json:"uid"`
	Key      string `json:"private_key"`
	Endpoint string `json:"login_endpoint"`
}

// parseAccount hides the decoder's error, which could quote a piece of the key.
func parseAccount(credential string) (accountFields, error) {
	var f accountFields
	// The text may be the content of a file, put into a variable or into zdd's options.
	err := json.Unmarshal([]byte(textfile.Clean([]byte(credential))), &f)
	if err != nil || f.UID == "" {
		return accountFields{}, errBadAccount
	}
	return f, nil
}

// newAccount passes on no parser's error, since those quote their input.
func newAccount(credential string, client *http.Client) (*account, error) {
	fields, err := parseAccount(credential)
	if err != nil {
		return nil, err
	}
	key, err := jwt.ParseRSAPrivateKeyFromPEM([]byte(fields.Key))
	if err != nil {
		return nil, errors.New("private_key: want an RSA key in PEM form")
	}
	endpoint, err := parseURL(fields.Endpoint)
	if err != nil {
		return nil, fmt.Errorf("login_endpoint: %w", err)
	}
	return &account{uid: fields.UID, key: key, endpoint: endpoint, client: client, lock: make(chan struct{}, 1)}, nil
}

// authorization returns an Authorization header. It logs in if it has none or
// only the refused one, so requests that are refused together share one login.
func (a *account) authorization(ctx context.Context, refused string) (string, error) {
	select {
	case a.lock <- struct{}{}:
		defer func() { <-a.lock }()
	case <-ctx.Done():
		return "", fmt.Errorf("%w: %w", errLogin, context.Cause(ctx))
	}
	if a.header == "" || a.header == refused {
		token, err := a.login(ctx)
		if err != nil {
			return "", fmt.Errorf("%w at %s as %q: %w", errLogin, a.endpoint.Host, a.uid, err)
		}
		a.header = "token=" + token
	}
	return a.header, nil
}

func (a *account) login(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, loginTimeout, fmt.Errorf("no answer within %v", loginTimeout))
	defer cancel()
	body, err := a.loginBody(time.Now())
	if err != nil {
		return "", err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, a.endpoint.String(), bytes.NewReader(body))
	if err != nil {
		return "", describe(err)
	}
	req.Header = header("application/json", "", body)
	resp, err := a.client.Do(req)
	if err != nil {
		return "", describe(err)
	}
	defer resp.Body.Close()
	return readToken(resp)
}

func (a *account) loginBody(now time.Time) ([]byte, error) {
	claims := jwt.MapClaims{"uid": a.uid, "exp": now.Add(loginJWTLifetime).Unix()}
	signed, err := jwt.NewWithClaims(jwt.SigningMethodRS256, claims).SignedString(a.key)
	if err != nil {
		return nil, fmt.Errorf("sign with private_key: %w", err)
	}
	return json.Marshal(struct {
		UID   string `json:"uid"`
		Token string `json:"token"`
		Exp   int64  `json:"exp"`
	}{a.uid, signed, now.Add(tokenLifetime).Unix()})
}

func readToken(resp *http.Response) (string, error) {
	if resp.StatusCode/100 != 2 {
		// Not a StatusError, which callers would take for Marathon's.
		return "", fmt.Errorf("%d %s", resp.StatusCode, http.StatusText(resp.StatusCode))
	}
	var wire struct {
		Token string `json:"token"`
	}
	if err := json.UnmarshalRead(io.LimitReader(resp.Body, maxLoginReply), &wire); err == nil && wire.Token != "" {
		return wire.Token, nil
	}
	for _, cookie := range resp.Cookies() {
		if cookie.Name == tokenCookie && cookie.Value != "" {
			return cookie.Value, nil
		}
	}
	return "", errors.New("the reply holds no token")
}
