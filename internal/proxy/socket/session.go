package socket

import (
	"bytes"
	"context"
	"net"
)

// A Session sends many commands to an admin socket over one connection. That
// is faster than a connection each, and all of them reach the same worker.
// HAProxy closes a session that is left idle. It is not safe for concurrent use.
type Session struct {
	path  string
	conn  net.Conn
	chunk [4096]byte
}

// Open starts a session.
func Open(ctx context.Context, path string) (*Session, error) {
	conn, err := dial(ctx, path)
	if err != nil {
		return nil, failure(path, "prompt", err)
	}
	s := &Session{path: path, conn: conn}
	if _, err := s.Run(ctx, "prompt"); err != nil {
		return nil, err
	}
	return s, nil
}

// Run sends one command and returns the trimmed reply. A failed exchange closes
// the session, since later replies could not be matched to their commands.
func (s *Session) Run(ctx context.Context, command string) (string, error) {
	return s.RunWithPayload(ctx, command, "")
}

// RunWithPayload is Run for a command that takes lines of text.
func (s *Session) RunWithPayload(ctx context.Context, command, payload string) (string, error) {
	text, err := withPayload(command, payload)
	if err != nil {
		return "", failure(s.path, command, err)
	}
	var reply []byte
	err = exchange(ctx, s.conn, text, func() (err error) {
		reply, err = s.readToPrompt()
		return err
	})
	if err != nil {
		_ = s.Close()
		return "", failure(s.path, command, err)
	}
	if payload != "" { // HAProxy prompts for each of its lines
		reply = bytes.TrimLeft(reply, "+ \n")
	}
	return string(bytes.TrimSpace(reply)), nil
}

func (s *Session) readToPrompt() ([]byte, error) {
	var reply []byte
	for len(reply) <= maxReply {
		n, err := s.conn.Read(s.chunk[:])
		reply = append(reply, s.chunk[:n]...)
		if whole, ok := bytes.CutSuffix(reply, []byte("\n> ")); ok {
			return whole, nil
		}
		if err != nil {
			return nil, err
		}
	}
	return nil, errLongReply
}

// Close ends the session.
func (s *Session) Close() error { return s.conn.Close() }
