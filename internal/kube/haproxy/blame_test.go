package haproxy

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/kube/jinja"
)

func named(names string) (services []service) {
	for name := range strings.FieldsSeq(names) {
		services = append(services, service{name: name, entry: name})
	}
	return services
}

// try takes a template for the letters that it can serve. Services of one letter
// conflict, and the template "!" never works.
func try(template string, services []service) error {
	seen := map[byte]bool{}
	for _, s := range services {
		if seen[s.name[0]] || !strings.Contains(template, s.name[:1]) {
			return refusal{errors.New("no")}
		}
		seen[s.name[0]] = true
	}
	if template == "!" {
		return refusal{errors.New("no")}
	}
	return nil
}

func TestSelectorBlamesTheTemplateOrTheServices(t *testing.T) {
	for name, c := range map[string]struct{ last, served, template, services, want string }{
		"all is well":                        {"ab", "a", "abc", "a b c", "abc: a b c; 0"},
		"one bad service":                    {"", "", "abd", "a b c d", "abd: a b d; 1"},
		"the one being served keeps a port":  {"a", "a2", "a", "a1 a2", "a: a2; 1"},
		"a template that loses a service":    {"ab", "a b", "a", "a b", "ab: a b; 1"},
		"new services under the old":         {"ab", "a", "!", "a b", "ab: a b; 1"},
		"a good template, a bad service":     {"a", "a", "ab", "a b c", "ab: a b; 1"},
		"both change together":               {"a", "a", "b", "b c", "b: b; 1"},
		"nothing to fall back on":            {"", "", "!", "a", ": ; 1"},
		"no service works, so keep all":      {"", "", "x", "a b", ": ; 1"},
		"a broken template without services": {"a", "a", "!", "", "a: ; 1"},
	} {
		v, err := selector{try, selection{template: c.last, services: named(c.served)}}.decide(c.template, named(c.services))
		var names []string
		for _, s := range v.services {
			names = append(names, s.name)
		}
		slices.Sort(names)
		if got := fmt.Sprintf("%s: %s; %d", v.template, strings.Join(names, " "), len(v.problems)); err != nil || got != c.want {
			t.Errorf("%s: got %q, %v; want %q", name, got, err, c.want)
		}
	}
}

func TestSelectorLeavesOutAFewBadPodsButDoesNotSearchThroughMany(t *testing.T) {
	for bad, want := range map[int]int{1: 999, maxBadPods: 1000 - maxBadPods, 1000: 0} {
		services := named("a b")
		services[1].fields, services[1].pods = jinja.Dict{}, jinja.Dict{}
		for i := range 1000 {
			services[1].pods[fmt.Sprint(i)] = i >= bad
		}
		podsOf := func(some []service) (pods jinja.Dict) {
			if i := slices.IndexFunc(some, func(s service) bool { return s.name == "b" }); i >= 0 {
				pods, _ = some[i].variable()["pods"].(jinja.Dict)
			}
			return pods
		}
		tries := 0
		v, err := selector{check: func(_ string, some []service) error {
			if tries++; slices.Contains(slices.Collect(maps.Values(podsOf(some))), any(false)) {
				return refusal{errors.New("no")}
			}
			return nil
		}}.decide("t", services)
		if got := len(podsOf(v.services)); err != nil || got != want || tries > 60 {
			t.Errorf("%d bad pods: %d are served after %d tries (%v), want %d", bad, got, tries, err, want)
		}
	}
}

func TestSelectorBlamesNobodyWhenTheCheckItselfFails(t *testing.T) {
	failure := errors.New("cannot fork")
	for failAt := 1; ; failAt++ {
		tries := 0
		_, err := selector{func(template string, services []service) error {
			if tries++; tries == failAt {
				return failure
			}
			return try(template, services)
		}, selection{template: "a", services: named("a")}}.decide("ab", named("a b c"))
		if tries < failAt {
			return
		}
		if !errors.Is(err, failure) {
			t.Errorf("try %d failed, and the error was %v", failAt, err)
		}
	}
}
