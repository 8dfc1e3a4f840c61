package marathon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/marathonlb/marathon-lb/internal/marathonapi"
	"github.com/marathonlb/marathon-lb/internal/schedule"
)

const defaultMaxBackoff = 5 * time.Minute

var (
	// ErrNotFound means that Marathon itself says there is no such app, or no such version of it.
	ErrNotFound = errors.New("no such app")
	// ErrNoPods means that Marathon lacks the pods endpoint or refuses it to us.
	ErrNoPods = errors.New("pods are not available")
)

// Options say where Marathon is and how to authenticate. Of the credentials,
// User takes precedence, then DCOSCredential, then a user:pass in a host's URL.
type Options struct {
	// Hosts are the URLs of one cluster's Marathons. They may have a base path.
	Hosts          []string
	User, Password string
	// DCOSCredential is the JSON of a DC/OS service account.
	DCOSCredential string
	// CACert is the path of a PEM file that replaces the system's CA certificates.
	CACert string
	// Insecure turns the verification of certificates off.
	Insecure bool
	// MaxBackoff is the longest wait before Follow reconnects: 5 minutes if zero.
	MaxBackoff time.Duration
}

// A Client reads from a Marathon cluster. It stays with the host that works and
// moves on when that one fails, but returns to the host whose events it follows. It is
// safe for concurrent use.
type Client struct {
	api         *marathonapi.Client
	maxBackoff  time.Duration
	podsRefused atomic.Bool
	// recovered is set when the apps are fetched again after appsFailing.
	appsFailing atomic.Bool
	recovered   schedule.Signal
}

// NewClient checks the options and returns a client. It makes no request.
func NewClient(opts Options) (*Client, error) {
	api, err := marathonapi.New(marathonapi.Options{
		Hosts:          opts.Hosts,
		User:           opts.User,
		Password:       opts.Password,
		DCOSCredential: opts.DCOSCredential,
		CACert:         opts.CACert,
		Insecure:       opts.Insecure,
	})
	if err != nil {
		return nil, err
	}
	return &Client{api: api, maxBackoff: cmp.Or(max(opts.MaxBackoff, 0), defaultMaxBackoff), recovered: schedule.NewSignal()}, nil
}

// Host returns the URL of the host in use, without credentials.
func (c *Client) Host() string { return c.api.Host() }

// Apps returns every app with its tasks, in Marathon's order. An app that does
// not decode has Malformed set, and one with no id is left out.
func (c *Client) Apps(ctx context.Context) ([]App, error) {
	var apps []App
	err := c.api.Do(ctx, marathonapi.Request{
		Path:   "/v2/apps?embed=apps.tasks&embed=apps.readiness",
		Decode: func(r io.Reader) (err error) { apps, err = decodeApps(r); return err },
	})
	if err != nil {
		if ctx.Err() == nil {
			c.appsFailing.Store(true)
		}
		return nil, fmt.Errorf("fetch apps from %w", err)
	}
	if c.appsFailing.Swap(false) {
		c.recovered.Notify()
	}
	return apps, nil
}

// App returns one app with its tasks, or [ErrNotFound].
func (c *Client) App(ctx context.Context, id string) (App, error) {
	path, ok := escapeID(id)
	if !ok {
		return App{}, fmt.Errorf("fetch app %q: not an app id", id)
	}
	var app App
	err := c.api.Do(ctx, marathonapi.Request{
		Path:     "/v2/apps/" + path + "?embed=app.tasks&embed=app.readiness",
		Decode:   func(r io.Reader) (err error) { app, err = decodeApp(r); return err },
		IsAnswer: isAppMissing,
	})
	if status, ok := errors.AsType[*marathonapi.StatusError](err); ok && isAppMissing(status) {
		return App{}, fmt.Errorf("fetch app %q: %w", id, ErrNotFound)
	}
	if err != nil {
		return App{}, fmt.Errorf("fetch app %q from %w", id, err)
	}
	return app, nil
}

// isAppMissing reports whether Marathon itself answered 404. A proxy's 404 page
// has no message.
func isAppMissing(status *marathonapi.StatusError) bool {
	return status.Code == http.StatusNotFound && status.Message != ""
}

// anyStatus is for the calls that we can do without. Their errors must not drive the
// lists away from a host that serves those.
func anyStatus(*marathonapi.StatusError) bool { return true }

// escapeID refuses an id that would lead to some other resource.
func escapeID(id string) (string, bool) {
	segments := strings.Split(strings.TrimPrefix(id, "/"), "/")
	for i, s := range segments {
		if s == "" || s == "." || s == ".." || s == "*" {
			return "", false
		}
		segments[i] = url.PathEscape(s)
	}
	return strings.Join(segments, "/"), true
}

// Pods returns every pod as an App whose tasks are its instances, or [ErrNoPods].
func (c *Client) Pods(ctx context.Context) ([]App, error) {
	var pods []App
	err := c.api.Do(ctx, marathonapi.Request{
		Path:     "/v2/pods/::status",
		Decode:   func(r io.Reader) (err error) { pods, err = decodePods(r); return err },
		IsAnswer: arePodsRefused,
		// The first 401 may be an expired token, which must not make pods vanish.
		KeepLogin: c.podsRefused.Load(),
	})
	if status, ok := errors.AsType[*marathonapi.StatusError](err); ok && arePodsRefused(status) {
		c.podsRefused.Store(true)
		return nil, fmt.Errorf("%w from %w", ErrNoPods, err)
	}
	if err != nil {
		return nil, fmt.Errorf("fetch pods from %w", err)
	}
	c.podsRefused.Store(false)
	return pods, nil
}

func arePodsRefused(status *marathonapi.StatusError) bool {
	switch status.Code {
	case http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusUnauthorized, http.StatusForbidden:
		return true
	}
	return false
}
