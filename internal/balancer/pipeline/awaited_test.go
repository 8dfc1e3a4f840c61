package pipeline

import (
	"slices"
	"strings"
	"testing"

	"github.com/marathonlb/marathon-lb/haproxy"
	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/templates"
)

func following(t *testing.T, o haproxy.Options) Options {
	options := options(t, o)
	options.AwaitTasks = true
	return options
}

// waiting returns an app that should have a task, and has none.
func waiting(id string, port int, pairs ...string) *labels.App {
	return withTasks(newApp(id, port, 1, pairs...), 0)
}

func backends(result *Result) string {
	var names []string
	for _, route := range result.Config.Routes {
		names = append(names, route.Backend)
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

func TestWhichAppsWithoutTasksKeepTheirPlace(t *testing.T) {
	// The first port that /a and /t114 try is 10065, and /t114's second is 10071.
	shop := newApp("/shop", 10002, 1, "0_VHOST", "shop.test", "0_PATH", "/shop")
	for name, c := range map[string]struct {
		apps    []*labels.App
		options haproxy.Options
		want    string
	}{
		"one that is scaled to 0 does not": {apps: []*labels.App{newApp("/a", 10001, 0)}},
		"another path of the host":         {apps: []*labels.App{waiting("/a", 10001, "0_VHOST", "shop.test", "0_PATH", "/a"), shop}, want: "a_10001 shop_10002"},
		"a later rule for the same path":   {apps: []*labels.App{waiting("/z", 10001, "0_VHOST", "shop.test", "0_PATH", "/shop"), shop}, want: "shop_10002 z_10001"},
		"a wildcard around the host":       {apps: []*labels.App{waiting("/a", 10001, "0_VHOST", "*.test", "0_BACKEND_WEIGHT", "9"), shop}, want: "a_10001 shop_10002"},
		"a port that it would not get":     {apps: []*labels.App{waiting("/z", 10002), shop}, want: "shop_10002 z_10002"},
		"rivals that both have none":       {apps: []*labels.App{waiting("/a", 10001, "0_VHOST", "shop.test"), withTasks(shop, 0)}, want: "a_10001 shop_10002"},
		"not with a certificate for the host": {apps: []*labels.App{waiting("/z", 10001, "0_VHOST", "shop.test", "0_SSL_CERT", "/z.pem"), shop},
			options: haproxy.Options{GroupByVHost: true}, want: "shop_10002"},
		"all do under --keep-empty-backends": {apps: []*labels.App{waiting("/a", 10001, "0_VHOST", "shop.test", "0_PATH", "/"), newApp("/b", 10003, 0), shop},
			options: haproxy.Options{KeepEmptyBackends: true}, want: "a_10001 b_10003 shop_10002"},

		"an assigned port that is free":  {apps: []*labels.App{newApp("/a", 0, 1), waiting("/t114", 0)}, want: "a_10065 t114_10071"},
		"not one that a later app has":   {apps: []*labels.App{waiting("/a", 0), newApp("/t114", 0, 1)}, want: "t114_10065"},
		"nor one that another waits for": {apps: []*labels.App{waiting("/a", 0), waiting("/t114", 0)}, want: "a_10065"},
	} {
		if got := backends(newRun(t, following(t, c.options)).apply(c.apps...)); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestFirstTaskReplacesOneSection(t *testing.T) {
	r, a, b := newRun(t, following(t, haproxy.Options{})), waiting("/a", 10001, "0_VHOST", "a.test"), newApp("/b", 10002, 1)
	before := r.apply(a, b).Config.Document
	for i, section := range r.apply(withTasks(a, 1), b).Config.Document.Sections {
		if replaced := section != before.Sections[i]; replaced != (section.Kind == "backend" && section.Name == "a_10001") {
			t.Errorf("%s %s is replaced: %t", section.Kind, section.Name, replaced)
		}
	}
}

func TestLabelsAreGoodOnlyOnceTheyHaveServedATask(t *testing.T) {
	r, edited := newRun(t, following(t, haproxy.Options{}), "fastest"), waiting("/a", 10001, "0_BACKEND_SERVER_OPTIONS", "  server s {host}:{port} fastest")
	r.apply(newApp("/a", 10001, 1))
	r.apply(edited)
	if result := r.apply(withTasks(edited, 1)); !result.Apps[0].LastGood {
		t.Fatalf("the app is not served with its earlier labels: %v", result.Problems())
	}
	// The backend passes without a server, which must not clear the labels.
	r.recheck(r.apply(edited))
	if result := r.apply(edited); !result.Apps[0].LastGood || backends(result) != "a_10001" {
		t.Errorf("the refusal or the place is lost: %v", result.Problems())
	}
}

func TestAppWithoutTasksNeverStopsUpdates(t *testing.T) {
	for _, broken := range []string{"  fastest\n", "  {nothing}\n"} {
		set, err := templates.Load(func(name string) string { return map[string]string{"HAPROXY_USERLIST_HEAD": broken}[name] })
		if err != nil {
			t.Fatal(err)
		}
		r := newRun(t, following(t, haproxy.Options{Templates: set}), "fastest")
		if result := r.apply(waiting("/a", 10001, "0_AUTH", "r:u:$6$s$h"), newApp("/b", 10002, 1)); result.Config.Fault != nil || backends(result) != "b_10002" {
			t.Errorf("%q gives %q and %v", broken, backends(result), result.Problems())
		}
	}
}
