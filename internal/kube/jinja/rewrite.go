package jinja

import (
	"regexp"
	"slices"
	"strconv"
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

// rewrite replaces syntax that gonja gets wrong, or has no hook for, with
// equivalent syntax that it handles. Line numbers do not change.
func rewrite(source string) string {
	source = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(source) // as the lexer will
	var all []*tokens.Token
	stream := tokens.LexAll(source, config.New())
	for !stream.End() {
		all = append(all, stream.Next())
	}
	var edits []edit
	for i := range all {
		edits = append(edits, editsAt(source, all, i)...)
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

// editsAt returns the edits that the i-th token calls for.
func editsAt(source string, all []*tokens.Token, i int) []edit {
	t := all[i]
	at := func(types ...tokens.Type) bool {
		return slices.EqualFunc(all[i:min(i+len(types), len(all))], types, func(t *tokens.Token, want tokens.Type) bool { return t.Type == want })
	}
	switch {
	case at(tokens.VariableBegin): // {{ x }} becomes {% print x %}
		return []edit{replaced(t, "{%"+t.Val[2:]+" "+printTag+" ")}
	case at(tokens.VariableEnd):
		return []edit{replaced(t, " "+strings.TrimSuffix(t.Val, "}}")+"%}")}
	case at(tokens.Colon, tokens.BlockEnd), at(tokens.Comma, tokens.RightBrace): // Jinja2 allows these
		return []edit{replaced(t, " ")}
	case at(tokens.String, tokens.Modulo): // 'a' % b becomes a call
		if next := afterOperand(all, i+2); next < len(all) {
			return []edit{inserted(t, percentFunction+"("), replaced(all[i+1], ","), inserted(all[next], ") ")}
		}
	case at(tokens.LeftBracket, tokens.Subtraction, tokens.Integer, tokens.RightBracket) && endsOperand.MatchString(source[t.Pos-1:t.Pos]):
		// gonja's x[-1] is undefined if that is the first item.
		if n, err := strconv.Atoi(all[i+2].Val); err == nil && n > 0 {
			return []edit{inserted(t, "[::-1]"), replaced(all[i+1], ""), replaced(all[i+2], strconv.Itoa(n-1))}
		}
	}
	return nil
}

// endsOperand matches the character before a bracket that opens a subscript, not a list.
var endsOperand = regexp.MustCompile(`[\w)\]'"]`)

func replaced(t *tokens.Token, text string) edit      { return edit{t.Pos, t.Pos + len(t.Val), text} }
func inserted(before *tokens.Token, text string) edit { return edit{before.Pos, before.Pos, text} }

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
