package haproxy

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/templates"
)

// tlsHead runs the head of a frontend that ends TLS, with its own certificates
// or else the shared ones. Those move to a file if they overfill the bind line.
func (l *layout) tlsHead(name string, own []string) []conf.Fragment {
	with := func(certs templates.Value) []conf.Fragment {
		l.global.values["sslCerts"] = certs
		return l.withALPN(l.global.head(name))
	}
	if len(own) > 0 {
		return with(certWords(own))
	}
	if head := with(certWords(l.machine.Certs)); !slices.ContainsFunc(head, overfull) {
		return head
	}
	return with(l.listCerts())
}

func certWords(certs []string) templates.Value {
	return templates.Code(strings.TrimPrefix(joined(" crt ", certs), " "))
}

func overfull(f conf.Fragment) bool {
	for line := range strings.Lines(f.Text) {
		if len(conf.RawWords(line)) > conf.MaxWords {
			return true
		}
	}
	return false
}

// listCerts puts the list where its first file stood, so that the default
// certificate, which is the first, stays the same.
func (l *layout) listCerts() templates.Value {
	var words, list strings.Builder
	for _, cert := range l.machine.Certs {
		if !listable(cert) {
			words.WriteString(" crt " + conf.Escape(cert, conf.Bare))
			continue
		}
		if list.Len() == 0 {
			words.WriteString(" crt-list " + conf.Quote(filepath.Join(l.options.Dir, CertList)))
		}
		list.WriteString(cert + "\n")
	}
	l.certList = list.String()
	return templates.Code(strings.TrimPrefix(words.String(), " "))
}

// listable holds for a path that is surely a file, and one word in a crt-list.
// On a folder in that list, such as example.com, HAProxy (2.6, 3.4) hangs.
func listable(path string) bool {
	return slices.Contains([]string{".pem", ".crt", ".cer", ".cert", ".rsa", ".ecdsa"}, strings.ToLower(filepath.Ext(path))) &&
		!strings.ContainsAny(path, " \t\r\n#[]")
}

// withALPN keeps HTTP/2 off while we route by SNI: browsers reuse one such
// connection for all names on a certificate, and would reach the first name's app.
func (l *layout) withALPN(head []conf.Fragment) []conf.Fragment {
	protocols := "http/1.1"
	if l.options.RouteHTTPSByHost {
		protocols = "h2,http/1.1"
	}
	for i := range head {
		head[i].Text = conf.EditLines(head[i].Text, func(line string) string {
			words := conf.RawWords(line)
			if conf.Keyword(line) != "bind" || !slices.Contains(words, "ssl") || slices.Contains(words, "alpn") || slices.Contains(words, "no-alpn") {
				return line
			}
			return conf.Directive(append(words, "alpn", protocols)...)
		})
	}
	return head
}
