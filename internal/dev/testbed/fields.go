package testbed

import (
	"net/netip"
	"reflect"
	"slices"
	"testing"
	"time"
)

// WantEveryFieldCompared tests a comparison that lists a struct's fields by hand. It
// changes each field in turn, at any depth, and fails unless equal notices. Fields
// that are left out on purpose are named in ignored, such as "Ports.UDP".
func WantEveryFieldCompared[T any](t testing.TB, equal func(a, b T) bool, ignored ...string) {
	t.Helper()
	var base T
	var names []string
	fill(reflect.ValueOf(&base).Elem(), "", func(name string) bool {
		names = append(names, name)
		return false
	})
	for _, name := range ignored {
		if !slices.Contains(names, name) {
			t.Errorf("%T has no field %s to ignore", base, name)
		}
	}
	for _, name := range names {
		var changed T
		fill(reflect.ValueOf(&changed).Elem(), "", func(other string) bool { return other == name })
		switch noticed := !equal(base, changed); {
		case !noticed && !slices.Contains(ignored, name):
			t.Errorf("a change of %s in %T goes unnoticed: compare it, or list it as ignored and say why", name, base)
		case noticed && slices.Contains(ignored, name):
			t.Errorf("%s in %T is listed as ignored, but is compared", name, base)
		}
	}
}

// fill gives each list and map one item, and sets the fields that change picks to something other than zero.
func fill(v reflect.Value, name string, change func(name string) bool) {
	if other, ok := opaque[v.Type()]; ok {
		if change(name) {
			v.Set(other)
		}
		return
	}
	switch v.Kind() {
	case reflect.Struct:
		if name != "" {
			name += "."
		}
		for field, value := range v.Fields() {
			fill(value, name+field.Name, change)
		}
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0), name, change)
	case reflect.Map:
		item := reflect.New(v.Type().Elem()).Elem()
		fill(item, name, change)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(reflect.Zero(v.Type().Key()), item)
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), name, change)
	default:
		if change(name) {
			setScalar(v)
		}
	}
}

// opaque holds a value other than zero for the types that have no fields to set.
var opaque = map[reflect.Type]reflect.Value{
	reflect.TypeFor[time.Time]():      reflect.ValueOf(time.Unix(1, 0)),
	reflect.TypeFor[netip.Addr]():     reflect.ValueOf(netip.IPv6Loopback()),
	reflect.TypeFor[netip.AddrPort](): reflect.ValueOf(netip.AddrPortFrom(netip.IPv6Loopback(), 1)),
}

// setScalar panics on a kind that it does not know, which fails the test as it should.
func setScalar(v reflect.Value) {
	switch v.Kind() {
	case reflect.Bool:
		v.SetBool(true)
	case reflect.String:
		v.SetString("x")
	default:
		v.Set(reflect.ValueOf(1).Convert(v.Type()))
	}
}
