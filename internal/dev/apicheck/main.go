// Command apicheck fails if the module's Go API has changed in a way that breaks a
// program written against the last release. Run it from the module's root.
//
// With -write it records the present API as the released one.
package main

import (
	"errors"
	"flag"
	"fmt"
	"go/token"
	"go/types"
	"os"
	"strings"

	"golang.org/x/tools/go/gcexportdata"
	"golang.org/x/tools/go/packages"
)

// baseline holds the released packages in Go's export format.
const baseline = "internal/dev/apicheck/released.bundle"

func main() {
	write := flag.Bool("write", false, "record the present API as the released one")
	flag.Parse()
	if err := run(*write); err != nil {
		fmt.Fprintln(os.Stderr, "apicheck:", err)
		os.Exit(1)
	}
}

func run(write bool) error {
	files := token.NewFileSet()
	present, err := load(files)
	if err != nil {
		return err
	}
	if write {
		return save(files, present)
	}
	released, err := read()
	if err != nil {
		return err
	}
	if found := breaks(released, present); len(found) > 0 {
		return fmt.Errorf("these changes break programs written against the last release; keep the old form beside the new:\n  %s",
			strings.Join(found, "\n  "))
	}
	if found := unnamed(present); len(found) > 0 {
		return fmt.Errorf("a public package exposes %s; give each a public alias, or stop exposing it", strings.Join(found, ", "))
	}
	return nil
}

// load returns the packages that a program can import, and the internal ones whose types they expose.
func load(files *token.FileSet) ([]*types.Package, error) {
	config := &packages.Config{Mode: packages.NeedName | packages.NeedTypes, Fset: files, BuildFlags: []string{"-trimpath"}}
	loaded, err := packages.Load(config, "./haproxy/...", "./labels/...", "./marathon/...", "./templates/...", "./zdd/...",
		"./internal/conf", "./internal/problem")
	if err != nil {
		return nil, err
	}
	if packages.PrintErrors(loaded) > 0 {
		return nil, errors.New("the packages do not compile")
	}
	all := make([]*types.Package, len(loaded))
	for i, p := range loaded {
		all[i] = p.Types
	}
	return all, nil
}

func save(files *token.FileSet, present []*types.Package) error {
	file, err := os.Create(baseline)
	if err != nil {
		return err
	}
	return errors.Join(gcexportdata.WriteBundle(file, files, present), file.Close())
}

func read() ([]*types.Package, error) {
	file, err := os.Open(baseline)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return gcexportdata.ReadBundle(file, token.NewFileSet(), map[string]*types.Package{})
}
