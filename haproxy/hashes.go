package haproxy

import (
	"regexp"
	"slices"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/conf"
)

var (
	shaCrypt = regexp.MustCompile(`^\$[56]\$(?:rounds=([0-9]+)\$)?`)
	bcrypt   = regexp.MustCompile(`^\$2[a-z]?\$([0-9]{2})\$`)
	// yescrypt and scrypt give the logarithm of their cost as one of cryptDigits.
	yescrypt = regexp.MustCompile(`^\$(?:g?y\$.|7\$)([./0-9A-Za-z])`)
)

const cryptDigits = "./0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"

// hashRounds returns the work that the text's users cost HAProxy, which computes
// each password's hash whenever it reads the config.
func hashRounds(text string) (rounds int) {
	if !strings.Contains(text, "password") {
		return 0
	}
	for line := range strings.Lines(text) {
		if conf.Keyword(line) != "user" {
			continue
		}
		words := conf.Words(line)
		options := words[min(2, len(words)):]
		if i := slices.Index(options, "password"); i >= 0 {
			rounds += roundsOf(wordAt(options, i+1))
		}
	}
	return rounds
}

// roundsOf returns about how many rounds of SHA-crypt take as long as a hash.
func roundsOf(hash string) int {
	const mostDoublings = 20 // past every limit, and far from an overflow
	if m := shaCrypt.FindStringSubmatch(hash); m != nil && m[1] != "" {
		return smallNumber(m[1])
	} else if m != nil {
		return 5000
	}
	if m := bcrypt.FindStringSubmatch(hash); m != nil {
		return 120 << min(smallNumber(m[1]), mostDoublings)
	}
	if m := yescrypt.FindStringSubmatch(hash); m != nil {
		return 30 << min(strings.Index(cryptDigits, m[1]), mostDoublings)
	}
	return 500 // MD5, or less
}
