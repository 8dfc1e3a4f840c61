package logging

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	mask       = "***"
	configWord = `(?:"[^"\n]*"|'[^'\n]*'|\S+)`
)

// secretShapes match secrets that nobody has listed. The first group stays.
var secretShapes = []*regexp.Regexp{
	// A crypt hash.
	regexp.MustCompile(`()\$(?:1|2[abxy]?|5|6|7|g?y|apr1|md5|sha1|argon2\w+)\$[\w./$=+]+`),
	// Config lines. "password" counts only on a user line, so that prose stays whole.
	regexp.MustCompile(`(\buser[ \t]+\S+(?:[ \t]+groups[ \t]+\S+)?[ \t]+password[ \t]+)` + configWord),
	regexp.MustCompile(`(\binsecure-password[ \t]+)` + configWord),
	regexp.MustCompile(`(\bstats[ \t]+auth[ \t]+[^\s:]+:)\S+`),
	// The last part of an AUTH label, which may be a plain password by mistake.
	regexp.MustCompile(`(\bHAPROXY_\d+_AUTH="[^":]*:[^":]*:)(?:\\.|[^"\\])+`),
}

var urlPassword = regexp.MustCompile(`(://[^\s/:]*:)[^\s/]*@`)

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
	// Longest first, or a secret that starts another would leave its tail.
	slices.SortFunc(forms, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	var pairs []string
	for _, form := range forms {
		pairs = append(pairs, form, mask)
	}
	listed := strings.NewReplacer(pairs...)

	return func(text string) string {
		return maskShapes(listed.Replace(text))
	}
}

func maskShapes(text string) string {
	for _, shape := range secretShapes {
		text = shape.ReplaceAllString(text, "${1}"+mask)
	}
	return urlPassword.ReplaceAllString(text, "${1}"+mask+"@")
}
