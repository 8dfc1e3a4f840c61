package haproxy

import (
	"errors"

	"github.com/marathonlb/marathon-lb/internal/problem"
)

// A refusal says that a config, or what it is made from, cannot be used. Any other error says nothing about it.
type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

func isRefusal(err error) bool { return errors.As(err, &refusal{}) }

// bisect is problem.Bisect for a check that returns refusals.
func bisect[T any](good, candidates []T, check func([]T) error, blame func(bad T, refusal error) error) ([]T, error) {
	return problem.Bisect(good, candidates, func(some []T) (refusal error, passed bool, err error) {
		if err = check(some); isRefusal(err) {
			return err, false, nil
		}
		return nil, true, err
	}, func(bad T, _ []T, refusal error) error { return blame(bad, refusal) })
}
