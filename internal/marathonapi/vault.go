package marathonapi

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/hashicorp/go-cleanhttp"
)

const (
	vaultTimeout      = 30 * time.Second
	vaultMaxRedirects = 5
)

// usesVault follows the original, which wants all four but reads only the token.
func usesVault(getenv func(string) string) bool {
	return getenv("VAULT_TOKEN") != "" && getenv("VAULT_HOST") != "" && getenv("VAULT_PORT") != "" && getenv("VAULT_PATH") != ""
}

func (a *Auth) askVault(ctx context.Context, address, token string) (user, password string, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimSpace(address), nil)
	if err != nil || request.URL.Host == "" {
		return "", "", SettingError("VAULT_URL: want the secret's address, such as https://vault.example:8200/v1/secret/marathon")
	}
	request.Header.Set("X-Vault-Token", strings.TrimSpace(token))
	client, err := a.vaultClient()
	if err != nil {
		return "", "", err
	}
	user, password, err = readVaultSecret(client, request)
	if errors.As(err, new(*tls.CertificateVerificationError)) {
		err = fmt.Errorf("%w; name its authority with --marathon-ca-cert, or use --marathon-insecure", err)
	}
	if err != nil {
		return "", "", fmt.Errorf("get credentials from Vault at %s: %w", request.URL.Host, err)
	}
	return user, password, nil
}

func (a *Auth) vaultClient() (*http.Client, error) {
	transport := cleanhttp.DefaultTransport()
	transport.TLSClientConfig = &tls.Config{InsecureSkipVerify: a.Insecure}
	if a.CACert != "" {
		// Vault's CA need not be Marathon's, so the system's CAs stay trusted.
		roots, err := x509.SystemCertPool()
		if err != nil {
			roots = x509.NewCertPool()
		}
		if err := addCACerts(roots, a.CACert); err != nil {
			return nil, err
		}
		transport.TLSClientConfig.RootCAs = roots
	}
	return &http.Client{Transport: transport, Timeout: vaultTimeout, CheckRedirect: followStandby}, nil
}

// followStandby lets a standby redirect us to the active node. net/http sends our token
// wherever a redirect points, so one that leaves TLS is refused.
func followStandby(next *http.Request, via []*http.Request) error {
	if via[len(via)-1].URL.Scheme == "https" && next.URL.Scheme != "https" {
		return fmt.Errorf("refused a redirect from https to http://%s, which would expose the token; set the active node's api_addr to https", next.URL.Host)
	}
	if len(via) > vaultMaxRedirects {
		return errors.New("too many redirects")
	}
	return nil
}

func readVaultSecret(client *http.Client, request *http.Request) (user, password string, err error) {
	response, err := client.Do(request)
	if withURL := new(url.Error); errors.As(err, &withURL) {
		err = withURL.Err // the query may be secret
	}
	if err != nil {
		return "", "", err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return "", "", fmt.Errorf("status %d: check VAULT_URL and VAULT_TOKEN", response.StatusCode)
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxCredentialBytes))
	if err != nil {
		return "", "", err
	}
	var secret struct{ Data struct{ User, Pass string } }
	if json.Unmarshal(body, &secret) != nil || secret.Data.User == "" || secret.Data.Pass == "" {
		return "", "", errors.New("want JSON with the strings data.user and data.pass")
	}
	return secret.Data.User, secret.Data.Pass, nil
}
