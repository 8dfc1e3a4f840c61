package operator

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/kube/jinja"
)

func TestTemplatesLoadFromAMountedConfigMap(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"b.yaml":     "\ufeff{apiVersion: v1, kind: B, metadata: {name: {% include 'parts/name' %}}}\r\n",
		"a.yaml":     "{% import '_macros' as m %}{apiVersion: v1, kind: A, metadata: {name: {{ m.name(metadata.name) }} }}",
		"_macros":    "{% macro name(x) %}{{ x }}-a{% endmacro %}",
		"parts/name": "{{ metadata.annotations|length|string }}",
	} {
		path, top := filepath.Join(dir, "..data", name), strings.Split(name, "/")[0]
		err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600),
			os.Symlink(filepath.Join("..data", top), filepath.Join(dir, top)))
		if err != nil {
			t.Fatal(err)
		}
	}
	loaded, err := loadTemplates(dir)
	if err != nil {
		t.Fatal(err)
	}
	owner := &object{}
	owner.SetName("blog")
	owner.SetAnnotations(map[string]string{inventoryAnnotation: "[]", "theirs": ""})
	objects, err := loaded.render(owner)
	if err != nil || len(objects) != 2 || objects[0].GetName() != "blog-a" || objects[1].GetName() != "1" {
		t.Errorf("got %v, %v", objects, err)
	}
}

func TestFileWithAnUnderscoreIsAManifestUnlessAnotherNamesIt(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"_first.yaml": "{apiVersion: v1, kind: A, metadata: {name: first}}",
		"_part":       "name: second",
		"a.yaml":      "{apiVersion: v1, kind: A, metadata: { {% include '_part' %} }}",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	loaded, err := loadTemplates(dir)
	if got := strings.Join(loaded.manifests, " "); err != nil || got != "_first.yaml a.yaml" {
		t.Errorf("got the manifests %q, %v", got, err)
	}
}

func TestBadManifestIsNamedWithItsMistake(t *testing.T) {
	for manifest, want := range map[string]string{
		"- a":                          "want a mapping",
		"a: [":                         "rendered document 1",
		"{kind: A}":                    "apiVersion: want GROUP/VERSION",
		"{apiVersion: ../v1}":          "apiVersion: want GROUP/VERSION",
		"{apiVersion: v1, kind: A}":    "needs a kind and a metadata.name",
		"{apiVersion: v1, kind: List}": "not a list",
		"{apiVersion: v1, kind: A, metadata: {name: a, namespace: 1}}":   "namespace must be text",
		"{apiVersion: v1, kind: A, metadata: {name: a, labels: {v: 1}}}": "metadata.labels must be text",
	} {
		_, err := templates{jinja.Files{"x.yaml": manifest}, []string{"x.yaml"}}.render(&object{Object: map[string]any{}})
		if err == nil || !strings.Contains(err.Error(), "template x.yaml") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", manifest, err, want)
		}
	}
}

func TestAnotherVersionOfAnObjectIsNotPruned(t *testing.T) {
	before := inventory{{"a.test/v1beta1", "A", "n", "x"}, {"b.test/v1", "A", "n", "x"}}
	wanted := inventory{{"a.test/v1", "A", "n", "x"}}
	if all := wanted.with(before); !wanted.has(before[0]) || wanted.has(before[1]) || len(all) != 2 || all[0] != wanted[0] {
		t.Errorf("got %#v", all)
	}
}
