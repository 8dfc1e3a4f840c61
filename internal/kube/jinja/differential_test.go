package jinja_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/kube/jinja"
)

var (
	seed   = flag.Uint64("jinja.seed", 1, "seed of the templates that are compared with Jinja2")
	rounds = flag.Int("jinja.rounds", 20, "how many templates to make of each form")
)

var library = jinja.Files{
	"lib":   `{% set top = 7 %}{% macro twice(x) %}{{ x }}{{ x }}{% endmacro %}{% macro show_ports() %}{{ ports }}{% endmacro %}text`,
	"part":  "{% set y = 1 %}({{ x }}{{ name }})\n",
	"base":  `<{% block outer %}{% block inner %}1{{ x }}{% endblock %}{% endblock %}{% for i in [1, 2] %}{% block row scoped %}{% endblock %}{% endfor %}>`,
	"child": `{% extends 'base' %}{% block inner %}{{ super() }}2{% endblock %}`,
}

type result struct{ Text, Error string }

// crashed reports a panic that is a fault of ours.
func (r result) crashed() bool {
	return strings.Contains(r.Error, "runtime error") || strings.Contains(r.Error, "interface conversion")
}

func ours(t *testing.T, template, vars string) result {
	t.Helper()
	files := maps.Clone(library)
	files["t"] = template
	text, err := files.Text("t", decode(t, vars))
	if err != nil {
		return result{Error: err.Error()}
	}
	return result{Text: text}
}

type answer struct {
	Results []result
	Names   []string // of all filters, tests, globals and methods
}

// askJinja2 renders templates with real Jinja2. If adapted, it has our most common differences.
func askJinja2(t *testing.T, templates []string, vars string, adapted bool) answer {
	t.Helper()
	python := cmp.Or(os.Getenv("TEST_PYTHON"), "/usr/bin/python3")
	if err := exec.CommandContext(t.Context(), python, "-c", "import jinja2").Run(); err != nil {
		stop := t.Skipf
		if os.Getenv("CI") == "true" {
			stop = t.Fatalf
		}
		stop("python3-jinja2 is missing: `make test` installs it, or name a Python that has it in $TEST_PYTHON (%v)", err)
	}
	request, err := json.Marshal(map[string]any{"templates": templates, "files": library, "vars": json.RawMessage(vars), "adapted": adapted})
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), python, "testdata/render.py")
	cmd.Stdin, cmd.Stderr = bytes.NewReader(request), t.Output()
	out, err := cmd.Output()
	var a answer
	if err = cmp.Or(err, json.Unmarshal(out, &a)); err != nil || len(a.Results) != len(templates) {
		t.Fatalf("%d results for %d templates: %v", len(a.Results), len(templates), err)
	}
	return a
}

func readFile(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// A grammar has the forms of each type; testdata/forms.txt explains them.
type grammar struct {
	forms  map[string][]string
	random *rand.Rand
}

func readGrammar(t *testing.T) grammar {
	t.Helper()
	g := grammar{map[string][]string{}, rand.New(rand.NewPCG(*seed, 0))}
	for _, line := range strings.Split(readFile(t, "testdata/forms.txt"), "\n") {
		if kind, forms, ok := strings.Cut(line, " "); ok && kind != "#" {
			if kind == "U" {
				forms = strings.NewReplacer(`\n`, "\n", `\r`, "\r").Replace(forms)
			}
			g.forms[kind] = append(g.forms[kind], strings.Split(forms, " ; ")...)
		}
	}
	return g
}

var hole = regexp.MustCompile(`[$@][A-Za-z]`)

func (g grammar) fill(form string, depth int) string {
	return hole.ReplaceAllStringFunc(form, func(hole string) string {
		kind := hole[1:]
		if kind != "T" && kind != "U" && g.random.IntN(3) >= depth {
			kind = strings.ToLower(kind)
		}
		text := g.fill(g.forms[kind][g.random.IntN(len(g.forms[kind]))], depth-1)
		if hole[0] == '$' {
			return "(" + text + ")"
		}
		return text
	})
}

// Its dicts are sorted, as ours would be.
const formVariables = `{"name": "web-1", "count": 4, "numbers": [80, 443, 8], "words": ["x", "Y", "x"], "empty": {},
	"labels": {"a": "1", "b": {}, "c": null}, "records": [{"k": "z", "m": [2], "n": 0}, {"k": "Y", "m": [1], "n": 3, "x": 1}]}`

// added matches Jinja2's errors for what the manual lists as additions.
var added = regexp.MustCompile(`'NoneType' (object )?(is not (iterable|reversible)|has no len)|argument must be iterable|Undefined is not JSON serializable`)

// samples fills a form until enough templates render. It keeps as many of those that do not.
func (g grammar) samples(t *testing.T, form string) []string {
	t.Helper()
	var good, bad []string
	for try := 0; len(good) < *rounds && try < 100**rounds; try++ {
		if template := g.fill(form, try%3); ours(t, template, formVariables).Error == "" {
			good = append(good, template)
		} else if len(bad) < *rounds {
			bad = append(bad, template)
		}
	}
	if len(good) == 0 {
		t.Errorf("%s never renders", form)
	}
	return append(good, bad...)
}

func TestGeneratedTemplatesMatchJinja2(t *testing.T) {
	g := readGrammar(t)
	var templates []string
	for _, kind := range strings.Split("AINBSWLRDU", "") {
		for _, form := range g.forms[kind] {
			if kind != "U" {
				form = "{{ [" + form + "] }}" // a list shows the type too
			}
			templates = append(templates, g.samples(t, form)...)
		}
	}
	templates = slices.Compact(slices.Sorted(slices.Values(templates)))
	t.Logf("comparing %d templates", len(templates))
	refusals := manualTable(t, "Refused")
	for i, want := range askJinja2(t, templates, formVariables, true).Results {
		switch got := ours(t, templates[i], formVariables); {
		case got.crashed():
			t.Errorf("%s\ncrashed: %s", templates[i], got.Error)
		case got == want, got.Error != "" && want.Error != "", added.MatchString(want.Error):
		case slices.ContainsFunc(refusals, func(r row) bool { return strings.Contains(got.Error, r.cells[0]) }):
		default:
			t.Errorf("%s\n got %q\nwant %q", templates[i], got, want)
		}
	}
}

// Python's answer comes from the C library, which does not always round correctly.
func TestPowerOfFloatsIsAtMostOneStepFromPythons(t *testing.T) {
	random := rand.New(rand.NewPCG(*seed, 0))
	templates := make([]string, 10**rounds)
	for i := range templates {
		templates[i] = fmt.Sprintf("{{ %f ** %f }}", 100*random.Float64(), 40*random.Float64()-20)
	}
	for i, jinja2 := range askJinja2(t, templates, "{}", false).Results {
		got, ourErr := strconv.ParseFloat(ours(t, templates[i], "{}").Text, 64)
		want, theirErr := strconv.ParseFloat(jinja2.Text, 64)
		if err := cmp.Or(ourErr, theirErr); err != nil || math.Nextafter(got, want) != want {
			t.Errorf("%s: got %v, want %v or a neighbour (%v)", templates[i], got, want, err)
		}
	}
}

func TestEveryNameOfJinja2IsComparedOrInTheManual(t *testing.T) {
	covered := regexp.MustCompile(`(?m)^#.*`).ReplaceAllString(readFile(t, "testdata/forms.txt"), "")
	for _, r := range slices.Concat(manualTable(t, "Differences"), manualTable(t, "Refused")) {
		covered += strings.Join(r.examples, " ")
	}
	for _, name := range askJinja2(t, []string{}, "{}", false).Names {
		if !regexp.MustCompile(`(\||is |not )` + name + `\b|\b` + name + `\(`).MatchString(covered) {
			t.Errorf("%s is neither in testdata/forms.txt nor in docs/jinja2.md", name)
		}
	}
}
