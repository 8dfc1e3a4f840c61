package logging

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"syscall"
	"time"
)

const (
	syslogUser    = 1 << 3 // the facility
	syslogMaxText = 8000   // with its header, within rsyslog's default of 8 KiB
	syslogTimeout = 5 * time.Second
)

// syslog is a connection to the local daemon. log/syslog has no deadlines.
type syslog struct {
	path string
	conn net.Conn
}

func (s *syslog) connect() (err error) {
	s.conn, err = net.DialTimeout("unixgram", s.path, syslogTimeout)
	if errors.Is(err, syscall.EPROTOTYPE) {
		s.conn, err = net.DialTimeout("unix", s.path, syslogTimeout)
	}
	return err
}

func (s *syslog) send(l line) error {
	if len(l.text) > syslogMaxText {
		l.text = strings.ToValidUTF8(l.text[:syslogMaxText], "") + "..."
	}
	message := fmt.Sprintf("<%d>%s marathon-lb[%d]: %s\n",
		syslogUser|severityOf(l.level).syslog, time.Now().Format(time.Stamp), os.Getpid(), l.text)
	if s.conn != nil && s.write(message) == nil {
		return nil
	}
	// The daemon has restarted, or was not there before.
	if err := s.connect(); err != nil {
		return err
	}
	return s.write(message)
}

func (s *syslog) write(message string) error {
	_ = s.conn.SetWriteDeadline(time.Now().Add(syslogTimeout)) // fails only where Write does
	_, err := s.conn.Write([]byte(message))
	if err != nil {
		_ = s.conn.Close()
		s.conn = nil
	}
	return err
}
