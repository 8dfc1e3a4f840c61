package jinja

import (
	"html"
	"slices"
	"strings"
)

type filter func(value, *call) value

// filters are set in init, because map reads the table.
var filters map[string]filter

func init() {
	filters = map[string]filter{
		"abs":            absolute,
		"attr":           attr,
		"b64decode":      onText(base64Decode),
		"b64encode":      base64Encode,
		"batch":          batch,
		"capitalize":     onText(withoutArguments(capitalize)),
		"center":         onText(func(s string, c *call) value { return center(s, c.intOr("width", 80), " ") }),
		"count":          func(in value, _ *call) value { return length(in) },
		"d":              orDefault,
		"default":        orDefault,
		"dictsort":       dictSort,
		"e":              onText(withoutArguments(html.EscapeString)),
		"escape":         onText(withoutArguments(html.EscapeString)),
		"filesizeformat": fileSize,
		"first":          func(in value, _ *call) value { return firstOf(itemsOf(in)) },
		"float":          floatFilter,
		"forceescape":    onText(withoutArguments(html.EscapeString)),
		"format":         onText(formatFilter),
		"groupby":        groupBy,
		"indent":         indent,
		"int":            intFilter,
		"items":          items,
		"join":           joinFilter,
		"last":           func(in value, _ *call) value { return firstOf(reversed(itemsOf(in))) },
		"length":         func(in value, _ *call) value { return length(in) },
		"list":           func(in value, _ *call) value { return newList(slices.Clone(itemsOf(in))) },
		"lower":          onText(withoutArguments(lower)),
		"map":            mapFilter,
		"max":            extreme(slices.MaxFunc),
		"min":            extreme(slices.MinFunc),
		"pprint":         prettyPrint,
		"random":         refused(isRandom + ": write |first"),
		"reject":         selector(false),
		"rejectattr":     attributeSelector(false),
		"replace":        onText(replaceFilter),
		"reverse":        reverse,
		"round":          round,
		"safe":           func(in value, _ *call) value { return str(in) },
		"select":         selector(true),
		"selectattr":     attributeSelector(true),
		"slice":          columns,
		"sort":           sortFilter,
		"string":         func(in value, _ *call) value { return str(in) },
		"striptags":      onText(withoutArguments(stripTags)),
		"sum":            sum,
		"title":          onText(withoutArguments(titleFilter)),
		"tojson":         toJSON,
		"trim":           onText(stripper(strings.TrimFunc)),
		"truncate":       truncate,
		"unique":         unique,
		"upper":          onText(withoutArguments(upper)),
		"urlencode":      urlEncode,
		"urlize":         onText(urlize),
		"wordcount":      onText(withoutArguments(func(s string) int { return len(word.FindAllStringIndex(s, -1)) })),
		"wordwrap":       wordWrap,
		"xmlattr":        xmlAttributes,
	}
}

// filter applies the filter that the call names.
func (c *call) filter(in value) value {
	f, ok := filters[c.name]
	if !ok {
		panic(failf("there is no filter named %s: %s", c.name, oneOf(filters)))
	}
	return c.to(func(c *call) value { return f(in, c) })
}

func onText(f stringMethod) filter { return func(in value, c *call) value { return f(str(in), c) } }

func refused(why string) filter { return func(_ value, c *call) value { panic(c.failf("%s", why)) } }

func orDefault(in value, c *call) value {
	fallback, ifFalse := c.optional("default_value", ""), c.flag("boolean")
	if isMissing(in) || ifFalse && !truth(c.plain(in)) {
		return fallback
	}
	return in
}

func attr(in value, c *call) value {
	if v, ok := attribute(defined(in), c.text("name")); ok {
		return v
	}
	return undefined{name: "the attribute"}
}
