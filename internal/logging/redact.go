package logging

import (
	"cmp"
	"slices"
	"strings"
)

// Mask replaces a secret.
const Mask = "***"

// Redactor returns a function that hides secrets in a message: the given ones,
// and passwords, hashes and keys that their place or form gives away. A given
// secret that is also ordinary text, such as "admin", stays where it is just that.
func Redactor(secrets []string) func(string) string {
	known := knownSecrets(secrets)
	return func(text string) string {
		// All are looked for in the untouched text: hiding one first could break
		// up another, and leave a part of that one in sight.
		var spans []span
		for m := range matches([]byte(text)) {
			spans = append(spans, m.span)
		}
		for _, secret := range known {
			spans = append(spans, secret.find(text)...)
		}
		return hide(text, spans)
	}
}

// RedactConfig hides the secrets in lines of an HAProxy config, comments included.
// A directive's secret takes the rest of its line with it, because a badly quoted
// one has no other end.
func RedactConfig(text string) string {
	var spans []span
	for m := range matches([]byte(text)) {
		if m.directive {
			m.end = m.lineEnd
		}
		spans = append(spans, m.span)
	}
	return hide(text, spans)
}

// HoldsSecret reports whether RedactConfig would hide anything.
func HoldsSecret(config []byte) bool {
	for range matches(config) {
		return true
	}
	return false
}

type span struct{ start, end int }

// hide puts one mask in the place of each run of overlapping spans.
func hide(text string, spans []span) string {
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	var b strings.Builder
	done := 0
	for _, s := range spans {
		if s.start >= done {
			b.WriteString(text[done:s.start] + Mask)
		}
		done = max(done, s.end)
	}
	return b.String() + text[done:]
}
