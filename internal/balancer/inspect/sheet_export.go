package inspect

import (
	"io"

	"github.com/marathonlb/marathon-lb/internal/problem"
)

// A Sheet lets other commands print as those of this package do.
type Sheet struct{ sheet }

// Heading starts a part.
func (s *Sheet) Heading(text string) { s.heading(text) }

// Row adds a line of a kind, such as "route" or "task".
func (s *Sheet) Row(kind string, cells ...string) { s.row(kind, cells...) }

// Problems adds a line for each, without its app.
func (s *Sheet) Problems(problems []problem.Problem) { s.problems(problems) }

// Route adds a line for a route.
func (s *Sheet) Route(r Route) { s.route(r) }

// Print writes the sheet.
func (s *Sheet) Print(w io.Writer) error { return s.writeTo(w) }
