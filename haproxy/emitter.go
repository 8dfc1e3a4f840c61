package haproxy

import (
	"errors"
	"fmt"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/templates"
)

// An emitter runs the templates of one service, or the global ones, and
// collects their problems. It keeps a service's text from affecting other apps'
// sections.
type emitter struct {
	options       Options
	global, stock templateSource
	service       *labels.MarathonService
	values        templates.Values
	shared        sharedSettings
	meter         *meter
	// parsed holds the service's template labels that have been needed so far.
	parsed map[string]*templates.Template

	problems  []problem.Problem
	fault     *TemplateError
	mentions  []mention
	mentioned map[mention]bool
	// customised is set once an override has run. used holds the names of those from labels.
	customised bool
	used       map[string]bool
	// server is the name of the server being rendered.
	server string
	// serverLines holds the server lines that an override has produced so far.
	serverLines map[string]bool
	// checkEntries are the backend's lines in the map of checks.
	checkEntries strings.Builder
}

// A TemplateError says that a global template is at fault, so excluding apps
// cannot fix the config.
type TemplateError struct {
	// template names the one at fault. If that is none, setting may name a flag or variable.
	template, setting string
	err               error
}

func (e *TemplateError) Error() string {
	switch {
	case e.setting != "":
		return e.setting + " is at fault: " + e.err.Error()
	case e.template == "":
		return "the global templates are at fault: " + e.err.Error()
	}
	return fmt.Sprintf("the global template HAPROXY_%s is at fault: %v", e.template, e.err)
}

func (r *Renderer) newEmitter(service *labels.MarathonService) *emitter {
	e := &emitter{options: r.options, global: r.global, stock: r.stock, shared: r.shared, service: service, values: make(templates.Values, 48)}
	e.values["haproxy_dir"] = templates.Text(r.options.Dir)
	if service != nil {
		e.setServiceValues()
	}
	return e
}

// overrides reports whether a label of the service supplies the template.
func (e *emitter) overrides(name string) bool {
	if e.service == nil {
		return false
	}
	_, ok := e.service.Templates[name]
	return ok
}

// isStock reports whether a fragment comes from one of our defaults.
func (e *emitter) isStock(f conf.Fragment) bool {
	return f.Label == "" && !e.global(f.Template).Overridden()
}

// emit runs a template from the service's labels, or else the global one.
func (e *emitter) emit(name string) conf.Fragment {
	if !e.overrides(name) {
		return e.run(name, e.global(name), "")
	}
	if e.used == nil {
		e.used = map[string]bool{}
	}
	e.used[name] = true
	origin := e.origin(name)
	return e.run(name, e.template(origin), origin.Label)
}

// origin says who supplies a template for the service.
func (e *emitter) origin(name string) conf.Origin {
	origin := conf.Origin{Template: name}
	if e.service != nil {
		origin.App = e.service.AppID
	}
	if e.overrides(name) {
		origin.Label = e.service.Label(name)
	}
	return origin
}

func (e *emitter) template(origin conf.Origin) *templates.Template {
	if origin.Label == "" {
		return e.global(origin.Template)
	}
	if e.parsed == nil {
		e.parsed = map[string]*templates.Template{}
	}
	if e.parsed[origin.Template] == nil {
		info, _ := templates.Lookup(origin.Template)
		e.parsed[origin.Template] = templates.FromLabel(info, e.service.Templates[origin.Template])
	}
	return e.parsed[origin.Template]
}

func (e *emitter) run(name string, template *templates.Template, label string) conf.Fragment {
	origin := conf.Origin{Template: name, Label: label}
	if e.service != nil {
		origin.App = e.service.AppID
	}
	expected := 0
	if template.Overridden() && !e.meter.exceeded() { // it can repeat a long value thousands of times
		expected = template.Size(e.values)
		e.meter.add(size{bytes: expected}, origin)
	}
	if e.meter.exceeded() {
		return conf.Fragment{Origin: origin}
	}
	text, err := template.Execute(e.values)
	e.meter.add(sizeOf(text, expected, origin), origin)
	switch {
	case err != nil:
	case template.Overridden():
		e.customised, text = true, e.options.Templates.Relocate(text)
		e.noteMentions(text, origin)
		if origin.App != "" {
			err = checkConfined(text)
		}
		if name == "BACKEND_SERVER_OPTIONS" {
			text = conf.EditLines(text, e.serverOnce)
		}
	default:
		text = e.options.localise(name, text)
	}
	if err != nil {
		e.fail(origin, err)
		return conf.Fragment{Origin: origin}
	}
	return conf.Fragment{Text: conf.EditLines(text, conf.SplitLongACL), Origin: origin}
}

// fail records a template's error. It is the app's problem if the template is
// from its label, or if the app lacks a value that a global template needs.
// Otherwise the global template is at fault.
func (e *emitter) fail(origin conf.Origin, err error) {
	switch {
	case origin.Label != "":
		e.problems = append(e.problems, problem.Fail(origin.App, origin.Label, err.Error()))
	case origin.App != "" && errors.Is(err, templates.ErrNoValue):
		e.problems = append(e.problems, problem.Fail(origin.App, "HAPROXY_"+origin.Template, err.Error()))
	case e.fault == nil:
		e.fault = &TemplateError{template: origin.Template, err: err}
	}
}

// failed reports whether a template could not be rendered. The gaps that this leaves
// are no mistakes of their own.
func (e *emitter) failed() bool {
	return e.fault != nil || e.meter.exceeded() || problem.Fatal(e.problems)
}

// serverOnce drops a repeated server line. A template that ignores the task
// produces the same line for each task, and HAProxy refuses duplicate names.
func (e *emitter) serverOnce(line string) string {
	if conf.Keyword(line) != "server" {
		return line
	}
	if e.serverLines[line] {
		return ""
	}
	if e.serverLines == nil {
		e.serverLines = map[string]bool{}
	}
	e.serverLines[line] = true
	return line
}
