package certs

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// extraSuffixes make the names of further files that HAProxy loads with a certificate.
var extraSuffixes = []string{".ocsp", ".issuer", ".sctl"}

var errEmptyFolder = errors.New("the folder holds no certificate; put a PEM file in it")

// A suffix leads from a group's path to one of its files. It is empty for the path
// itself, ".rsa" or the like in a bundle, and "/name" in a folder.
type suffix string

func (s suffix) inFolder() bool { return strings.HasPrefix(string(s), "/") }

// after spells the file's path as HAProxy does.
func (s suffix) after(path string) string {
	if s.inFolder() {
		path = strings.TrimRight(path, "/")
	}
	return path + string(s)
}

// list returns the files that HAProxy would load for a path.
func list(path string) ([]suffix, error) {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return bundle(path), nil
	} else if err != nil || !info.IsDir() {
		return []suffix{""}, nil
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, unreadable(err)
	}
	var files []suffix
	for _, e := range entries {
		if ext := filepath.Ext(e.Name()); strings.HasPrefix(e.Name(), ".") || ext == keySuffix || slices.Contains(extraSuffixes, ext) {
			continue
		}
		file := suffix("/" + e.Name())
		if info, err := os.Stat(file.after(path)); err != nil || info.Mode().IsRegular() {
			files = append(files, file)
		}
	}
	if len(files) == 0 {
		return nil, errEmptyFolder
	}
	return files, nil
}

// bundle returns the files, one for each kind of key, that HAProxy loads in place
// of a missing one, or else that one.
func bundle(path string) []suffix {
	files := slices.DeleteFunc([]suffix{".dsa", ".ecdsa", ".rsa"}, func(s suffix) bool { return isDeleted(s.after(path)) })
	if len(files) == 0 {
		return []suffix{""}
	}
	return files
}

func exists(path string) bool { return statusOf(path) != status{} }

// isDeleted is false for a link that leads nowhere, which is a mistake and not a decision.
func isDeleted(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist)
}
