package jinja

import (
	"slices"
	"strings"

	"github.com/nikolalohinski/gonja/v2/config"
	"github.com/nikolalohinski/gonja/v2/tokens"
)

// Names that rewrite puts into templates.
const (
	printTag        = "print"
	percentFunction = "_percent"
)

// An edit replaces the text from start to end.
type edit struct {
	start, end int
	text       string
}

// rewrite spells the two things that gonja offers no hook for in terms of those
// that it does: {{ x }} becomes {% print x %}, and 'a' % b becomes a call. Line
// numbers stay as they are.
func rewrite(source string) string {
	source = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(source) // as the lexer will
	var all []*tokens.Token
	stream := tokens.LexAll(source, config.New())
	for !stream.End() {
		all = append(all, stream.Next())
	}

	var edits []edit
	for i, t := range all {
		switch {
		case t.Type == tokens.VariableBegin:
			edits = append(edits, edit{t.Pos, t.Pos + len(t.Val), "{%" + t.Val[2:] + " " + printTag + " "})
		case t.Type == tokens.VariableEnd:
			edits = append(edits, edit{t.Pos, t.Pos + len(t.Val), " " + strings.TrimSuffix(t.Val, "}}") + "%}"})
		case t.Type == tokens.Modulo && all[i-1].Type == tokens.String:
			if next := afterOperand(all, i+1); next < len(all) {
				start, end := all[i-1].Pos, all[next].Pos
				edits = append(edits, edit{start, start, percentFunction + "("}, edit{t.Pos, t.Pos + 1, ","}, edit{end, end, ") "})
			}
		}
	}
	slices.SortStableFunc(edits, func(a, b edit) int { return a.start - b.start })

	var out strings.Builder
	done := 0
	for _, e := range edits {
		out.WriteString(source[done:e.start] + e.text)
		done = e.end
	}
	return out.String() + source[done:]
}

// afterOperand returns the index of the first token after the operand that
// starts at i, with its attributes, subscripts, calls and filters.
func afterOperand(all []*tokens.Token, i int) int {
	depth, wanted := 0, true
	for ; i < len(all); i++ {
		switch t := all[i].Type; {
		case t == tokens.LeftParenthesis, t == tokens.LeftBracket, t == tokens.LeftBrace:
			depth++
		case depth > 0:
			if t == tokens.RightParenthesis || t == tokens.RightBracket || t == tokens.RightBrace {
				depth--
			}
			wanted = false
		case t == tokens.Dot, t == tokens.Pipe:
			wanted = true
		case !wanted, t == tokens.VariableEnd, t == tokens.BlockEnd:
			return i
		default:
			wanted = t == tokens.Subtraction
		}
	}
	return i
}
