package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

func TestHTTPSIsRoutedBySNIOverHTTP1(t *testing.T) {
	runSiteCases(t, map[string]siteCase{"the name decides": func(s site) func(site) {
		s.add("/a", "0_VHOST", "a~")
		s.add("/b", "0_VHOST", "b~")
		return func(s site) {
			r := s.HTTPS(s.host("a~"), "/")
			r.Host, r.HTTP2 = s.host("b~"), true
			response := s.get(r)
			s.same("the answer", response.Proto+" "+response.Echo.AppID, "HTTP/1.1 /a")
		}
	}}, "rules", "grouped")
}

func TestHTTPSIsRoutedByHostOverHTTP2(t *testing.T) {
	runSiteCases(t, map[string]siteCase{"the header decides": func(s site) func(site) {
		s.add("/a", "0_VHOST", "a~")
		s.add("/b", "0_VHOST", "b~")
		s.add("/c", "0_VHOST", "c~", "0_AUTH", "staff:ops:"+siteHash)
		return func(s site) {
			for _, sni := range []string{s.host("a~"), ""} {
				r := s.HTTPS(s.host("B~:8443"), "/")
				r.SNI, r.HTTP2 = sni, true
				response := s.get(r)
				s.same("the answer", response.Proto+" "+response.Echo.AppID, "HTTP/2.0 /b")
				r.Host = s.host("c~")
				s.must(r.HasStatus(401))
			}
		}
	}}, "by host", "by host maps")
}

func TestGroupedVHostHasItsOwnCertificateAndOptions(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.add("/own", "0_VHOST", "mine~", "0_SSL_CERT", s.cert("own.pem", "own~"), "0_BIND_OPTIONS", "ssl-max-ver TLSv1.2")
	s.add("/path", "0_VHOST", "mine~,shared~", "0_PATH", "/api")
	s.add("/missing", "0_VHOST", "shared~", "0_SSL_CERT", filepath.Join(s.Dir, "missing.pem"))
	s.Serve("--group-https-by-vhost", "--ssl-certs", s.cert("shared.pem", "shared~"))
	for host, want := range map[string]string{"mine~": "own~ 303", "shared~": "shared~ 304"} {
		s.routes(host, "/api", "/path")
		state := s.get(s.HTTPS(s.host(host), "/api")).TLS
		s.same("the certificate and version", fmt.Sprintf("%s %x", state.PeerCertificates[0].Subject.CommonName, state.Version), want)
	}
	s.AwaitLog("/missing: HAPROXY_0_SSL_CERT")
}

func TestMoreCertificatesThanALineHolds(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string][]string{"shared": nil, "grouped": {"--group-https-by-vhost"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			s.add("/all", "0_VHOST", "*.certs~")
			var paths []string
			for i, file := range []string{"folder/a.pem", "example.com/a.pem", "with space.pem", "bare"} {
				s.cert(file, fmt.Sprint(i, ".certs~"))
				paths = append(paths, filepath.Join(s.Dir, strings.TrimSuffix(file, "/a.pem")))
			}
			for i := len(paths); i < 70; i += 2 {
				paths = append(paths, s.cert(fmt.Sprint(i, ".pem"), fmt.Sprint(i, ".certs~")),
					filepath.Dir(s.cert(fmt.Sprint(i+1, ".d/a.pem"), fmt.Sprint(i+1, ".certs~"))))
			}
			s.Serve(append(flags, "--ssl-certs", strings.Join(paths, ","))...)
			for i := range paths {
				host := fmt.Sprint(i, ".certs~")
				s.presents(s.HTTPS(s.host(host), "/"), host)
			}
			s.presents(s.HTTPS(s.host("unknown.certs~"), "/"), "0.certs~")
		})
	}
}
