package e2e

import (
	"strings"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// passwordHash is the crypt hash of "sesame".
const passwordHash = "$5$salt$OxrE/YB.T.kfQ1.N18zgYj6WnkiUTfkNCacavC5DfVC"

// asNotepadSaves gives text a BOM and CRLF, and no final newline.
func asNotepadSaves(text string) string {
	return "\ufeff" + strings.ReplaceAll(strings.TrimRight(text, "\n"), "\n", "\r\n")
}
