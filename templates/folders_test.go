package templates

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// loadWith loads the folders box and templates of a new working folder, with these files in it.
func loadWith(t *testing.T, files ...string) (set *Set, dir string) {
	t.Helper()
	dir = t.TempDir()
	t.Chdir(dir)
	for _, file := range files {
		if err := os.MkdirAll(filepath.Dir(file), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(file, []byte(`  description "${HAPROXY_HEAP}"`), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	set, err := Load(func(string) string { return "" }, filepath.Join(dir, "my box"), filepath.Join(dir, "templates"))
	if err != nil {
		t.Fatal(err)
	}
	return set, dir
}

func wantProblem(t *testing.T, name string, set *Set, want string) {
	t.Helper()
	if got := set.Problems(); len(got) != min(1, len(want)) || !strings.Contains(fmt.Sprint(got), want) {
		t.Errorf("%s: got %v, want %q", name, got, want)
	}
}

func TestMisspeltFileGetsASuggestion(t *testing.T) {
	for file, want := range map[string]string{
		"HAPROXY_BACKEND_HAED":   "did you mean HAPROXY_BACKEND_HEAD?",
		"haproxy_head":           "did you mean HAPROXY_HEAD?",
		"HAPORXY_HEAD":           "did you mean HAPROXY_HEAD?",
		"HAPROXY_HEAD.txt":       "did you mean HAPROXY_HEAD?",
		"BACKEND_HEAD":           "did you mean HAPROXY_BACKEND_HEAD?",
		"HAPROXY_0_BACKEND_HEAD": "did you mean HAPROXY_BACKEND_HEAD?",
		"HAPROXY_TIMEOUTS":       "--longhelp",

		"HAPROXY_HEAD": "", "HAPROXY_HEAD~": "", "HAPROXY_HEAD.bak": "", "503.http": "", "HAPROXY_503.http": "", "head.txt": "", "README": "",
	} {
		set, _ := loadWith(t, "templates/"+file)
		wantProblem(t, file, set, want)
	}
}

func TestMisspeltVariableGetsASuggestion(t *testing.T) {
	set, _ := loadWith(t, "templates/HAPROXY_HEAD")
	for name, want := range map[string]string{
		"HAPROXY_HTTP_FRONTED_HEAD":     "did you mean HAPROXY_HTTP_FRONTEND_HEAD?",
		"HAPROXY_GLOBAL_DEFAULT_OPTION": "did you mean HAPROXY_GLOBAL_DEFAULT_OPTIONS?",
		"HAPROXY_0_BACKEND_HEAD":        "did you mean HAPROXY_BACKEND_HEAD?",

		"HAPROXY_BACKEND_HEAD": "", "HAPROXY_SYSLOGD": "", "HAPROXY_SSL_CERT": "", "HAPROXY_SSL_CERT0": "", "HAPROXY_SSL_CERT100": "",
		"HAPROXY_HEAP": "", "HAPROXY_VERSION": "", "HAPROXY_GROUP": "", "HAPROXY_0_VHOST": "", "HAPROXY_URL": "", "HAPROXY_PORT": "",
		"MARATHON_APP_LABEL_HAPROXY_HEAD": "", "HEAD": "", "HTTP_PROXY": "",
	} {
		wantProblem(t, name, set.WithEnviron([]string{name + "=x"}), want)
	}
}

func TestPathsLeadToTheFirstFolderThatHasTheFile(t *testing.T) {
	set, dir := loadWith(t, "my box/503.http", "my box/maps/a.map", "templates/503.http", "templates/504.http")
	for text, want := range map[string]string{
		"errorfile 503 DIR/templates/503.http\n":            "  errorfile 503 'DIR/my box/503.http'\n",
		"errorfile 503 \"./templates/503.http\"\n":          "  errorfile 503 'DIR/my box/503.http'\n",
		"use_backend %[path,map(templates/maps/a.map,x)]\n": "  use_backend '%[path,map(DIR/my box/maps/a.map,x)]'\n",
		"errorfile 504 templates/504.http\n":                "errorfile 504 templates/504.http\n",
		"acl page path /templates/503.http\n":               "acl page path /templates/503.http\n",
	} {
		if got := set.Relocate(strings.ReplaceAll(text, "DIR", dir)); got != strings.ReplaceAll(want, "DIR", dir) {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
	}
}
