package rig

import (
	"errors"
	"regexp"
	"strings"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Await waits for a condition that the rig has no method for. what completes "want that".
func Await(t testing.TB, what string, holds func() bool) {
	t.Helper()
	testbed.Eventually(t, func() error {
		if !holds() {
			return errors.New("want that " + what)
		}
		return nil
	})
}

// WantText checks that the values, joined by |, give the wanted text.
func WantText(t testing.TB, want string, got ...string) {
	t.Helper()
	if text := strings.Join(got, "|"); text != want {
		t.Errorf("got %q, want %q", text, want)
	}
}

// WantMatches checks that each regular expression matches. In them, ^ and $ match at every line.
func WantMatches(t testing.TB, text string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(text) {
			t.Errorf("nothing matches %q in:\n%s", pattern, text)
		}
	}
}
