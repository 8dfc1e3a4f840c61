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
	"unicode"

	"github.com/marathonlb/marathon-lb/internal/textfile"
)

var (
	errNoCert    = errors.New("it holds no certificate; save the certificate and its key in it as PEM")
	errNoKey     = errors.New("it has no private key; append the key, or put it in a file of the same name with .key added")
	errWrongKey  = errors.New("its private key does not belong to its first certificate; use the right key, and put the server's certificate before the chain")
	errEncrypted = errors.New("its private key is encrypted; remove the passphrase with `openssl pkey`")
	errDamaged   = errors.New("a PEM block in it is damaged or cut short; save it again")
)

// contents is what a PEM file holds.
type contents struct {
	blocks    []*pem.Block
	leaf, key *pem.Block // the first of each
	needsCopy bool       // it is not saved as standard PEM, which is all that HAProxy reads
	err       error
}

var (
	boundary = regexp.MustCompile(`\s*(-----(?:BEGIN|END) [A-Z0-9 ]+-----)\s*`)
	// standardBlock follows the standard form of RFC 7468: boundaries on lines of
	// their own, and no indentation or blank line between them.
	standardBlock = regexp.MustCompile(`(?m)^\x{feff}?-----BEGIN [A-Z0-9 ]+-----[ \t\r]*\n(?:[A-Za-z0-9+/=]+[ \t\r]*\n)*-----END [A-Z0-9 ]+-----[ \t\r]*$`)
)

func parse(data []byte) contents {
	var c contents
	// encoding/pem skips ASCII spaces within a block, but needs each boundary on its own line.
	text := boundary.ReplaceAllString(strings.Map(asciiSpace, textfile.Clean(data)), "\n$1\n")
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		if strings.HasPrefix(block.Type, "ENCRYPTED") || block.Headers["Proc-Type"] == "4,ENCRYPTED" {
			return contents{err: errEncrypted}
		}
		isCert, isKey := strings.HasSuffix(block.Type, "CERTIFICATE"), strings.HasSuffix(block.Type, "PRIVATE KEY")
		if len(block.Headers) > 0 || (isCert || isKey) && !isSequence(block.Bytes) {
			return contents{err: errDamaged}
		}
		c.blocks = append(c.blocks, block)
		if isCert && c.leaf == nil {
			c.leaf = block
		} else if isKey && c.key == nil {
			c.key = block
		}
	}
	if len(c.blocks) != strings.Count(text, "-----BEGIN ") { // pem.Decode skips a damaged block
		return contents{err: errDamaged}
	}
	c.needsCopy = len(standardBlock.FindAllIndex(data, -1)) != len(c.blocks)
	return c
}

// asciiSpace maps the no-break spaces of text copied from a web page, and their like, to a space.
func asciiSpace(r rune) rune {
	if r != '\n' && unicode.IsSpace(r) {
		return ' '
	}
	return r
}

// isSequence reports whether der is an ASN.1 sequence, as every certificate and key
// is. Nothing more is checked, because Go rejects some that OpenSSL accepts.
func isSequence(der []byte) bool {
	const sequence, indefinite = 0x30, 0x80
	if len(der) < 2 || der[0] != sequence {
		return false
	}
	_, err := asn1.Unmarshal(der, new(asn1.RawValue))
	return err == nil || der[1] == indefinite
}

// verify rejects only what is certainly wrong. What Go cannot parse is left to HAProxy.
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
