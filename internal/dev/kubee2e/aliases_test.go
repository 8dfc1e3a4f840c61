package kubee2e

// These are the names that haproxy_test.go uses.
type bed = fixture

var newBed = newFixture
