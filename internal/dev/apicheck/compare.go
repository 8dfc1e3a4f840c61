package main

import (
	"go/types"
	"iter"
	"slices"
	"strings"

	"golang.org/x/exp/apidiff"
)

// breaks lists the incompatible changes. Of an internal package, only the types
// that a public package exposes count.
func breaks(released, present []*types.Package) (found []string) {
	exposed := exposedTypes(released)
	for _, old := range released {
		at := slices.IndexFunc(present, func(p *types.Package) bool { return p.Path() == old.Path() })
		if at < 0 {
			found = append(found, old.Path()+": removed")
			continue
		}
		for _, change := range apidiff.Changes(old, present[at]).Changes {
			if !change.Compatible && (!isInternal(old) || exposed[old.Scope().Lookup(subject(change))]) {
				found = append(found, old.Name()+": "+change.Message)
			}
		}
	}
	return found
}

// unnamed lists the internal types that are exposed without a public alias. A
// program can hold their values, but cannot write a function that takes one.
func unnamed(present []*types.Package) (found []string) {
	exposed := exposedTypes(present)
	for object := range publicObjects(present) {
		if named, ok := types.Unalias(object.Type()).(*types.Named); ok && isTypeName(object) {
			delete(exposed, named.Obj())
		}
	}
	for object := range exposed {
		if object.Pkg() != nil && isInternal(object.Pkg()) {
			found = append(found, object.Pkg().Name()+"."+object.Name())
		}
	}
	slices.Sort(found)
	return found
}

func isTypeName(object types.Object) bool {
	_, ok := object.(*types.TypeName)
	return ok
}

func isInternal(p *types.Package) bool { return strings.Contains(p.Path(), "/internal/") }

// subject returns the top-level name in a message such as "(*Document).Bytes: removed".
func subject(change apidiff.Change) string {
	return strings.FieldsFunc(change.Message, func(r rune) bool { return strings.ContainsRune("(*).:, ", r) })[0]
}

// exposedTypes returns the named types that a program can reach from the public packages.
func exposedTypes(all []*types.Package) reachable {
	exposed := reachable{}
	for object := range publicObjects(all) {
		exposed.addObject(object)
	}
	return exposed
}

func publicObjects(all []*types.Package) iter.Seq[types.Object] {
	return func(yield func(types.Object) bool) {
		for _, p := range slices.DeleteFunc(slices.Clone(all), isInternal) {
			for _, name := range p.Scope().Names() {
				if object := p.Scope().Lookup(name); object.Exported() && !yield(object) {
					return
				}
			}
		}
	}
}

type reachable map[types.Object]bool

func (r reachable) addObject(object types.Object) {
	if object.Exported() {
		r.add(object.Type())
	}
}

func (r reachable) add(t types.Type) {
	switch t := types.Unalias(t).(type) {
	case *types.Named:
		r.addNamed(t)
	case *types.Struct:
		for field := range t.Fields() {
			if field.Exported() || field.Embedded() {
				r.add(field.Type())
			}
		}
	case *types.Interface:
		for method := range t.Methods() {
			r.addObject(method)
		}
	case *types.Signature:
		r.add(t.Params())
		r.add(t.Results())
	case *types.Tuple:
		for v := range t.Variables() {
			r.add(v.Type())
		}
	case *types.Map:
		r.add(t.Key())
		r.add(t.Elem())
	case interface{ Elem() types.Type }: // a pointer, slice, array or channel
		r.add(t.Elem())
	}
}

func (r reachable) addNamed(t *types.Named) {
	for argument := range t.TypeArgs().Types() {
		r.add(argument)
	}
	if r[t.Obj()] {
		return
	}
	r[t.Obj()] = true
	r.add(t.Underlying())
	for method := range t.Methods() {
		r.addObject(method)
	}
}
