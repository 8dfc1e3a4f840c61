// Package textfile reads text the way people's editors save it: with or without
// a byte order mark, in UTF-8 or UTF-16, with any line ending.
package textfile

import (
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Clean returns data as UTF-8 with LF line endings and no byte order mark.
// UTF-16 is recognised by its mark.
func Clean(data []byte) string {
	// Without a mark the bytes stay as they are, since a password or a template may be Latin-1.
	// The decoders replace what is invalid, so there is no error.
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return lineEndings.Replace(string(text))
}

var lineEndings = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// Read returns the cleaned text of the file at path, and refuses a file of more
// than limit bytes.
func Read(path string, limit int64) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, limit+1))
	if err != nil {
		return "", err
	}
	if int64(len(data)) > limit {
		return "", fmt.Errorf("read %s: larger than the limit of %d bytes", path, limit)
	}
	return Clean(data), nil
}

// Position returns "line L, column C" for the byte at offset in cleaned text.
// Both count from 1, and columns count characters. It takes the ByteOffset of a
// jsontext.SyntacticError as it is, and the Offset of an encoding/json
// SyntaxError less one.
func Position(text string, offset int64) string {
	before := text[:min(max(offset, 0), int64(len(text)))]
	line := before[strings.LastIndexByte(before, '\n')+1:]
	return fmt.Sprintf("line %d, column %d", strings.Count(before, "\n")+1, utf8.RuneCountInString(line)+1)
}
