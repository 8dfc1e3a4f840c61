//go:build linux && !race

// Where a C compiler is at hand, a plain `go install` links the net package against
// the machine's libc. This file keeps that binary static too, with Go's own resolver
// in place of libc's, which loads libraries at run time. CGO_ENABLED=0 leaves it out.

//go:debug netdns=go
package main

// #cgo LDFLAGS: -static
// int getaddrinfo(const char *name, const char *service, const void *hints, void *answer) { return -1; }
// void freeaddrinfo(void *answer) {}
import "C"
