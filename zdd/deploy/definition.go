package deploy

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/internal/textfile"
	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/marathon"
	"github.com/marathonlb/marathon-lb/zdd"
)

const firstPortLabel = "HAPROXY_0_PORT"

// An object is a JSON object whose members are kept as they were written.
type object map[string]jsontext.Value

// A definition is the app that the user wrote.
type definition struct {
	fields  object
	givenID string
	labels  map[string]string // all of them, not only the balancer's
	app     marathon.App
	// port is the first service port, or 0 if the app does not set one.
	port, altPort int
}

func parseDefinition(data []byte) (*definition, error) {
	text := textfile.Clean(data)
	d := &definition{}
	apps, parseErr := marathon.ParseDefinitions([]byte(text))
	if parseErr != nil && !jsontext.Value(text).IsValid(lenient) {
		return nil, parseErr
	}
	// The balancer accepts duplicate names and invalid UTF-8. Here they are
	// errors, because we could not pass them to Marathon unchanged.
	err := json.Unmarshal([]byte(text), &d.fields)
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return nil, fmt.Errorf("%s: %w", textfile.Position(text, syntax.ByteOffset), syntax.Err)
	}
	if err != nil || d.fields == nil {
		return nil, errors.New("want one app, as a JSON object")
	}
	if json.Unmarshal(d.fields["id"], &d.givenID) != nil || strings.Trim(d.givenID, "/ ") == "" {
		return nil, failf(statusMissingField, `"id" is missing; give the app's id without a colour, such as "/shop"`)
	}
	if err := d.readLabels(); err != nil {
		return nil, err
	}
	switch {
	case parseErr != nil:
		return nil, parseErr
	case len(apps) != 1 || apps[0].Pod:
		return nil, errors.New("want one app, not a pod or a group")
	case apps[0].Malformed != "":
		return nil, errors.New(apps[0].Malformed)
	}
	d.app = apps[0]
	return d, d.readPorts()
}

func (d *definition) readLabels() error {
	var values object
	if raw := d.fields["labels"]; raw != nil && json.Unmarshal(raw, &values) != nil {
		return errors.New(`"labels": want an object`)
	}
	d.labels = map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		var value string
		if values[name].Kind() != '"' || json.Unmarshal(values[name], &value) != nil {
			return fmt.Errorf("the label %s: want a string, in double quotes", problem.Quote(name))
		}
		d.labels[name] = value
	}
	for _, name := range []string{labels.DeploymentGroup, labels.DeploymentAltPort} {
		if strings.TrimSpace(d.labels[name]) == "" {
			return failf(statusMissingField, `the label %s is missing; add it under "labels"`, name)
		}
	}
	return nil
}

func (d *definition) readPorts() error {
	value := d.labels[labels.DeploymentAltPort]
	alt, err := strconv.ParseUint(strings.TrimSpace(value), 10, 16)
	if err != nil || alt == 0 {
		return fmt.Errorf("%s=%s: want a port from 1 to 65535", labels.DeploymentAltPort, problem.Quote(value))
	}
	if d.altPort = int(alt); len(d.app.Ports) > 0 {
		d.port = d.app.Ports[0].Service
	}
	// An app without a service port is still reachable if it has HAPROXY_0_PORT,
	// or if it is IP-per-task, where the balancer assigns a port.
	if len(d.app.Ports) == 0 || d.port == 0 && d.labels[firstPortLabel] == "" && !d.app.IPPerTask {
		return failf(statusMissingField, `the first service port is missing; set "servicePort" in the first port mapping, or "port" in the first port definition`)
	}
	return nil
}

func (d *definition) group() string { return zdd.GroupID(d.labels) }

// warnings lists the service ports that may change with the colour.
func (d *definition) warnings() (warnings []string) {
	if given := strings.TrimSpace(d.labels[firstPortLabel]); given != "" && d.port != 0 && given != strconv.Itoa(d.port) {
		warnings = append(warnings, fmt.Sprintf("%s=%s is replaced by the first service port, %d", firstPortLabel, problem.Quote(given), d.port))
	}
	for i, port := range d.app.Ports {
		if label := fmt.Sprintf("HAPROXY_%d_PORT", i); port.Service == 0 && d.labels[label] == "" {
			warnings = append(warnings, fmt.Sprintf("port index %d has no fixed service port, so each colour may get another; set %s to keep one", i, label))
		}
	}
	return warnings
}

// nextColour returns the app that follows old, which is nil in a first deployment.
func (d *definition) nextColour(old *app, o Options, now time.Time) (app, error) {
	fields, set := maps.Clone(d.fields), maps.Clone(d.labels)
	colour, target, canary := "blue", d.app.Instances, 0
	if old != nil {
		if old.label(labels.DeploymentColour) == colour || old.id() == d.app.ID+"-"+colour {
			colour = "green"
		}
		target, canary = old.instances(), min(o.NewInstances, old.instances())
		instances := min(o.InitialInstances, target)
		if canary > 0 {
			instances = min(instances, canary)
		}
		fields["instances"] = number(instances)
		if oldPorts := old.Definition.Ports; d.port != 0 && (len(oldPorts) == 0 || oldPorts[0].Service != d.altPort) {
			fields.movePort(d.port, d.altPort)
		}
	}
	if d.port != 0 {
		set[firstPortLabel] = strconv.Itoa(d.port)
	}
	set[labels.AppID] = d.givenID
	set[labels.DeploymentColour] = colour
	set[labels.DeploymentStartedAt] = startTime(old, now)
	set[labels.DeploymentTargetInstances] = strconv.Itoa(target)
	set[labels.DeploymentNewInstances] = strconv.Itoa(canary)
	fields["id"], fields["labels"] = encode(d.app.ID+"-"+colour), encode(set)

	raw, err := json.Marshal(fields, json.Deterministic(true), jsontext.WithIndent("  "))
	if err != nil {
		return app{}, err
	}
	parsed, err := marathon.ParseDefinitions(raw)
	if err != nil {
		return app{}, err
	}
	return app{App: labels.App{Definition: &parsed[0]}, raw: raw}, nil
}

// startTime returns the new colour's start time. It has no zone, because the
// original balancer cannot compare times with and without one. It is always
// later than old's, even if old was deployed from a time zone ahead of ours.
func startTime(old *app, now time.Time) string {
	const layout = "2006-01-02T15:04:05.000000"
	text := now.Format(layout)
	if old != nil && !zdd.StartedAt(map[string]string{labels.DeploymentStartedAt: text}).After(old.startedAt()) {
		return old.startedAt().UTC().Add(time.Second).Format(layout)
	}
	return text
}

// firstItem, in a JSON path, selects the first item of a list.
const firstItem = "0"

// movePort changes the first service port in every place that holds it. Marathon
// 1.4 has it in up to three, which have to agree.
func (o object) movePort(from, to int) {
	for _, path := range [][]string{
		{"container", "portMappings", firstItem, "servicePort"},
		{"container", "docker", "portMappings", firstItem, "servicePort"},
		{"portDefinitions", firstItem, "port"},
		{"ports", firstItem},
	} {
		if value, ok := o[path[0]]; ok {
			o[path[0]] = replace(value, path[1:], from, to)
		}
	}
}

// replace changes the number at path to the new one, if it equals from.
func replace(value jsontext.Value, path []string, from, to int) jsontext.Value {
	var (
		n       float64 // Marathon reads 80.0 as 80
		items   []jsontext.Value
		members object
	)
	switch {
	case len(path) == 0:
		if json.Unmarshal(value, &n) == nil && n == float64(from) {
			return number(to)
		}
	case path[0] == firstItem:
		if json.Unmarshal(value, &items) == nil && len(items) > 0 {
			items[0] = replace(items[0], path[1:], from, to)
			return encode(items)
		}
	case json.Unmarshal(value, &members) == nil && members[path[0]] != nil:
		members[path[0]] = replace(members[path[0]], path[1:], from, to)
		return encode(members)
	}
	return value
}

func number(n int) jsontext.Value { return strconv.AppendInt(nil, int64(n), 10) }

// encode cannot fail for these types, since their content was read as JSON.
func encode[T string | []string | map[string]string | []jsontext.Value | object](value T) jsontext.Value {
	raw, _ := json.Marshal(value, json.Deterministic(true), lenient)
	return raw
}
