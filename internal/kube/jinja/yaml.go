package jinja

import (
	"bufio"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/nikolalohinski/gonja/v2/exec"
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
	byPlaceholder map[string]*exec.Value
	unquote       map[string]bool // placeholders that are a whole, unquoted scalar
}

func newValueStore() *valueStore {
	prefix := "v" + rand.Text()[:16]
	return &valueStore{prefix, regexp.MustCompile(prefix + `\d+v`), map[string]*exec.Value{}, map[string]bool{}}
}

// store returns the text to print for a value, which is usually a new
// placeholder. Safe values are the template's own text, whose values are
// placeholders already.
func (v *valueStore) store(value *exec.Value) string {
	if value.Safe || value.IsNil() || value.IsNumber() || value.IsBool() {
		return value.String()
	}
	placeholder := fmt.Sprintf("%s%dv", v.prefix, len(v.byPlaceholder))
	v.byPlaceholder[placeholder] = value
	return placeholder
}

// expand replaces the placeholders in text with their values.
func (v *valueStore) expand(text string) string {
	return v.pattern.ReplaceAllStringFunc(text, func(placeholder string) string {
		if value, ok := v.byPlaceholder[placeholder]; ok {
			return v.expand(value.String()) // it can only hold older placeholders
		}
		return placeholder
	})
}

// wrapFilter makes a filter work on values instead of placeholders, and keeps
// it from marking them safe. Only the results of indent, trim and lower can
// count as YAML text.
func (v *valueStore) wrapFilter(name string, filter exec.FilterFunction) exec.FilterFunction {
	return func(e *exec.Evaluator, in *exec.Value, args *exec.VarArgs) *exec.Value {
		layout := name == "indent" && in.IsString() || name == "trim" && in.Safe
		switch {
		case layout && !takesText(args):
			return &exec.Value{Val: filter(e, exec.AsValue(v.store(in)), args).Val, Safe: true}
		case name == "lower" && (in.String() == "True" || in.String() == "False"): // the usual way to write a boolean
			return exec.AsSafeValue(strings.ToLower(in.String()))
		case in.IsString() && strings.Contains(in.String(), v.prefix):
			in = exec.AsValue(v.expand(in.String()))
		}
		return &exec.Value{Val: filter(e, in, args).Val}
	}
}

func takesText(args *exec.VarArgs) bool {
	all := slices.AppendSeq(slices.Clone(args.Args), maps.Values(args.KwArgs))
	return slices.ContainsFunc(all, (*exec.Value).IsString)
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
			return v.data(v.byPlaceholder[node])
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
func (v *valueStore) data(value *exec.Value) (data any, err error) {
	text, isJSON := value.Interface().(jsonText)
	encoded := []byte(text)
	switch {
	case isJSON:
	case value.IsString():
		return v.expand(value.String()), nil
	default:
		if encoded, err = json.Marshal(value.ToGoSimpleType(false)); err != nil {
			return nil, err
		}
	}
	if err := json.Unmarshal(encoded, &data); err != nil {
		return nil, err
	}
	return v.fill(data)
}
