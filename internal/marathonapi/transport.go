package marathonapi

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"time"

	"github.com/hashicorp/go-cleanhttp"
	"github.com/hashicorp/go-retryablehttp"

	"github.com/marathonlb/marathon-lb/internal/textfile"
)

const (
	maxRedirects = 5
	maxCAFile    = 8 << 20
	minRetryWait = 100 * time.Millisecond
	maxRetryWait = time.Second
)

func newHTTPClient(opts Options) (*http.Client, error) {
	transport := cleanhttp.DefaultPooledTransport()
	// HTTP/2 would send the retry down the connection that has just hung.
	transport.Protocols = new(http.Protocols)
	transport.Protocols.SetHTTP1(true)
	transport.TLSClientConfig = &tls.Config{InsecureSkipVerify: opts.Insecure}
	if opts.CACert != "" {
		pool, err := readAuthorities(opts.CACert)
		if err != nil {
			return nil, fmt.Errorf("--marathon-ca-cert: %w", err)
		}
		transport.TLSClientConfig.RootCAs = pool
	}
	return &http.Client{Transport: transport, CheckRedirect: followLeader}, nil
}

func readAuthorities(path string) (*x509.CertPool, error) {
	pem, err := textfile.Read(path, maxCAFile)
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM([]byte(pem)) {
		return nil, fmt.Errorf("%s holds no PEM certificate", path)
	}
	return pool, nil
}

// followLeader gives the credentials to the host that a configured one names,
// where net/http would drop them, and to nobody further away.
func followLeader(req *http.Request, via []*http.Request) error {
	first := via[0]
	switch {
	case req.Method != first.Method:
		return http.ErrUseLastResponse // a write turned into a GET would seem to succeed
	case len(via) > maxRedirects:
		return fmt.Errorf("more than %d redirects", maxRedirects)
	case via[len(via)-1].URL.Scheme == "https" && req.URL.Scheme != "https":
		return fmt.Errorf("refused a redirect from https to http://%s", req.URL.Host)
	}
	req.Header.Del("Authorization")
	trusted := len(via) == 1 || req.URL.Host == first.URL.Host || req.URL.Host == via[1].URL.Host
	if auth := first.Header.Get("Authorization"); trusted && auth != "" {
		req.Header.Set("Authorization", auth)
	}
	return nil
}

func retrying(base *http.Client, retries int) *retryablehttp.Client {
	return &retryablehttp.Client{
		HTTPClient:   base,
		RetryMax:     retries,
		RetryWaitMin: minRetryWait,
		RetryWaitMax: maxRetryWait,
		CheckRetry:   retryablehttp.DefaultRetryPolicy,
		Backoff:      clampedBackoff,
		ErrorHandler: lastReply,
	}
}

// clampedBackoff keeps Retry-After within bounds, which the library does not.
func clampedBackoff(lo, hi time.Duration, attempt int, resp *http.Response) time.Duration {
	return min(max(retryablehttp.DefaultBackoff(lo, hi, attempt, resp), lo), hi)
}

// lastReply hands on the final reply, whose status the library would discard.
func lastReply(resp *http.Response, err error, _ int) (*http.Response, error) {
	if err != nil && resp != nil {
		resp.Body.Close()
		return nil, err
	}
	return resp, err
}
