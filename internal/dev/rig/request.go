package rig

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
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
	r.Host = b.Expand(host)
	return r
}

// HTTPS returns a request for a vhost over TLS.
func (b *Balancer) HTTPS(host, path string) Request {
	r := b.Port(b.HTTPSPort, path).OverTLS()
	r.Host = b.Expand(host)
	r.SNI, _, _ = strings.Cut(r.Host, ":")
	return r
}

// HTTPAndHTTPS returns both requests for a vhost, in that order.
func (b *Balancer) HTTPAndHTTPS(host, path string) []Request {
	return []Request{b.HTTP(host, path), b.HTTPS(host, path)}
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

// SentFrom returns the request with another loopback address as its client.
func (r Request) SentFrom(addr string) Request {
	r.From = addr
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
func (r Request) Do() (Response, error) { return r.DoWith(http.MethodGet) }

// DoWith is Do with another method.
func (r Request) DoWith(method string) (Response, error) {
	transport := r.transport(false)
	defer transport.CloseIdleConnections()
	return r.send(transport, method)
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

// Hold sends the request, and returns once a task holds it. finish lets the task
// answer, and returns an error unless the client then gets a 200.
func (r Request) Hold() (finish func() error) {
	r.t.Helper()
	gate, result := r.balancer.Sim.HoldRequests(), make(chan error, 1)
	r.t.Cleanup(gate.Release)
	r.URL += "?" + gate.Query()
	go func() { result <- r.HasStatus(200) }()
	Must(r.t, gate.Wait(r.t.Context(), 1))
	return func() error {
		gate.Release()
		return <-result
	}
}
