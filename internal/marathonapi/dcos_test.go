package marathonapi

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/golang-jwt/jwt/v5"
)

// serviceAccount returns a credential for a login service that checks the
// signed proof and leaves the reply to grant.
func serviceAccount(t *testing.T, grant http.HandlerFunc) string {
	t.Helper()
	key, err := rsa.GenerateKey(rand.Reader, 1024)
	if err != nil {
		t.Fatal(err)
	}
	login := serve(t, func(w http.ResponseWriter, r *http.Request) {
		var body struct{ UID, Token string }
		claims := jwt.MapClaims{}
		err := json.UnmarshalRead(r.Body, &body, json.MatchCaseInsensitiveNames(true))
		if err == nil {
			_, err = jwt.ParseWithClaims(body.Token, claims, func(*jwt.Token) (any, error) { return &key.PublicKey, nil },
				jwt.WithValidMethods([]string{"RS256"}), jwt.WithExpirationRequired())
		}
		if err != nil || body.UID != "lb" || claims["uid"] != "lb" {
			t.Errorf("bad login as %q with claims %v: %v", body.UID, claims, err)
		}
		grant(w, r)
	})
	keyPEM := pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})
	return fmt.Sprintf(`{"uid":"lb","private_key":%q,"login_endpoint":%q}`, keyPEM, login.URL)
}

func numberedTokens(logins *atomic.Int64) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintf(w, `{"token":"t%d"}`, logins.Add(1)) }
}

func TestRequestsWithAnExpiredTokenShareOneLogin(t *testing.T) {
	var logins atomic.Int64
	var expired atomic.Bool
	s := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if expired.Load() && r.Header.Get("Authorization") == "token=t1" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		echoAuthorization(w, r)
	})
	c := newClient(t, Options{Hosts: []string{s.URL}, DCOSCredential: serviceAccount(t, numberedTokens(&logins))})
	mustGet(t, c, "token=t1")
	mustGet(t, c, "token=t1")
	expired.Store(true)
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			if got, err := get(t.Context(), c); got != "token=t2" {
				t.Errorf("got %q, %v", got, err)
			}
		})
	}
	wg.Wait()
}

func TestLasting401CostsOneNewLogin(t *testing.T) {
	for keep, want := range map[bool]int64{false: 2, true: 1} {
		var logins atomic.Int64
		s := serve(t, answer(401, ""))
		c := newClient(t, Options{Hosts: []string{s.URL}, DCOSCredential: serviceAccount(t, numberedTokens(&logins))})
		wantError(t, c.Do(t.Context(), Request{KeepLogin: keep}), "401")
		if logins.Load() != want {
			t.Errorf("KeepLogin %v: %d logins, want %d", keep, logins.Load(), want)
		}
	}
}

func TestTokenMayComeAsACookie(t *testing.T) {
	credential := serviceAccount(t, func(w http.ResponseWriter, _ *http.Request) {
		http.SetCookie(w, &http.Cookie{Name: "dcos-acs-auth-cookie", Value: "baked"})
	})
	mustGet(t, newClient(t, Options{Hosts: []string{serve(t, echoAuthorization).URL}, DCOSCredential: credential}), "token=baked")
}

func TestLoginDoesNotCountAsSendingAWrite(t *testing.T) {
	hosts := []string{deadHost(t), serve(t, answer(200, "")).URL}
	c := newClient(t, Options{Hosts: hosts, DCOSCredential: serviceAccount(t, answer(200, `{"token":"t"}`))})
	if err := c.Do(t.Context(), Request{Method: http.MethodPost}); err != nil {
		t.Error(err)
	}
}

func TestFailedLoginIsNotTakenForMarathonsAnswer(t *testing.T) {
	s := serve(t, echoAuthorization)
	credential := serviceAccount(t, answer(401, `{"message":"secret"}`))
	c := newClient(t, Options{Hosts: []string{s.URL, deadHost(t)}, DCOSCredential: credential})
	_, err := get(t.Context(), c)
	wantError(t, err, "log in to DC/OS", `as "lb": 401`)
	if _, ok := errors.AsType[*StatusError](err); ok || c.Host() != s.URL || strings.Contains(err.Error(), "secret") {
		t.Errorf("got %v, now using %s", err, c.Host())
	}
}

func TestBadCredentialIsRefusedWithoutQuotingIt(t *testing.T) {
	for credential, want := range map[string]string{
		`secret`:                              "want a JSON object",
		`{"private_key":"secret"}`:            "want a JSON object",
		`{"uid":"lb","private_key":"secret"}`: "private_key: want an RSA key",
	} {
		_, err := New(Options{Hosts: []string{"http://localhost"}, DCOSCredential: credential})
		wantError(t, err, want)
		if strings.Contains(err.Error(), "secret") {
			t.Error(err)
		}
	}
}
