package live

import (
	"fmt"
	"strings"
	"testing"
)

const sampleRow = "3 x 10 a 127.0.0.1 0 8 5 2 17 8 2 0 6 0 0 1 - 8080 - 0 0 - - 0\n"

func TestOnlyAWholeStateReplyIsTaken(t *testing.T) {
	for reply, want := range map[string]string{
		"1\n# be_id\n" + sampleRow + "\n": "<nil>",
		"1\n# be_id\n" + sampleRow:        "unexpected EOF",
		"":                                "unexpected EOF",
		"Permission denied\n\n":           `HAProxy answered show servers state with "Permission denied"`,
		"1\n3 x 10 a\n\n":                 `HAProxy answered show servers state with "3 x 10 a"`,
	} {
		if got := fmt.Sprint(readRows(strings.NewReader(reply), func(row) {})); got != want {
			t.Errorf("%q: got %s, want %s", reply, got, want)
		}
	}
}

func FuzzReadRows(f *testing.F) {
	for _, seed := range []string{"", "Can't find backend.\n", "1\n# be_id\n" + sampleRow + "\n", "1\n" + sampleRow[:40], "1\n" + strings.Replace(sampleRow, "127.0.0.1", "::1", 1)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, reply string) {
		err := readRows(strings.NewReader(reply), func(r row) {
			saved := r.saved(r.mode(), health{up: r.state != stateStopped})
			again, ok := parseRow(strings.TrimSuffix(saved, "\n"))
			if !ok || strings.Count(saved, "\n") != 1 || again.key != r.key || again.mode() != r.mode() || again.port != r.port || r.state == stateStopped && again.state != stateStopped {
				t.Errorf("%+v was saved as %q", r, saved)
			}
		})
		if err != nil && (strings.ContainsAny(err.Error(), "\r\n") || len(err.Error()) > 2000) {
			t.Errorf("not one short line: %q", err)
		}
	})
}
