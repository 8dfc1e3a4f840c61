package testbed

import (
	"bytes"
	"slices"
	"strings"
	"sync"
)

// An Output collects what a process prints, and can be read while the process writes.
type Output struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (o *Output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buffer.Write(p)
}

func (o *Output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buffer.String()
}

// CountLines counts the lines that hold all the texts.
func (o *Output) CountLines(texts ...string) (count int) {
	for line := range strings.Lines(o.String()) {
		if ContainsAll(line, texts...) {
			count++
		}
	}
	return count
}

// ContainsAll reports whether a text holds every one of the parts.
func ContainsAll(text string, parts ...string) bool {
	return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) })
}
