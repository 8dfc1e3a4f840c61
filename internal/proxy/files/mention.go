package files

import (
	"bytes"
	"slices"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/conf"
)

// A Mention is a place where the config names a file, and the path to put there.
type Mention struct {
	From, To int
	Path     string
}

// FindPath returns the places where the config names a path, in any quoting.
func FindPath(config []byte, path, replacement string) []Mention {
	spellings := []string{path}
	for _, in := range []conf.Quoting{conf.Bare, conf.SingleQuoted, conf.DoubleQuoted} {
		if escaped := conf.Escape(path, in); !slices.Contains(spellings, escaped) {
			spellings = append(spellings, escaped)
		}
	}
	endsPath := func(i int) bool {
		return i < 0 || i == len(config) || strings.IndexByte(" \t\r\n(),'\"\\", config[i]) >= 0
	}
	var mentions []Mention
	for _, spelling := range spellings {
		for at := 0; ; {
			i := bytes.Index(config[at:], []byte(spelling))
			if i < 0 {
				break
			}
			from := at + i
			at = from + len(spelling)
			if endsPath(from-1) && endsPath(at) {
				mentions = append(mentions, Mention{from, at, replacement})
			}
		}
	}
	return mentions
}
