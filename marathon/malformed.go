package marathon

import (
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// salvage returns the id and labels of an app, pod or pod status that failed to
// decode. They are enough to tell whether it is in our groups, and to report
// it.
func salvage(raw jsontext.Value, cause error, pod bool) App {
	fields := members(raw)
	app := App{ID: text(fields["id"]), Pod: pod, Malformed: describeMismatch(cause)}
	if spec, ok := fields["spec"]; pod && ok {
		fields = members(spec)
	}
	found := labels{}
	for name, value := range members(fields["labels"]) {
		if isOurLabel([]byte(name)) && value.Kind() == '"' {
			found[name] = text(value)
		}
	}
	if len(found) > 0 {
		app.Labels = found
	}
	return app
}

// members returns the members of an object, and none for any other value.
func members(raw jsontext.Value) map[string]jsontext.Value {
	var fields map[string]jsontext.Value
	if json.Unmarshal(raw, &fields, lenient) != nil {
		return nil
	}
	return fields
}

// text returns the content of a string, and "" for any other value.
func text(raw jsontext.Value) string {
	var s string
	if json.Unmarshal(raw, &s, lenient) != nil {
		return ""
	}
	return s
}

// describeMismatch names the field and the type it should have. The decoder's
// own message would quote the value, which may be a secret.
func describeMismatch(err error) string {
	if errors.Is(err, errTooManyItems) {
		return err.Error()
	}
	mismatch, ok := errors.AsType[*json.SemanticError](err)
	if !ok || mismatch.GoType == nil {
		return "not valid JSON"
	}
	return fmt.Sprintf("%s: want %s", fieldPath(mismatch.JSONPointer), typeName(mismatch.GoType))
}

// fieldPath turns /tasks/0/host into tasks[0].host.
func fieldPath(pointer jsontext.Pointer) string {
	var path strings.Builder
	for token := range pointer.Tokens() {
		if _, err := strconv.Atoi(token); err == nil {
			path.WriteString("[" + token + "]")
		} else {
			quoted := strconv.Quote(token) // a label's name may hold a line break
			path.WriteString("." + quoted[1:len(quoted)-1])
		}
	}
	return strings.TrimPrefix(path.String(), ".")
}

func typeName(t reflect.Type) string {
	switch t.Kind() {
	case reflect.String:
		return "a string"
	case reflect.Bool:
		return "true or false"
	case reflect.Int:
		return "a whole number"
	case reflect.Uint16:
		return "a whole number from 0 to 65535"
	case reflect.Slice:
		return "a list"
	}
	return "an object"
}

func kindName(kind jsontext.Kind) string {
	switch kind {
	case '{':
		return "an object"
	case '[':
		return "a list"
	case '"':
		return "a string"
	case '0':
		return "a number"
	}
	return kind.String()
}
