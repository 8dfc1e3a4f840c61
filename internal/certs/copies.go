package certs

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// copies is the folder with the last good certificates of one path. It has the shape
// of that path, so that one word of a config can take the place of the other:
//
//	path          the path as the config has it
//	cert.pem      the copy of a file; cert.pem.rsa and so on for a bundle
//	folder/name   the copy of a folder's file
type copies string

func copiesOf(path, root string) copies {
	sum := sha256.Sum256([]byte(path))
	return copies(filepath.Join(root, fmt.Sprintf("%x", sum[:8])))
}

func (c copies) pathFile() string { return filepath.Join(string(c), "path") }

// group returns the path that takes the place of the original.
func (c copies) group(folder bool) string {
	if folder {
		return filepath.Join(string(c), "folder")
	}
	return filepath.Join(string(c), "cert.pem")
}

func (c copies) file(s suffix) string { return s.flat().after(c.group(s.inFolder())) }

// list returns the files that have a copy.
func (c copies) list() []suffix {
	inFolder, _ := list(c.group(true))
	for i, s := range inFolder {
		inFolder[i] = s.unflat()
	}
	single, _ := list(c.group(false))
	return slices.DeleteFunc(slices.Concat(inFolder, single), func(s suffix) bool { return !exists(c.file(s)) })
}

func (c copies) save(path string, s suffix, pem Secret) error {
	if err := writePrivate(c.pathFile(), []byte(path)); err != nil {
		return err
	}
	return writePrivate(c.file(s), []byte(pem))
}

func (c copies) remove(s suffix) error {
	if err := os.Remove(c.file(s)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// linkExtras lets HAProxy find a certificate's OCSP response and the like beside its copy.
// They are renewed on their own, so they are not copied.
func (c copies) linkExtras(path string, s suffix) {
	for _, extra := range extraSuffixes {
		if target, err := filepath.Abs(s.after(path) + extra); err == nil && exists(target) {
			_ = os.Symlink(target, c.file(s)+extra) // it may be there; without it the certificate is still served
		}
	}
}

// original returns the path whose place a path in root has taken. Any other is its own original.
func original(path, root string) string {
	if !strings.HasPrefix(path, root+"/") {
		return path
	}
	text, err := read(copies(filepath.Dir(path)).pathFile())
	if err != nil {
		return path
	}
	return string(text)
}
