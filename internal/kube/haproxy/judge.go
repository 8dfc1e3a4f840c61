package haproxy

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/marathonlb/marathon-lb/internal/kube/jinja"
)

// A verdict is a template and those services that give a good config with it.
type verdict struct {
	template string // empty: there is no good config
	services []service
	problems []error
}

// A judge finds out whether the template, some services or some pods are to blame
// when a config is refused.
type judge struct {
	try  func(template string, services []service) error
	last verdict // what is being served
}

// decide prefers the given template, but keeps to the last good one if the new one
// would cost a service that the old one serves. So pods are still followed while
// a template is broken.
func (j judge) decide(template string, services []service) (verdict, error) {
	broken := j.try(template, services)
	if !isRefusal(broken) {
		return verdict{template: template, services: services}, broken
	}
	if j.last.template != "" && j.last.template != template {
		old, err := j.isolate(j.last.template, services)
		if err != nil {
			return old, err
		}
		if old.template != "" {
			if err := j.try(template, old.services); isRefusal(err) {
				old.problems = append(old.problems, fmt.Errorf("keeping to the last good template: %w", err))
				return old, nil
			} else if err != nil {
				return verdict{}, err
			}
			j.last = old
		}
	}
	v, err := j.isolate(template, services)
	if v.template == "" {
		v.problems = []error{fmt.Errorf("keeping the last good config: %w", broken)}
	}
	return v, err
}

// isolate leaves out the services that spoil the config. Those being served come
// first, so a newcomer cannot take their port.
func (j judge) isolate(template string, services []service) (verdict, error) {
	try := func(some []service) error { return j.try(template, some) }
	whole := slices.DeleteFunc(slices.Clone(j.last.services), func(s service) bool { return len(s.badPods) > 0 })
	proven, doubtful := partition(services, whole)
	if err := try(proven); isRefusal(err) {
		if len(services) == 0 {
			return verdict{}, nil
		}
		proven, doubtful = nil, slices.Concat(proven, doubtful)
	} else if err != nil {
		return verdict{}, err
	}
	var refused []service
	causes := map[string]error{}
	accepted, err := sift(proven, doubtful, try, func(s service, cause error) {
		refused, causes[s.name] = append(refused, s), cause
	})
	v := verdict{template: template, services: accepted}
	for _, s := range refused {
		if err == nil {
			err = j.salvage(&v, s, causes[s.name])
		}
	}
	if err != nil || len(v.services) == 0 && len(services) > 0 { // then it is rather the template
		return verdict{}, err
	}
	return v, nil
}

// maxBadPods ends the search among the pods of a service whose entry is to blame.
const maxBadPods = 3

var errEntry = errors.New("it is not just a few pods")

// salvage adds a refused service to a verdict if leaving out a few of its pods is
// enough, and otherwise the reason why it is left out.
func (j judge) salvage(v *verdict, s service, cause error) error {
	var problems []error
	try := func(names []string) error {
		if len(problems) > maxBadPods {
			return errEntry
		}
		part := s
		part.pods = jinja.Dict{}
		for _, name := range names {
			part.pods[name] = s.pods[name]
		}
		return j.try(v.template, append(slices.Clip(v.services), part))
	}
	good, err := sift(nil, slices.Sorted(maps.Keys(s.pods)), try, func(name string, err error) {
		s.badPods = append(s.badPods, name)
		problems = append(problems, fmt.Errorf("left out pod %s/%s of service %s: %w", s.namespace, name, s.name, err))
	})
	switch {
	case err != nil && !errors.Is(err, errEntry):
		return err
	case err != nil || len(good) == 0:
		v.problems = append(v.problems, leftOut(s.name, cause))
	default:
		v.services, v.problems = append(v.services, s), append(v.problems, problems...)
	}
	return nil
}

// partition splits services by whether their entry is among the known ones. Those
// that are keep the known verdict on their pods.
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
