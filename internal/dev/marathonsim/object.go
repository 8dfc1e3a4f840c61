package marathonsim

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
)

// An object is a JSON object. Definitions stay in this form so that fields unknown
// to us survive. Reading what is absent or of another type gives the zero value.
type object map[string]any

// decode keeps numbers as they were written.
func decode(data []byte) (object, error) {
	if err := json.Unmarshal(data, new(map[string]json.RawMessage)); err != nil {
		return nil, badJSON(err)
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var o object
	if err := decoder.Decode(&o); err != nil || o == nil {
		return nil, failure(http.StatusBadRequest, "Invalid JSON: want an object")
	}
	return o, nil
}

func badJSON(err error) error {
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return failure(http.StatusBadRequest, "Invalid JSON: /%s cannot be of type %s", wrong.Field, wrong.Value)
	}
	return failure(http.StatusBadRequest, "Invalid JSON: %v", err)
}

func asObject(v any) object {
	if o, ok := v.(object); ok {
		return o
	}
	o, _ := v.(map[string]any)
	return o
}

func (o object) has(key string) bool { return o[key] != nil }

func (o object) child(key string) object { return asObject(o[key]) }

func (o object) text(key string) string {
	s, _ := o[key].(string)
	return s
}

func (o object) number(key string) int {
	if n, ok := o[key].(json.Number); ok {
		i, _ := n.Int64()
		return int(i)
	}
	i, _ := o[key].(int)
	return i
}

func (o object) list(key string) []object {
	if list, ok := o[key].([]object); ok {
		return list
	}
	items, _ := o[key].([]any)
	list := []object{}
	for _, item := range items {
		if child := asObject(item); child != nil {
			list = append(list, child)
		}
	}
	return list
}

// fill sets the fields that are absent or null.
func (o object) fill(defaults object) {
	for key, value := range defaults {
		if !o.has(key) {
			o[key] = value
		}
	}
}

func (o object) remove(keys ...string) {
	for _, key := range keys {
		delete(o, key)
	}
}

// join merges two encoded objects, neither empty, that have no key in common.
func join(a, b []byte) []byte {
	return bytes.Join([][]byte{a[:len(a)-1], b[1:]}, []byte(","))
}

// An apiError is a refusal in Marathon's format.
type apiError struct {
	status      int
	Message     string        `json:"message"`
	Details     []errorDetail `json:"details,omitempty"`
	Deployments []reference   `json:"deployments,omitempty"`
}

type errorDetail struct {
	Path   string   `json:"path"`
	Errors []string `json:"errors"`
}

type reference struct {
	ID string `json:"id"`
}

func (e *apiError) Error() string {
	if len(e.Details) > 0 {
		return e.Details[0].Path + ": " + e.Details[0].Errors[0]
	}
	return e.Message
}

func failure(status int, format string, args ...any) error {
	return &apiError{status: status, Message: fmt.Sprintf(format, args...)}
}

func invalid(path, reason string) error {
	return &apiError{
		status: http.StatusUnprocessableEntity, Message: "Object is not valid",
		Details: []errorDetail{{Path: path, Errors: []string{reason}}},
	}
}
