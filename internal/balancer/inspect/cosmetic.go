package inspect

import (
	"regexp"
	"slices"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/conf"
)

// This file knows the differences between two configs that `diff` leaves out.
// docs/guides/migrating.md lists them.

// isHead reports whether a section is one that each balancer writes in its own way, for its own machine.
func isHead(s *conf.Section) bool {
	return s.Kind == "" || s.Kind == "global" || s.Kind == "defaults" ||
		s.Kind == "listen" && s.Name == statsListener || strings.HasPrefix(s.Name, "marathon_lb_")
}

// withPlainNames takes off the suffix that a frontend gets from HAProxy 3.3 on,
// which refuses one with the name of a backend.
func withPlainNames(doc *conf.Document) *conf.Document {
	backends := map[string]bool{}
	for _, s := range doc.Sections {
		backends[s.Name] = backends[s.Name] || s.IsBackend()
	}
	plain := &conf.Document{Sections: slices.Clone(doc.Sections), Maps: doc.Maps}
	for i, s := range plain.Sections {
		if name, suffixed := strings.CutSuffix(s.Name, "_in"); suffixed && backends[name] && !backends[s.Name] {
			plain.Sections[i] = s.Rename(name)
		}
	}
	return plain
}

// A rewrite replaces a pattern in the words of a line, which are joined by one space.
type rewrite struct {
	pattern *regexp.Regexp
	with    string
}

// sameMeaning takes from a line what changes no route.
var sameMeaning = []rewrite{
	// We ignore a port in the Host header.
	{regexp.MustCompile(`\bhdr\(host\)(?:,regsub\(:(?:\d+\$,_|\[0-9\]\+\$,)\)|,field\(1,:\))+`), "hdr(host)"},
	// A map rule is known by what it looks up, and in which of our maps.
	{regexp.MustCompile(`^use_backend %\[([\w.]+(?:\([\w-]+\))?),\S*map\(.*?/(\w+2backend\.map)\)\](?: if \{ .*2backend\.map\) -m found \})?$`), "use_backend by $1 in $2"},
	// Each balancer has its own folder for the maps of --map-paths and ACME, and only a running one knows its account key.
	{regexp.MustCompile(`\([^()]*/(marathon-lb-\w+\.map)\)`), "($1)"},
	{regexp.MustCompile(`-f \S*/(marathon-lb-proxies\.map)`), "-f $1"},
	{regexp.MustCompile(`crt-list \S*/(marathon-lb-acme\.crt-list)`), "crt-list $1"},
	{regexp.MustCompile(`(lf-string %\[path,field\(-1,/\)\])\.\S+`), "$1"},
	{regexp.MustCompile(`^(bind .*) alpn http/1\.1$`), "$1"},
}

// meaningOf returns a text that is equal for two lines that differ only in looks.
func meaningOf(line string) string {
	text := strings.Join(conf.Words(line), " ")
	for _, r := range sameMeaning {
		text = r.pattern.ReplaceAllString(text, r.with)
	}
	return text
}

// The original's default lines for HSTS and PROXYPASS, as conf.Words reads them.
const originalHSTS = "rspadd Strict-Transport-Security: max-age=15768000"

var originalProxyPass = regexp.MustCompile(`^reqirep \^\(\[\^ :\]\*\) (\S*)/\?\(\.\*\) \\1 /\\2$`)

// modernise writes removed directives as we would. The original's default lines
// become ours, which say the same in other words than a translation does.
func modernise(s *conf.Section) *conf.Section {
	s, _ = conf.Translate(s.Edit(func(line string, _ conf.Origin) string {
		if keyword := conf.Keyword(line); keyword != "rspadd" && keyword != "reqirep" {
			return line
		}
		text := strings.Join(conf.Words(line), " ")
		if m := originalProxyPass.FindStringSubmatch(text); m != nil {
			return conf.Directive("http-request replace-path", conf.Quote("(?i)^"+regexp.QuoteMeta(m[1])+"/?(.*)"), `'/\1'`)
		}
		if text == originalHSTS {
			return conf.Directive("http-response add-header Strict-Transport-Security max-age=15768000")
		}
		return line
	}))
	return s
}
