package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"strings"
	"testing"
)

const (
	internalSource = `package conf
type Document struct{ Sections []*Section }
type Section struct{ Name string }
func (*Section) Servers(func(Server) bool) {}
type Server struct{ ID string }
type Plan struct{ Reload string }
func Diff() Plan { return Plan{} }
`
	publicSource = `package haproxy
import "example.test/internal/conf"
type Validator func(*conf.Document) error
func Render(apps []string) {}
`
)

type onePackage struct{ *types.Package }

func (p onePackage) Import(string) (*types.Package, error) { return p.Package, nil }

// module compiles the two packages after an edit.
func module(t *testing.T, edit *strings.Replacer) []*types.Package {
	t.Helper()
	compile := func(path, source string, imported *types.Package) *types.Package {
		files := token.NewFileSet()
		file, err := parser.ParseFile(files, "", edit.Replace(source), 0)
		if err != nil {
			t.Fatal(err)
		}
		p, err := (&types.Config{Importer: onePackage{imported}}).Check(path, files, []*ast.File{file}, nil)
		if err != nil {
			t.Fatal(err)
		}
		return p
	}
	internal := compile("example.test/internal/conf", internalSource, nil)
	return []*types.Package{compile("example.test/haproxy", publicSource, internal), internal}
}

func TestOnlyChangesThatAProgramCanSeeAreBreaks(t *testing.T) {
	for name, c := range map[string]struct{ old, with, want string }{
		"a new function":                   {"func Render", "func New() {}\nfunc Render", ""},
		"an alias for an exposed type":     {"type Validator func(*conf.", "type Document = conf.Document\ntype Validator func(*", ""},
		"an internal function is renamed":  {"func Diff", "func Compare", ""},
		"a type that is not exposed":       {"Reload string", "Reload bool", ""},
		"a parameter changes":              {"apps []string", "apps []int", "haproxy: Render: changed"},
		"a field of an exposed type":       {"Name string", "Title string", "conf: Section.Name: removed"},
		"a method of an exposed type":      {") Servers", ") Hosts", "conf: (*Section).Servers: removed"},
		"a type that a method alone shows": {"ID string", "ID int", "conf: Server.ID: changed"},
	} {
		got := strings.Join(breaks(module(t, strings.NewReplacer()), module(t, strings.NewReplacer(c.old, c.with))), "\n")
		if !strings.HasPrefix(got, c.want) || c.want == "" && got != "" {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestARemovedPackageIsABreak(t *testing.T) {
	all := module(t, strings.NewReplacer())
	if got := breaks(all, all[1:]); len(got) != 1 || got[0] != "example.test/haproxy: removed" {
		t.Errorf("got %q", got)
	}
}

func TestAnExposedTypeNeedsAPublicAlias(t *testing.T) {
	aliased := module(t, strings.NewReplacer("func Render", "type Document = conf.Document\nfunc Render"))
	if got := strings.Join(unnamed(aliased), " "); got != "conf.Section conf.Server" {
		t.Errorf("got %q", got)
	}
}
