package problem

import "slices"

// Bisect finds the candidates that are at fault. It adds them to the good items all
// at once, then in halves, and finally one by one, and returns all that passed
// together. Of two that clash, the later one is at fault. One bad candidate among n
// takes about 2 log n checks.
//
// Each candidate at fault goes to blame, with the good items that it was checked
// beside and the result of that check. An error from either function ends the search.
func Bisect[T, R any](good, candidates []T, check func([]T) (result R, passed bool, err error), blame func(bad T, beside []T, result R) error) ([]T, error) {
	if len(candidates) == 0 {
		return good, nil
	}
	together := slices.Concat(good, candidates)
	switch result, passed, err := check(together); {
	case err != nil:
		return nil, err
	case passed:
		return together, nil
	case len(candidates) == 1:
		return good, blame(candidates[0], good, result)
	}
	half := len(candidates) / 2
	good, err := Bisect(good, candidates[:half], check, blame)
	if err != nil {
		return nil, err
	}
	return Bisect(good, candidates[half:], check, blame)
}
