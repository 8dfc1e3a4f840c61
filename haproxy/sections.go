package haproxy

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/logging"
)

// checkConfined refuses text in a service's template that would affect other
// apps' sections.
func checkConfined(text string) error {
	depth := 0
	for line := range strings.Lines(text) {
		switch keyword := wordAt(conf.Words(line), 0); {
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

// head runs a template that opens a section. An override without a section line
// is appended to the template that it overrides. An empty override drops the
// section, and head returns nil.
func (e *emitter) head(name string) []conf.Fragment {
	var fragments []conf.Fragment
	for f := range e.layers(name) {
		if f.Text == "" {
			return nil
		}
		if !e.isStock(f) {
			e.checkSectionLines(f)
		}
		text, opens := sectionLineFirst(f.Text)
		fragments = slices.Insert(fragments, 0, conf.Fragment{Text: text, Origin: f.Origin})
		if opens {
			break
		}
	}
	return fragments
}

// checkSectionLines reports a head whose line breaks have been lost. HAProxy reads no
// settings on a section line, and yet may accept the config, at least until it has apps.
func (e *emitter) checkSectionLines(f conf.Fragment) {
	for line := range strings.Lines(f.Text) {
		words := conf.RawWords(line)
		isProxy := slices.Contains([]string{"frontend", "backend", "listen", "defaults"}, wordAt(words, 0))
		if named := slices.Index(words, "from"); isProxy && len(words) > 2 && (named != len(words)-2 || named > 2) {
			e.unusable(f.Origin, quoteConfig(line)+` has settings on its section line, where HAProxy does not read them; `+
				`put each on a line of its own, with \n between them in a label or variable`)
		}
	}
}

// layers yields each version of a template: the label's, the operator's, then
// our default.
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

// sectionLineFirst moves directives that come before the first section line to
// just after it. Otherwise they would join the previous section.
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
	message := quoteConfig(t.Old) + " " + t.Explain(logging.RedactConfig)
	if t.Advice != "" {
		e.fail(t.Origin, errors.New(message))
		return
	}
	e.warn(t.Origin, message)
}

// frontendName returns the name of a backend's frontend. From 3.3 on, HAProxy
// refuses a frontend and a backend with the same name.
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
