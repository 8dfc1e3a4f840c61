package admin

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"strings"
	"time"
)

// A Server answers on a unix socket. It is not safe for concurrent use.
type Server struct {
	path     string
	http     *http.Server
	listener *net.UnixListener
	file     fs.FileInfo // nil unless it listens on a file
}

// NewServer returns a server that does not listen yet. A path that starts with @
// names an abstract socket.
func NewServer(path string, handler http.Handler) *Server {
	return &Server{path: path, http: &http.Server{
		Handler: handler, ReadHeaderTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: time.Minute,
	}}
}

// Listen makes the socket, and answers there until Close. Call it again if the socket is Lost.
func (s *Server) Listen() error {
	listener, err := listen(s.path)
	if err != nil {
		return fmt.Errorf("listen on %s: %w", s.path, err)
	}
	listener.SetUnlinkOnClose(false) // the file may be another's by then
	if s.listener != nil {
		_ = s.listener.Close()
	}
	s.listener = listener
	s.file, _ = os.Lstat(s.path)
	go func() { _ = s.http.Serve(listener) }() // it only ends with the listener
	return nil
}

// Lost reports whether the socket's file was deleted or replaced.
func (s *Server) Lost() bool {
	now, _ := os.Lstat(s.path)
	return s.file != nil && !os.SameFile(s.file, now)
}

// Close frees the path. A second call does nothing.
func (s *Server) Close() {
	if s.file != nil && !s.Lost() {
		_ = os.Remove(s.path)
	}
	s.file = nil
	_ = s.http.Close()
}

func listen(path string) (*net.UnixListener, error) {
	if strings.HasPrefix(path, "@") {
		const size = 108 // HAProxy pads an abstract name to the full size of the address
		return net.ListenUnix("unix", &net.UnixAddr{Name: path + strings.Repeat("\x00", size-len(path))})
	}
	if conn, err := net.DialTimeout("unix", path, time.Second); err == nil {
		_ = conn.Close()
		return nil, errors.New("another balancer answers there; give each its own --state-dir")
	}
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(path, 0o600); err != nil {
		_ = listener.Close()
		return nil, err
	}
	return listener, nil
}
