package jinja

import (
	"html"
	"net/url"
	"regexp"
	"strings"
)

var (
	htmlTag     = regexp.MustCompile(`(?s)<!--.*?-->|<.*?>`)
	pathEscapes = strings.NewReplacer("+", "%20", "%2F", "/")
)

func stripTags(s string) string {
	return html.UnescapeString(join(strings.FieldsFunc(htmlTag.ReplaceAllString(s, ""), isSpace), " "))
}

func urlEncode(in value, _ *call) value {
	if !isA[*list](in) && !isA[mapping](in) {
		return pathEscapes.Replace(url.QueryEscape(str(in)))
	}
	return joinEach(pairsOf(in), "&", func(e entry) string { return url.QueryEscape(str(e.key)) + "=" + url.QueryEscape(str(e.value)) })
}

func xmlAttributes(in value, c *call) value {
	var text strings.Builder
	for _, e := range asMapping(in).pairs() {
		if isMissing(e.value) {
			continue
		}
		if strings.ContainsAny(c.asText(e.key), " \t\n\r\f\v/>=") {
			panic(c.failf("a name cannot hold a space, /, > or ="))
		}
		text.WriteString(" " + html.EscapeString(str(e.key)) + `="` + html.EscapeString(str(e.value)) + `"`)
	}
	if truth(c.optional("autospace", true)) {
		return text.String()
	}
	return strings.TrimPrefix(text.String(), " ")
}
