package cli

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/textfile"
)

const maxCredentialBytes = 1 << 20

// authFlags say how to trust Marathon and where to find credentials for it.
type authFlags struct {
	CACert   string
	Insecure bool

	file, pair, dcos string
}

// credentials hold a user and password, a DC/OS account, or neither.
type credentials struct {
	User, Password string
	DCOSCredential string // JSON

	Secrets  []string // for the logger to hide
	Warnings []string // for the logger to show
}

func (a *authFlags) setPair(value string) error {
	if value != "" && !strings.Contains(value, ":") {
		return errors.New("want user:password")
	}
	a.pair = value
	return nil
}

// noEnvironment is the getenv for commands that take credentials from flags only.
func noEnvironment(string) string { return "" }

// resolve takes the first that is there of the file, the flag, MARATHON_USER,
// Vault and the DC/OS account.
func (a *authFlags) resolve(ctx context.Context, getenv func(string) string) (c credentials, err error) {
	user, password := getenv("MARATHON_USER"), getenv("MARATHON_PASSWORD")
	if (user == "") != (password == "") {
		c.Warnings = append(c.Warnings, "MARATHON_USER and MARATHON_PASSWORD are ignored unless both are set")
	}
	switch {
	case a.file != "":
		c.User, c.Password, err = readCredentialFile(a.file)
	case a.pair != "":
		c.User, c.Password, _ = strings.Cut(a.pair, ":")
	case user != "" && password != "":
		c.User, c.Password = user, password
	case usesVault(getenv):
		c.User, c.Password, err = a.askVault(ctx, getenv("VAULT_URL"), getenv("VAULT_TOKEN"))
	case a.dcos != "":
		c.DCOSCredential = textfile.Clean([]byte(a.dcos))
		c.Secrets, err = dcosSecrets(c.DCOSCredential)
	}
	if err != nil {
		return credentials{}, err
	}
	if c.Password != "" {
		header := base64.StdEncoding.EncodeToString([]byte(c.User + ":" + c.Password))
		c.Secrets = append(c.Secrets, c.Password, header)
	}
	if token := getenv("VAULT_TOKEN"); token != "" {
		c.Secrets = append(c.Secrets, token)
	}
	return c, nil
}

func readCredentialFile(path string) (user, password string, err error) {
	text, err := textfile.Read(path, maxCredentialBytes)
	if err != nil {
		return "", "", fmt.Errorf("read --marathon-auth-credential-file: %w", err)
	}
	text = strings.Trim(text, "\n") // spaces may belong to the password
	user, password, found := strings.Cut(text, ":")
	if !found || strings.Contains(text, "\n") {
		return "", "", fmt.Errorf("read %s: want one line, user:password", path)
	}
	return user, password, nil
}

func dcosSecrets(credential string) ([]string, error) {
	var account struct {
		UID           string `json:"uid"`
		PrivateKey    string `json:"private_key"`
		LoginEndpoint string `json:"login_endpoint"`
	}
	// The decoder's own error could quote a piece of the key.
	if json.Unmarshal([]byte(credential), &account) != nil || account.UID == "" || account.PrivateKey == "" || account.LoginEndpoint == "" {
		return nil, usageError("--dcos-auth-credentials or DCOS_SERVICE_ACCOUNT_CREDENTIAL: want a JSON object with uid, private_key and login_endpoint")
	}
	return []string{credential, account.PrivateKey}, nil
}

func urlPasswords(urls []string) (passwords []string) {
	for _, text := range urls {
		if u, err := url.Parse(text); err == nil {
			if password, _ := u.User.Password(); password != "" {
				passwords = append(passwords, password)
			}
		}
	}
	return passwords
}
