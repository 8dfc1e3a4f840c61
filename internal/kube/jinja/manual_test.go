package jinja_test

import (
	"regexp"
	"strings"
	"testing"
)

const manualVariables = `{"spec": {"b": 1, "a": null, "items": 2}, "ports": [80]}`

// A row of the manual has examples in its second column, and results after it.
type row struct{ examples, cells []string }

var code = regexp.MustCompile("`([^`]*)`")

func manualTable(t *testing.T, heading string) (rows []row) {
	t.Helper()
	_, section, _ := strings.Cut(readFile(t, "../../../docs/jinja2.md"), "\n## "+heading+"\n")
	_, table, _ := strings.Cut(section, "---|\n")
	table, _, _ = strings.Cut(table, "\n\n")
	for line := range strings.Lines(table) {
		var r row
		cells := strings.Split(strings.ReplaceAll(strings.Trim(line, "| \n"), `\|`, "|"), " | ")
		for _, example := range code.FindAllStringSubmatch(cells[1], -1) {
			r.examples = append(r.examples, example[1])
		}
		for _, cell := range cells[2:] {
			r.cells = append(r.cells, strings.Trim(cell, "`"))
		}
		rows = append(rows, r)
	}
	if len(rows) == 0 {
		t.Fatalf("the manual has no table under %s", heading)
	}
	return rows
}

// eachExample renders a table's examples with Jinja2 and with our code.
func eachExample(t *testing.T, heading string, agrees func(cells []string, jinja2, ours result) bool) {
	t.Helper()
	var examples []string
	var cells [][]string
	for _, r := range manualTable(t, heading) {
		for _, example := range r.examples {
			examples, cells = append(examples, example), append(cells, r.cells)
		}
	}
	for i, jinja2 := range askJinja2(t, examples, manualVariables, false).Results {
		if got := ours(t, examples[i], manualVariables); !agrees(cells[i], jinja2, got) {
			t.Errorf("%s: Jinja2 gives %q and we give %q, but the manual says %q", examples[i], jinja2, got, cells[i])
		}
	}
}

func TestManualListsRealAdditions(t *testing.T) {
	eachExample(t, "Additions", func(cells []string, jinja2, ours result) bool {
		return jinja2.Error != "" && ours == result{Text: cells[1]}
	})
}

func TestManualListsRealDifferences(t *testing.T) {
	eachExample(t, "Differences", func(cells []string, jinja2, ours result) bool {
		return jinja2 == result{Text: cells[0]} && ours == result{Text: cells[1]} && jinja2 != ours
	})
}

func TestManualListsRealRefusals(t *testing.T) {
	eachExample(t, "Refused", func(cells []string, jinja2, ours result) bool {
		return jinja2.Error == "" && strings.Contains(ours.Error, cells[0])
	})
}
