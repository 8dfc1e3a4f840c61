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

// YAML renders the named template and returns its documents, but for the empty ones.
//
// The YAML parser never sees a value. The template prints a ticket in its place,
// and the value takes the ticket's place after parsing, so the structure of each
// document is the template's alone.
func (f Files) YAML(name string, vars Dict) ([]map[string]any, error) {
	v := newVault()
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

// A vault holds the values that a template printed, by their tickets.
type vault struct {
	prefix  string // random, so that no value can hold a ticket
	ticket  *regexp.Regexp
	values  map[string]*exec.Value
	unquote map[string]bool // tickets that are a whole, unquoted scalar
}

func newVault() *vault {
	prefix := "v" + rand.Text()[:16]
	return &vault{prefix, regexp.MustCompile(prefix + `\d+v`), map[string]*exec.Value{}, map[string]bool{}}
}

// protect returns the text that stands for a value in the YAML. Safe values are
// the template's own text, in which values are tickets already.
func (v *vault) protect(value *exec.Value) string {
	if value.Safe || value.IsNil() || value.IsNumber() || value.IsBool() {
		return value.String()
	}
	ticket := fmt.Sprintf("%s%dv", v.prefix, len(v.values))
	v.values[ticket] = value
	return ticket
}

// redeem puts the text of values in the place of their tickets.
func (v *vault) redeem(text string) string {
	return v.ticket.ReplaceAllStringFunc(text, func(ticket string) string {
		if value, ok := v.values[ticket]; ok {
			return v.redeem(value.String()) // it can only hold older tickets
		}
		return ticket
	})
}

// guard makes a filter work on values instead of tickets, and keeps it from
// declaring them safe. Only the filters that lay out YAML, or spell a boolean, give YAML.
func (v *vault) guard(name string, filter exec.FilterFunction) exec.FilterFunction {
	return func(e *exec.Evaluator, in *exec.Value, args *exec.VarArgs) *exec.Value {
		layout := name == "indent" && in.IsString() || name == "trim" && in.Safe
		switch {
		case layout && !takesText(args):
			return &exec.Value{Val: filter(e, exec.AsValue(v.protect(in)), args).Val, Safe: true}
		case name == "lower" && (in.String() == "True" || in.String() == "False"): // the usual way to write a boolean
			return exec.AsSafeValue(strings.ToLower(in.String()))
		case in.IsString() && strings.Contains(in.String(), v.prefix):
			in = exec.AsValue(v.redeem(in.String()))
		}
		return &exec.Value{Val: filter(e, in, args).Val}
	}
}

func takesText(args *exec.VarArgs) bool {
	all := slices.AppendSeq(slices.Clone(args.Args), maps.Values(args.KwArgs))
	return slices.ContainsFunc(all, (*exec.Value).IsString)
}

// parse reads a document twice: as a tree, which tells quoted scalars from plain
// ones, and as kubectl would, with the booleans and octal numbers of YAML 1.1.
func (v *vault) parse(source []byte) (map[string]any, error) {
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

func (v *vault) findUnquoted(node *yaml.Node) {
	if node.Kind == yaml.ScalarNode && node.Style == 0 && v.values[node.Value] != nil {
		v.unquote[node.Value] = true
	}
	for _, child := range node.Content {
		v.findUnquoted(child)
	}
}

func (v *vault) fill(node any) (_ any, err error) {
	switch node := node.(type) {
	case string:
		if v.unquote[node] {
			return v.data(v.values[node])
		}
		return v.redeem(node), nil
	case []any:
		for i := range node {
			if node[i], err = v.fill(node[i]); err != nil {
				return nil, err
			}
		}
	case map[string]any:
		filled := make(map[string]any, len(node))
		for key, value := range node {
			key = v.redeem(key)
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

// data gives a value that stands alone its own type: text stays text, whatever it
// looks like, and a list, a dict or the output of tojson is that structure.
func (v *vault) data(value *exec.Value) (data any, err error) {
	text, isJSON := value.Interface().(jsonText)
	encoded := []byte(text)
	switch {
	case isJSON:
	case value.IsString():
		return v.redeem(value.String()), nil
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
