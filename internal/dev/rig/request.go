package rig

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

// A Request is a GET to one of the balancer's ports. Each Do opens a connection of its own.
type Request struct {
	URL string
	// Host is the Host header, and SNI the name asked for over HTTPS.
	Host, SNI string
	Header    http.Header
	// From is the client's loopback address.
	From string
	// HTTP2 offers that protocol over HTTPS.
	HTTP2 bool

	t        testing.TB
	balancer *Balancer
}

// A Response is an answer, with the task's echo if a task gave it.
type Response struct {
	Status int
	Proto  string
	Header http.Header
	Body   string
	TLS    *tls.ConnectionState
	Echo   marathonsim.Echo
}

// HTTP returns a request for a vhost.
func (b *Balancer) HTTP(host, path string) Request {
	r := b.Port(b.HTTPPort, path)
	r.Host = host
	return r
}

// HTTPS returns a request for a vhost over TLS.
func (b *Balancer) HTTPS(host, path string) Request {
	r := b.Port(b.HTTPSPort, path).OverTLS()
	r.Host = host
	r.SNI, _, _ = strings.Cut(host, ":")
	return r
}

// AppID returns a request that names an app in its header.
func (b *Balancer) AppID(id, path string) Request {
	return b.Port(b.AppIDPort, path).With("X-Marathon-App-Id", id)
}

// Stats returns a request to the stats port.
func (b *Balancer) Stats(path string) Request { return b.Port(b.StatsPort, path) }

// Port returns a request to any port, such as a service port.
func (b *Balancer) Port(port int, path string) Request {
	return Request{t: b.t, balancer: b, URL: fmt.Sprintf("http://%s:%d%s", b.Addr, port, path), Header: http.Header{}}
}

// With returns the request with one more header.
func (r Request) With(name, value string) Request {
	r.Header = r.Header.Clone()
	r.Header.Set(name, value)
	return r
}

// As returns the request with basic authentication.
func (r Request) As(user, password string) Request {
	r.Header = r.Header.Clone()
	(&http.Request{Header: r.Header}).SetBasicAuth(user, password)
	return r
}

// OverTLS returns the request with https as its scheme.
func (r Request) OverTLS() Request {
	r.URL = strings.Replace(r.URL, "http://", "https://", 1)
	return r
}

func (r Request) transport(keepAlive bool) *http.Transport {
	dialer := &net.Dialer{}
	if r.From != "" {
		dialer.LocalAddr = &net.TCPAddr{IP: net.ParseIP(r.From)}
	}
	return &http.Transport{
		DialContext: dialer.DialContext, DisableKeepAlives: !keepAlive, ForceAttemptHTTP2: r.HTTP2,
		TLSClientConfig:       &tls.Config{ServerName: r.SNI, InsecureSkipVerify: true},
		ResponseHeaderTimeout: time.Minute,
	}
}

// Do sends the request once, and follows no redirect.
func (r Request) Do() (Response, error) {
	transport := r.transport(false)
	defer transport.CloseIdleConnections()
	return r.send(transport, http.MethodGet)
}

func (r Request) send(transport *http.Transport, method string) (Response, error) {
	request, err := http.NewRequestWithContext(r.t.Context(), method, r.URL, nil)
	if err != nil {
		return Response{}, err
	}
	request.Host, request.Header = r.Host, r.Header
	answer, err := transport.RoundTrip(request)
	if err != nil {
		return Response{}, fmt.Errorf("%s: %w", r, err)
	}
	defer answer.Body.Close()
	body, err := io.ReadAll(answer.Body)
	response := Response{Status: answer.StatusCode, Proto: answer.Proto, Header: answer.Header, Body: string(body), TLS: answer.TLS}
	_ = json.Unmarshal(body, &response.Echo) // HAProxy's own answers are no echo
	return response, err
}

func (r Request) String() string { return fmt.Sprintf("%s (Host %q)", r.URL, r.Host) }

// Get sends the request once, and ends the test if there is no answer.
func (r Request) Get() Response {
	r.t.Helper()
	response, err := r.Do()
	Must(r.t, err)
	return response
}

// HasStatus returns an error unless the request is answered with that status.
func (r Request) HasStatus(status int) error {
	response, err := r.Do()
	if err == nil && response.Status != status {
		err = fmt.Errorf("%s: status %d from %q, want %d", r, response.Status, response.Echo.AppID, status)
	}
	return err
}

// Reaches returns an error unless a task of that app answers.
func (r Request) Reaches(appID string) error {
	response, err := r.Do()
	if err == nil && response.Echo.AppID != appID {
		err = fmt.Errorf("%s: status %d from %q, want an answer from %s", r, response.Status, response.Echo.AppID, appID)
	}
	return err
}

// Spreads returns an error unless repeated requests reach all these tasks and nothing else.
func (r Request) Spreads(tasks ...marathonsim.Task) error {
	got, want := map[string]bool{}, map[string]bool{}
	for _, task := range tasks {
		want[task.ID] = true
	}
	for range 4*len(tasks) + 8 {
		response, err := r.Do()
		if err != nil {
			return err
		}
		got[response.Echo.TaskID] = true
	}
	if !maps.Equal(got, want) {
		return fmt.Errorf("%s: answers from %q, want %q", r, slices.Sorted(maps.Keys(got)), slices.Sorted(maps.Keys(want)))
	}
	return nil
}

// AwaitStatus waits for HasStatus.
func (r Request) AwaitStatus(status int) {
	r.t.Helper()
	testbed.Eventually(r.t, func() error { return r.HasStatus(status) })
}

// AwaitApp waits for Reaches.
func (r Request) AwaitApp(appID string) {
	r.t.Helper()
	testbed.Eventually(r.t, func() error { return r.Reaches(appID) })
}

// AwaitTasks waits for Spreads, and until no dead task is in service beside those tasks.
func (r Request) AwaitTasks(tasks ...marathonsim.Task) {
	r.t.Helper()
	testbed.Eventually(r.t, func() error {
		if err := r.Spreads(tasks...); err != nil {
			return err
		}
		return r.balancer.noDeadServerBeside(tasks)
	})
}
