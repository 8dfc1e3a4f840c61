package marathon

import (
	"bytes"
	"fmt"
	"io"
)

const (
	// maxLine is how much is kept of a line of the stream. Up to Marathon 1.5.8, a deployment
	// event holds the whole cluster twice. Cut short, it is unreadable, and so brings a resync.
	maxLine = 1 << 20
	// maxSkipped ends a line that never does, behind which no event could reach us.
	maxSkipped = 256 << 20
)

// A lineClipper drops what a line has beyond maxLine.
type lineClipper struct {
	stream io.Reader
	length int // of the current line so far
}

func (c *lineClipper) Read(p []byte) (int, error) {
	for {
		n, err := c.stream.Read(p)
		kept := c.clip(p[:n])
		if err == nil && c.length > maxSkipped {
			err = fmt.Errorf("an event is larger than the limit of %d MiB", maxSkipped>>20)
		}
		if kept > 0 || n == 0 || err != nil {
			return kept, err
		}
	}
}

// clip moves the bytes to keep to the start of chunk, and returns their number.
func (c *lineClipper) clip(chunk []byte) (kept int) {
	for rest := chunk; len(rest) > 0; {
		text, _, _ := bytes.Cut(rest, []byte("\n"))
		text, _, _ = bytes.Cut(text, []byte("\r"))
		room := max(maxLine-c.length, 0)
		kept += copy(chunk[kept:], text[:min(len(text), room)])
		c.length += len(text)
		if rest = rest[len(text):]; len(rest) > 0 {
			chunk[kept] = rest[0]
			kept, rest, c.length = kept+1, rest[1:], 0
		}
	}
	return kept
}
