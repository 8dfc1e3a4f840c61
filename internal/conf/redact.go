package conf

import (
	"regexp"
	"strings"
)

// beforeSecret matches what leads up to a secret, which runs to the end of its
// line. Lines that are commented out count too.
const beforeSecret = `^[ \t#]*user[ \t].*?password[ \t]+` +
	`|\bstats[ \t]+auth[ \t]+` +
	`|\bdynamic-cookie-key[ \t]+` +
	`|^[ \t#]*cluster-secret[ \t]+` +
	`|(?i:authorization)\b.*?(?i:basic|bearer)(?:\\ |[ \t])+`

var (
	secrets = regexp.MustCompile(`(?m)(` + beforeSecret + `)\S.*$`)
	// A template can put {passwd} anywhere.
	cryptHash = regexp.MustCompile(`\\?\$[0-9a-z]{1,4}\\?\$[\w$./=\\]{20,}`)
)

// Redact hides the passwords, hashes and keys in config text.
func Redact(text string) string {
	const hidden = "<redacted>"
	return EditLines(text, func(line string) string {
		if strings.Contains(line, "$") {
			line = cryptHash.ReplaceAllString(line, hidden)
		}
		if mayHoldSecret(line) {
			line = secrets.ReplaceAllString(line, "${1}"+hidden)
		}
		return line
	})
}

// mayHoldSecret spares the regex nearly every line of a large config.
func mayHoldSecret(line string) bool {
	line = strings.ToLower(line)
	return strings.Contains(line, "password") || strings.Contains(line, "auth") ||
		strings.Contains(line, "-key") || strings.Contains(line, "-secret")
}
