package conf

import "github.com/marathonlb/marathon-lb/internal/logging"

// Redact hides the passwords, hashes and keys in config text.
func Redact(text string) string { return logging.RedactConfig(text) }
