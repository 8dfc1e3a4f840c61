package inspect

import (
	"context"
	"fmt"
	"slices"

	"github.com/marathonlb/marathon-lb/haproxy"
	"github.com/marathonlb/marathon-lb/internal/balancer/remote"
	"github.com/marathonlb/marathon-lb/internal/conf"
)

// A RunningConfig is the one that a running balancer serves.
type RunningConfig struct {
	balancer string
	*conf.Document
}

// mapRoutes has the maps that a balancer serves.
var mapRoutes = map[string]string{
	haproxy.VHostMap: "/_haproxy_getvhostmap", haproxy.AppMap: "/_haproxy_getappmap",
	haproxy.HTTPRouteMap: "/_mlb/http-map", haproxy.HTTPSRouteMap: "/_mlb/https-map",
	haproxy.PassthroughMap: "/_mlb/passthrough-map", haproxy.ProxyList: "/_mlb/proxy-map",
	conf.SplitMap: "/_mlb/split-map", conf.ShareMap: "/_mlb/share-map",
}

// readsMap reports whether a map counts. One that no rule reads may be missing, or left over.
func readsMap(doc *conf.Document, name string) bool {
	return slices.ContainsFunc(doc.Sections, func(s *conf.Section) bool { return !isHead(s) && s.Contains(name) })
}

// FetchConfigs asks each balancer for its config, on the routes that the original has too.
func FetchConfigs(ctx context.Context, fleet *remote.Fleet) ([]RunningConfig, error) {
	balancers, err := fleet.Find(ctx)
	if err != nil {
		return nil, err
	}
	configs := make([]RunningConfig, len(balancers))
	for i, b := range balancers {
		configs[i].balancer = b.String()
		if configs[i].Document, err = fetchConfig(ctx, b); err != nil {
			return nil, err
		}
	}
	return configs, nil
}

func fetchConfig(ctx context.Context, b remote.Balancer) (*conf.Document, error) {
	config, _, err := b.Text(ctx, "/_haproxy_getconfig")
	if err != nil {
		return nil, err
	}
	doc := conf.Parse(config)
	if !slices.ContainsFunc(doc.Sections, func(s *conf.Section) bool { return s.Has("bind") }) {
		return nil, fmt.Errorf("%s does not answer /_haproxy_getconfig with an HAProxy config; name the balancer's stats port, which is 9090 by default", b)
	}
	var maps []conf.Map
	for name, route := range mapRoutes {
		if !readsMap(doc, name) {
			continue
		}
		text, _, err := b.Text(ctx, route)
		if err != nil {
			return nil, err
		}
		maps = append(maps, conf.Map{Name: name, Text: text})
	}
	return &conf.Document{Sections: doc.Sections, Maps: maps}, nil
}
