// Package socket sends commands to HAProxy's admin and master sockets.
package socket

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"time"
)

const (
	// timeout bounds one command and its reply, unless the context ends sooner.
	timeout = time.Minute
	// maxCommand keeps a command inside HAProxy's default buffer of 16 KB.
	maxCommand = 15000
	// maxReply bounds a reply held in memory. The stats of 5,000 services are 6 MB.
	maxReply = 64 << 20
)

var errLongReply = fmt.Errorf("the reply is longer than %d MB", maxReply>>20)

type unsendable struct{ error }

// IsUnsendable reports whether Run refused a command for its text. That says nothing about the socket.
func IsUnsendable(err error) bool {
	_, ok := errors.AsType[unsendable](err)
	return ok
}

// Run sends one command on a new connection and returns the trimmed reply. If
// HAProxy refuses the command, it says so in the reply, and the error is nil.
func Run(ctx context.Context, path, command string) (string, error) {
	return RunWithPayload(ctx, path, command, "")
}

// RunWithPayload is Run for a command that takes lines of text, such as a certificate.
// No error holds any of them, but HAProxy's reply may.
func RunWithPayload(ctx context.Context, path, command, payload string) (string, error) {
	var reply strings.Builder
	err := stream(ctx, path, command, payload, func(r io.Reader) error {
		n, err := io.Copy(&reply, io.LimitReader(r, maxReply+1))
		if n > maxReply {
			return errLongReply
		}
		return err
	})
	if err != nil {
		return "", err
	}
	return strings.TrimSpace(reply.String()), nil
}

// Stream sends one command and hands its reply to read as it arrives.
func Stream(ctx context.Context, path, command string, read func(io.Reader) error) error {
	return stream(ctx, path, command, "", read)
}

func stream(ctx context.Context, path, command, payload string, read func(io.Reader) error) error {
	text, err := withPayload(command, payload)
	if err != nil {
		return failure(path, command, unsendable{err})
	}
	conn, err := dial(ctx, path)
	if err != nil {
		return failure(path, command, err)
	}
	defer conn.Close()
	return failure(path, command, exchange(ctx, conn, text, func() error {
		// The master waits for more commands until the client closes its side.
		if err := conn.CloseWrite(); err != nil {
			return err
		}
		return read(conn)
	}))
}

var dropEscapes = strings.NewReplacer(`\\`, "", `\;`, "").Replace

func check(command string) error {
	if strings.ContainsAny(dropEscapes(command), ";\r\n\x00") {
		return errors.New("a command cannot hold a bare semicolon, a line break or a null byte")
	}
	if len(command) > maxCommand {
		return fmt.Errorf("a command cannot be longer than %d bytes", maxCommand)
	}
	return nil
}

// withPayload returns the text to send, less its last line break.
func withPayload(command, payload string) (string, error) {
	if err := check(command); err != nil || payload == "" {
		return command, err
	}
	text := command + " <<\n" + strings.TrimSuffix(payload, "\n") + "\n"
	// An empty line ends a payload, and HAProxy would run the rest as commands.
	if strings.Contains(text, "\n\n") || strings.ContainsAny(payload, "\r\x00") {
		return "", errors.New("a payload cannot hold an empty line, a carriage return or a null byte")
	}
	if len(text) > maxCommand { // HAProxy 2.6 would not answer at all
		return "", fmt.Errorf("a command and its payload cannot be longer than %d bytes", maxCommand)
	}
	return text, nil
}

func dial(ctx context.Context, path string) (*net.UnixConn, error) {
	dialer := net.Dialer{Timeout: timeout}
	return dialer.DialUnix(ctx, "unix", nil, &net.UnixAddr{Net: "unix", Name: path})
}

// exchange writes a command and calls read, both under the deadline and the context.
func exchange(ctx context.Context, conn net.Conn, command string, read func() error) error {
	if err := conn.SetDeadline(time.Now().Add(timeout)); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	_, err := io.WriteString(conn, command+"\n")
	if err == nil {
		err = read()
	}
	if err != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}

// failure names a command by its first words only: the rest may hold a secret.
func failure(path, command string, err error) error {
	if err == nil {
		return nil
	}
	words := strings.Fields(command)
	return fmt.Errorf("send %q to %s: %w", strings.Join(words[:min(2, len(words))], " "), path, err)
}
