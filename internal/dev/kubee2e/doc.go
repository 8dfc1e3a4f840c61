// Package kubee2e holds the tests that run kube-sync as a process against a real
// API server, under the roles in examples/kube. They are in one package so that
// they can share that server.
package kubee2e
