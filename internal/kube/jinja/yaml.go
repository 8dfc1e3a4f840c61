package jinja

import (
	"bufio"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/json"
	kubeyaml "k8s.io/apimachinery/pkg/util/yaml"
)

// YAML renders the named template and returns its documents, except empty ones.
//
// The YAML parser never sees a value. The template prints a placeholder
// instead, which is replaced by the value after parsing. So only the template
// decides the structure of a document.
func (f Files) YAML(name string, vars Dict) ([]map[string]any, error) {
	v := newValueStore()
	text, err := newRun(f, v).render(name, vars)
	if err != nil {
		return nil, err
	}
	var documents []map[string]any
	reader := kubeyaml.NewYAMLReader(bufio.NewReader(strings.NewReader(text + "\n")))
	for n := 1; ; n++ {
		source, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return documents, nil
		}
		var document map[string]any
		if err == nil {
			document, err = v.parse(source)
		}
		if err != nil {
			return nil, fmt.Errorf("template %s: rendered document %d: %w", name, n, err)
		}
		if document != nil {
			documents = append(documents, document)
		}
	}
}

// A valueStore holds the values that a template printed, by placeholder.
type valueStore struct {
	prefix        string // random, so that no value can contain a placeholder
	pattern       *regexp.Regexp
	byPlaceholder map[string]*printedValue
	unquote       map[string]bool // placeholders that are a whole, unquoted scalar
}

func newValueStore() *valueStore {
	prefix := "v" + rand.Text()[:16]
	return &valueStore{prefix, regexp.MustCompile(prefix + `\d+v`), map[string]*printedValue{}, map[string]bool{}}
}

// A printedValue is a value as it was when the template printed it.
type printedValue struct {
	text string
	json string // empty if the value is text
}

// store returns what to print for a value and its text, which is usually a new
// placeholder. A fragment's values are placeholders already.
func (v *valueStore) store(printed value, text string) string {
	stored := printedValue{text: text}
	switch printed.(type) {
	case fragment, undefined, bool, int, float64:
		return text
	case jsonText:
		stored.json = text
	case *list, mapping:
		stored.json = jsonAt(printed, 0)
	}
	placeholder := fmt.Sprintf("%s%dv", v.prefix, len(v.byPlaceholder))
	v.byPlaceholder[placeholder] = &stored
	return placeholder
}

// expand replaces the placeholders in text with their values.
func (v *valueStore) expand(text string) string {
	return v.pattern.ReplaceAllStringFunc(text, func(placeholder string) string {
		if stored, ok := v.byPlaceholder[placeholder]; ok {
			return stored.text
		}
		return placeholder
	})
}

// markedFilter applies a filter, and decides whether its result counts as YAML,
// as JSON or as a value. Only indent, trim and lower can make YAML.
func (c *call) markedFilter(in value) value {
	switch isText := isA[string](in) || isA[fragment](in) || isA[jsonText](in); {
	case c.values == nil:
	case c.name == "tojson":
		return jsonText(str(c.filter(c.plain(in))))
	case isA[jsonText](in) && (c.name == "safe" || c.name == "default" || c.name == "d"):
		return jsonText(str(c.filter(str(in))))
	case (c.name == "indent" && isText || c.name == "trim" && isA[fragment](in)) && !c.hasTextArgument():
		return fragment(str(c.filter(c.values.store(in, str(in)))))
	case c.name == "lower" && (str(in) == "True" || str(in) == "False"): // the usual way to write a boolean
		return fragment(str(c.filter(str(in))))
	}
	return c.filter(c.plain(in))
}

func (c *call) hasTextArgument() bool {
	return slices.ContainsFunc(slices.Concat(c.positional, mapped(c.named.entries, entry.second)), isA[string])
}

// parse reads a document twice. The first pass builds a tree, to tell quoted
// scalars from plain ones. The second parses as kubectl does, with the booleans
// and octal numbers of YAML 1.1.
func (v *valueStore) parse(source []byte) (map[string]any, error) {
	var tree yaml.Node
	if err := yaml.Unmarshal(source, &tree); err != nil {
		return nil, err
	}
	v.findUnquoted(&tree)
	var parsed any
	if err := kubeyaml.Unmarshal(source, &parsed); err != nil || parsed == nil {
		return nil, err
	}
	filled, err := v.fill(parsed)
	document, ok := filled.(map[string]any)
	if err == nil && !ok {
		err = errors.New("want a mapping")
	}
	return document, err
}

func (v *valueStore) findUnquoted(node *yaml.Node) {
	if node.Kind == yaml.ScalarNode && node.Style == 0 && v.byPlaceholder[node.Value] != nil {
		v.unquote[node.Value] = true
	}
	for _, child := range node.Content {
		v.findUnquoted(child)
	}
}

func (v *valueStore) fill(node any) (_ any, err error) {
	switch node := node.(type) {
	case string:
		if v.unquote[node] {
			return v.byPlaceholder[node].data()
		}
		return v.expand(node), nil
	case []any:
		for i := range node {
			if node[i], err = v.fill(node[i]); err != nil {
				return nil, err
			}
		}
	case map[string]any:
		filled := make(map[string]any, len(node))
		for key, value := range node {
			key = v.expand(key)
			if _, taken := filled[key]; taken {
				return nil, fmt.Errorf("a value repeats the key %q", key)
			}
			if filled[key], err = v.fill(value); err != nil {
				return nil, err
			}
		}
		return filled, nil
	}
	return node, nil
}

// data converts a value that is a whole unquoted scalar, and keeps its type.
// Text stays text, even if it looks like a number. A list, a dict or the output
// of tojson becomes that structure.
func (p *printedValue) data() (data any, err error) {
	if p.json == "" {
		return p.text, nil
	}
	err = json.Unmarshal([]byte(p.json), &data)
	return data, err
}
