// Package admin answers the routes of the stats port that are not HAProxy's own.
// HAProxy hands them to it over a unix socket.
package admin

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/marathonlb/marathon-lb/haproxy"
	"github.com/marathonlb/marathon-lb/internal/appid"
	"github.com/marathonlb/marathon-lb/internal/balancer/inspect"
	"github.com/marathonlb/marathon-lb/internal/balancer/orders"
	"github.com/marathonlb/marathon-lb/internal/balancer/status"
	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/logging"
	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/internal/proxy/files"
)

// Options are what the routes read and do.
type Options struct {
	Tracker *status.Tracker
	// Files returns the config in place with the named maps.
	Files func(mapNames ...string) (files.Set, error)
	PIDs  func(context.Context) ([]int, error)
	// Sync does what SIGHUP does, with the word to accept a short list going to the cluster of
	// that name. It reports whether there is one. Reload does what SIGUSR1 does. Neither waits.
	Sync   func(cluster string) bool
	Reload func()
	// Token returns the token that an order needs. If it is nil, no order is taken.
	Token func() (string, error)
	Obey  func(context.Context, orders.Order) (orders.Reply, error)
	// Redact hides secrets in a text.
	Redact  func(string) string
	Version string
}

// Handler returns the routes.
func Handler(o Options) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/_haproxy_getconfig", plain(o.config))
	mux.Handle("/_haproxy_getvhostmap", o.mapFile(haproxy.VHostMap))
	mux.Handle("/_haproxy_getappmap", o.mapFile(haproxy.AppMap))
	mux.Handle("GET /_mlb/http-map", o.mapFile(haproxy.HTTPRouteMap))
	mux.Handle("GET /_mlb/https-map", o.mapFile(haproxy.HTTPSRouteMap))
	mux.Handle("GET /_mlb/passthrough-map", o.mapFile(haproxy.PassthroughMap))
	mux.Handle("GET /_mlb/proxy-map", o.mapFile(haproxy.ProxyList))
	mux.Handle("GET /_mlb/split-map", o.mapFile(conf.SplitMap))
	mux.Handle("GET /_mlb/share-map", o.mapFile(conf.ShareMap))
	mux.Handle("/_haproxy_getpids", plain(o.pids))
	mux.HandleFunc("/_mlb_signal/hup", o.sync)
	mux.Handle("/_mlb_signal/usr1", plain(o.reload))
	mux.HandleFunc("GET /_mlb/ready", o.ready)
	mux.HandleFunc("GET "+inspect.ExplainRoute, o.explain)
	mux.Handle("GET /_mlb/metrics", promhttp.HandlerFor(o.Tracker.Metrics(), promhttp.HandlerOpts{}))
	mux.HandleFunc("POST "+orders.Route, o.order)
	o.addStatusPage(mux)
	return mux
}

// plain is a route that answers with text.
type plain func(*http.Request) (string, error)

func (p plain) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	text, err := p(r)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Content-Length", strconv.Itoa(len(text)))
	fmt.Fprint(w, text)
}

func (o Options) config(*http.Request) (string, error) {
	files, err := o.Files(haproxy.VHostMap)
	return o.Redact(logging.RedactConfig(string(files.Config))), err
}

func (o Options) mapFile(name string) plain {
	return func(*http.Request) (string, error) {
		files, err := o.Files(name)
		if errors.Is(err, fs.ErrNotExist) {
			return "", nil
		} else if err != nil {
			return "", err
		}
		return files.Maps[0].Text, nil
	}
}

func (o Options) pids(r *http.Request) (string, error) {
	pids, err := o.PIDs(r.Context())
	words := make([]string, len(pids))
	for i, pid := range pids {
		words[i] = strconv.Itoa(pid)
	}
	return strings.Join(words, " "), err
}

func sent(signal string) string { return "Sent " + signal + " signal to marathon-lb" }

func (o Options) reload(*http.Request) (string, error) {
	o.Reload()
	return sent("SIGUSR1"), nil
}

func (o Options) sync(w http.ResponseWriter, r *http.Request) {
	if cluster := r.URL.Query().Get("cluster"); !o.Sync(appid.Named(cluster)) {
		http.Error(w, "no --cluster has the name "+problem.Quote(cluster), http.StatusNotFound)
		return
	}
	plain(func(*http.Request) (string, error) { return sent("SIGHUP"), nil }).ServeHTTP(w, r)
}

func (o Options) ready(w http.ResponseWriter, _ *http.Request) {
	if s := o.Tracker.Snapshot(); !s.Ready {
		http.Error(w, s.WhyNotReady, http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ready")
}
