package jinja

import (
	"bytes"
	"encoding/json"
	"errors"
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

// fromGo turns what was passed in into a value.
func fromGo(v any) value {
	switch v := v.(type) {
	case []any:
		return givenList(v)
	case []string:
		return givenList(v)
	case []Dict:
		return givenList(v)
	case map[string]any:
		return Dict(v)
	case func(string) (string, error):
		return function(func(c *call) value {
			text, err := v(orEmpty(c.need("text")))
			if err != nil {
				panic(c.failf("%v", err))
			}
			return text
		})
	}
	return v
}

func givenList[T any](items []T) *list {
	return &list{items: mapped(items, func(item T) value { return fromGo(item) }), given: true}
}
