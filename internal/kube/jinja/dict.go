package jinja

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"github.com/nikolalohinski/gonja/v2/exec"
)

// A Dict is a JSON object as templates see it. Rendering never changes one.
type Dict map[string]any

// Decode reads a JSON object. Whole numbers become ints: as floats, a port would
// print as 8080.0.
func Decode(data []byte) (Dict, error) {
	if err := json.Unmarshal(data, new(json.RawMessage)); err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var value any
	if err := decoder.Decode(&value); err != nil {
		return nil, err
	}
	dict, ok := fromJSON(value).(Dict)
	if !ok {
		return nil, errors.New("want a JSON object")
	}
	return dict, nil
}

func fromJSON(value any) any {
	switch value := value.(type) {
	case map[string]any:
		for key, item := range value {
			value[key] = fromJSON(item)
		}
		return Dict(value)
	case []any:
		for i, item := range value {
			value[i] = fromJSON(item)
		}
	case json.Number:
		if whole, err := value.Int64(); err == nil {
			return int(whole)
		}
		fraction, _ := value.Float64() // out of range gives ±Inf, as in Python
		return fraction
	}
	return value
}

// GetAttribute gives gonja a Dict's keys and methods. Its own method calls copy
// and print the whole receiver each time, which is too slow for thousands of pods.
func (d Dict) GetAttribute(name string) (*exec.Value, bool) {
	if value, ok := d[name]; ok {
		return exec.AsValue(value), true
	}
	method, ok := dictMethod(name)
	if !ok {
		return exec.AsValue(nil), false
	}
	return exec.AsValue(func(args *exec.VarArgs) (any, error) { return method(d, nil, args) }), true
}

// dictMethod finds a method that reads a dict, by its Python 2 or 3 name.
func dictMethod(name string) (exec.Method[map[string]any], bool) {
	switch name {
	case "keys", "iterkeys":
		return eachKey(func(key string, _ any) any { return key }), true
	case "values", "itervalues":
		return eachKey(func(_ string, value any) any { return value }), true
	case "items", "iteritems":
		return eachKey(func(key string, value any) any { return []any{key, value} }), true
	case "get":
		return get, true
	case "has_key":
		return hasKey, true
	}
	return nil, false
}

// eachKey lists a dict in sorted order, so that equal input gives equal output.
func eachKey(pick func(key string, value any) any) exec.Method[map[string]any] {
	return func(d map[string]any, _ *exec.Value, args *exec.VarArgs) (any, error) {
		list := make([]any, 0, len(d))
		for _, key := range slices.Sorted(maps.Keys(d)) {
			list = append(list, pick(key, d[key]))
		}
		return list, args.Take()
	}
}

func get(d map[string]any, _ *exec.Value, args *exec.VarArgs) (any, error) {
	if len(args.Args) < 1 || len(args.Args) > 2 {
		return nil, errors.New("get takes a key and an optional default")
	}
	value, ok := d[args.Args[0].String()]
	if !ok && len(args.Args) == 2 {
		return args.Args[1].Interface(), nil
	}
	return value, nil
}

func hasKey(d map[string]any, _ *exec.Value, args *exec.VarArgs) (any, error) {
	_, ok := d[args.First().String()]
	return ok, nil
}
