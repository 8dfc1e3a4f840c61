package logging

import (
	"slices"
	"testing"
)

func TestAFailureIsLoggedWhenItStartsChangesAndEnds(t *testing.T) {
	var (
		once Once[string]
		got  []string
	)
	for _, text := range []string{"", "down", "down", "slow", "down", "", "", "slow"} {
		if text == "" && once.Clear() {
			got = append(got, "back")
		} else if text != "" && once.IsNew(text) {
			got = append(got, text)
		}
	}
	if want := []string{"down", "slow", "back", "slow"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAMessageThatComesBackIsLoggedAgain(t *testing.T) {
	var once Once[int]
	for _, step := range []struct{ now, want []int }{
		{[]int{1, 2, 2}, []int{1, 2}},
		{[]int{2, 3}, []int{3}},
		{[]int{1, 2, 3}, []int{1}},
	} {
		if got := once.Replace(step.now); !slices.Equal(got, step.want) {
			t.Errorf("of %v, got %v, want %v", step.now, got, step.want)
		}
	}
}

func TestMessagesThatNeverRepeatDoNotFillTheMemory(t *testing.T) {
	var once Once[int]
	for i := range 3 * mostRemembered {
		once.IsNew(i)
	}
	if once.Len() > mostRemembered {
		t.Errorf("%d messages are remembered", once.Len())
	}
}
