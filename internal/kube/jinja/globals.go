package jinja

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/nikolalohinski/gonja/v2/builtins"
	"github.com/nikolalohinski/gonja/v2/exec"
)

func globals() *exec.Context {
	all := exec.EmptyContext().Update(builtins.GlobalFunctions)
	all.Set("range", rangeOf)
	all.Set("dict", dictOf)
	all.Set("lipsum", nil) // it is random
	all.Set(percentFunction, percent)
	return all
}

// rangeOf is bounded, as the count may come from a resource.
func rangeOf(args *exec.VarArgs) ([]int, error) {
	if n := len(args.Args); n < 1 || n > 3 || slices.ContainsFunc(args.Args, func(v *exec.Value) bool { return !v.IsInteger() }) {
		return nil, errors.New("want one to three whole numbers")
	}
	start, stop, step := 0, args.Args[0].Integer(), 1
	if len(args.Args) > 1 {
		start, stop = stop, args.Args[1].Integer()
	}
	if len(args.Args) > 2 {
		step = args.Args[2].Integer()
	}
	numbers := []int{}
	for i := start; step >= 0 && i < stop || step < 0 && i > stop; i += step {
		if numbers = append(numbers, i); len(numbers) > maxRange {
			return nil, fmt.Errorf("more than %d numbers", maxRange)
		}
	}
	return numbers, nil
}

// dictOf has a fixed order, unlike gonja's.
func dictOf(args *exec.VarArgs) *exec.Dict {
	dict := exec.NewDict()
	for _, key := range slices.Sorted(maps.Keys(args.KwArgs)) {
		dict.Pairs = append(dict.Pairs, &exec.Pair{Key: exec.AsValue(key), Value: args.KwArgs[key]})
	}
	return dict
}
