package logging

import (
	"bytes"
	"iter"
	"regexp"
	"strings"
)

// A secretPattern finds a secret by its place or its form, without knowing its value.
type secretPattern struct {
	// clue is part of every match, in any case. Searching for it first keeps
	// the regular expression off nearly every line of a large config. The search
	// is faster the rarer its first character is, so a clue may start in mid-word.
	clue string
	// expr matches within one line. Its only group is the secret.
	expr *regexp.Regexp
	// directive marks a secret that is the argument of an HAProxy directive.
	directive bool
}

// argument is one word of a config line. A quote that is never closed takes the rest.
const argument = `(?:"[^"\n]*"?|'[^'\n]*'?|\S+)`

// secretPatterns are all that the log, the stats port and the config's file mode know of secrets.
var secretPatterns = []secretPattern{
	// "password" counts only on a user line, so that prose stays whole.
	directive("word", `(?:^[ \t#]*user[ \t].*?|user[ \t]+`+argument+`(?:[ \t]+groups[ \t]+\S+)?[ \t]+|insecure-)password[ \t]+`),
	directive("uth", `stats[ \t]+auth[ \t]+`),
	directive("-key", `dynamic-cookie-key[ \t]+`),
	directive("-secret", `cluster-secret[ \t]+`),
	{clue: "zation", directive: true,
		expr: regexp.MustCompile(`(?i)authorization\b.*?(?:(?:basic|bearer)(?:\\+ |[ \t])+|token=)(["']*[^\s"']+)`)},

	{clue: "@", expr: regexp.MustCompile(`://[^\s/:]*:([^\s/]+)@`)},
	// A template can put a crypt hash anywhere, with its dollar signs escaped.
	// The lower bounds keep "$1$2" and variables out.
	{clue: "$", expr: regexp.MustCompile(`(\\?\$(?:` +
		`(?:2[abxy]?|[567]|g?y|apr1|md5|sha1|argon2\w+)\\?\$` + hashText + `+` +
		`|1\\?\$` + hashText + `{8,}` +
		`|[0-9a-z]{1,4}\\?\$` + hashText + `{20,}))`)},
	// The last part of an AUTH label may be a plain password by mistake.
	{clue: `="`, expr: regexp.MustCompile(`HAPROXY_\d+_AUTH="[^":]*:[^":]*:((?:\\.|[^"\\\n])+)`)},
}

const hashText = `[\w./$=+\\]`

func directive(clue, before string) secretPattern {
	return secretPattern{clue, regexp.MustCompile(before + `(` + argument + `)`), true}
}

// A match is a secret that a pattern has found.
type match struct {
	span
	// lineEnd is where the secret's line ends, without its line break.
	lineEnd   int
	directive bool
}

// matches yields the secrets of all patterns. They may overlap.
func matches(text []byte) iter.Seq[match] {
	return func(yield func(match) bool) {
		for _, p := range secretPatterns {
			for line := range linesWith(text, p.clue) {
				for _, at := range p.expr.FindAllSubmatchIndex(text[line.start:line.end], -1) {
					if !yield(match{span{line.start + at[2], line.start + at[3]}, line.end, p.directive}) {
						return
					}
				}
			}
		}
	}
}

// linesWith yields the lines that hold an ASCII clue in any case. A line may come twice.
func linesWith(text []byte, clue string) iter.Seq[span] {
	word, initials := []byte(clue), clue[:1]
	if upper := strings.ToUpper(initials); upper != initials {
		initials += upper
	}
	return func(yield func(span) bool) {
		for _, initial := range []byte(initials) {
			for at := 0; ; at++ {
				skip := bytes.IndexByte(text[at:], initial)
				if at += skip; skip < 0 || at+len(word) > len(text) {
					break
				}
				if !bytes.EqualFold(text[at:at+len(word)], word) {
					continue
				}
				rest, _, _ := bytes.Cut(text[at:], []byte("\n"))
				if !yield(span{bytes.LastIndexByte(text[:at], '\n') + 1, at + len(rest)}) {
					return
				}
				at += len(rest) - 1
			}
		}
	}
}
