package marathon

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/marathonlb/marathon-lb/internal/textfile"
)

// ParseDefinitions reads JSON as people write it: an app, a pod, a group or a
// list of these, or a saved reply of Marathon's. Ids come back absolute, and
// what Marathon has not yet stored gets the defaults that it would apply.
//
// A field of the wrong type sets Malformed on its app. A syntax error or a
// missing id is an error for the whole input.
func ParseDefinitions(data []byte) ([]App, error) {
	text := textfile.Clean(data)
	if strings.TrimSpace(text) == "" {
		return nil, errors.New("the input is empty: want an app, a pod or a group in JSON")
	}
	var raw jsontext.Value
	if err := json.Unmarshal([]byte(text), &raw, lenient); err != nil {
		if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
			at := min(int(syntax.ByteOffset), len(text))
			return nil, fmt.Errorf("%s: %w%s", textfile.Position(text, syntax.ByteOffset), syntax.Err, syntaxHint(text[:at], text[at:]))
		}
		return nil, err
	}
	// Marathon reads 2.0 as 2, and some generators write it so.
	if err := raw.Format(jsontext.CanonicalizeRawFloats(true), lenient); err != nil {
		return nil, err
	}
	var defs definitions
	read := defs.anyKind
	if raw.Kind() == '[' {
		read = each(defs.anyKind)
	}
	if err := read(raw, place{group: "/"}); err != nil {
		return nil, err
	}
	return defs.apps, nil
}

// syntaxHint names the habits from other formats that cause most syntax errors.
func syntaxHint(before, after string) string {
	switch {
	case strings.HasPrefix(after, "/"), strings.HasPrefix(after, "#"):
		return "; JSON has no comments"
	case strings.HasPrefix(after, "`"):
		return "; remove the Markdown fence"
	case strings.HasPrefix(after, ",") && strings.IndexAny(strings.TrimSpace(after[1:]), "}]") == 0,
		strings.HasSuffix(strings.TrimSpace(before), ",") && strings.IndexAny(after, "}]") == 0:
		return "; JSON has no comma after the last item"
	}
	return ""
}

// A place is the position of a value in the input.
type place struct {
	path  string // such as groups[0].apps[2]
	group string // the id that relative ids start from
	reply bool   // inside what looks like a reply of Marathon's
}

func (p place) member(name string) place {
	p.path = strings.TrimPrefix(p.path+"."+name, ".")
	return p
}

func (p place) resolve(id string) string {
	if path.IsAbs(id) {
		return path.Clean(id)
	}
	return path.Join(p.group, id)
}

func (p place) want(what string) error {
	return fmt.Errorf("%s: want %s", cmp.Or(p.path, "top level"), what)
}

// A visitor handles the value at a place.
type visitor func(jsontext.Value, place) error

// each applies visit to the items of a list, which may be absent.
func each(visit visitor) visitor {
	return func(raw jsontext.Value, at place) error {
		var items []jsontext.Value
		if len(raw) > 0 && json.Unmarshal(raw, &items, lenient) != nil {
			return at.want("a list")
		}
		for i, item := range items {
			itemAt := at
			itemAt.path += fmt.Sprintf("[%d]", i)
			if err := visit(item, itemAt); err != nil {
				return err
			}
		}
		return nil
	}
}

// definitions collects the apps and pods of one input.
type definitions struct{ apps []App }

// anyKind works out from a value's members whether it is an app, a pod or a
// group.
func (d *definitions) anyKind(raw jsontext.Value, at place) error {
	fields := members(raw)
	has := func(name string) bool { return fields[name] != nil }
	at.reply = !has("id")
	switch {
	case has("app") && at.reply:
		return d.app(fields["app"], at.member("app"))
	case has("apps"), has("groups"), has("pods"):
		return d.group(raw, at)
	case has("containers"):
		return d.pod(raw, at)
	case has("spec"):
		return d.add(decodePodStatus(raw), at)
	}
	return d.app(raw, at)
}

func (d *definitions) group(raw jsontext.Value, at place) error {
	fields := members(raw)
	if fields == nil {
		return at.want("a group")
	}
	if id := fields["id"]; id != nil && id.Kind() != '"' {
		return at.member("id").want("a string")
	}
	at.group = at.resolve(text(fields["id"]))
	if err := each(d.app)(fields["apps"], at.member("apps")); err != nil {
		return err
	}
	if err := each(d.pod)(fields["pods"], at.member("pods")); err != nil {
		return err
	}
	return each(d.group)(fields["groups"], at.member("groups"))
}

func (d *definitions) app(raw jsontext.Value, at place) error {
	from := asWritten
	// People write {"apps": […]} too, but only Marathon adds a version.
	if at.reply && members(raw)["version"] != nil {
		from = asStored
	}
	return d.add(new(wireApp).decode(raw, from), at)
}

func (d *definitions) pod(raw jsontext.Value, at place) error {
	return d.add(decodePodSpec(raw), at)
}

func (d *definitions) add(app App, at place) error {
	if app.ID == "" {
		return at.want(`a definition: an object whose "id" is a string`)
	}
	app.ID = at.resolve(app.ID)
	d.apps = append(d.apps, app)
	return nil
}
