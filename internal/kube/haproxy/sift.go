package haproxy

import (
	"errors"
	"slices"
)

// A refusal is a verdict on a config. Any other error says nothing about it.
type refusal struct{ error }

func isRefusal(err error) bool { return errors.As(err, &refusal{}) }

// sift returns the accepted items with as many of the candidates as try accepts
// beside them, and passes each of the others to refuse. One bad candidate among n
// takes about 2 log n tries.
func sift[T any](accepted, candidates []T, try func([]T) error, refuse func(T, error)) ([]T, error) {
	if len(candidates) == 0 {
		return accepted, nil
	}
	all := slices.Concat(accepted, candidates)
	switch err := try(all); {
	case !isRefusal(err):
		return all, err
	case len(candidates) == 1:
		refuse(candidates[0], err)
		return accepted, nil
	}
	half := len(candidates) / 2
	accepted, err := sift(accepted, candidates[:half], try, refuse)
	if err != nil {
		return nil, err
	}
	return sift(accepted, candidates[half:], try, refuse)
}
