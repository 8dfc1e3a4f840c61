package marathon

import (
	"strings"
	"testing"
)

func TestWholeNumberMayBeWrittenAsAFloat(t *testing.T) {
	apps, err := ParseDefinitions([]byte(`{"id": "/a", "instances": 2.0, "ports": [1e4]}`))
	if err != nil || apps[0].Instances != 2 || apps[0].Ports[0].Service != 10000 {
		t.Errorf("got %+v, %v", apps, err)
	}
}

func TestSyntaxErrorHasAHint(t *testing.T) {
	for text, want := range map[string]string{
		`{"id": "/a",}`:    "no comma after the last item",
		`[{"id": "/a"}, ]`: "no comma after the last item",
		"// mine\n{}":      "no comments",
		"```json\n{}\n```": "Markdown fence",
	} {
		if _, err := ParseDefinitions([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}
