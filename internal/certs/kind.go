package certs

import (
	"crypto/sha256"
	"errors"
)

// A kind is what sets one watcher's files apart from another's.
type kind struct {
	// noun is what problems call a file, and use what they say is done with it.
	noun, use string
	// copies is the name of the folder with the last good ones.
	copies string
	load   func(path string) file
}

var (
	servedKind    = kind{"certificate", "served", "last-good", load}
	authorityKind = kind{"CA file", "used", "last-good-ca", loadAuthorities}
)

var (
	errNoAuthority = errors.New("it holds no certificate; save the authorities' certificates in it as PEM")
	errOddPEM      = errors.New("it is not standard PEM; save it without indentation or blank lines within a certificate")
)

// loadAuthorities reads a CA file. One that is deleted counts as unreadable, since a label still needs it.
func loadAuthorities(path string) file {
	data, err := read(path)
	if err != nil {
		return failed(unreadable(err), false)
	}
	f := file{fingerprint: sha256.Sum256(data)}
	switch c := parse(data); {
	case c.err != nil:
		f.err = c.err
	case c.leaf == nil:
		f.err = errNoAuthority
	case c.needsCopy: // new servers name the file itself, so a copy in its place would cost a reload for each
		f.err = errOddPEM
	default:
		f.cert.Path, f.pem = path, Secret(c.encode())
	}
	return f
}
