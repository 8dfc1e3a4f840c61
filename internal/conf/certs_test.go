package conf

import (
	"slices"
	"strings"
	"testing"
)

func TestCertPathsAreFoundAndReplacedInAnyQuoting(t *testing.T) {
	const rest = "  bind :2 ssl crt-list /etc/a.crt-list crt-list /own.crt-list # crt /no\nbackend b\n  server s 127.0.0.1:1 ssl crt /client\n"
	doc := Parse("frontend f\n  bind :1 ssl crt '/a b' crt /c\\ d crt /e alpn h2\n"+rest, Map{"a.crt-list", "/e\n/f\n/g\n"}, Map{"hosts.map", "/f\n"})
	if got := CertPaths(doc); !slices.Equal(got, []string{"/a b", "/c d", "/e", "/f", "/g"}) {
		t.Errorf("got %q", got)
	}
	if WithCertPaths(doc, func(path string) string { return path }) != doc {
		t.Error("a document with the same paths was copied")
	}
	next := WithCertPaths(doc, strings.NewReplacer("/a b", "/x y", "/f", "/z", "/g", "/no quoting", "/client", "/other").Replace)
	if got := string(next.Bytes()); got != "frontend f\n  bind :1 ssl crt /x\\ y crt /c\\ d crt /e alpn h2\n"+rest {
		t.Errorf("got %q", got)
	}
	if want := []Map{{"a.crt-list", "/e\n/z\n/g\n"}, {"hosts.map", "/f\n"}}; !slices.Equal(next.Maps, want) {
		t.Errorf("got %q", next.Maps)
	}
}
