package process

import (
	"bufio"
	"bytes"
	"io"
	"os"
	"regexp"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// stdoutBuffer holds a few thousand lines while our reader is busy.
	stdoutBuffer = 1 << 20
	gatherFor    = 10 * time.Millisecond
	// atomicWrite is the most that a pipe takes in one piece, and so without a line of our log in between.
	atomicWrite = 4096
)

var (
	// auditPriority starts the lines of the access log's logger: the facility audit, at any level.
	auditPriority = regexp.MustCompile(`^<1(0[4-9]|1[01])>`)
	// What follows it is a request, in JSON or as text, or else the syslog header of a template's own logger.
	request      = regexp.MustCompile(`^(\{|\d{4}-)`)
	syslogHeader = regexp.MustCompile(`^(1 |\w{3} [ \d]\d )`)
)

// relayStdout returns a pipe for a child's standard output, and copies its lines to a writer.
// HAProxy makes its output non-blocking for everyone who shares it, so it must not get ours.
// While the writer stalls, the pipe fills and HAProxy drops whole lines.
//
// Call finish once the child has exited, or could not be started.
func relayStdout(to io.Writer) (pipe *os.File, finish func(), err error) {
	var ends [2]int // not os.Pipe, with which each write would wake Go's poller
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return nil, nil, os.NewSyscallError("pipe2", err)
	}
	out, in := os.NewFile(uintptr(ends[0]), "stdout"), os.NewFile(uintptr(ends[1]), "stdout")
	_, _ = unix.FcntlInt(in.Fd(), unix.F_SETPIPE_SZ, stdoutBuffer) // the default size works too
	drained := make(chan struct{})
	go func() {
		defer close(drained)
		defer out.Close()
		copyLines(to, bufio.NewReaderSize(unhurried{out}, 64<<10))
	}()
	return in, func() {
		_ = in.Close()
		select {
		case <-drained:
		case <-time.After(askTimeout):
		}
	}, nil
}

// An unhurried reader lets lines gather. A thread of HAProxy holds a lock while it writes, and the
// others drop their lines rather than wait long. A write that wakes us can lose its CPU with that lock held.
type unhurried struct{ io.Reader }

func (u unhurried) Read(p []byte) (int, error) {
	n, err := u.Reader.Read(p)
	if err == nil && n < len(p)/2 {
		time.Sleep(gatherFor)
	}
	return n, err
}

// copyLines writes whole lines, and goes on reading when they cannot be written.
func copyLines(to io.Writer, from *bufio.Reader) {
	var batch bytes.Buffer
	for {
		line, err := from.ReadBytes('\n')
		line = printable(line)
		if batch.Len()+len(line) > atomicWrite {
			_, _ = batch.WriteTo(to)
			batch.Reset()
		}
		batch.Write(line)
		if err != nil || from.Buffered() == 0 {
			_, _ = batch.WriteTo(to)
			batch.Reset()
		}
		if err != nil {
			return
		}
	}
}

// printable takes the priority from a line of the access log. That logger also gets a
// listener's own messages, such as "Proxy … stopped" at each reload. They are dropped.
func printable(line []byte) []byte {
	priority := auditPriority.Find(line)
	switch rest := line[len(priority):]; {
	case priority == nil, syslogHeader.Match(rest):
		return line
	case request.Match(rest):
		return rest
	}
	return nil
}
