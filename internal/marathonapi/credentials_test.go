package marathonapi

import (
	"context"
	"encoding/pem"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const dcosAccount = `{"uid":"lb","private_key":"hunter2\nkey","login_endpoint":"https://127.0.0.1/login"}`

// fakeVault returns a Vault's address and the file of its certificate.
func fakeVault(t *testing.T) (address, caFile string) {
	plain := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("the token was sent in the clear") })
	mux := http.NewServeMux()
	active := serveTLS(t, mux.ServeHTTP)
	mux.Handle("/standby", http.RedirectHandler(active.URL+"/secret", http.StatusTemporaryRedirect))
	mux.Handle("/moved", http.RedirectHandler("/secret", http.StatusTemporaryRedirect))
	mux.Handle("/loop", http.RedirectHandler("/loop", http.StatusTemporaryRedirect))
	mux.Handle("/plain", http.RedirectHandler(plain.URL, http.StatusTemporaryRedirect))
	mux.HandleFunc("/odd", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hunter2") })
	mux.HandleFunc("/secret", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Vault-Token") != "hunter2" {
			w.WriteHeader(http.StatusForbidden)
		}
		_, _ = io.WriteString(w, `{"data":{"user":"vault","pass":"v"}}`)
	})
	server := httptest.NewTLSServer(mux)
	t.Cleanup(server.Close)
	cert := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	return server.URL, putFile(t, filepath.Join(t.TempDir(), "ca.pem"), "\ufeff"+string(cert))
}

func vaultEnv(url string) variables {
	return variables{"VAULT_TOKEN": "hunter2", "VAULT_HOST": "x", "VAULT_PORT": "x", "VAULT_PATH": "x", "VAULT_URL": url}
}

func TestFirstSourceOfCredentialsWins(t *testing.T) {
	vault, ca := fakeVault(t)
	env := vaultEnv(vault + "/moved")
	maps.Copy(env, variables{"MARATHON_USER": "env", "MARATHON_PASSWORD": "e"})
	file := putFile(t, filepath.Join(t.TempDir(), "auth"), "\ufefffile:a:b \r\n\r\n")
	a := Auth{CACert: ca, File: file, Pair: "flag:c:d", DCOS: dcosAccount}
	for _, step := range []struct {
		want   string
		remove func()
	}{
		{"file|a:b |", func() { a.File = "" }},
		{"flag|c:d|", func() { a.Pair = "" }},
		{"env|e|", func() { delete(env, "MARATHON_PASSWORD") }},
		{"vault|v|", func() { a.CACert, a.Insecure = "", true }},
		{"vault|v|", func() { delete(env, "VAULT_PATH") }},
		{"||" + dcosAccount, func() { a.DCOS = "" }},
		{"||", func() {}},
	} {
		c, err := a.Resolve(t.Context(), env.get)
		if got := c.User + "|" + c.Password + "|" + c.DCOSCredential; err != nil || got != step.want {
			t.Errorf("got %q, %v; want %q", got, err, step.want)
		}
		step.remove()
	}
}

func TestVaultStandbyIsFollowedToTheActiveNode(t *testing.T) {
	vault, ca := fakeVault(t)
	c, err := (&Auth{CACert: ca}).Resolve(t.Context(), vaultEnv(vault+"/standby").get)
	if err != nil || c.User != "vault" {
		t.Errorf("got %q, %v", c.User, err)
	}
}

func TestBadCredentialsNameTheMendAndNoSecret(t *testing.T) {
	vault, ca := fakeVault(t)
	dir := t.TempDir()
	wrongToken := vaultEnv(vault + "/secret")
	wrongToken["VAULT_TOKEN"] = "hunter22"
	for _, tt := range []struct {
		auth Auth
		env  variables
		want string
	}{
		{Auth{File: filepath.Join(dir, "missing")}, nil, "--marathon-auth-credential-file"},
		{Auth{File: putFile(t, filepath.Join(dir, "bare"), "hunter2")}, nil, "want one line"},
		{Auth{File: putFile(t, filepath.Join(dir, "two"), "a:hunter2\nb:c")}, nil, "want one line"},
		{Auth{DCOS: `{"private_key":"hunter2"}`}, nil, "uid, private_key and login_endpoint"},
		{Auth{}, vaultEnv(""), "VAULT_URL: want"},
		{Auth{}, vaultEnv(vault + "/secret?hunter2"), "--marathon-ca-cert, or use --marathon-insecure"},
		{Auth{CACert: filepath.Join(dir, "bare")}, vaultEnv(vault), "holds no PEM"},
		{Auth{CACert: ca}, wrongToken, "status 403"},
		{Auth{CACert: ca}, vaultEnv(vault + "/plain"), "refused a redirect from https to http"},
		{Auth{CACert: ca}, vaultEnv(vault + "/loop"), "too many redirects"},
		{Auth{CACert: ca}, vaultEnv(vault + "/odd"), "data.user and data.pass"},
	} {
		_, err := tt.auth.Resolve(t.Context(), tt.env.get)
		expectError(t, tt.want, err, tt.want)
	}
}

func TestSilentVaultDoesNotOutlastTheContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		cancel()
		<-r.Context().Done()
	}))
	defer server.Close()
	_, err := new(Auth).Resolve(ctx, vaultEnv(server.URL).get)
	expectError(t, "silent Vault", err, "context canceled")
}

type variables map[string]string

func (v variables) get(name string) string { return v[name] }

// expectError also fails if the error shows the password that the tests use.
func expectError(t *testing.T, name string, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("%s: got %v, want %q and no password", name, err, want)
	}
}

func putFile(t *testing.T, path, text string) string {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o600)); err != nil {
		t.Fatal(err)
	}
	return path
}
