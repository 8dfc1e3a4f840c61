package cli

import (
	"bytes"
	"encoding/pem"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/balancer"
	"github.com/marathonlb/marathon-lb/internal/textfile"
)

const lastCertVariable = 100

// addCertsFromEnvironment adds HAPROXY_SSL_CERT and HAPROXY_SSL_CERT<N>. With no
// certificate at all, it asks for a self-signed one.
func addCertsFromEnvironment(c *balancer.Certificates, in invocation, stateDir string) (err error) {
	dir, selfSigned := filepath.Dir(defaultCert), defaultCert
	if stateDir != "" {
		dir = filepath.Join(stateDir, "certs")
		selfSigned = filepath.Join(dir, "self-signed.pem")
	}
	if c.Write, err = certsInEnvironment(in.Getenv, dir); err != nil {
		return err
	}
	onDisk := hasDefaultCert(in.Root, stateDir)
	replaced := len(c.Write) > 0 && filepath.Base(c.Write[0].Path) == filepath.Base(defaultCert)
	if !in.given("ssl-certs") && (replaced || !onDisk) {
		c.Paths = nil
	}
	for _, file := range c.Write {
		if !slices.Contains(c.Paths, file.Path) {
			c.Paths = append(c.Paths, file.Path)
		}
	}
	if len(c.Paths) == 0 {
		c.Paths = []string{selfSigned}
		if stateDir != "" || !onDisk {
			c.SelfSigned = selfSigned
		}
	}
	return nil
}

// hasDefaultCert reports whether the operator has put a certificate at the
// default path. Some systems keep their CA bundle there: with a state folder we
// ignore it, and without one we must not overwrite it.
func hasDefaultCert(root, stateDir string) bool {
	text, err := os.ReadFile(filepath.Join(root, defaultCert))
	if stateDir == "" {
		return !errors.Is(err, fs.ErrNotExist)
	}
	return bytes.Contains(text, []byte("PRIVATE KEY-----"))
}

func certsInEnvironment(getenv func(string) string, dir string) (files []balancer.CertFile, err error) {
	suffixes := []string{""}
	for i := range lastCertVariable + 1 {
		suffixes = append(suffixes, strconv.Itoa(i))
	}
	lineBreaks := strings.NewReplacer(`\r\n`, "\n", `\n`, "\n")
	for _, suffix := range suffixes {
		variable := "HAPROXY_SSL_CERT" + suffix
		text := strings.TrimSpace(lineBreaks.Replace(textfile.Clean([]byte(getenv(variable)))))
		if text == "" {
			continue
		}
		if block, _ := pem.Decode([]byte(text)); block == nil {
			return nil, usagef(`%s is not PEM text: want a certificate and its key, with line breaks or \n between lines; for a file use --ssl-certs`, variable)
		}
		files = append(files, balancer.CertFile{Path: filepath.Join(dir, "cert"+suffix+".pem"), PEM: text + "\n"})
	}
	return files, nil
}
