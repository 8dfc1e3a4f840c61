package services

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/problem"
)

const (
	prefix = "HAPROXY_"
	// checkPort is the one label whose value is a port too.
	checkPort = "BACKEND_HEALTHCHECK_PORT_INDEX"
)

// restrictions are the labels without which more clients would reach a port, or its pods would not be verified.
var restrictions = []string{"AUTH", "BACKEND_CA_FILE", "BACKEND_NETWORK_ALLOWED_ACL", "BACKEND_TLS_NAME", "BIND_ADDR", "ENABLED", "GROUP"}

func isAppWide(key string) bool {
	return key == prefix+"GROUP" || key == prefix+"APP_ID" || strings.HasPrefix(key, prefix+"DEPLOYMENT_")
}

// A definition is a Service's annotations in the form that the balancer reads.
type definition struct {
	labels map[string]string
	// ports holds the names of the ports that the annotations speak of, by index. Going by
	// name keeps each index when the Service's ports are reordered or others are added.
	ports []string
}

// A setting is one annotation for one port.
type setting struct{ port, name string }

// define reads the annotations. It returns nil if ignoring a mistake could let the wrong clients in.
func (s *service) define() (*definition, []error) {
	d, settings := &definition{labels: map[string]string{}}, map[setting]string{}
	var problems []error
	unsafe := false
	reject := func(kind, key string, why error) {
		outcome := "is ignored"
		if s.restricts(key) {
			outcome, unsafe = "restricts access, so the Service is not served", true
		}
		problems = append(problems, fmt.Errorf("the %s %s %s: %w", kind, key, outcome, why))
	}
	for _, key := range slices.Sorted(maps.Keys(s.labels)) {
		if _, both := s.annotations[key]; !both {
			reject("label", key, errors.New("make it an annotation"))
		}
	}
	// In reverse, a port's name comes before the index 0, and so wins.
	for _, key := range slices.Backward(slices.Sorted(maps.Keys(s.annotations))) {
		if isAppWide(key) {
			d.labels[key] = s.annotations[key]
		} else if err := s.read(key, settings); err != nil {
			reject("annotation", key, err)
		}
	}
	if unsafe {
		return nil, problems
	}
	if len(settings) == 0 && len(problems) == 0 {
		problems = append(problems, fmt.Errorf("no annotation names a port, so nothing leads to it: %s", s.hint("VHOST")))
	}
	d.number(settings)
	return d, problems
}

// split returns the parts of HAPROXY_web_VHOST.
func split(key string) (port, name string) {
	port, name, _ = strings.Cut(key[len(prefix):], "_")
	return port, name
}

// read adds an annotation to the settings.
func (s *service) read(key string, settings map[setting]string) error {
	word, name := split(key)
	switch {
	case !strings.HasPrefix(key, prefix):
		return errors.New("write " + prefix + " in upper case")
	case name == "":
		return fmt.Errorf("it names no port; %s", s.hint(word))
	}
	port, err := s.port(word)
	if err != nil {
		return fmt.Errorf("%w; %s", err, s.hint(name))
	}
	value := s.annotations[key]
	if name == checkPort {
		if value, err = s.port(strings.TrimSpace(value)); err != nil {
			return fmt.Errorf("%w; set it to the name of a port", err)
		}
	}
	if other, twice := settings[setting{port, name}]; twice && other != value {
		return fmt.Errorf("%s%s_%s has another value; remove one of the two", prefix, port, name)
	}
	settings[setting{port, name}] = value
	return nil
}

// port returns the name of the port that a word stands for.
func (s *service) port(word string) (string, error) {
	if _, named := s.nodePorts[word]; named && word != "" {
		return word, nil
	}
	if word == "0" && len(s.nodePorts) == 1 {
		return s.portNames()[0], nil
	}
	if isNumber(word) && len(s.nodePorts) > 1 {
		return "", errors.New("the Service has several ports, whose order can change, so a number cannot stand for one")
	}
	return "", fmt.Errorf("the Service has no TCP port named %s", problem.Quote(word))
}

func isNumber(word string) bool {
	_, err := strconv.Atoi(word)
	return err == nil
}

func (s *service) portNames() []string { return slices.Sorted(maps.Keys(s.nodePorts)) }

// hint says how to write a label for this Service.
func (s *service) hint(name string) string {
	var keys []string
	for _, port := range s.portNames() {
		keys = append(keys, prefix+slot(port)+"_"+name)
	}
	if len(keys) == 0 {
		return "give it a TCP port"
	}
	return "write " + strings.Join(keys, " or ")
}

// slot returns how an annotation names a port. A Service's only port may have no name.
func slot(port string) string {
	if port == "" {
		return "0"
	}
	return port
}

// restricts reports whether a key that we cannot use was meant to keep clients from a port that we
// would serve. That is not so if its port has been removed, and has left its route behind as well.
func (s *service) restricts(key string) bool {
	word, _ := split(key)
	_, err := s.port(word)
	removed := err != nil && !isNumber(word) && s.annotations[prefix+word+"_VHOST"]+s.annotations[prefix+word+"_PORT"] != ""
	return !removed && slices.ContainsFunc(restrictions, func(name string) bool { return strings.HasSuffix(strings.ToUpper(key), "_"+name) })
}

// number gives each port its index. Ports that are only checked come last.
func (d *definition) number(settings map[setting]string) {
	var checked []string
	for at, value := range settings {
		d.ports = append(d.ports, at.port)
		if at.name == checkPort {
			checked = append(checked, value)
		}
	}
	slices.Sort(d.ports)
	d.ports = slices.Compact(d.ports)
	for _, port := range slices.Sorted(slices.Values(checked)) {
		if !slices.Contains(d.ports, port) {
			d.ports = append(d.ports, port)
		}
	}
	index := func(port string) string { return strconv.Itoa(slices.Index(d.ports, port)) }
	for at, value := range settings {
		if at.name == checkPort {
			value = index(value)
		}
		d.labels[prefix+index(at.port)+"_"+at.name] = value
	}
}
