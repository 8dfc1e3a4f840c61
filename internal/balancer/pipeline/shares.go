package pipeline

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/problem"
)

// ShareLabel ends the name of each label that asks for a share of a route.
const ShareLabel = "_TRAFFIC_PERCENT"

// AsksForShare reads the labels as written, so it also holds for an app that an error excludes.
func (r *Result) AsksForShare(id string) bool {
	app := r.App(id)
	if app == nil {
		return false
	}
	for label, value := range app.Definition.Labels {
		if strings.HasPrefix(label, "HAPROXY_") && strings.HasSuffix(label, ShareLabel) && strings.TrimSpace(value) != "" {
			return true
		}
	}
	return false
}

// AppsByBackend returns the id of the app behind each backend in the config.
func (r *Result) AppsByBackend() map[string]string {
	apps := make(map[string]string, len(r.Config.Routes))
	for _, route := range r.Config.Routes {
		apps[route.Backend] = route.AppID
	}
	return apps
}

// SplitsOf returns the splits that an app is a side of.
func (r *Result) SplitsOf(id string) []conf.SplitRoute {
	apps := r.AppsByBackend()
	return slices.DeleteFunc(conf.SplitsOf(r.Config.Document), func(s conf.SplitRoute) bool {
		return !slices.ContainsFunc(s.Sides, func(side conf.Side) bool { return apps[side.Backend] == id })
	})
}

// sharers returns the apps behind the backends that take a share, by backend.
func (r *Result) sharers() map[string]string {
	apps := map[string]string{}
	for _, app := range r.Apps {
		for i := range app.Services {
			if s := &app.Services[i]; s.TrafficPercent != nil {
				apps[s.Backend()] = s.AppID
			}
		}
	}
	return apps
}

// SharersWith returns the apps that take a share of an app's routes.
func (r *Result) SharersWith(id string) (ids []string) {
	sharers := r.sharers()
	for _, s := range r.SplitsOf(id) {
		for _, side := range s.Sides {
			if other := sharers[side.Backend]; other != "" && !slices.Contains(ids, other) {
				ids = append(ids, other)
			}
		}
	}
	return ids
}

// RoomForShare returns the largest share that an app can have, and the route that sets that limit.
func (r *Result) RoomForShare(id string) (route string, percent float64) {
	sharers, least := r.sharers(), conf.Rolls
	for _, s := range r.SplitsOf(id) {
		left, own := conf.Rolls, 0
		for _, side := range s.Sides {
			if app := sharers[side.Backend]; app == id {
				own++
			} else if app != "" {
				left -= side.To - side.From
			}
		}
		if own > 0 && left/own < least {
			route, least = s.Route(), left/own
		}
	}
	return route, float64(least) * 100 / conf.Rolls
}

// Describe says how a route is split.
func (r *Result) Describe(s conf.SplitRoute) string {
	apps, parts := r.AppsByBackend(), make([]string, len(s.Sides))
	for i, side := range s.Sides {
		parts[i] = fmt.Sprintf("%v%% to %s", s.Percent(side.Backend), cmp.Or(apps[side.Backend], side.Backend))
	}
	return problem.Quote(s.Route()) + " goes " + strings.Join(parts, ", ")
}
