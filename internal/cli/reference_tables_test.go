package cli

import (
	"os"
	"strings"
	"testing"
)

func TestLabelAndTemplateReferencesAreFreshAndInLongHelp(t *testing.T) {
	for name, want := range map[string]string{"labels.md": labelReference(), "templates.md": templateReference()} {
		path := "../../docs/reference/" + name
		if os.Getenv("UPDATE_GOLDEN") == "1" {
			if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if got, err := os.ReadFile(path); string(got) != want {
			t.Errorf("docs/reference/%s is stale (%v): run make docs", name, err)
		}
		if !strings.Contains(longHelp(commands()[0]), want) {
			t.Errorf("--longhelp lacks %s", name)
		}
	}
}
