package certs

import (
	"crypto"
	"crypto/x509"
	"encoding/asn1"
	"encoding/pem"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/textfile"
)

var (
	errNoCert    = errors.New("it holds no certificate; save the certificate and its key in it as PEM")
	errNoKey     = errors.New("it has no private key; append the key, or put it in a file of the same name with .key added")
	errWrongKey  = errors.New("its private key does not belong to its first certificate; use the right key, and put the server's certificate before the chain")
	errEncrypted = errors.New("its private key is encrypted; remove the passphrase with `openssl pkey`")
	errDamaged   = errors.New("a PEM block in it is damaged or cut short; save it again")

	armor = regexp.MustCompile(`(?s)(-----BEGIN [A-Z0-9 ]+-----)(.*?)(-----END [A-Z0-9 ]+-----)`)
)

// contents is what a PEM file holds.
type contents struct {
	blocks    []*pem.Block
	leaf, key *pem.Block // the first of each
	untidy    bool       // OpenSSL would not read it as it is saved
	err       error
}

func parse(data []byte) contents {
	var c contents
	text := textfile.Clean(data)
	matches := armor.FindAllStringSubmatch(text, -1)
	if len(matches) != strings.Count(text, "-----BEGIN ") {
		return contents{err: errDamaged}
	}
	for _, m := range matches {
		if strings.HasPrefix(m[1], "-----BEGIN ENCRYPTED") || strings.Contains(m[2], "4,ENCRYPTED") {
			return contents{err: errEncrypted}
		}
		block, _ := pem.Decode([]byte(m[1] + "\n" + strings.Join(strings.Fields(m[2]), "") + "\n" + m[3] + "\n"))
		if block == nil {
			return contents{err: errDamaged}
		}
		isCert, isKey := strings.HasSuffix(block.Type, "CERTIFICATE"), strings.HasSuffix(block.Type, "PRIVATE KEY")
		if (isCert || isKey) && !isSequence(block.Bytes) {
			return contents{err: errDamaged}
		}
		c.blocks = append(c.blocks, block)
		if isCert && c.leaf == nil {
			c.leaf = block
		} else if isKey && c.key == nil {
			c.key = block
		}
	}
	c.untidy = tidyBlocks(string(data)) != len(matches)
	return c
}

// tidyBlock is a block as OpenSSL reads it. That forgives a byte order mark, CRLF,
// spaces at line ends and a missing last line break. It does not forgive UTF-16,
// bare CR, indentation, blank lines, or two blocks that share a line.
var tidyBlock = regexp.MustCompile(`(?m)^\x{feff}?-----BEGIN [A-Z0-9 ]+-----[ \t\r]*\n(?:[A-Za-z0-9+/=]+[ \t\r]*\n)*-----END [A-Z0-9 ]+-----[ \t\r]*$`)

func tidyBlocks(raw string) int { return len(tidyBlock.FindAllStringIndex(raw, -1)) }

// isSequence reports whether der has the outline of a certificate or key. Go
// refuses some that OpenSSL takes, so no more than this is asked of them.
func isSequence(der []byte) bool {
	const sequence, indefinite = 0x30, 0x80
	if len(der) < 2 || der[0] != sequence {
		return false
	}
	_, err := asn1.Unmarshal(der, new(asn1.RawValue))
	return err == nil || der[1] == indefinite
}

// verify refuses only what it can show to be wrong.
func (c contents) verify() (Cert, error) {
	switch {
	case c.err != nil:
		return Cert{}, c.err
	case c.leaf == nil:
		return Cert{}, errNoCert
	case c.key == nil:
		return Cert{}, errNoKey
	}
	leaf, err := x509.ParseCertificate(c.leaf.Bytes)
	if err != nil {
		return Cert{}, nil
	}
	public, ok := leaf.PublicKey.(interface{ Equal(crypto.PublicKey) bool })
	if key := parseKey(c.key.Bytes); ok && key != nil && !public.Equal(key.Public()) {
		return Cert{}, errWrongKey
	}
	names := leaf.DNSNames
	if name := leaf.Subject.CommonName; name != "" && !slices.Contains(names, name) {
		names = append(names, name)
	}
	return Cert{Names: names, NotAfter: leaf.NotAfter}, nil
}

// parseKey returns nil for a kind of key that Go does not know.
func parseKey(der []byte) crypto.Signer {
	if key, err := x509.ParsePKCS8PrivateKey(der); err == nil {
		signer, _ := key.(crypto.Signer)
		return signer
	}
	if key, err := x509.ParsePKCS1PrivateKey(der); err == nil {
		return key
	}
	if key, err := x509.ParseECPrivateKey(der); err == nil {
		return key
	}
	return nil
}

func (c contents) encode() []byte {
	var text []byte
	for _, block := range c.blocks {
		text = append(text, pem.EncodeToMemory(block)...)
	}
	return text
}
