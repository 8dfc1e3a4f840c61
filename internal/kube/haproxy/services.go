package haproxy

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/marathonlb/marathon-lb/internal/kube/jinja"
)

// A service is one entry of the ConfigMap "services".
type service struct {
	name, entry string
	namespace   string
	selector    labels.Selector
	fields      jinja.Dict // the entry's own
	pods        jinja.Dict // by name
	selected    []pod      // the same
	badPods     []string   // selected, but they break the config
}

// variable is what the template sees.
func (s service) variable() jinja.Dict {
	pods := maps.Clone(s.pods)
	for _, name := range s.badPods {
		delete(pods, name)
	}
	variable := maps.Clone(s.fields)
	variable["name"], variable["pods"] = s.name, pods
	return variable
}

// parseServices returns the entries that make sense, by name, and the mistakes in the rest.
func parseServices(entries map[string]string) (services []service, problems []error) {
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		if s, err := parseService(name, entries[name]); err != nil {
			problems = append(problems, leftOut(name, err))
		} else {
			services = append(services, s)
		}
	}
	return services, problems
}

func leftOut(name string, err error) error { return fmt.Errorf("left out service %s: %w", name, err) }

func parseService(name, entry string) (service, error) {
	fields, err := jinja.Decode([]byte(entry))
	if err != nil {
		return service{}, fmt.Errorf("read its JSON: %w", err)
	}
	namespace, _ := fields["namespace"].(string)
	if len(validation.IsDNS1123Label(namespace)) > 0 {
		return service{}, errors.New(`want a "namespace" such as "default"`)
	}
	wanted, ok := fields["selector"].(jinja.Dict)
	if !ok {
		return service{}, errors.New(`want a "selector" such as {"app": "web"}`)
	}
	set := labels.Set{}
	for key, value := range wanted {
		if set[key], ok = value.(string); !ok {
			return service{}, fmt.Errorf("want text for the label %q in its selector: quote it", key)
		}
	}
	return service{name: name, entry: entry, namespace: namespace, selector: labels.SelectorFromValidatedSet(set), fields: fields}, nil
}
