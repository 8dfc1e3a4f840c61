package bench

import (
	"fmt"
	"io"
	"math"
	"net/http"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/marathonlb/marathon-lb/internal/dev/rig"
)

// A rate is in requests a second.
type rate float64

func (r rate) String() string { return fmt.Sprintf("%.0f", float64(r)) }

// slowestRate tries each route that may be the slowest, and then measures that one
// afresh, since the lowest of several short runs is partly bad luck.
func (p *proxy) slowestRate() rate {
	p.awaitIdle()
	slowest, lowest := route{}, rate(math.Inf(1))
	for _, r := range p.extremeRoutes() {
		if got := p.load(r, time.Second); got < lowest {
			slowest, lowest = r, got
		}
	}
	p.b.Logf("the slowest route is %+v", slowest)
	rates := make([]rate, 5)
	for i := range rates {
		rates[i] = p.load(slowest, time.Second)
	}
	return middle(rates)
}

// extremeRoutes returns the probe, and the first and the last route of each kind.
func (p *proxy) extremeRoutes() []route {
	byKind := map[route][]route{}
	for i := range p.fillers {
		r := filler(i)
		kind := route{path: r.path, redirect: r.redirect}
		byKind[kind] = append(byKind[kind], r)
	}
	routes := []route{{id: probe}}
	for _, same := range byKind {
		routes = append(routes, same[0], same[len(same)-1])
	}
	return slices.Compact(routes)
}

// urls numbers the requests. No two have the same path, since HAProxy caches the results of patterns.
var urls atomic.Int64

// load sends requests to a route from keep-alive clients. A wrong answer ends the benchmark.
func (p *proxy) load(r route, length time.Duration) rate {
	const clients = 16
	transport := &http.Transport{MaxIdleConnsPerHost: clients}
	defer transport.CloseIdleConnections()
	var running errgroup.Group
	base, first, start := p.HTTP("", r.path+"/item/").URL, urls.Load(), time.Now()
	for range clients {
		running.Go(func() (err error) {
			for err == nil && time.Since(start) < length {
				err = p.get(transport, r, base+strconv.FormatInt(urls.Add(1), 10))
			}
			return err
		})
	}
	rig.Must(p.b, running.Wait())
	return rate(float64(urls.Load()-first) / time.Since(start).Seconds())
}

func (p *proxy) get(transport *http.Transport, r route, url string) error {
	request, err := http.NewRequestWithContext(p.b.Context(), http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	request.Host = rig.VHost(r.id)
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != r.status() {
		return fmt.Errorf("%s at %s: got status %d, want %d", r.id, url, response.StatusCode, r.status())
	}
	_, err = io.Copy(io.Discard, response.Body)
	return err
}
