package textfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestCleanGivesUTF8WithLineFeeds(t *testing.T) {
	for name, c := range map[string]struct{ in, want string }{
		"plain text is kept":   {"a\nb", "a\nb"},
		"UTF-8 mark":           {"\xef\xbb\xbfa", "a"},
		"CRLF and lone CR":     {"a\r\nb\rc\r\r\n", "a\nb\nc\n\n"},
		"UTF-16 little-endian": {"\xff\xfe\xe9\x00\r\x00\n\x00", "é\n"},
		"UTF-16 big-endian":    {"\xfe\xff\x00a\xd8\x3d\xde\x00", "a😀"},
		"Latin-1 is kept":      {"caf\xe9", "caf\xe9"},
		"Latin-1 after a mark": {"\xef\xbb\xbfcaf\xe9", "caf\xe9"},
		"only a mark":          {"\xff\xfe", ""},
		"UTF-16 cut short":     {"\xff\xfea\x00b", "a\ufffd"},
	} {
		if got := Clean([]byte(c.in)); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestReadStopsAtTheLimit(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	if _, err := Read(path, 4); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("missing file: got %v", err)
	}
	if err := os.WriteFile(path, []byte("ab\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if got, err := Read(path, 4); got != "ab\n" || err != nil {
		t.Errorf("at the limit: got %q, %v", got, err)
	}
	if _, err := Read(path, 3); err == nil || !strings.Contains(err.Error(), path+": larger than the limit of 3 bytes") {
		t.Errorf("past the limit: got %v", err)
	}
}

func TestPositionCountsLinesAndCharacters(t *testing.T) {
	for offset, want := range map[int64]string{
		-1: "line 1, column 1",
		1:  "line 1, column 2",
		2:  "line 2, column 1",
		4:  "line 2, column 2",
		99: "line 2, column 3",
	} {
		if got := Position("{\né}", offset); got != want {
			t.Errorf("offset %d: got %q, want %q", offset, got, want)
		}
	}
}
