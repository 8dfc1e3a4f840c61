package marathonapi

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/hashicorp/go-cleanhttp"
	"github.com/hashicorp/go-retryablehttp"

	"github.com/marathonlb/marathon-lb/internal/textfile"
)

const (
	// dialTimeout keeps a machine that is off from costing the whole wait for a reply.
	dialTimeout  = 5 * time.Second
	maxRedirects = 5
	maxCAFile    = 16 << 20
	minRetryWait = 100 * time.Millisecond
	maxRetryWait = time.Second
)

func newHTTPClient(opts Options) (*http.Client, error) {
	transport := cleanhttp.DefaultPooledTransport()
	transport.DialContext = (&net.Dialer{Timeout: dialTimeout}).DialContext
	// HTTP/2 would send the retry down the connection that has just hung.
	transport.Protocols = new(http.Protocols)
	transport.Protocols.SetHTTP1(true)
	transport.TLSClientConfig = &tls.Config{InsecureSkipVerify: opts.Insecure}
	if opts.CACert != "" {
		transport.TLSClientConfig.RootCAs = x509.NewCertPool()
		if err := addCACerts(transport.TLSClientConfig.RootCAs, opts.CACert); err != nil {
			return nil, err
		}
	}
	return &http.Client{Transport: transport, CheckRedirect: followLeader}, nil
}

// addCACerts adds the certificates of --marathon-ca-cert to a pool.
func addCACerts(pool *x509.CertPool, path string) error {
	pem, err := textfile.Read(path, maxCAFile)
	if err != nil {
		return fmt.Errorf("read --marathon-ca-cert: %w", err)
	}
	if !pool.AppendCertsFromPEM([]byte(pem)) {
		return fmt.Errorf("read --marathon-ca-cert: %s holds no PEM certificate", path)
	}
	return nil
}

// followLeader sends the credentials on to the leader that a configured host
// redirects to, where net/http would drop them. Later redirects do not get them.
func followLeader(req *http.Request, via []*http.Request) error {
	first := via[0]
	switch {
	case req.Method != first.Method:
		return http.ErrUseLastResponse // a write turned into a GET would seem to succeed
	case len(via) > maxRedirects:
		return fmt.Errorf("more than %d redirects", maxRedirects)
	}
	if err := keepTLS(req.URL, via[len(via)-1].URL); err != nil {
		return err
	}
	req.Header.Del("Authorization")
	trusted := len(via) == 1 || req.URL.Host == first.URL.Host || req.URL.Host == via[1].URL.Host
	if auth := first.Header.Get("Authorization"); trusted && auth != "" {
		req.Header.Set("Authorization", auth)
	}
	return nil
}

// keepTLS turns a redirect from https to http into one to the same host, with the scheme
// and port that we came by. Unless Marathon runs with --disable_http, a follower names
// the leader's plain port, whatever the request used.
func keepTLS(to, from *url.URL) error {
	if from.Scheme != "https" || to.Scheme == "https" {
		return nil
	}
	if to.Hostname() == from.Hostname() {
		return fmt.Errorf("refused a redirect from https to http://%s; add the leader's https URL to --marathon", to.Host)
	}
	to.Scheme, to.Host = from.Scheme, strings.TrimSuffix(net.JoinHostPort(to.Hostname(), from.Port()), ":")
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

// lastReply returns the final reply, whose status the library would discard.
func lastReply(resp *http.Response, err error, _ int) (*http.Response, error) {
	if err != nil && resp != nil {
		resp.Body.Close()
		return nil, err
	}
	return resp, err
}
