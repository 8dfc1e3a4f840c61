package marathonapi

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/url"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/textfile"
)

const maxCredentialBytes = 1 << 20

// Auth says how to trust Marathon and where to find credentials for it.
type Auth struct {
	CACert   string
	Insecure bool

	// File and Pair hold user:password. DCOS is a service account as JSON.
	File, Pair, DCOS string
}

// A SettingError is a mistake in a flag or a variable, rather than a failure.
type SettingError string

func (e SettingError) Error() string { return string(e) }

// Credentials hold a user and password, a DC/OS account, or neither.
type Credentials struct {
	User, Password string
	DCOSCredential string // JSON

	Secrets  []string // for the logger to hide
	Warnings []string // for the logger to show
}

// Resolve takes the credentials from the first source that is set: the file, the
// flag, MARATHON_USER, Vault, the DC/OS account.
func (a *Auth) Resolve(ctx context.Context, getenv func(string) string) (c Credentials, err error) {
	user, password := getenv("MARATHON_USER"), getenv("MARATHON_PASSWORD")
	if (user == "") != (password == "") {
		c.Warnings = append(c.Warnings, "MARATHON_USER and MARATHON_PASSWORD are ignored unless both are set")
	}
	switch {
	case a.File != "":
		c.User, c.Password, err = readCredentialFile(a.File)
	case a.Pair != "":
		c.User, c.Password, _ = strings.Cut(a.Pair, ":")
	case user != "" && password != "":
		c.User, c.Password = user, password
	case usesVault(getenv):
		c.User, c.Password, err = a.askVault(ctx, getenv("VAULT_URL"), getenv("VAULT_TOKEN"))
	case a.DCOS != "":
		c.DCOSCredential = a.DCOS
		c.Secrets, err = dcosSecrets(a.DCOS)
	}
	if err != nil {
		return Credentials{}, err
	}
	if c.Password != "" {
		pair := c.User + ":" + c.Password
		c.Secrets = append(c.Secrets, c.Password, pair, base64.StdEncoding.EncodeToString([]byte(pair)))
	}
	if token := getenv("VAULT_TOKEN"); token != "" {
		c.Secrets = append(c.Secrets, token)
	}
	return c, nil
}

// ReadFiles returns the credentials of a cluster that has files of its own: one with user:password,
// or else one with a DC/OS service account. Both paths may be empty. No variable and no Vault has a say.
func ReadFiles(pairFile, dcosFile string) (Credentials, error) {
	a := Auth{File: pairFile}
	if pairFile == "" && dcosFile != "" {
		var err error
		if a.DCOS, err = textfile.Read(dcosFile, maxCredentialBytes); err != nil {
			return Credentials{}, fmt.Errorf("read --cluster-dcos-credential-file: %w", err)
		}
		if strings.TrimSpace(a.DCOS) == "" {
			return Credentials{}, fmt.Errorf("read --cluster-dcos-credential-file: %s is empty", dcosFile)
		}
	}
	return a.Resolve(context.Background(), func(string) string { return "" })
}

// clusterFlags turns the flags of the main cluster into those of another.
var clusterFlags = strings.NewReplacer(
	"--marathon-auth-credential-file", "--cluster-auth-credential-file", "--marathon-ca-cert", "--cluster-ca-cert", "--marathon-insecure", "--cluster-insecure",
	"--dcos-auth-credentials or DCOS_SERVICE_ACCOUNT_CREDENTIAL", "--cluster-dcos-credential-file",
)

// AboutCluster returns a message with the name of its cluster in front, and with that cluster's
// flags in its hints. That of the main cluster, whose name is empty, stays as it is.
func AboutCluster(name, message string) string {
	if name == "" {
		return message
	}
	return "cluster " + name + ": " + clusterFlags.Replace(message)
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
	fields, err := parseAccount(credential)
	if err != nil || fields.Key == "" || fields.Endpoint == "" {
		return nil, SettingError("--dcos-auth-credentials or DCOS_SERVICE_ACCOUNT_CREDENTIAL: " + errBadAccount.Error())
	}
	return []string{strings.TrimSpace(credential), fields.Key}, nil
}

// URLPasswords returns the passwords that the URLs hold.
func URLPasswords(urls []string) (passwords []string) {
	for _, text := range urls {
		if u, err := url.Parse(text); err == nil {
			if password, _ := u.User.Password(); password != "" {
				passwords = append(passwords, password)
			}
		}
	}
	return passwords
}
