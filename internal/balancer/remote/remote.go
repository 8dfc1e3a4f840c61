// Package remote reaches running balancers, ours or the original, on their stats ports.
package remote

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
)

// A Lookup resolves a host name.
type Lookup func(ctx context.Context, host string) ([]netip.Addr, error)

// A Fleet is the balancers behind some URLs. Every address of a URL's host is one.
type Fleet struct {
	urls   []*url.URL
	lookup Lookup
}

// NewFleet takes the values of --marathon-lb. With a nil lookup, the system resolves names.
func NewFleet(urls []string, lookup Lookup) (*Fleet, error) {
	if len(urls) == 0 {
		return nil, errors.New("--marathon-lb: want at least one URL")
	}
	if lookup == nil {
		lookup = func(ctx context.Context, host string) ([]netip.Addr, error) {
			return net.DefaultResolver.LookupNetIP(ctx, "ip", host)
		}
	}
	f := &Fleet{lookup: lookup}
	for _, text := range urls {
		u, err := url.Parse(text) // its error would show a password
		if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" {
			return nil, errors.New("--marathon-lb: want a URL such as http://marathon-lb.example:9090")
		}
		f.urls = append(f.urls, u)
	}
	return f, nil
}

// Find returns at least one balancer. It resolves the names each time, since balancers come and go.
func (f *Fleet) Find(ctx context.Context) ([]Balancer, error) {
	var all []Balancer
	for _, u := range f.urls {
		addrs, err := f.addresses(ctx, u.Hostname())
		if err != nil {
			return nil, fmt.Errorf("find the balancers of %s: %w", u.Redacted(), err)
		}
		for _, addr := range addrs {
			all = append(all, Balancer{u, addr})
		}
	}
	return all, nil
}

// AskAll asks the balancers at once, so that one that hangs holds up no other, and returns their answers in order.
func AskAll[T any](balancers []Balancer, ask func(Balancer) T) []T {
	answers := make([]T, len(balancers))
	var asking sync.WaitGroup
	for i, b := range balancers {
		asking.Go(func() { answers[i] = ask(b) })
	}
	asking.Wait()
	return answers
}

// addresses resolves a host. If it has IPv4 addresses, the IPv6 ones are
// dropped, since they belong to the same machines.
func (f *Fleet) addresses(ctx context.Context, host string) ([]netip.Addr, error) {
	if addr, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{addr}, nil
	}
	answer, err := f.lookup(ctx, host)
	if err != nil {
		return nil, err
	}
	var addrs []netip.Addr
	for _, addr := range answer {
		addrs = append(addrs, addr.Unmap())
	}
	if len(addrs) == 0 {
		return nil, errors.New("the name has no address")
	}
	if slices.ContainsFunc(addrs, netip.Addr.Is4) {
		addrs = slices.DeleteFunc(addrs, netip.Addr.Is6)
	}
	slices.SortFunc(addrs, netip.Addr.Compare)
	return slices.Compact(addrs), nil
}

// A Balancer is one address of a URL's host.
type Balancer struct {
	url  *url.URL
	addr netip.Addr
}

// String returns the address, which holds no password.
func (b Balancer) String() string {
	if b.url.Port() == "" {
		return b.addr.String()
	}
	return net.JoinHostPort(b.addr.String(), b.url.Port())
}

// Get asks for a target, such as "/haproxy?stats;csv".
func (b Balancer) Get(ctx context.Context, target string) (*http.Response, error) {
	return b.Do(ctx, http.MethodGet, target, nil, nil)
}

// Do sends one request, and follows no redirect. The target is a path, with or without
// a query. The URL's user and password go as basic auth, unless header has an Authorization.
//
// It uses a new connection each time, since a kept-alive one would stay with an old
// worker. The URL keeps its host name, for the Host header and the certificate.
func (b Balancer) Do(ctx context.Context, method, target string, header http.Header, body []byte) (*http.Response, error) {
	path, query, _ := strings.Cut(target, "?")
	u := b.url.JoinPath(path)
	u.User, u.RawQuery = nil, query
	request, err := http.NewRequestWithContext(ctx, method, u.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if password, ok := b.url.User.Password(); ok {
		request.SetBasicAuth(b.url.User.Username(), password)
	}
	maps.Copy(request.Header, header)
	transport := &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			_, port, _ := net.SplitHostPort(address)
			return new(net.Dialer).DialContext(ctx, network, net.JoinHostPort(b.addr.String(), port))
		},
	}
	return transport.RoundTrip(request)
}
