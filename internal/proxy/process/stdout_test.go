package process

import (
	"bufio"
	"strings"
	"testing"
)

type writes []string

func (w *writes) Write(p []byte) (int, error) {
	*w = append(*w, string(p))
	return len(p), nil
}

func TestOnlyRequestsPassFromTheAccessLogger(t *testing.T) {
	for line, want := range map[string]string{
		"<110>{\"time\":1}\n":                  "{\"time\":1}\n",
		"<107>2026-03-01T09:15:02.481Z a\n":    "2026-03-01T09:15:02.481Z a\n",
		"<108>Proxy shop_10000 stopped\n":      "",
		"Server shop/a is DOWN\n":              "Server shop/a is DOWN\n",
		"<110>Mar  1 09:15:02 haproxy[1]: a\n": "<110>Mar  1 09:15:02 haproxy[1]: a\n",
		"<134>{}\n":                            "<134>{}\n",
	} {
		if got := string(printable([]byte(line))); got != want {
			t.Errorf("%q became %q, want %q", line, got, want)
		}
	}
}

func TestOutputIsWrittenInWholeLinesThatAPipeCannotSplit(t *testing.T) {
	text := strings.Repeat(strings.Repeat("x", 999)+"\n", 100)
	var got writes
	copyLines(&got, bufio.NewReaderSize(strings.NewReader(text), 64<<10))
	for _, write := range got {
		if len(write) > atomicWrite || !strings.HasSuffix(write, "\n") {
			t.Errorf("a write of %d bytes ends in %q", len(write), write[len(write)-1:])
		}
	}
	if strings.Join(got, "") != text {
		t.Error("the text has changed")
	}
}
