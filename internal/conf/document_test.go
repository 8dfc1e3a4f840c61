package conf

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
)

func TestFragmentsAreCutWhereTheyOpenASection(t *testing.T) {
	a, b := Origin{App: "/a"}, Origin{App: "/b"}
	doc := Document{Sections: Sections(Fragment{"# top\nfrontend f\n  mode http\n", a}, Fragment{"  maxconn 1\n\n\f\"backend\" 'b'\n  # backend c\n", b})}
	var got []string
	for _, s := range doc.Sections {
		got = append(got, s.Kind+"|"+s.Name+"|"+textOf(s))
	}
	want := []string{"||# top\n", "frontend|f|frontend f\n  mode http\n  maxconn 1\n", "backend|b|\n\f\"backend\" 'b'\n  # backend c\n"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	for number, want := range map[int]string{0: "  false", 3: "mode http /a true", 4: "maxconn 1 /b true", 8: "  false"} {
		if text, origin, ok := doc.Line(number); fmt.Sprint(text, " ", origin.App, " ", ok) != want {
			t.Errorf("line %d is %q of %q (%t), want %s", number, text, origin.App, ok, want)
		}
	}
}

func TestEditsLeaveTheOriginalAlone(t *testing.T) {
	const text = "\nfrontend f from base\n  mode http\n"
	s := Parse(text).Sections[0]
	edited := s.Rename("g").Prepend("  first\n").Append(Fragment{Text: "  last\n"})
	if want := "\nfrontend g from base\n  first\n  mode http\n  last\n"; textOf(edited) != want || edited.Name != "g" || textOf(s) != text || s.Name != "f" {
		t.Errorf("got %q from %q, want %q", textOf(edited), textOf(s), want)
	}
	if s.Edit(func(line string, _ Origin) string { return line }) != s {
		t.Error("an edit that changes nothing gives another section")
	}
}

func TestLongACLsAreSplitWithTheirFlags(t *testing.T) {
	for patterns, want := range map[int][]int{58: {64}, 59: {64, 7}, 130: {64, 64, 20}} {
		var got []int
		for line := range strings.Lines(SplitLongACL("  acl a path -i -m beg" + strings.Repeat(" /p", patterns) + "\n")) {
			if got = append(got, len(Words(line))); !strings.HasPrefix(line, "  acl a path -i -m beg /p") {
				t.Errorf("a line lacks its flags: %s", line)
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("%d patterns give lines of %v words, want %v", patterns, got, want)
		}
	}
}

func TestBindsAreReadAsHAProxyReadsThem(t *testing.T) {
	for bind, want := range map[string]string{
		"*:80 ssl crt a": "[0.0.0.0:80]", ":80,10.0.0.1:81": "[0.0.0.0:80 10.0.0.1:81]", ":::80": "[[::]:80]", "[::1]:80": "[[::1]:80]",
		"ipv6@:80": "[[::]:80]", "tcp4@*:80": "[0.0.0.0:80]", "localhost:80-81": "[127.0.0.1:80 127.0.0.1:81]", "::ffff:10.0.0.1:80": "[10.0.0.1:80]",
		"abns@a:1": "[]", "/run/a.sock": "[]", "quic4@:443": "[]", "lb.test:80": "[]", "*:65536": "[]", "": "[]",
	} {
		if got := fmt.Sprint(Parse("frontend a\n  bind " + bind + "\npeers p\n  bind :1\n").Binds()); got != want {
			t.Errorf("bind %s gives %s, want %s", bind, got, want)
		}
	}
}

func TestAWildcardOverlapsEveryAddressOfItsFamily(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{"10.0.0.1:80", "10.0.0.1:80"}: true, {"0.0.0.0:80", "10.0.0.1:80"}: true, {"[::1]:80", "[::]:80"}: true,
		{"10.0.0.1:80", "10.0.0.2:80"}: false, {"0.0.0.0:80", "0.0.0.0:81"}: false, {"0.0.0.0:80", "[::1]:80"}: false,
	} {
		a, b := netip.MustParseAddrPort(pair[0]), netip.MustParseAddrPort(pair[1])
		if Overlap(a, b) != want || Overlap(b, a) != want {
			t.Errorf("%s and %s: want %t", a, b, want)
		}
	}
}

func textOf(s *Section) string { return string((&Document{Sections: []*Section{s}}).Bytes()) }
