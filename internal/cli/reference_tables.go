package cli

import (
	"fmt"
	"strings"

	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/templates"
)

const labelNote = "`{n}` is the index of a port in the app's definition, counted from 0. " +
	"True is `true`, `t`, `yes` or `y` in any case; anything else, `1` too, is false. " +
	"Spaces around values and list items are dropped. "

const templateNote = "A template `HAPROXY_<NAME>` comes from the first of: the label `HAPROXY_{n}_<NAME>` (per-app templates only), " +
	"the environment variable, a file of that name in the templates folder, and the default below. " +
	"An empty label or file emits nothing, and an empty variable counts as unset. " +
	"A verbatim template is copied as it is. In the others, `{name}` is a [placeholder](#placeholders), " +
	"and `{{` and `}}` are braces. The addresses and paths in the default heads follow the flags."

const placeholderNote = "Each works in every template that is not verbatim, if it has a value for the service. " +
	"Text from labels is escaped for the place where it lands."

// labelReference returns docs/reference/labels.md.
func labelReference() string {
	var b strings.Builder
	b.WriteString("# Labels\n\n" + labelNote + "Each per-app [template](templates.md) is a label as well.\n\n| Label | Meaning | Example |\n|---|---|---|\n")
	for _, label := range labels.All() {
		writeTableRow(&b, code(label.Name), label.Doc, code(label.Example))
	}
	return b.String()
}

// templateReference returns docs/reference/templates.md.
func templateReference() string {
	var b strings.Builder
	b.WriteString("# Templates\n\n" + templateNote + "\n")
	for _, info := range templates.All() {
		fmt.Fprintf(&b, "\n## HAPROXY_%s\n\n%s\n\nScope: %s.\n\n", info.Name, info.Doc, scopeOf(info))
		if info.Default == "" {
			b.WriteString("Empty by default.\n")
		} else {
			b.WriteString("```haproxy\n" + strings.TrimPrefix(info.Default, "\n") + "```\n")
		}
	}
	b.WriteString("\n## Placeholders\n\n" + placeholderNote + "\n\n| Placeholder | Value |\n|---|---|\n")
	for _, placeholder := range templates.Placeholders() {
		writeTableRow(&b, code("{"+placeholder.Name+"}"), placeholder.Doc)
	}
	return b.String()
}

func scopeOf(info templates.Info) string {
	scope := "global only"
	if info.PerApp {
		scope = "global, or per app as " + code("HAPROXY_{n}_"+info.Name)
	}
	if info.Verbatim {
		scope += "; verbatim"
	}
	return scope
}
