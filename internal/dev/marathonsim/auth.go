package marathonsim

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/netip"
	"strings"

	"github.com/golang-jwt/jwt/v5"
)

const (
	loginPath  = "/acs/api/v1/auth/login"
	accountUID = "marathon-lb"
)

// An account is a DC/OS service account. Its login has a server of its own, which
// stays up when a node stops.
type account struct {
	key    *rsa.PrivateKey
	keyPEM []byte
	server *server
	tokens map[string]bool
	logins int
}

func (s *Sim) startLogin() error {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return fmt.Errorf("make the service account's key: %w", err)
	}
	der, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return fmt.Errorf("encode the service account's key: %w", err)
	}
	mux := http.NewServeMux()
	mux.HandleFunc("POST "+loginPath, func(w http.ResponseWriter, r *http.Request) { s.intercept(nil, Login, w, r, s.login) })
	return s.locked(func() error {
		srv, err := s.serveAPI(netip.AddrPortFrom(s.leader.addr.Addr(), 0), mux)
		if err == nil {
			s.account = &account{key: key, keyPEM: pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), server: srv, tokens: map[string]bool{}}
		}
		return err
	})
}

// DCOSCredential returns the service account's credential JSON, or nil without [Options.DCOS].
func (s *Sim) DCOSCredential() []byte {
	if s.account == nil {
		return nil
	}
	return encode(object{
		"scheme": "RS256", "uid": accountUID, "private_key": string(s.account.keyPEM),
		"login_endpoint": s.origin(s.account.server.addr) + loginPath,
	})
}

// RevokeTokens makes every DC/OS token issued so far invalid. Open streams stay open.
func (s *Sim) RevokeTokens() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.account != nil {
		clear(s.account.tokens)
	}
}

func (s *Sim) login(w http.ResponseWriter, r *http.Request) {
	var body struct{ UID, Token string }
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBody)).Decode(&body); err != nil {
		s.write(w, r, errorReply(badJSON(err)))
		return
	}
	claims := jwt.MapClaims{}
	_, err := jwt.ParseWithClaims(body.Token, claims, func(*jwt.Token) (any, error) { return &s.account.key.PublicKey, nil },
		jwt.WithValidMethods([]string{"RS256"}), jwt.WithExpirationRequired())
	if err != nil || body.UID != accountUID || claims["uid"] != accountUID {
		s.write(w, r, errorReply(failure(http.StatusUnauthorized, "Invalid authentication credentials")))
		return
	}
	token := rand.Text()
	s.mu.Lock()
	s.account.tokens[token] = true
	s.mu.Unlock()
	http.SetCookie(w, &http.Cookie{Name: "dcos-acs-auth-cookie", Value: token, Path: "/", HttpOnly: true})
	s.write(w, r, ok(object{"token": token}))
}

// authorize answers 401 and reports false if the request lacks the right credentials.
func (s *Sim) authorize(w http.ResponseWriter, r *http.Request) bool {
	var allowed bool
	var challenge string
	switch {
	case s.opts.DCOS:
		token, found := strings.CutPrefix(r.Header.Get("Authorization"), "token=")
		s.mu.Lock()
		allowed, challenge = found && s.account != nil && s.account.tokens[token], "acsjwt"
		s.mu.Unlock()
	case s.opts.User != "":
		user, password, _ := r.BasicAuth()
		allowed, challenge = user == s.opts.User && password == s.opts.Password, `Basic realm="Mesosphere"`
	default:
		return true
	}
	if !allowed {
		w.Header().Set("WWW-Authenticate", challenge)
		errorPage(w, http.StatusUnauthorized)
	}
	return allowed
}
