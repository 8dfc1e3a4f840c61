package conf

import (
	"slices"
	"strings"
)

// SplitLongACL cuts an `acl` line that has more words than HAProxy reads into
// several of the same name, which HAProxy joins with "or".
func SplitLongACL(line string) string {
	if len(line) < 2*MaxWords || Keyword(line) != "acl" {
		return line
	}
	words := RawWords(line)
	head := 3 // acl, the name, the fetch; then come flags, which each line needs
	for head < len(words) && strings.HasPrefix(words[head], "-") && words[head-1] != "--" {
		if flag := words[head]; flag == "-m" || flag == "-f" || flag == "-u" {
			head++
		}
		head++
	}
	if len(words) <= MaxWords || head >= MaxWords {
		return line
	}
	var out strings.Builder
	for patterns := range slices.Chunk(words[head:], MaxWords-head) {
		out.WriteString(Directive(slices.Concat(words[:head], patterns)...))
	}
	return out.String()
}

// PathPrefixes reads the words of a path_beg test. With no words it returns the
// empty prefix, which matches every path. plain is false if there is a flag
// other than -i.
func PathPrefixes(words []string) (paths []string, anyCase, plain bool) {
	if len(words) == 0 {
		return []string{""}, false, true
	}
	for len(words) > 0 && words[0] == "-i" {
		words, anyCase = words[1:], true
	}
	return words, anyCase, len(words) == 0 || !strings.HasPrefix(words[0], "-")
}
