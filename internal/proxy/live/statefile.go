package live

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/marathonlb/marathon-lb/internal/conf"
)

// stateToKeep returns the lines of the state file for a reload to next, and the
// streaks that the file cannot carry.
func (s *Servers) stateToKeep(ctx context.Context, next *conf.Document) (string, map[key]streak) {
	rows := s.rowsWithState(ctx)
	stayers := s.stayers(rows, next)

	s.mu.Lock()
	defer s.mu.Unlock()
	for k, n := range s.notes {
		if rows != nil && !n.ours && !s.unsure[k] {
			n.operator = ready // unless a row says otherwise
			s.notes[k] = n
		}
	}
	var lines strings.Builder
	streaks := map[key]streak{}
	for _, stayer := range stayers {
		r, server, keepsHealth := *stayer.row, stayer.server, stayer.keepsHealth
		m, h := ready, health{up: true}
		if r.mode() != ready {
			m = s.noteOperator(r)
		}
		if keepsHealth {
			h = r.health(server, s.streaks[r.key])
		}
		if server.Drained || m == ready && !keepsHealth {
			continue
		}
		lines.WriteString(r.saved(m, h))
		if h.streak > 0 {
			streaks[r.key] = streak{h.up, h.streak}
		}
	}
	return lines.String(), streaks
}

// A stayer is a server that the next config has too.
type stayer struct {
	row         *row
	server      conf.Server
	keepsHealth bool
}

func (s *Servers) stayers(rows []row, next *conf.Document) []stayer {
	inRunning, inNext := cmp.Or(s.running.Load(), next).BackendFinder(s.version), next.BackendFinder(s.version)
	stayers := make([]stayer, 0, len(rows))
	for i, r := range rows {
		before, after := inRunning(r.backend), inNext(r.backend)
		if server, stays := after.Server(r.server); stays && r.isAt(server) {
			// A changed check starts afresh. Without any, nothing would bring a server up again.
			old, _ := before.Server(r.server)
			stayers = append(stayers, stayer{&rows[i], server, r.isChecked() && server.Checked && old.Same(server) && conf.SameCheck(before, after)})
		}
	}
	return stayers
}

// rowsWithState returns the servers that a new worker would not start with as they
// are. It returns nil only if it could not read them.
func (s *Servers) rowsWithState(ctx context.Context) []row {
	rows := []row{}
	err := s.readAll(ctx, func(r row) {
		if r.mode() != ready || r.isChecked() {
			rows = append(rows, r)
		}
	})
	const forgotten = "reloading without the servers' state: failed checks and maintenance are forgotten"
	switch {
	case err == nil:
		if s.unread.Clear() {
			s.log.Info("reloads keep the servers' state again")
		}
		return rows
	case isDialError(err) || ctx.Err() != nil: // neither is news
		s.log.WithError(err).Debug("reloading without the servers' state")
	case s.unread.IsNew(forgotten):
		s.log.WithError(err).Warn(forgotten)
	}
	return nil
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
