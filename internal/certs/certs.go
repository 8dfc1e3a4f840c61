// Package certs gets certificates ready for HAProxy. One bad file among many costs
// that file alone, and a bad renewal costs nothing: the last good certificate stays.
//
// A Watcher keeps a private copy of each certificate that it has accepted. HAProxy loads
// the operator's own files while they hold just that, and the copies at all other times.
package certs

import (
	"crypto"
	"maps"
	"slices"
	"time"

	"github.com/marathonlb/marathon-lb/internal/problem"
)

// A Cert is a certificate that is served. Names and NotAfter are empty for one
// that only OpenSSL can read.
type Cert struct {
	Path     string // the operator's file, also when HAProxy is given a copy
	Names    []string
	NotAfter time.Time
}

// A Set is what a Watcher has accepted at one moment.
type Set struct {
	// Paths and Certs are those of the HTTPS frontend. Paths are for its `crt`: the
	// operator's list, less what holds no usable certificate.
	Paths []string
	Certs []Cert
	// Problems are also about the certificates that labels name.
	Problems []problem.Problem
	// Version counts the changes to any of the files.
	Version int

	// Issued has the files of the certificates from an ACME authority by host, and
	// OwnNames the names in the operator's. A Watcher sets neither.
	Issued   map[string]string
	OwnNames []string
}

func (s Set) equal(other Set) bool {
	sameCert := func(a, b Cert) bool { return a.Path == b.Path && a.NotAfter.Equal(b.NotAfter) }
	return s.Version == other.Version && slices.Equal(s.Problems, other.Problems) &&
		slices.EqualFunc(s.Certs, other.Certs, sameCert) && maps.Equal(s.Issued, other.Issued)
}

// A Group is the certificates behind one `crt` of a config: a file, a folder, or a
// bundle of files with one kind of key each.
type Group struct {
	// LoadFrom is the path to give to HAProxy: the config's own, or that of the copies.
	LoadFrom string
	Folder   bool
	// Files are in HAProxy's order. If none is usable, there is one without PEM. Only
	// HAProxy can judge that one, since it has more ways to find a key than we know.
	Files []File
}

// A File is one certificate of a Group.
type File struct {
	Cert
	// Name is what HAProxy calls the certificate once it has loaded the group.
	Name string
	// PEM has the chain and the key. It is empty if HAProxy has to read the file itself.
	PEM Secret
	// Fingerprint changes with the content.
	Fingerprint Fingerprint
}

// A Secret is text with a private key in it.
type Secret string

// String keeps the key out of anything that is formatted.
func (Secret) String() string { return "[hidden]" }

// GoString does the same for %#v.
func (s Secret) GoString() string { return s.String() }

// Usable returns PEM text as HAProxy can read it, or says why it cannot be served.
// Only text that is not standard PEM is changed.
func Usable(text string) (string, error) {
	if len(text) > maxSize {
		return "", unreadable(errTooLarge)
	}
	c := parse([]byte(text))
	if _, err := c.verify(); err != nil {
		return "", err
	}
	if c.needsCopy {
		return string(c.encode()), nil
	}
	return text, nil
}

// ParseKey returns the private key in PEM text, or nil.
func ParseKey(text []byte) crypto.Signer {
	if block := parse(text).key; block != nil {
		return parseKey(block.Bytes)
	}
	return nil
}
