package logging

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const configWord = `("[^"\n]*"|'[^'\n]*'|\S+)`

// secretShapes find secrets that nobody has listed. Their one group is the secret.
var secretShapes = []*regexp.Regexp{
	// A URL's password, and a crypt hash.
	regexp.MustCompile(`://[^\s/:]*:([^\s/]+)@`),
	regexp.MustCompile(`(\$(?:1|2[abxy]?|5|6|7|g?y|apr1|md5|sha1|argon2\w+)\$[\w./$=+]+)`),
	// Config lines. "password" counts only on a user line, so that prose stays whole.
	regexp.MustCompile(`user[ \t]+\S+(?:[ \t]+groups[ \t]+\S+)?[ \t]+password[ \t]+` + configWord),
	regexp.MustCompile(`insecure-password[ \t]+` + configWord),
	regexp.MustCompile(`stats[ \t]+auth[ \t]+[^\s:]+:(\S+)`),
	// The last part of an AUTH label, which may be a plain password by mistake.
	regexp.MustCompile(`HAPROXY_\d+_AUTH="[^":]*:[^":]*:((?:\\.|[^"\\])+)`),
}

// Redactor returns a function that masks the given secrets in a text, and also
// passwords in URLs, crypt hashes and the passwords of HAProxy's config lines.
func Redactor(secrets []string) func(string) string {
	var forms []string
	for _, secret := range secrets {
		if secret != "" {
			quoted := strconv.Quote(secret)
			forms = append(forms, secret, quoted[1:len(quoted)-1], url.QueryEscape(secret))
		}
	}
	forms = slices.Compact(forms)
	return func(text string) string { return mask(text, findSecrets(text, forms)) }
}

type span struct{ start, end int }

// findSecrets looks for all of them in the untouched text: masking one first
// could break up another, and leave a part of that one in sight.
func findSecrets(text string, listed []string) (spans []span) {
	for _, shape := range secretShapes {
		for _, match := range shape.FindAllStringSubmatchIndex(text, -1) {
			spans = append(spans, span{match[2], match[3]})
		}
	}
	for _, secret := range listed {
		for end := 0; ; {
			i := strings.Index(text[end:], secret)
			if i < 0 {
				break
			}
			end += i + len(secret)
			spans = append(spans, span{end - len(secret), end})
		}
	}
	return spans
}

// mask puts one mark in the place of each run of overlapping spans.
func mask(text string, spans []span) string {
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	var b strings.Builder
	done := 0
	for _, s := range spans {
		if s.start >= done {
			b.WriteString(text[done:s.start] + "***")
		}
		done = max(done, s.end)
	}
	return b.String() + text[done:]
}
