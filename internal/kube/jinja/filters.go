package jinja

import (
	"encoding/base64"
	"errors"
	"unicode/utf8"

	"github.com/nikolalohinski/gonja/v2/builtins"
	"github.com/nikolalohinski/gonja/v2/exec"
)

// jsonText is what the tojson filter gives.
type jsonText string

func (r *run) filters() *exec.FilterSet {
	all := map[string]exec.FilterFunction{}
	set := exec.NewFilterSet(all).Update(builtins.Filters)
	delete(all, "random") // the output would change on every pass, which would trigger another
	all["tojson"], all["items"], all["format"] = markedJSON(all["tojson"]), sortedItems(all["items"]), formatFilter
	all["b64encode"], all["b64decode"] = b64encode, b64decode
	if r.values != nil {
		for name, filter := range all {
			all[name] = r.values.wrapFilter(name, filter)
		}
	}
	return set
}

func markedJSON(toJSON exec.FilterFunction) exec.FilterFunction {
	return func(e *exec.Evaluator, in *exec.Value, args *exec.VarArgs) *exec.Value {
		out := toJSON(e, exec.AsValue(in.ToGoSimpleType(false)), args)
		if out.IsError() {
			return out
		}
		return exec.AsValue(jsonText(out.String()))
	}
}

// sortedItems wraps gonja's items filter, whose order is random.
func sortedItems(items exec.FilterFunction) exec.FilterFunction {
	return func(e *exec.Evaluator, in *exec.Value, args *exec.VarArgs) *exec.Value {
		if !in.IsDict() {
			return items(e, in, args)
		}
		pairs := []any{}
		for _, key := range in.Keys() {
			value, _ := in.GetItem(key.String())
			pairs = append(pairs, []any{key.Interface(), value.Interface()})
		}
		return exec.AsValue(pairs)
	}
}

func formatFilter(_ *exec.Evaluator, in *exec.Value, args *exec.VarArgs) *exec.Value {
	if in.IsError() {
		return in
	}
	text, err := sprintf(in.String(), args.Args)
	if err != nil {
		return exec.AsValue(err)
	}
	return exec.AsValue(text)
}

func b64encode(_ *exec.Evaluator, in *exec.Value, _ *exec.VarArgs) *exec.Value {
	if in.IsError() {
		return in
	}
	return exec.AsValue(base64.StdEncoding.EncodeToString([]byte(in.String())))
}

func b64decode(_ *exec.Evaluator, in *exec.Value, _ *exec.VarArgs) *exec.Value {
	if in.IsError() {
		return in
	}
	text, err := base64.StdEncoding.DecodeString(in.String())
	if err != nil || !utf8.Valid(text) {
		return exec.AsValue(errors.New("want UTF-8 text in base64"))
	}
	return exec.AsValue(string(text))
}
