package conf

import "regexp"

var secrets = regexp.MustCompile(`(?m)((?:^[ \t]*user[ \t].*?password|^[ \t]*stats[ \t]+auth|^[ \t]*dynamic-cookie-key)[ \t]+)\S.*$`)

// Redact hides the passwords, hashes and keys in config text.
func Redact(text string) string {
	return secrets.ReplaceAllString(text, "${1}<redacted>")
}
