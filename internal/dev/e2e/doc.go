// Package e2e holds the tests that send requests through the real binary and a real HAProxy.
package e2e
