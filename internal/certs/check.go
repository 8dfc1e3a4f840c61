package certs

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// A Check asks HAProxy whether it can load a certificate file or a folder of them. It
// knows more than we do, such as which keys are too weak. The refusal is empty if it
// can. An error says nothing about the certificates.
type Check func(path string) (refusal string, err error)

// refusals checks copies of the members' latest readings, which it puts in dir for a moment.
func (check Check) refusals(members []*member, dir string) (map[*member]error, error) {
	_ = os.RemoveAll(dir) // left by a crash
	defer os.RemoveAll(dir)
	paths := make([]string, len(members))
	for i, m := range members {
		paths[i] = filepath.Join(dir, fmt.Sprint(i, ".pem"))
		if writePrivate(paths[i], []byte(m.disk.pem)) != nil {
			// A full disk must not hold up a renewal, and the file itself is nearly as good.
			return check.each(members, func(i int) string { return members[i].disk.cert.Path })
		}
	}
	if len(members) > 1 {
		if refusal, err := check(dir); refusal == "" {
			return nil, err
		}
	}
	return check.each(members, func(i int) string { return paths[i] })
}

func (check Check) each(members []*member, pathOf func(int) string) (map[*member]error, error) {
	refusals := map[*member]error{}
	for i, m := range members {
		refusal, err := check(pathOf(i))
		if err != nil {
			return nil, err
		}
		if refusal != "" {
			refusal = strings.TrimRight(strings.ReplaceAll(refusal, pathOf(i), m.disk.cert.Path), ". ")
			refusals[m] = fmt.Errorf("HAProxy cannot load it (%s); replace it with one that passes `haproxy -c`", refusal)
		}
	}
	return refusals, nil
}
