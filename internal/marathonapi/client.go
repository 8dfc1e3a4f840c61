// Package marathonapi carries requests to Marathon. It chooses the host, logs
// in, follows the leader and bounds every wait and reply, and leaves the
// meaning of a reply to its caller.
package marathonapi

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-retryablehttp"
)

const (
	// maxReply counts bytes after decompression. 10,000 apps take about 30 MiB.
	maxReply = 256 << 20
	// replyDeadline ends a reply that keeps trickling.
	replyDeadline = 2 * time.Minute
)

// Options say where Marathon is and how to authenticate. Of the credentials,
// User takes precedence, then DCOSCredential, then a user:pass in a host's URL.
type Options struct {
	Hosts          []string
	User, Password string
	// DCOSCredential is the JSON of a DC/OS service account.
	DCOSCredential string
	// CACert is the path of a PEM file that replaces the system's CA certificates.
	CACert   string
	Insecure bool
}

// A Client talks to one Marathon cluster. It is safe for concurrent use.
type Client struct {
	hosts    []host
	failover failover
	account  *account // nil without DC/OS
	// once never retries a request, and twice retries it once.
	once, twice *retryablehttp.Client
}

// New checks the options and returns a client. It makes no request.
func New(opts Options) (*Client, error) {
	hosts, err := parseHosts(opts)
	if err != nil {
		return nil, err
	}
	base, err := newHTTPClient(opts)
	if err != nil {
		return nil, err
	}
	c := &Client{hosts: hosts, failover: failover{hosts: len(hosts)}, once: retrying(base, 0), twice: retrying(base, 1)}
	if opts.User == "" && opts.DCOSCredential != "" {
		if c.account, err = newAccount(opts.DCOSCredential, base); err != nil {
			return nil, fmt.Errorf("read the DC/OS credential: %w", err)
		}
	}
	return c, nil
}

// Host returns the URL of the host in use, without credentials.
func (c *Client) Host() string { return c.URL(c.failover.inUse()) }

// URL returns the URL of host number n, counted from 0, without credentials.
func (c *Client) URL(n int) string { return c.hosts[n].url }

// NumHosts returns the number of configured hosts.
func (c *Client) NumHosts() int { return len(c.hosts) }

// A Request is one call to Marathon's API.
type Request struct {
	// Method is GET if empty. Any other method makes the request a write.
	Method string
	// Path is escaped already, starts with /v2/ and may have a query.
	Path string
	// Body is JSON.
	Body []byte
	// Decode, if set, reads a 2xx reply. If it fails, the next host is tried, so
	// it may be called again and must start afresh each time.
	Decode func(io.Reader) error
	// IsAnswer, if set, reports whether an error status is final, so that no
	// other host is tried. For a write, 409, 422 and any 4xx with a message from
	// Marathon are always final.
	IsAnswer func(*StatusError) bool
	// KeepLogin skips the new DC/OS login after a 401, for a caller that expects
	// one.
	KeepLogin bool
}

func (r Request) isWrite() bool { return r.Method != "" && r.Method != http.MethodGet }

func (r Request) isAnswered(err error) bool {
	status, ok := errors.AsType[*StatusError](err)
	if !ok {
		return false
	}
	return r.isWrite() && status.rejectsWrite() || r.IsAnswer != nil && r.IsAnswer(status)
}

// Do sends req to the host in use, then to each other host until one answers,
// and stays with that one until it can return to the host of the stream. A reply
// outside 2xx gives a [*StatusError].
//
// A write goes on to another host only if it cannot have taken effect.
// Otherwise the error wraps [ErrUnconfirmed].
func (c *Client) Do(ctx context.Context, req Request) error {
	var failures error
	first, n := c.failover.pick(), len(c.hosts)
	for tried := range n {
		at := (first + tried) % n
		sender := c.once
		if tried == n-1 && !req.isWrite() {
			sender = c.twice // there is nowhere else to go
		}
		slow := time.AfterFunc(slowAfter, func() { c.failover.leave(at) })
		err := c.try(ctx, sender, c.hosts[at], req)
		wasSlow := !slow.Stop()
		if err == nil {
			c.failover.answered(at, wasSlow)
			return nil
		}
		err = fmt.Errorf("%s: %w", c.hosts[at].url, err)
		if req.isAnswered(err) || errors.Is(err, errLogin) || ctx.Err() != nil {
			return err
		}
		c.failover.leave(at)
		if errors.Is(err, ErrUnconfirmed) {
			return err
		}
		failures = joinOnOneLine(failures, err)
	}
	return failures
}

// try makes req on one host, and marks a failed write that may have arrived.
func (c *Client) try(ctx context.Context, sender *retryablehttp.Client, h host, req Request) error {
	// Only the last connection counts. Earlier ones ended in a login or a redirect.
	var sent atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GetConn: func(string) { sent.Store(false) },
		GotConn: func(httptrace.GotConnInfo) { sent.Store(true) },
	})
	err := c.exchange(ctx, sender, h, req)
	if err == nil || !req.isWrite() || !sent.Load() || errors.Is(err, errLogin) {
		return err
	}
	if status, ok := errors.AsType[*StatusError](err); ok && status.Code < http.StatusInternalServerError {
		return err
	}
	return fmt.Errorf("%w; %w", err, ErrUnconfirmed)
}

func (c *Client) exchange(ctx context.Context, sender *retryablehttp.Client, h host, req Request) error {
	ctx, cancel := context.WithTimeoutCause(ctx, replyDeadline, fmt.Errorf("the reply took more than %v", replyDeadline))
	defer cancel()
	reply, err := c.open(ctx, sender, h, req, "application/json")
	if err != nil {
		return err
	}
	defer reply.Close()
	if req.Decode == nil {
		return nil
	}
	err = req.Decode(http.MaxBytesReader(nil, reply, maxReply))
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return fmt.Errorf("the reply is larger than the limit of %d MiB", maxReply>>20)
	}
	if err != nil {
		return fmt.Errorf("read the reply: %w", reply.watch.explain(err))
	}
	return nil
}

// open returns a 2xx reply from one host. It logs in again once after a 401.
func (c *Client) open(ctx context.Context, sender *retryablehttp.Client, h host, req Request, accept string) (*reply, error) {
	var refused string
	for {
		auth, err := c.authorization(ctx, h, refused)
		if err != nil {
			return nil, err
		}
		reply, err := c.send(ctx, sender, h, req, header(accept, auth, req.Body))
		status, ok := errors.AsType[*StatusError](err)
		if !ok || status.Code != http.StatusUnauthorized || c.account == nil || req.KeepLogin || refused != "" {
			return reply, err
		}
		refused = auth
	}
}

func (c *Client) authorization(ctx context.Context, h host, refused string) (string, error) {
	if c.account == nil {
		return h.basicAuth, nil
	}
	return c.account.authorization(ctx, refused)
}

func header(accept, auth string, body []byte) http.Header {
	h := http.Header{"Accept": {accept}, "User-Agent": {"marathon-lb"}}
	if auth != "" {
		h.Set("Authorization", auth)
	}
	if body != nil {
		h.Set("Content-Type", "application/json")
	}
	return h
}

func (c *Client) send(ctx context.Context, sender *retryablehttp.Client, h host, req Request, header http.Header) (*reply, error) {
	watch := newWatchdog(ctx)
	out, err := retryablehttp.NewRequestWithContext(watch.ctx, req.Method, h.url+req.Path, nil)
	if err == nil && req.Body != nil {
		err = out.SetBody(req.Body)
	}
	if err != nil {
		watch.close()
		return nil, err
	}
	out.Header = header
	watch.arm()
	resp, err := sender.Do(out) //nolint:bodyclose // reply.Close closes it
	watch.disarm()
	if err != nil {
		defer watch.close()
		return nil, watch.explain(describe(err))
	}
	r := &reply{resp: resp, watch: watch}
	if resp.StatusCode/100 != 2 {
		defer r.Close()
		return nil, newStatusError(resp.StatusCode, r)
	}
	return r, nil
}
