package problem

import (
	"errors"
	"slices"
	"testing"
)

func TestBisectFindsOneBadItemInFewChecks(t *testing.T) {
	items, checks := make([]int, 1000), 0
	items[617] = 1
	var blamed []int
	good, err := Bisect(nil, items, func(some []int) (string, bool, error) {
		checks++
		return "no", !slices.Contains(some, 1), nil
	}, func(bad int, beside []int, result string) error {
		if blamed = append(blamed, bad); len(beside) != 617 || result != "no" {
			t.Errorf("blamed beside %d items, for %q", len(beside), result)
		}
		return nil
	})
	if err != nil || len(good) != 999 || !slices.Equal(blamed, []int{1}) || checks > 21 {
		t.Errorf("kept %d and blamed %v in %d checks (%v)", len(good), blamed, checks, err)
	}
}

func TestBisectBlamesNobodyWhenACheckCannotRun(t *testing.T) {
	failure := errors.New("cannot fork")
	_, err := Bisect(nil, []int{1}, func([]int) (string, bool, error) { return "", false, failure }, func(int, []int, string) error {
		t.Error("an item was blamed")
		return nil
	})
	if !errors.Is(err, failure) {
		t.Errorf("got %v", err)
	}
}
