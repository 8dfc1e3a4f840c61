package jinja

import (
	"html"
	"regexp"
	"slices"
	"strings"
)

const (
	namedHost   = `(?:https?://|www\.)(?:[\pL\pN_%-]+\.)*(?:[a-z]{2,63}|xn--[\w%]{2,59})`
	bareHost    = `(?:[\pL\pN_%-]{2,63}\.)+(?:com|edu|gov|info|int|mil|net|org)`
	numericHost = `https?://(?:\d{1,3}(?:\.\d{1,3}){3}|\[(?:[\da-f]{0,4}:){2}(?:[\da-f]{0,4}:?){1,6}\])`
)

var (
	webAddress  = regexp.MustCompile(`(?i)^(?:` + namedHost + `|` + bareHost + `|` + numericHost + `)(?::\d{1,5})?(?:[/?#].*)?$`)
	mailAddress = regexp.MustCompile(`^.+@[\pL\pN_][\pL\pN_.-]*\.[\pL\pN_]+$`)
	punctuated  = regexp.MustCompile(`(?s)^((?:\(|&lt;)*)(.*?)((?:[).,]|&gt;)*)$`)
)

// A linker holds the arguments of the urlize filter.
type linker struct {
	limit      value // of the characters shown, or None
	attributes string
	schemes    []string
}

func urlize(s string, c *call) value {
	l := linker{limit: c.optional("trim_url_limit", nil)}
	rel := []string{"noopener"}
	if c.flag("nofollow") {
		rel = append(rel, "nofollow")
	}
	target := orEmpty(c.optional("target", nil))
	rel = append(rel, strings.Fields(orEmpty(c.optional("rel", nil)))...)
	slices.Sort(rel)
	l.attributes = ` rel="` + html.EscapeString(join(slices.Compact(rel), " ")) + `"`
	if target != "" {
		l.attributes += ` target="` + html.EscapeString(target) + `"`
	}
	l.schemes = mapped(itemsOf(c.optional("extra_schemes", nil)), c.asText)
	return wordsAndGaps.ReplaceAllStringFunc(html.EscapeString(s), func(word string) string {
		parts := punctuated.FindStringSubmatch(word)
		address, tail := closeBrackets(parts[2], parts[3], "(", ")")
		address, tail = closeBrackets(address, tail, "&lt;", "&gt;")
		return parts[1] + l.link(address) + tail
	})
}

// closeBrackets gives an address back the closing brackets that belong to it.
func closeBrackets(address, tail, opening, closing string) (string, string) {
	if opened := strings.Count(address, opening); opened > strings.Count(address, closing) {
		for range min(opened, strings.Count(tail, closing)) {
			end := strings.Index(tail, closing) + len(closing)
			address, tail = address+tail[:end], tail[end:]
		}
	}
	return address, tail
}

func (l linker) link(word string) string {
	anchor := func(href, attributes, text string) string {
		return `<a href="` + href + `"` + attributes + ">" + text + "</a>"
	}
	mailbox, isMailto := strings.CutPrefix(word, "mailto:")
	switch {
	case webAddress.MatchString(word):
		href := word
		if !strings.HasPrefix(word, "http://") && !strings.HasPrefix(word, "https://") {
			href = "https://" + word
		}
		if l.limit != nil && length(word) > integer(l.limit) {
			word = str(slice(word, nil, l.limit, nil)) + "..."
		}
		return anchor(href, l.attributes, word)
	case mailAddress.MatchString(mailbox) && (isMailto || !strings.HasPrefix(word, "www.") && !strings.Contains(word, ":")):
		return anchor("mailto:"+mailbox, "", mailbox)
	case slices.ContainsFunc(l.schemes, func(scheme string) bool { return word != scheme && strings.HasPrefix(word, scheme) }):
		return anchor(word, l.attributes, word)
	}
	return word
}
