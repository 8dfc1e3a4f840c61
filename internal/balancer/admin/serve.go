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

// Serve answers on a unix socket until stop is called. A path that starts with @
// names an abstract socket.
func Serve(path string, handler http.Handler) (stop func(), err error) {
	listener, err := listen(path)
	if err != nil {
		return nil, fmt.Errorf("listen on %s: %w", path, err)
	}
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }() // it only ends with the listener
	return func() { _ = server.Close() }, nil
}

func listen(path string) (net.Listener, error) {
	if strings.HasPrefix(path, "@") {
		const size = 108 // HAProxy pads an abstract name to the full size of the address
		return net.Listen("unix", path+strings.Repeat("\x00", size-len(path)))
	}
	if conn, err := net.DialTimeout("unix", path, time.Second); err == nil {
		_ = conn.Close()
		return nil, errors.New("another balancer answers there; give each its own --state-dir")
	}
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	listener, err := net.Listen("unix", path)
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(path, 0o600); err != nil {
		_ = listener.Close()
		return nil, err
	}
	return listener, nil
}
