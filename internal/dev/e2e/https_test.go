package e2e

import (
	"crypto/tls"
	"path/filepath"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/rig"
)

func TestHTTPSIsRoutedBySNIOverHTTP1(t *testing.T) {
	runRoutingCases(t, map[string]routingCase{"the name decides": func(_ *testing.T, b *rig.Balancer) routingCheck {
		b.Load(rig.App("/a", 1, "0_VHOST", "a~"))
		b.Load(rig.App("/b", 1, "0_VHOST", "b~"))
		return func(t *testing.T, b *rig.Balancer) {
			r := b.HTTPS("a~", "/")
			r.Host, r.HTTP2 = b.Expand("b~"), true
			response := r.Get()
			rig.WantText(t, "HTTP/1.1 /a", response.Proto+" "+response.Echo.AppID)
		}
	}}, "rules", "grouped")
}

func TestHTTPSIsRoutedByHostOverHTTP2(t *testing.T) {
	runRoutingCases(t, map[string]routingCase{"the header decides": func(_ *testing.T, b *rig.Balancer) routingCheck {
		b.Load(rig.App("/a", 1, "0_VHOST", "a~"))
		b.Load(rig.App("/b", 1, "0_VHOST", "b~"))
		b.Load(rig.App("/c", 1, "0_VHOST", "c~", "0_AUTH", "staff:ops:"+passwordHash))
		return func(t *testing.T, b *rig.Balancer) {
			for _, sni := range []string{b.Expand("a~"), ""} {
				r := b.HTTPS("B~:8443", "/")
				r.SNI, r.HTTP2 = sni, true
				response := r.Get()
				rig.WantText(t, "HTTP/2.0 /b", response.Proto+" "+response.Echo.AppID)
				r.Host = b.Expand("c~")
				r.WantStatus(401)
			}
		}
	}}, "by host", "by host maps")
}

func TestGroupedVHostHasItsOwnCertificateAndOptions(t *testing.T) {
	t.Parallel()
	b := rig.New(t, rig.Marathon(t))
	ownPath, sharedPath := filepath.Join(b.Dir, "own.pem"), filepath.Join(b.Dir, "shared.pem")
	own, shared := rig.WriteCert(t, ownPath, b.Expand("own~")), rig.WriteCert(t, sharedPath, b.Expand("shared~"))
	b.Load(rig.App("/own", 1, "0_VHOST", "mine~", "0_SSL_CERT", ownPath, "0_BIND_OPTIONS", "ssl-max-ver TLSv1.2"))
	b.Load(rig.App("/path", 1, "0_VHOST", "mine~,shared~", "0_PATH", "/api"))
	b.Load(rig.App("/missing", 1, "0_VHOST", "shared~", "0_SSL_CERT", filepath.Join(b.Dir, "missing.pem")))
	b.Serve("--group-https-by-vhost", "--ssl-certs", sharedPath)
	for host, want := range map[string]struct {
		cert    rig.Cert
		version string
	}{"mine~": {own, "TLS 1.2"}, "shared~": {shared, "TLS 1.3"}} {
		b.WantRoute(host, "/api", "/path")
		r := b.HTTPS(host, "/api")
		r.WantCert(want.cert)
		rig.WantText(t, want.version, tls.VersionName(r.Get().TLS.Version))
	}
	b.AwaitError("/missing", "HAPROXY_0_SSL_CERT")
}
