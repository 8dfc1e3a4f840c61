package operator

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/marathonlb/marathon-lb/internal/kube/jinja"
	"github.com/marathonlb/marathon-lb/internal/textfile"
)

type object = unstructured.Unstructured

// templates are the files of a folder: manifests, and parts for them to include.
type templates struct {
	files     jinja.Files
	manifests []string
}

func loadTemplates(folder string) (templates, error) {
	t := templates{files: jinja.Files{}}
	if err := t.read(os.DirFS(folder), "."); err != nil {
		return t, fmt.Errorf("read the templates in %s: %w; name their folder with --templates", folder, err)
	}
	for _, name := range slices.Sorted(maps.Keys(t.files)) {
		if t.isPart(name) {
			continue
		}
		if err := t.files.Check(name); err != nil {
			return t, fmt.Errorf("%s: %w", folder, err)
		}
		t.manifests = append(t.manifests, name)
	}
	if len(t.manifests) == 0 { // with no manifests, every object would be pruned
		return t, fmt.Errorf("there are no templates in %s; name their folder with --templates", folder)
	}
	return t, nil
}

// isPart reports whether a file is only meant to be included. opy.py treated
// every top-level file as a manifest, so a leading underscore is not enough:
// another file must also name it.
func (t templates) isPart(name string) bool {
	for other, text := range t.files {
		if strings.HasPrefix(name, "_") && other != name && strings.Contains(text, name) {
			return true
		}
	}
	return strings.Contains(name, "/")
}

// read follows links and skips hidden files, which is what a mounted ConfigMap needs.
func (t templates) read(root fs.FS, folder string) error {
	entries, err := fs.ReadDir(root, folder)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		name := path.Join(folder, entry.Name())
		info, err := fs.Stat(root, name)
		if err == nil && info.IsDir() {
			err = t.read(root, name)
		} else if err == nil {
			var text []byte
			text, err = fs.ReadFile(root, name)
			t.files[name] = textfile.Clean(text)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// render returns the objects of an owner in the order of their files.
func (t templates) render(owner *object) ([]*object, error) {
	vars, err := variables(owner)
	if err != nil {
		return nil, err
	}
	var all []*object
	for _, name := range t.manifests {
		documents, err := t.files.YAML(name, vars)
		if err != nil {
			return nil, err
		}
		for _, document := range documents {
			objects, err := objectsOf(&object{Object: document})
			if err != nil {
				return nil, fmt.Errorf("template %s: %w", name, err)
			}
			all = append(all, objects...)
		}
	}
	return all, nil
}

// variables hides our bookkeeping from templates that copy their owner's annotations.
func variables(owner *object) (jinja.Dict, error) {
	owner = owner.DeepCopy()
	unstructured.RemoveNestedField(owner.Object, "metadata", "annotations", inventoryAnnotation)
	text, err := json.Marshal(owner.Object)
	if err != nil {
		return nil, err
	}
	return jinja.Decode(text)
}

func objectsOf(document *object) (objects []*object, err error) {
	if document.GetKind() != "List" {
		return []*object{document}, validate(document)
	}
	err = document.EachListItem(func(item runtime.Object) error {
		o, _ := item.(*object)
		objects = append(objects, o)
		return validate(o)
	})
	return objects, err
}

// validate checks the fields that decide where an object is sent, and those that
// we add to. The API server checks the rest.
func validate(o *object) error {
	if _, err := parseAPIVersion(o.GetAPIVersion()); err != nil {
		return fmt.Errorf("apiVersion: %w", err)
	}
	if o.GetKind() == "" || o.GetName() == "" {
		return errors.New("each manifest needs a kind and a metadata.name, as text")
	}
	metadata, _ := o.Object["metadata"].(map[string]any)
	if _, text := metadata["namespace"].(string); !text && metadata["namespace"] != nil {
		return fmt.Errorf("%s %s: metadata.namespace must be text: quote it", o.GetKind(), o.GetName())
	}
	for _, field := range []string{"labels", "annotations"} {
		if _, _, err := unstructured.NestedNullCoercingStringMap(metadata, field); err != nil && metadata[field] != nil {
			return fmt.Errorf("%s %s: each value in metadata.%s must be text: quote it", o.GetKind(), o.GetName(), field)
		}
	}
	return nil
}

// parseAPIVersion is strict, as the result becomes a part of a URL.
func parseAPIVersion(text string) (schema.GroupVersion, error) {
	version, err := schema.ParseGroupVersion(text)
	if err != nil || len(validation.IsDNS1123Label(version.Version)) > 0 ||
		version.Group != "" && len(validation.IsDNS1123Subdomain(version.Group)) > 0 {
		return version, fmt.Errorf("want GROUP/VERSION, such as apps/v1, not %q", text)
	}
	return version, nil
}
