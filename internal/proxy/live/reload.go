package live

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/renameio/v2"

	"github.com/marathonlb/marathon-lb/internal/conf"
)

const (
	handOverTimeout = 5 * time.Second
	handOverPoll    = 5 * time.Millisecond
)

// Reload calls reload, which makes HAProxy run next or says why not.
// Failed checks and an operator's maintenance carry over through the server
// state file, which is empty at all other times so that it is never loaded
// stale. Call Update next, whatever the result.
func (s *Servers) Reload(ctx context.Context, next *conf.Document, reload func(context.Context) error) error {
	s.mu.Lock()
	s.reloading = true
	s.mu.Unlock()

	if path := stateFile(next); path != "" {
		s.writeState(path, s.stateToKeep(ctx, next))
		defer s.writeState(path, "")
	}
	drained := s.drainedIn(next)
	err := s.handOver(ctx, reload)

	s.mu.Lock()
	defer s.mu.Unlock()
	s.reloading = false
	if err == nil {
		s.useNewWorker(next, drained)
	}
	return err
}

// handOver reloads, and waits for the old worker to stop listening. Until then
// it shares the admin socket with the new one, and could get its commands.
func (s *Servers) handOver(ctx context.Context, reload func(context.Context) error) error {
	old := &client{path: s.socket}
	defer old.close()
	listening := old.isListening(ctx)
	if err := reload(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, handOverTimeout)
	defer cancel()
	for listening && old.isListening(ctx) {
		select {
		case <-ctx.Done():
		case <-time.After(handOverPoll):
		}
	}
	return nil
}

// useNewWorker starts afresh with a new worker. It keeps the notes on servers whose
// changes may have reached that worker. For a server that we drain, it keeps the
// operator's mode, which HAProxy cannot show while the drain lasts.
func (s *Servers) useNewWorker(doc *conf.Document, drained []key) {
	notes := map[key]note{}
	for k := range s.unsure {
		if n, ok := s.notes[k]; ok {
			notes[k] = n
		}
	}
	for _, k := range drained {
		notes[k] = note{ours: true, operator: s.notes[k].operator, server: notes[k].server}
	}
	s.notes, s.leaving, s.reloadReason, s.refused = notes, map[key]bool{}, "", nil
	s.worker++
	s.running.Store(doc)
}

func (s *Servers) drainedIn(doc *conf.Document) (drained []key) {
	if doc == nil {
		return nil
	}
	for b := range doc.Backends(s.version, func(section *conf.Section) bool { return section.Contains("disabled") }) {
		for _, server := range b.Servers {
			if server.Drained {
				drained = append(drained, key{b.Name, server.Name})
			}
		}
	}
	return drained
}

// stateToKeep returns the lines of the state file for a reload to next.
func (s *Servers) stateToKeep(ctx context.Context, next *conf.Document) string {
	var rows []row
	var keys []key
	err := s.readAll(ctx, func(r row) {
		if r.mode() != ready || r.failed() {
			rows, keys = append(rows, r), append(keys, r.key)
		}
	})
	if err != nil {
		// If the socket takes no connection, HAProxy is down or we have no access to it. Neither is news.
		if failure, ok := errors.AsType[*net.OpError](err); ok && failure.Op == "dial" || ctx.Err() != nil {
			s.log.WithError(err).Debug("reloading without the servers' state")
		} else if text := "reloading without the servers' state: failed checks and maintenance are forgotten"; s.unread.IsNew(text) {
			s.log.WithError(err).Warn(text)
		}
		return ""
	}
	if s.unread.Clear() {
		s.log.Info("reloads keep the servers' state again")
	}
	backends := s.backendsOf(next, keys)

	s.mu.Lock()
	defer s.mu.Unlock()
	for k, n := range s.notes {
		if !n.ours && !s.unsure[k] {
			n.operator = ready // unless a row says otherwise
			s.notes[k] = n
		}
	}
	var lines strings.Builder
	for _, r := range rows {
		server, stays := backends[r.backend].Server(r.server)
		if !stays || !r.isAt(server) {
			continue
		}
		// Without a check in the new config, nothing would bring a server up again.
		m, failed := s.noteOperator(r), r.failed() && server.Checked
		if !server.Drained && (m != ready || failed) {
			lines.WriteString(r.saved(m, failed))
		}
	}
	return lines.String()
}

// noteOperator returns and remembers the operator's mode for a server.
func (s *Servers) noteOperator(r row) mode {
	n, noted := s.notes[r.key]
	if noted && s.unsure[r.key] {
		return n.operator // Update may have changed the server since the row was read
	}
	n.operator = n.operatorMode(r)
	s.notes[r.key] = n
	return n.operator
}

// writeState replaces the state file. A failure is only logged, since the
// reload matters more than the state.
func (s *Servers) writeState(path, lines string) {
	text := stateHeader + lines
	old, _ := os.ReadFile(path)
	if string(old) == text {
		return
	}
	switch err := renameio.WriteFile(path, []byte(text), 0o644); {
	case err == nil:
		if s.unsaved.Clear() {
			s.log.Info("the server state file is written again")
		}
	case lines == "" && len(old) == 0: // nothing is lost, and nothing stale is left
		s.log.WithError(err).Debug("going on without a server state file")
	case s.unsaved.IsNew(path):
		s.log.WithError(err).Warn("cannot write the server state file " + path + ": make its folder writable, or reloads forget failed checks and maintenance")
	}
}

// stateFile returns the path of the server state file, or "" if there is none.
func stateFile(doc *conf.Document) string {
	var base, file string
	for _, section := range doc.Sections {
		if section.Kind == "global" {
			base, file = lastArgument(section, "server-state-base", base), lastArgument(section, "server-state-file", file)
		}
	}
	if file == "" || filepath.IsAbs(file) {
		return file
	}
	return filepath.Join(base, file)
}

func lastArgument(section *conf.Section, keyword, otherwise string) string {
	for arguments := range section.Directives(keyword) {
		if len(arguments) > 0 {
			otherwise = arguments[0]
		}
	}
	return otherwise
}
