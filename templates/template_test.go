package templates

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/conf"
)

func TestPlaceholdersAreFilledAndEscapedForTheirPlace(t *testing.T) {
	values := Values{
		"backend": Code("shop_80"), "healthCheck[path]": Text("/up"), "proxypath": Text(`a b'"#$`),
		"realm": Phrase(`the "crew"`), "path": Code(`/a\'b /$HOME`), "bindOptions": Code(` ca-file a\ b`),
	}
	for source, want := range map[string]string{
		"":                               "",
		" \r\n":                          "",
		"backend {backend}":              "backend shop_80\n",
		"{backend:s}{backend!s}\n":       "shop_80shop_80\n",
		"{healthCheck[path]}":            "/up\n",
		"{{{backend}}} {{backend}}":      "{shop_80} {backend}\n",
		"if { path / } {{ ssl_fc }}":     "if { path / } { ssl_fc }\n",
		"%{+Q}o %{+Q,-E}[src] {backend}": "%{+Q}o %{+Q,-E}[src] shop_80\n",
		"%{{+Q}}o %{backend} 5%":         "%{+Q}o %shop_80 5%\n",
		`'{{"a":%(a:str){-X}ci}}'`:       `'{"a":%(a:str){-X}ci}'` + "\n",
		"%({backend})%%{+X}o":            "%(shop_80)%%{+X}o\n",
		"{proxypath}":                    `a\ b\'\"\#$` + "\n",
		"'{proxypath}'":                  `'a b'\''"#$'` + "\n",
		`"{proxypath}"`:                  `"a b'\"#\$"` + "\n",
		`"{realm}"`:                      `"the \"crew\""` + "\n",
		"{path}":                         `/a\'b /$HOME` + "\n",
		`"{path}"`:                       `"/a'b /\$HOME"` + "\n",
		"'x{bindOptions}'":               "'x ca-file a b'\n",
		"# it's\n{proxypath}":            "# it's\n" + `a\ b\'\"\#$` + "\n",
		`\{proxypath}`:                   `\\a\ b\'\"\#$` + "\n",
		"\ufeffa\r\nb":                   "a\nb\n",
		`a\nb\n`:                         "a\nb\n",
		`HTTP/1.1\r\nHost:\ a\r\n\r\n`:   `HTTP/1.1\r\nHost:\ a\r\n\r\n` + "\n",
		`'a\nb' "c\nd" e\\nf\ng`:         `'a\nb' "c\nd" e\\nf` + "\ng\n",
		`# it's\nb`:                      "# it's\nb\n",
	} {
		if got, err := FromLabel(Info{}, source).Execute(values); got != want || err != nil {
			t.Errorf("%q gives %q (%v), want %q", source, got, err, want)
		}
	}
}

func TestBrokenPlaceholdersNameTheFix(t *testing.T) {
	for source, want := range map[string]string{
		"{backnd}":      `unknown placeholder "{backnd}"`,
		"%{backnd}":     `unknown placeholder "{backnd}"`,
		"{+Q}":          `unknown placeholder "{+Q}"`,
		"{}":            `unknown placeholder "{}"`,
		"{port:>5}":     `unknown placeholder "{port:>5}"`,
		"{backend\n}":   `"{backend" is not closed`,
		"a{":            `"{" is not closed`,
		"a}":            "write }} for a brace",
		"{realm}":       `"{realm}" has no value here`,
		"{healthCheck[": "is not closed",
	} {
		_, err := FromLabel(Info{}, source).Execute(nil)
		if err == nil || !strings.Contains(err.Error(), want) || errors.Is(err, ErrNoValue) != (source == "{realm}") {
			t.Errorf("%q gives %v, want %s", source, err, want)
		}
		if got, err := FromLabel(Info{Verbatim: true}, source).Execute(nil); got != source+"\n" || err != nil {
			t.Errorf("verbatim, %q gives %q (%v)", source, got, err)
		}
	}
}

func TestTableHasFiftyFiveTemplatesWhoseDefaultsWork(t *testing.T) {
	values := Values{}
	for _, p := range Placeholders() {
		values[p.Name] = Text("x")
	}
	names := map[string]bool{}
	for _, info := range All() {
		names[info.Name] = true
		template := Defaults().Get(info.Name)
		if _, err := template.Execute(values); err != nil || template.Overridden() || !strings.HasSuffix(info.Doc, ".") {
			t.Errorf("%s: %v, overridden: %t, doc: %q", info.Name, err, template.Overridden(), info.Doc)
		}
	}
	if len(names) != 55 || len(All()) != 55 {
		t.Errorf("%d templates with %d names, want 55", len(All()), len(names))
	}
}

func TestLoadPrefersEnvironmentThenFoldersInOrder(t *testing.T) {
	first, second := t.TempDir(), t.TempDir()
	for path, text := range map[string]string{
		filepath.Join(first, "HAPROXY_HEAD"): "first", filepath.Join(first, "HAPROXY_BACKEND_HEAD"): `first\n`,
		filepath.Join(second, "HAPROXY_BACKEND_HEAD"): "second", filepath.Join(second, "HAPROXY_FRONTEND_HEAD"): "\ufeffsecond\r\n",
		filepath.Join(second, "HAPROXY_USERLIST_HEAD"): "",
	} {
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	set, err := Load(func(name string) string { return map[string]string{"HAPROXY_HEAD": `env\nmore`}[name] }, first, second)
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{"HEAD": "env\nmore\n", "BACKEND_HEAD": `first\n` + "\n", "FRONTEND_HEAD": "second\n", "USERLIST_HEAD": ""} {
		if got, err := set.Get(name).Execute(nil); got != want || err != nil || !set.Get(name).Overridden() {
			t.Errorf("%s is %q (%v), want the override %q", name, got, err, want)
		}
	}
	if set.Get("BACKEND_HTTP_OPTIONS").Overridden() {
		t.Error("a template with no source is overridden")
	}
}

func TestLoadNamesTheTemplateThatItCannotRead(t *testing.T) {
	dir := t.TempDir()
	if err := os.Mkdir(filepath.Join(dir, "HAPROXY_HEAD"), 0o755); err != nil {
		t.Fatal(err)
	}
	for want, value := range map[string]string{"is a directory": "", "the limit is": strings.Repeat("x", maxSize+1)} {
		_, err := Load(func(string) string { return value }, dir)
		if err == nil || !strings.Contains(err.Error(), "HAPROXY_HEAD") || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want HAPROXY_HEAD and %q", err, want)
		}
	}
}

// Whatever the template, a value adds no line and no word to what a plain one gives.
func FuzzValuesStayText(f *testing.F) {
	for _, source := range []string{"a {host} b", `'{host}' "{host}"`, `\{host}`, "# {host}\n{{ {host} }}", `a\n{host}{host}`, "{", `"\{host}`} {
		f.Add(source, "a b\n'\"#\\")
	}
	f.Fuzz(func(t *testing.T, source, value string) {
		template := FromLabel(Info{}, source)
		plain, err := template.Execute(Values{"host": Text("_")})
		if err != nil || value == "" {
			return
		}
		got, err := template.Execute(Values{"host": Text(value)})
		if err != nil || !slices.Equal(wordsPerLine(got), wordsPerLine(plain)) || got != "" && !strings.HasSuffix(got, "\n") {
			t.Errorf("%q with %q gives %q (%v), unlike %q", source, value, got, err, plain)
		}
	})
}

func wordsPerLine(text string) (counts []int) {
	for line := range strings.Lines(text) {
		counts = append(counts, len(conf.Words(line)))
	}
	return counts
}
