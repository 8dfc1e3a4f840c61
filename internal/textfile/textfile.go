// Package textfile reads text the way people's editors save it: with or without
// a byte order mark, in UTF-8 or UTF-16, with any line ending.
package textfile

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// Clean returns data as UTF-8 with LF line endings and no byte order mark.
// UTF-16 is recognised by its mark.
func Clean(data []byte) string {
	text := strings.ReplaceAll(decode(data), "\r\n", "\n")
	return strings.ReplaceAll(text, "\r", "\n")
}

func decode(data []byte) string {
	if rest, ok := bytes.CutPrefix(data, []byte{0xff, 0xfe}); ok {
		return decodeUTF16(rest, binary.LittleEndian)
	}
	if rest, ok := bytes.CutPrefix(data, []byte{0xfe, 0xff}); ok {
		return decodeUTF16(rest, binary.BigEndian)
	}
	return strings.TrimPrefix(string(data), "\ufeff")
}

func decodeUTF16(data []byte, order binary.ByteOrder) string {
	units := make([]uint16, 0, len(data)/2+1)
	for ; len(data) >= 2; data = data[2:] {
		units = append(units, order.Uint16(data))
	}
	if len(data) > 0 {
		units = append(units, utf8.RuneError) // the file ends in half a character
	}
	return string(utf16.Decode(units))
}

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
