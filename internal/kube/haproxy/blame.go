package haproxy

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/marathonlb/marathon-lb/internal/kube/jinja"
)

// A selection is a template and those services that give a good config with it.
type selection struct {
	template string // empty: there is no good config
	services []service
	certs    certificates
	problems []error
	// servicesUnknown is set for one from a state folder that holds only the template.
	servicesUnknown bool
}

func (s selection) definitions() definitions { return definitions{s.template, s.services, s.certs} }

// A selector finds out whether the template, some services or some pods are to blame
// when a config is refused.
type selector struct {
	check func(template string, services []service) error
	last  selection // what is being served
}

// decide prefers the given template, but keeps the last good one if the new one fails
// for a service that the old one serves. So pod changes still reach HAProxy while a
// template is broken.
func (sel selector) decide(template string, services []service) (selection, error) {
	broken := sel.check(template, services)
	if !isRefusal(broken) {
		return selection{template: template, services: services}, broken
	}
	if sel.last.template != "" && sel.last.template != template {
		old, err := sel.isolate(sel.last.template, services)
		if err != nil {
			return old, err
		}
		if old.template != "" {
			if err := sel.check(template, old.services); isRefusal(err) {
				old.problems = append(old.problems, fmt.Errorf("keeping to the last good template: %w", err))
				return old, nil
			} else if err != nil {
				return selection{}, err
			}
			sel.last = old
		}
	}
	chosen, err := sel.isolate(template, services)
	if chosen.template == "" {
		chosen.problems = []error{fmt.Errorf("keeping the last good config: %w", broken)}
	}
	return chosen, err
}

// isolate leaves out the services that break the config. Those being served come
// first, so a newcomer cannot take their port.
func (sel selector) isolate(template string, services []service) (selection, error) {
	check := func(some []service) error { return sel.check(template, some) }
	whole := slices.DeleteFunc(slices.Clone(sel.last.services), func(s service) bool { return len(s.badPods) > 0 })
	served, untested := partition(services, whole)
	if err := check(served); isRefusal(err) {
		if len(services) == 0 {
			return selection{}, nil
		}
		served, untested = nil, slices.Concat(served, untested)
	} else if err != nil {
		return selection{}, err
	}
	var refused []service
	causes := map[string]error{}
	accepted, err := bisect(served, untested, check, func(s service, cause error) error {
		refused, causes[s.name] = append(refused, s), cause
		return nil
	})
	chosen := selection{template: template, services: accepted}
	for _, s := range refused {
		if err == nil {
			err = sel.addWithoutBadPods(&chosen, s, causes[s.name])
		}
	}
	if err != nil || len(chosen.services) == 0 && len(services) > 0 { // if no service works, the template is at fault
		return selection{}, err
	}
	return chosen, nil
}

// maxBadPods ends the search among the pods of a service whose entry is to blame.
const maxBadPods = 3

var errTooManyBadPods = errors.New("it is not just a few pods")

// addWithoutBadPods adds a refused service to a selection if leaving out a few of its pods is
// enough, and otherwise the reason why it is left out.
func (sel selector) addWithoutBadPods(chosen *selection, s service, cause error) error {
	var problems []error
	check := func(names []string) error {
		part := s
		part.pods = jinja.Dict{}
		for _, name := range names {
			part.pods[name] = s.pods[name]
		}
		return sel.check(chosen.template, append(slices.Clip(chosen.services), part))
	}
	good, err := bisect(nil, slices.Sorted(maps.Keys(s.pods)), check, func(name string, err error) error {
		s.badPods = append(s.badPods, name)
		problems = append(problems, fmt.Errorf("left out pod %s/%s of service %s: %w", s.namespace, name, s.name, err))
		if len(problems) > maxBadPods {
			return errTooManyBadPods
		}
		return nil
	})
	switch {
	case err != nil && !errors.Is(err, errTooManyBadPods):
		return err
	case err != nil || len(good) == 0:
		chosen.problems = append(chosen.problems, leftOut(s.name, cause))
	default:
		chosen.services, chosen.problems = append(chosen.services, s), append(chosen.problems, problems...)
	}
	return nil
}

// partition splits services by whether their entry is among the known ones. Those
// that are keep the known list of bad pods.
func partition(services, known []service) (in, out []service) {
	byName := map[string]service{}
	for _, s := range known {
		byName[s.name] = s
	}
	for _, s := range services {
		if old := byName[s.name]; old.entry == s.entry {
			s.badPods = old.badPods
			in = append(in, s)
		} else {
			out = append(out, s)
		}
	}
	return in, out
}
