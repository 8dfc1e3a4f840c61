package cli

import (
	"context"
	"encoding/pem"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
)

const dcosAccount = `{"uid":"lb","private_key":"hunter2\nkey","login_endpoint":"https://127.0.0.1/login"}`

// fakeVault returns a Vault's address and the file of its certificate.
func fakeVault(t *testing.T) (address, caFile string) {
	elsewhere := httptest.NewTLSServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		t.Error("the request followed a redirect to another host")
	}))
	t.Cleanup(elsewhere.Close)
	mux := http.NewServeMux()
	mux.Handle("/moved", http.RedirectHandler("/secret", http.StatusTemporaryRedirect))
	mux.Handle("/loop", http.RedirectHandler("/loop", http.StatusTemporaryRedirect))
	mux.Handle("/away", http.RedirectHandler(elsewhere.URL, http.StatusTemporaryRedirect))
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
	a := authFlags{CACert: ca, file: file, pair: "flag:c:d", dcos: dcosAccount}
	for _, step := range []struct {
		want   string
		remove func()
	}{
		{"file|a:b |", func() { a.file = "" }},
		{"flag|c:d|", func() { a.pair = "" }},
		{"env|e|", func() { delete(env, "MARATHON_PASSWORD") }},
		{"vault|v|", func() { a.CACert, a.Insecure = "", true }},
		{"vault|v|", func() { delete(env, "VAULT_PATH") }},
		{"||" + dcosAccount, func() { a.dcos = "" }},
		{"||", func() {}},
	} {
		c, err := a.resolve(t.Context(), env.get)
		if got := c.User + "|" + c.Password + "|" + c.DCOSCredential; err != nil || got != step.want {
			t.Errorf("got %q, %v; want %q", got, err, step.want)
		}
		step.remove()
	}
}

func TestBadCredentialsNameTheMendAndNoSecret(t *testing.T) {
	vault, ca := fakeVault(t)
	dir := t.TempDir()
	wrongToken := vaultEnv(vault + "/secret")
	wrongToken["VAULT_TOKEN"] = "hunter22"
	for _, tt := range []struct {
		auth authFlags
		env  variables
		want string
	}{
		{authFlags{file: filepath.Join(dir, "missing")}, nil, "--marathon-auth-credential-file"},
		{authFlags{file: putFile(t, filepath.Join(dir, "bare"), "hunter2")}, nil, "want one line"},
		{authFlags{file: putFile(t, filepath.Join(dir, "two"), "a:hunter2\nb:c")}, nil, "want one line"},
		{authFlags{dcos: `{"private_key":"hunter2"}`}, nil, "uid, private_key and login_endpoint"},
		{authFlags{}, vaultEnv(""), "VAULT_URL: want"},
		{authFlags{}, vaultEnv(vault + "/secret?hunter2"), "--marathon-ca-cert, or use --marathon-insecure"},
		{authFlags{CACert: filepath.Join(dir, "bare")}, vaultEnv(vault), "holds no PEM"},
		{authFlags{CACert: ca}, wrongToken, "status 403"},
		{authFlags{CACert: ca}, vaultEnv(vault + "/away"), "does not follow a redirect"},
		{authFlags{CACert: ca}, vaultEnv(vault + "/loop"), "too many redirects"},
		{authFlags{CACert: ca}, vaultEnv(vault + "/odd"), "data.user and data.pass"},
	} {
		_, err := tt.auth.resolve(t.Context(), tt.env.get)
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
	_, err := new(authFlags).resolve(ctx, vaultEnv(server.URL).get)
	expectError(t, "silent Vault", err, "context canceled")
}

// lineChannel hands each log line to the test.
type lineChannel chan string

func (c lineChannel) Write(line []byte) (int, error) {
	c <- string(line)
	return len(line), nil
}

func TestLogHidesTheCredentialsInUse(t *testing.T) {
	for _, tt := range []struct {
		line          string
		env           variables
		message, want string
	}{
		{"sse", variables{"MARATHON_USER": "me", "MARATHON_PASSWORD": "hunter2"}, "hunter2 bWU6aHVudGVyMg==", "*** ***"},
		{"--sse", variables{"MARATHON_USER": "me", "MARATHON_PASSWORD": "unused"}, "unused", "unused"},
		{"", variables{"DCOS_SERVICE_ACCOUNT_CREDENTIAL": dcosAccount}, "hunter2\nkey", "***"},
		{"-m http://me:hunter2@127.0.0.1", nil, "hunter2", "***"},
		{"sse", variables{"MARATHON_USER": "me"}, "", "MARATHON_USER and MARATHON_PASSWORD are ignored unless both are set"},
	} {
		lines := make(lineChannel, 2)
		sys := testSystem(t, tt.env)
		sys.Stderr = lines
		log, _, err := mustSettings(t, sys, "--syslog-socket /dev/null --log-format %(message)s "+tt.line).start(t.Context(), sys)
		if err != nil {
			t.Fatal(err)
		}
		log.Info(tt.message)
		if got := strings.TrimSpace(<-lines); got != tt.want {
			t.Errorf("%s: got %q, want %q", tt.line, got, tt.want)
		}
	}
}
