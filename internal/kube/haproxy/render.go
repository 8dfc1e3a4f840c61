package haproxy

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/kube/jinja"
)

// A renderer holds the variables that never change.
type renderer struct {
	password    string
	env         jinja.Dict
	adminSocket string
}

// visibleVariables returns the variables of an environment whose names match a pattern.
func visibleVariables(environ, patterns []string) (jinja.Dict, error) {
	env := jinja.Dict{}
	for _, pattern := range patterns {
		if _, err := path.Match(pattern, ""); err != nil {
			return nil, fmt.Errorf("--env %q: want a name, or a pattern such as LB_*", pattern)
		}
		for _, variable := range environ {
			name, value, _ := strings.Cut(variable, "=")
			if ok, _ := path.Match(pattern, name); ok {
				env[name] = value
			}
		}
	}
	return env, nil
}

// render does no I/O. Each of its errors means that its input is at fault.
func (r renderer) render(d definitions) (*conf.Document, error) {
	text, err := r.text(d)
	if err != nil {
		return nil, err
	}
	// Our socket comes last, so that line numbers are those of the user's text.
	doc := conf.Parse(text + "\n\nglobal\n  stats socket " + conf.Quote(r.adminSocket) + " mode 600 level admin\n")
	for i, section := range doc.Sections {
		doc.Sections[i], _ = conf.Translate(section) // the advisor reports them
	}
	return doc, checkListeners(doc, len(d.services) > 0)
}

// text is the template's own output.
func (r renderer) text(d definitions) (string, error) {
	if strings.TrimSpace(d.template) == "" {
		return "", errors.New(`the ConfigMap "config" has no "template"`)
	}
	list := make([]jinja.Dict, len(d.services))
	for i, s := range slices.SortedFunc(slices.Values(d.services), func(a, b service) int { return cmp.Compare(a.name, b.name) }) {
		list[i] = s.variable()
	}
	return jinja.Files{"config": d.template}.Text("config", jinja.Dict{
		"services":     list,
		"certificates": d.certs.names(),
		"ssldir":       d.certs.dir,
		"stats":        jinja.Dict{"username": "stats", "password": r.password},
		"env":          r.env,
		"quote":        quote,
	})
}

// slowRender is how long a template may take to fail, and still be tried again.
const slowRender = 5 * time.Second

// A slowTemplate is one that took long to fail. Pod changes wait for each rendering,
// and the search for what is at fault takes many.
type slowTemplate struct {
	text string
	err  error
}

func (s *slowTemplate) is(template string) bool { return s.err != nil && s.text == template }

// guard calls render, unless the template is the slow one.
func (s *slowTemplate) guard(template string, render func() (*conf.Document, error)) (*conf.Document, error) {
	if s.is(template) {
		return nil, s.err
	}
	start := time.Now()
	doc, err := render()
	if err != nil && time.Since(start) >= slowRender {
		*s = slowTemplate{template, err}
	}
	return doc, err
}

func quote(value string) (string, error) {
	if strings.ContainsFunc(value, unicode.IsControl) {
		return "", errors.New("the value holds a line break or another control character")
	}
	return conf.Quote(value), nil
}

// checkListeners finds what `haproxy -c` lets through: a config that serves nothing,
// and two sections on one address, which would split its connections at random.
func checkListeners(doc *conf.Document, needed bool) error {
	taken := map[netip.AddrPort]*conf.Section{}
	for _, section := range doc.Sections {
		needed = needed && section.Kind != "frontend" && section.Kind != "listen"
		for _, address := range section.Binds() {
			if other := taken[address]; other != nil && other != section {
				return fmt.Errorf("%s %s and %s %s both bind %s", other.Kind, other.Name, section.Kind, section.Name, address)
			}
			taken[address] = section
		}
	}
	if needed {
		return errors.New("the config has no frontend or listen section")
	}
	return nil
}
