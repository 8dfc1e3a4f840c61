package deploy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/marathonlb/marathon-lb/internal/proxy/stats"
	"github.com/marathonlb/marathon-lb/labels"
)

const (
	balancerTimeout = 30 * time.Second
	maxStatsBytes   = 256 << 20
	maxPIDsBytes    = 64 << 10
)

// A report holds what was read from one balancer's stats port.
type report struct {
	balancer string
	// servers holds the rows of the group's backends, by server name.
	servers map[string][]stats.Server
	// oldWorkers counts the processes that still finish requests from before a reload.
	// The statistics do not show those requests.
	oldWorkers int
	// noPIDs is set if the balancer does not list its processes.
	noPIDs bool
	// status is nil if the balancer shows none.
	status *status
}

// balancers reads the balancers' stats ports.
type balancers struct {
	urls   []*url.URL
	group  string
	lookup func(context.Context, string) ([]netip.Addr, error)
}

func newBalancers(o Options, group string) (*balancers, error) {
	b := &balancers{group: group, lookup: o.LookupHost}
	for _, text := range o.Balancers {
		u, err := url.Parse(text) // its error would show a password
		if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" {
			return nil, errors.New("--marathon-lb: want a URL such as http://marathon-lb.example:9090")
		}
		b.urls = append(b.urls, u)
	}
	if len(b.urls) == 0 {
		return nil, errors.New("--marathon-lb: want at least one URL")
	}
	return b, nil
}

// read asks every balancer. Names are resolved each time, since balancers come and go.
func (b *balancers) read(ctx context.Context) ([]report, error) {
	ctx, cancel := context.WithTimeout(ctx, balancerTimeout)
	defer cancel()
	var all []balancer
	for _, u := range b.urls {
		addrs, err := b.addresses(ctx, u.Hostname())
		if err != nil {
			return nil, failf(statusBalancer, "find the balancers of %s: %w", u.Redacted(), err)
		}
		for _, addr := range addrs {
			all = append(all, balancer{u, addr})
		}
	}
	reports := make([]report, len(all))
	reads, ctx := errgroup.WithContext(ctx)
	for i, one := range all {
		reads.Go(func() (err error) {
			if reports[i], err = one.read(ctx, b.group); err != nil {
				return failf(statusBalancer, "read the balancer at %s: %w", one, err)
			}
			return nil
		})
	}
	return reports, reads.Wait()
}

// addresses resolves a host. If it has IPv4 addresses, the IPv6 ones are
// dropped, since they belong to the same machines.
func (b *balancers) addresses(ctx context.Context, host string) ([]netip.Addr, error) {
	if addr, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{addr}, nil
	}
	answer, err := b.lookup(ctx, host)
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

// A balancer is one address of a URL's host.
type balancer struct {
	url  *url.URL
	addr netip.Addr
}

func (b balancer) String() string {
	if b.url.Port() == "" {
		return b.addr.String()
	}
	return net.JoinHostPort(b.addr.String(), b.url.Port())
}

// read asks for the processes last, so that a reload between the requests is seen.
func (b balancer) read(ctx context.Context, group string) (report, error) {
	r := report{balancer: b.String(), servers: map[string][]stats.Server{}}
	servers, err := b.servers(ctx)
	if err != nil {
		return r, err
	}
	for _, server := range servers {
		if isBackendOf(group, server.Backend) {
			r.servers[server.Name] = append(r.servers[server.Name], server)
		}
	}
	if r.status, err = b.status(ctx, group); err != nil {
		return r, err
	}
	pids, err := b.processes(ctx)
	r.noPIDs, r.oldWorkers = pids == 0, max(pids-2, 0) // the master and the current worker
	return r, err
}

// isBackendOf reports whether a backend belongs to the group, on any service
// port. Ports that Marathon or a balancer picks differ between colours and
// between balancers.
func isBackendOf(group, backend string) bool {
	port, err := strconv.Atoi(backend[strings.LastIndexByte(backend, '_')+1:])
	return err == nil && backend == labels.BackendName(group, port)
}

func (b balancer) servers(ctx context.Context) ([]stats.Server, error) {
	response, err := b.get(ctx, "/haproxy", "stats;csv")
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("/haproxy?stats;csv answers with status %d; name the stats port, which is 9090 by default", response.StatusCode)
	}
	return stats.Read(http.MaxBytesReader(nil, response.Body, maxStatsBytes))
}

// processes counts HAProxy's processes. It returns 0 if the balancer has no such
// route, as with a custom HEAD or an HAProxy without Lua.
func (b balancer) processes(ctx context.Context) (int, error) {
	response, err := b.get(ctx, "/_haproxy_getpids", "")
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	if code := response.StatusCode; code >= http.StatusInternalServerError && code != http.StatusServiceUnavailable {
		return 0, fmt.Errorf("/_haproxy_getpids answers with status %d", code)
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxPIDsBytes))
	if err != nil || response.StatusCode != http.StatusOK || strings.Trim(string(body), "0123456789 \r\n") != "" {
		return 0, err
	}
	return len(strings.Fields(string(body))), nil
}

// get uses a new connection each time, since a kept-alive one would stay with
// an old worker. The URL keeps its host name, for the Host header and the
// certificate.
func (b balancer) get(ctx context.Context, path, query string) (*http.Response, error) {
	u := b.url.JoinPath(path)
	u.RawQuery = query
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, u.String(), nil)
	if err != nil {
		return nil, err
	}
	if password, ok := u.User.Password(); ok {
		request.SetBasicAuth(u.User.Username(), password)
	}
	transport := &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			_, port, _ := net.SplitHostPort(address)
			return new(net.Dialer).DialContext(ctx, network, net.JoinHostPort(b.addr.String(), port))
		},
	}
	return transport.RoundTrip(request)
}
