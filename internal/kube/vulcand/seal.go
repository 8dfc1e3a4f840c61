package vulcand

import (
	"crypto/hmac"
	"crypto/sha256"
	"crypto/tls"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"os"
	"strings"

	"golang.org/x/crypto/nacl/secretbox"
	corev1 "k8s.io/api/core/v1"
)

// A keyPair is a certificate and its key, under the names that vulcand reads.
type keyPair struct {
	Key, Cert []byte
	err       error // why they cannot be used
}

func keyPairOf(secret *corev1.Secret) keyPair {
	pair := keyPair{Key: secret.Data[corev1.TLSPrivateKeyKey], Cert: secret.Data[corev1.TLSCertKey]}
	if len(pair.Cert)+len(pair.Key) > maxKeyPair {
		return keyPair{err: fmt.Errorf("want at most %d KiB of certificates and key", maxKeyPair>>10)}
	}
	_, pair.err = tls.X509KeyPair(pair.Cert, pair.Key)
	return pair
}

const nonceSize = 24

// A sealKey is the value of vulcand's -sealKey.
type sealKey [32]byte

func readSealKey(path string) (*sealKey, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("--seal-key-file: %w", err)
	}
	key, err := hex.DecodeString(strings.TrimSpace(string(text)))
	if err != nil || len(key) != len(sealKey{}) {
		return nil, fmt.Errorf("--seal-key-file: want the 64 hex digits of vulcand's -sealKey in %s", path)
	}
	return (*sealKey)(key), nil
}

// seal encrypts a key pair for vulcand. The nonce is derived from the content,
// so that an unchanged certificate gives the same bytes and is not written
// again.
func (k *sealKey) seal(pair keyPair) []byte {
	plain := []byte(encode(pair))
	mac := hmac.New(sha256.New, k[:])
	mac.Write(plain)
	nonce := [nonceSize]byte(mac.Sum(nil))

	sealed := sealedValue{Encryption: "secretbox.v1"}
	sealed.Value.Val, sealed.Value.Nonce = secretbox.Seal(nil, plain, &nonce, (*[32]byte)(k)), nonce[:]
	return []byte(encode(sealed))
}

type sealedValue struct {
	Encryption string
	Value      struct{ Val, Nonce []byte }
}

// opens reports whether a value was sealed with this key.
func (k *sealKey) opens(value []byte) bool {
	var sealed sealedValue
	if json.Unmarshal(value, &sealed) != nil || len(sealed.Value.Nonce) != nonceSize {
		return false
	}
	_, ok := secretbox.Open(nil, sealed.Value.Val, (*[nonceSize]byte)(sealed.Value.Nonce), (*[32]byte)(k))
	return ok
}
