package haproxy

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/templates"
)

// An emitter runs templates for one service, or for none, and collects what is
// wrong with them. It sees to it that their text stays in their own sections.
type emitter struct {
	options       Options
	global, stock templateSource
	service       *labels.MarathonService
	values        templates.Values

	problems []problem.Problem
	fault    *TemplateError
	mentions []mention
	// server is the name of the server being rendered.
	server string
	// serverLines are those that an override has given so far.
	serverLines map[string]bool
}

// A TemplateError says that a global template is at fault, which no app can mend.
type TemplateError struct {
	template string
	err      error
}

func (e *TemplateError) Error() string {
	if e.template == "" {
		return "the global templates are at fault: " + e.err.Error()
	}
	return fmt.Sprintf("the global template HAPROXY_%s is at fault: %v", e.template, e.err)
}

func (r *Renderer) newEmitter(service *labels.MarathonService) *emitter {
	e := &emitter{options: r.options, global: r.global, stock: r.stock, service: service, values: make(templates.Values, 48)}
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
	info, _ := templates.Lookup(name)
	return e.run(name, templates.FromLabel(info, e.service.Templates[name]), e.service.Label(name))
}

func (e *emitter) run(name string, template *templates.Template, label string) conf.Fragment {
	origin := conf.Origin{Template: name, Label: label}
	if e.service != nil {
		origin.App = e.service.AppID
	}
	text, err := template.Execute(e.values)
	switch {
	case err != nil:
	case template.Overridden():
		e.noteMentions(text, origin)
		if origin.App != "" {
			err = checkReach(text)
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

// fail blames the app for its own labels, and for lacking a value that a global template wants.
func (e *emitter) fail(origin conf.Origin, err error) {
	switch {
	case origin.Label != "":
		e.problems = append(e.problems, problem.Fail(origin.App, origin.Label, err.Error()))
	case origin.App != "" && errors.Is(err, templates.ErrNoValue):
		e.problems = append(e.problems, problem.Fail(origin.App, "HAPROXY_"+origin.Template, err.Error()))
	case e.fault == nil:
		e.fault = &TemplateError{origin.Template, err}
	}
}

// serverOnce drops a repeat of a fixed server. A template that ignores the task
// gives one for each task, and HAProxy refuses two of one name.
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

// checkReach refuses text in a service's template that would reach other apps' sections.
func checkReach(text string) error {
	depth := 0
	for line := range strings.Lines(text) {
		switch keyword := firstWord(line); {
		case keyword == "global", keyword == "defaults":
			return fmt.Errorf("a %s section would change other apps; put its lines in this app's frontend or backend", keyword)
		case depth > 0 && conf.OpensSection(line):
			return fmt.Errorf("a %s line inside .if would leave the lines after it to another app; move it out", keyword)
		case keyword == ".if":
			depth++
		case keyword == ".endif":
			depth--
		}
		if depth < 0 {
			break
		}
	}
	if depth != 0 {
		return errors.New("an unpaired .if or .endif would hide other apps; pair them within the template")
	}
	return nil
}

func firstWord(line string) string {
	return append(conf.Words(line), "")[0]
}

// head runs a template that opens a section. An override with no section line
// adds to the head that it hides; an empty one gives nothing, for no section.
func (e *emitter) head(name string) []conf.Fragment {
	var fragments []conf.Fragment
	for f := range e.layers(name) {
		if f.Text == "" {
			return nil
		}
		text, opens := sectionLineFirst(f.Text)
		fragments = slices.Insert(fragments, 0, conf.Fragment{Text: text, Origin: f.Origin})
		if opens {
			break
		}
	}
	return fragments
}

// layers runs a template as the label has it, then the operator, then our default.
func (e *emitter) layers(name string) iter.Seq[conf.Fragment] {
	return func(yield func(conf.Fragment) bool) {
		if e.overrides(name) && !yield(e.emit(name)) {
			return
		}
		if yield(e.run(name, e.global(name), "")) {
			yield(e.run(name, e.stock(name), ""))
		}
	}
}

// sectionLineFirst moves directives that stand before the first section line,
// where they would join the previous section, to just after it.
func sectionLineFirst(text string) (string, bool) {
	at, strays := 0, false
	for line := range strings.Lines(text) {
		if conf.OpensSection(line) {
			if strays {
				text = "\n" + line + text[:at] + text[at+len(line):]
			}
			return text, true
		}
		keyword := conf.Keyword(line)
		at, strays = at+len(line), strays || keyword != "" && keyword[0] != '.'
	}
	return text, false
}

// sections groups fragments and translates the directives that HAProxy has removed.
func (e *emitter) sections(fragments ...conf.Fragment) []*conf.Section {
	sections := conf.Sections(fragments...)
	for i, s := range sections {
		var translations []conf.Translation
		sections[i], translations = conf.Translate(s)
		for _, t := range translations {
			e.report(t)
		}
	}
	return sections
}

func (e *emitter) report(t conf.Translation) {
	removed := problem.Quote(conf.Redact(t.Old)) + " has been removed from HAProxy"
	if t.Advice != "" {
		e.fail(t.Origin, fmt.Errorf("%s and has no exact translation; use %s", removed, t.Advice))
		return
	}
	message := removed + " and is read as `" + conf.Redact(t.New) + "`; write that instead"
	if t.New == "" {
		message = removed + " and is left out; delete it"
	}
	if t.Label == "" {
		t.App, t.Label = "", "HAPROXY_"+t.Template
	}
	e.problems = append(e.problems, problem.Warn(t.App, t.Label, message))
}

// frontendName avoids a frontend and a backend of one name, which HAProxy refuses from 3.3 on.
func (o Options) frontendName(backend string) string {
	if o.Version.AtLeast(3, 3) {
		return backend + "_in"
	}
	return backend
}

func (o Options) renameFrontend(sections []*conf.Section, backend string) []*conf.Section {
	name := o.frontendName(backend)
	for i, s := range sections {
		if s.Kind == "frontend" && s.Name == backend && name != backend {
			sections[i] = s.Rename(name)
		}
	}
	return sections
}
