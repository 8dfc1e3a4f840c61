package conf

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

// oneWord maps ways of writing a word to its value.
var oneWord = map[string]string{
	`plain`: "plain", `a\ b`: "a b", `a\#b`: "a#b", `a#b`: "a", `a\\b`: `a\b`, `\x41\x7e`: "A~", `a\.b\3`: `a\.b\3`,
	`a\r\n\tb`: "a\r\n\tb", `'a b#\n"'`: `a b#\n"`, `"a b#\n'\""`: "a b#\n'\"", `a'b c'"d e"`: "ab cd e",
	`'a'\''b'`: "a'b", `$HOME`: "$HOME", `'$HOME'`: "$HOME", `"\$HOME"`: "$HOME", `\$a`: `\$a`, "\f\va\f": "a", "é": "é",
}

var awkwardTexts = []string{
	"plain", "a b", "it's", `"q"`, "a#b", `back\slash`, `end\`, `\n`, `\x41`, `\\`, `\ `, `\$`, "$HOME", "${HOME}", "a$",
	"line\nbreak\r", "\t\f\v\x7f", "é\xff", `'\''`,
}

func quoted(text string, in Quoting) string {
	if in == Bare {
		return Escape(text, in)
	}
	return string(in) + Escape(text, in) + string(in)
}

func TestSplitReadsWordsCommentsAndOpenQuotes(t *testing.T) {
	for raw, want := range oneWord {
		if got := Words("  " + raw + " # comment\n"); !slices.Equal(got, []string{want}) {
			t.Errorf("%s gives %q, want %q", raw, got, want)
		}
	}
	for line, want := range map[string]Quoting{"a 'b": SingleQuoted, `a "b\"`: DoubleQuoted, "a # it's": Bare, `a 'b\'`: Bare} {
		if _, got := Split(line); got != want {
			t.Errorf("%s leaves %q open, want %q", line, got, want)
		}
	}
}

func TestTextThatNeedsNoEscapingIsLeftAlone(t *testing.T) {
	for text, want := range map[string]string{"/a/b.pem": "/a/b.pem", `^a\.b\3$`: `^a\.b\3$`, "$6$s$h": "$6$s$h", "": "''", "a b": "'a b'"} {
		if got := Quote(text); got != want {
			t.Errorf("%q is written %s, want %s", text, got, want)
		}
	}
}

// Each word becomes the body of an answer, so that HAProxy shows how it has read it.
func TestHAProxyReadsWordsAsWeDo(t *testing.T) {
	var raws, wants []string
	for raw, want := range oneWord {
		if !strings.HasSuffix(raw, "a#b") {
			raws, wants = append(raws, raw), append(wants, want)
		}
	}
	for _, text := range awkwardTexts {
		for _, in := range []Quoting{Bare, SingleQuoted, DoubleQuoted} {
			raws, wants = append(raws, quoted(text, in)), append(wants, text)
		}
	}
	address := fmt.Sprint("127.0.0.1:", testbed.Port(t))
	config := "global\n  maxconn 10\nfrontend words\n  mode http\n  timeout client 1m\n  bind " + address + "\n"
	for i, raw := range raws {
		config += fmt.Sprintf("  http-request return content-type text/plain string %s if { path /%d }\n", raw, i)
	}
	serveWords(t, config, address)
	for i, want := range wants {
		response, err := http.Get(fmt.Sprintf("http://%s/%d", address, i))
		if err != nil {
			t.Fatal(err)
		}
		got, err := io.ReadAll(response.Body)
		if _ = response.Body.Close(); string(got) != want || err != nil {
			t.Errorf("HAProxy reads %s as %q (%v), want %q", raws[i], got, err, want)
		}
	}
}

func serveWords(t *testing.T, config, address string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "haproxy.cfg")
	if err := os.WriteFile(path, []byte(config), 0o644); err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), testbed.HAProxy(t), "-db", "-f", path)
	cmd.Stderr = t.Output()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	testbed.Eventually(t, func() error {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

func FuzzEscapedTextIsReadBack(f *testing.F) {
	for _, text := range awkwardTexts {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, raw := range []string{Quote(text), "''" + quoted(text, Bare), quoted(text, SingleQuoted), quoted(text, DoubleQuoted)} {
			if got := Words("a " + raw + " z\n"); !slices.Equal(got, []string{"a", text, "z"}) || strings.ContainsAny(raw, "\r\n") {
				t.Errorf("%q is written %s and read as %q", text, raw, got)
			}
		}
	})
}

func FuzzRawWordsKeepTheirValues(f *testing.F) {
	for raw := range oneWord {
		f.Add("key " + raw + "\tmore # comment")
	}
	f.Fuzz(func(t *testing.T, line string) {
		if again := strings.Join(RawWords(line), " "); !slices.Equal(Words(again), Words(line)) && !endsAWordInABackslash(line) {
			t.Errorf("%q has the words %q, but %q has %q", line, Words(line), again, Words(again))
		}
	})
}

// endsAWordInABackslash finds the one kind of word that a space after it would change.
func endsAWordInABackslash(line string) bool {
	return slices.ContainsFunc(RawWords(line), func(raw string) bool { return strings.HasSuffix(raw, `\`) })
}
