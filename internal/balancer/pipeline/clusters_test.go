package pipeline

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/marathonlb/marathon-lb/haproxy"
	"github.com/marathonlb/marathon-lb/labels"
)

func routedApps(result *Result) (ids []string) {
	for _, route := range result.Config.Routes {
		if len(route.VHosts) > 0 {
			ids = append(ids, route.AppID)
		}
	}
	return slices.Sorted(slices.Values(ids))
}

func TestOtherClusterTakesNoRequestFromTheMainOne(t *testing.T) {
	api, heavy, redirect := []string{"0_PATH", "/api"}, []string{"0_BACKEND_WEIGHT", "9"}, []string{"0_REDIRECT_TO_HTTPS", "true"}
	share := []string{"0_TRAFFIC_PERCENT", "5"}
	for name, c := range map[string]struct {
		main, other []string
		coexist     bool
	}{
		"the same route":                     {},
		"a higher weight":                    {other: heavy},
		"the root as a path":                 {other: []string{"0_PATH", "/"}},
		"the path in another case":           {main: api, other: []string{"0_PATH", "-i /API"}},
		"a wider route that comes first":     {main: api, other: heavy},
		"a wider route with a password":      {main: api, other: []string{"0_AUTH", "r:u:$6$s$h"}},
		"a wider route with a redirect":      {main: api, other: redirect},
		"a pattern that it may come before":  {main: []string{"0_PATH", "-m reg ^/a"}, other: heavy},
		"the host with a port":               {main: api, other: []string{"0_VHOST", "shop.test:80", "0_PATH", "/v2"}},
		"a wider share that comes first":     {main: api, other: slices.Concat(share, heavy)},
		"a share with a higher weight":       {other: slices.Concat(share, heavy), coexist: true},
		"a wider share that comes later":     {main: api, other: share, coexist: true},
		"a longer path":                      {other: api, coexist: true},
		"a wider route that comes later":     {main: api, coexist: true},
		"a wider route, and both redirect":   {main: slices.Concat(api, redirect), other: redirect, coexist: true},
		"another path, with a higher weight": {main: api, other: append([]string{"0_PATH", "/v2"}, heavy...), coexist: true},
	} {
		t.Run(name, func(t *testing.T) {
			host := []string{"0_VHOST", "shop.test"}
			main, other := newApp("/z", 10000, 1, append(host, c.main...)...), newApp("east:/a", 10001, 1, append(host, c.other...)...)
			want := []string{"/z"}
			if c.coexist {
				want = append(want, "east:/a")
			}
			r := newRun(t, options(t, haproxy.Options{}))
			r.apply(other) // it is the holder
			for range 2 {
				if result := r.apply(main, other); !slices.Equal(routedApps(result), want) || hasProblem(result, "wins a route") == c.coexist {
					t.Errorf("the vhost leads to %q, with the problems %v", routedApps(result), result.Problems())
				}
			}
		})
	}
}

func TestMainAppTakesARouteOnlyOnceItHasATaskAndThenKeepsIt(t *testing.T) {
	o := options(t, haproxy.Options{})
	o.AwaitTasks = true
	r := newRun(t, o)
	main, other := newApp("/shop", 10000, 1, "0_VHOST", "shop.test"), newApp("east:/shop", 10001, 1, "0_VHOST", "shop.test", "0_BACKEND_WEIGHT", "9")
	var got []string
	for _, tasks := range []int{0, 1, 0} {
		got = append(got, routedApps(r.apply(withTasks(main, tasks), other))...)
	}
	if want := []string{"east:/shop", "/shop", "/shop"}; !slices.Equal(got, want) {
		t.Errorf("the route went to %q, want %q", got, want)
	}
}

func TestOtherClusterChangesNoSectionOfTheMainOne(t *testing.T) {
	apps := func(cluster string) []*labels.App {
		colour := func(id string) *labels.App {
			return newApp(cluster+id, 10000, 1, "DEPLOYMENT_GROUP", "shop", "0_MODE", "http")
		}
		all := []*labels.App{colour("/shop-blue"), colour("/shop-green")}
		for n := range 3 { // as many as there are ports to assign
			all = append(all, newApp(fmt.Sprint(cluster, "/ip", n), 0, 1, "0_VHOST", fmt.Sprint(len(cluster), n, ".test")))
		}
		return all
	}
	o := options(t, haproxy.Options{})
	o.MaxPort = o.MinPort + 2
	alone, both := newRun(t, o).apply(apps("")...), newRun(t, o).apply(append(apps("east:"), apps("")...)...)
	var kept []string
	for section := range strings.SplitSeq(text(both), "\n\n") {
		if title, _, _ := strings.Cut(section, "\n"); !strings.Contains(title, "east:") {
			lines := slices.DeleteFunc(strings.Split(section, "\n"), func(line string) bool { return strings.Contains(line, "east") && !strings.Contains(line, "least") })
			kept = append(kept, strings.Join(lines, "\n"))
		}
	}
	if got := strings.Join(kept, "\n\n"); strings.TrimSpace(got) != strings.TrimSpace(text(alone)) {
		t.Errorf("alone:\n%s\nbeside another cluster:\n%s", text(alone), got)
	}
	for _, want := range []string{"backend east:shop_10000\n", "backend east:ip2_index.0\n"} {
		if !strings.Contains(text(both), want) {
			t.Errorf("the config lacks %q", want)
		}
	}
}

func TestConfigOnDiskIsReadForEachClusterApart(t *testing.T) {
	main, other := newApp("/shop", 10000, 1), newApp("east:/shop", 0, 1, "0_VHOST", "shop.test")
	doc := newRun(t, options(t, haproxy.Options{})).apply(main, other).Config.Document
	for cluster, app := range map[string]*labels.App{"": main, "east": other} {
		earlier := ReadInherited(doc, cluster)
		if unlisted, served := earlier.Unlisted([]*labels.App{app}); unlisted != 0 || served != 1 || !earlier.Serves(app, app.Tasks[0]) {
			t.Errorf("cluster %q: %d of %d apps are unlisted", cluster, unlisted, served)
		}
	}
	if ReadInherited(doc, "west").Serving {
		t.Error("the config serves a cluster that it does not have")
	}
}
