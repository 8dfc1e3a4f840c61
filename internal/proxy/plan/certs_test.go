package plan

import (
	"crypto/sha256"
	"strings"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/certs"
	"github.com/marathonlb/marathon-lb/internal/conf"
)

// certsWith reads files written as path=content, with @host for each name. A path with a
// slash is in a folder, one that starts with l is in the crt-list, and the content "-" has no PEM.
func certsWith(binds, files string) Certs {
	groups, list := map[string]certs.Group{}, ""
	for word := range strings.FieldsSeq(files) {
		parts := strings.Split(word, "@")
		path, content, _ := strings.Cut(parts[0], "=")
		f := certs.File{Cert: certs.Cert{Path: path, Names: parts[1:]}, Name: path, Fingerprint: sha256.Sum256([]byte(content))}
		if !strings.HasPrefix(content, "-") {
			f.PEM = certs.Secret(content)
		}
		group, _, folder := strings.Cut(path, "/")
		groups[group] = certs.Group{LoadFrom: group, Folder: folder, Files: append(groups[group].Files, f)}
		if path[0] == 'l' {
			list += path + "\n"
		}
	}
	text := "frontend f\n  bind :1 ssl " + strings.ReplaceAll(binds, ";", "\n  bind :2 ssl ") + "\n"
	return CertsOf(conf.Parse(text, conf.Map{Name: "x.crt-list", Text: list}), groups)
}

func TestDiffCerts(t *testing.T) {
	for name, c := range map[string]struct{ binds, loaded, desired, ops, reload string }{
		"nothing":                    {"crt a crt d", "a=1 d/a=1", "a=1 d/a=1", "", ""},
		"renewals":                   {"crt a crt d", "a=1 d/a=1 d/b=1", "a=2 d/a=1 d/b=2", "replace a, replace d/b", ""},
		"one file on two lines":      {"crt a;crt b crt a", "a=1 b=1", "a=2 b=1", "replace a", ""},
		"a rename adds first":        {"crt d", "d/a=1 d/b=1", "d/a=1 d/c=1", "add d/c d, remove d/b d", ""},
		"a crt-list":                 {"crt-list /x.crt-list", "la=1 lb=1", "la=1 lc=1", "add lc /x.crt-list, remove lb /x.crt-list", ""},
		"its first file":             {"crt a crt-list /x.crt-list", "a=1", "a=1 la=1", "add la /x.crt-list", ""},
		"its last file":              {"crt a crt-list /x.crt-list", "a=1 la=1", "a=1", "remove la /x.crt-list", ""},
		"a crt-list in a new order":  {"crt-list /x.crt-list", "la=1 lb=1 lc=1", "la=1 lc=1 lb=1", "", "order"},
		"a new default":              {"crt d", "d/b=1", "d/a=1 d/b=2", "replace d/b", "default"},
		"the default is removed":     {"crt d", "d/a=1 d/b=1", "d/b=1", "", "default"},
		"first, but not the default": {"crt a crt d", "a=1 d/b=1", "a=1 d/a=1 d/b=1", "add d/a d", ""},
		"no PEM to send":             {"crt a crt b", "a=1 b=1", "a=- b=2", "replace b", "certificate a changed"},
		"no PEM to add":              {"crt d", "d/a=1", "d/a=1 d/b=-", "", "d/b is new"},
		"a shared name stays":        {"crt d", "d/a=1@x d/b=1@X@y d/c=1@y d/d=1@z", "d/a=2@x d/b=1@X@y d/c=1@y d/d=1@z", "replace d/a, replace d/b, replace d/c", ""},
		"the later of two":           {"crt d", "d/a=1@x d/b=1@x", "d/a=1@x d/b=2@x", "replace d/b", ""},
		"a name on another line":     {"crt a;crt b", "a=1@x b=1@x", "a=2@x b=1@x", "replace a", ""},
		"a name that cannot stay":    {"crt a crt b", "a=1@x b=-@x", "a=2@x b=-@x", "replace a", "shares a name"},
		"lines that disagree":        {"crt a crt b;crt b crt a", "a=1@x b=1@x", "a=2@x b=1@x", "replace a, replace b, replace a", "another order"},
	} {
		t.Run(name, func(t *testing.T) {
			desired := certsWith(c.binds, c.desired)
			p := DiffCerts(certsWith(c.binds, c.loaded), desired)
			var ops []string
			for _, op := range p.Ops {
				ops = append(ops, strings.TrimSpace(string(op.Action)+" "+op.File.Name+" "+op.List))
			}
			if got := strings.Join(ops, ", "); got != c.ops || !strings.Contains(p.Reload, c.reload) || c.reload == "" && p.Reload != "" {
				t.Errorf("got %q and the reload %q", got, p.Reload)
			}
			if again := DiffCerts(p.After, desired); len(again.Ops) > 0 {
				t.Errorf("afterwards %q is left", again.Ops)
			}
		})
	}
}

func TestOperationsUseTheNamesThatHAProxyLoaded(t *testing.T) {
	doc := conf.Parse("frontend f\n  bind :1 ssl crt d\n")
	file := func(dir, name, pem string) certs.File {
		return certs.File{Cert: certs.Cert{Path: "d/" + name}, Name: dir + "/" + name, PEM: certs.Secret(pem), Fingerprint: sha256.Sum256([]byte(pem))}
	}
	loaded := CertsOf(doc, map[string]certs.Group{"d": {LoadFrom: "copies", Folder: true, Files: []certs.File{file("copies", "a", "1")}}})
	desired := CertsOf(doc, map[string]certs.Group{"d": {LoadFrom: "d", Folder: true, Files: []certs.File{file("d", "a", "2"), file("d", "b", "1")}}})
	if ops := DiffCerts(loaded, desired).Ops; len(ops) != 2 || ops[0].File.Name != "copies/a" || ops[1].File.Name != "copies/b" || ops[1].List != "copies" {
		t.Errorf("got %#v", ops)
	}
}
