package logging

import (
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A knownSecret is a password or token whose value we have been given.
//
// Hiding it wherever it occurs can give it away: whoever reads
// "frontend ***_http_in" knows the password. So the more it looks like ordinary
// text, the fewer the places where it counts as the secret.
type knownSecret struct {
	text  string
	scope scope
}

type scope int

const (
	// everywhere is for a secret that no text holds by chance.
	everywhere scope = iota
	// standingAlone is for one like "web01", which may be part of a host name or an app id.
	standingAlone
	// afterLabel is for a word or a number, which counts only after "password=" and the like.
	afterLabel
)

var (
	likeAName = regexp.MustCompile(`^[\w ./-]{1,15}$`)
	likeAWord = regexp.MustCompile(`^(?:\D+|[^A-Za-z]+)$`)

	endsInLabel = regexp.MustCompile(`(?i)(?:pass(?:word|wd)?|pwd?|secret|token|key|credentials?|basic|bearer)[\\"']*[ \t:=][\\"' \t:=]*$`)
	// A full stop continues a name only if more of the name follows it.
	endsInName     = regexp.MustCompile(`(?:[\w/-]|\w\.)$`)
	startsWithName = regexp.MustCompile(`^(?:[\w/-]|\.\w|:\d)`)
)

// contextBytes is how much of the text on either side of a secret is looked at.
const contextBytes = 32

// knownSecrets returns each secret as it is, as Go quotes it, and as a URL's query holds it.
func knownSecrets(secrets []string) (known []knownSecret) {
	for _, secret := range secrets {
		if secret == "" {
			continue
		}
		quoted := strconv.Quote(secret)
		for _, text := range slices.Compact([]string{secret, quoted[1 : len(quoted)-1], url.QueryEscape(secret)}) {
			known = append(known, knownSecret{text, scopeOf(secret)})
		}
	}
	return known
}

func scopeOf(secret string) scope {
	switch {
	case !likeAName.MatchString(secret):
		return everywhere
	case likeAWord.MatchString(secret):
		return afterLabel
	}
	return standingAlone
}

// find returns the places where the text shows the secret.
func (k knownSecret) find(text string) (spans []span) {
	for end := 0; ; {
		skip := strings.Index(text[end:], k.text)
		if skip < 0 {
			return spans
		}
		start := end + skip
		end = start + len(k.text)
		if k.countsBetween(text[max(0, start-contextBytes):start], text[end:min(len(text), end+contextBytes)]) {
			spans = append(spans, span{start, end})
		}
	}
}

func (k knownSecret) countsBetween(before, after string) bool {
	switch {
	case k.scope == everywhere:
		return true
	case startsWithName.MatchString(after):
		return false
	case endsInLabel.MatchString(before):
		return true
	}
	return k.scope == standingAlone && !endsInName.MatchString(before)
}
