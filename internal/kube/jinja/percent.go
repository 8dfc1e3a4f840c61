package jinja

import (
	"fmt"
	"strings"

	"github.com/nikolalohinski/gonja/v2/exec"
)

func percent(format, operand *exec.Value) (string, error) {
	args, tuple := operand.Interface().(exec.ValuesList)
	if !tuple {
		args = exec.ValuesList{operand}
	}
	return sprintf(format.String(), args)
}

// sprintf formats as Python does: %s takes anything, and a mismatch is an error.
func sprintf(format string, values []*exec.Value) (string, error) {
	args := make([]any, len(values))
	var mismatch error
	used := 0
	for i, value := range values {
		args[i] = formatter(func(state fmt.State, verb rune) {
			used++
			spec := fmt.FormatString(state, verb)
			switch {
			case verb == 's':
				fmt.Fprintf(state, spec, value.String())
			case strings.ContainsRune("doxX", verb) && value.IsNumber():
				fmt.Fprintf(state, spec, value.Integer())
			case strings.ContainsRune("eEfg", verb) && value.IsNumber():
				fmt.Fprintf(state, spec, value.Float())
			default:
				mismatch = fmt.Errorf("value %d does not suit %s", i+1, spec)
			}
		})
	}
	text := fmt.Sprintf(format, args...)
	if wanted := strings.Count(strings.ReplaceAll(format, "%%", ""), "%"); wanted != len(values) || used != wanted {
		return "", fmt.Errorf("the format takes %d values, not %d", wanted, len(values))
	}
	return text, mismatch
}

type formatter func(fmt.State, rune)

func (f formatter) Format(state fmt.State, verb rune) { f(state, verb) }
