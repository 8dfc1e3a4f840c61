package haproxy

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/templates"
)

// tlsHead runs the head of a frontend that terminates TLS, with its own
// certificates or else the shared ones. The shared ones move to a crt-list file
// if they do not fit on the bind line.
func (l *layout) tlsHead(name string, own []string) []conf.Fragment {
	with := func(certs string) []conf.Fragment {
		l.global.values["sslCerts"] = templates.Code(certs + l.options.acmeCertList())
		return l.withALPN(l.global.head(name))
	}
	if len(own) > 0 {
		return with(certWords(own))
	}
	if head := with(certWords(l.machine.Certs)); !slices.ContainsFunc(head, hasTooManyWords) {
		return head
	}
	return with(l.listCerts())
}

func certWords(certs []string) string { return strings.TrimPrefix(joined(" crt ", certs), " ") }

func hasTooManyWords(f conf.Fragment) bool {
	for line := range strings.Lines(f.Text) {
		if len(conf.RawWords(line)) > conf.MaxWords {
			return true
		}
	}
	return false
}

// listCerts moves the certificates to the crt-list. The list takes the position
// of its first file, so that the first certificate, which is the default, stays
// the same.
func (l *layout) listCerts() string {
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
	return strings.TrimPrefix(words.String(), " ")
}

// listable reports whether a path can go into a crt-list: it must be one word,
// and look like a file. HAProxy (2.6, 3.4) hangs if the list has a folder, such
// as example.com.
func listable(path string) bool {
	return slices.Contains([]string{".pem", ".crt", ".cer", ".cert", ".rsa", ".ecdsa"}, strings.ToLower(filepath.Ext(path))) &&
		!strings.ContainsAny(path, " \t\r\n#[]")
}

// withALPN keeps HTTP/2 off while we route by SNI. Browsers reuse an HTTP/2
// connection for all names on a certificate, so all requests would reach the
// first name's app.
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
