package marathon

import (
	"bytes"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Bytes alone do not bound memory: "{}," decodes to a task a hundred times its size.
const (
	// maxEntry bounds what is buffered at once. An app takes under 1 KiB a task.
	maxEntry   = 16 << 20
	maxEntries = 100_000
	// maxEntryItems bounds the items in an entry's lists, and its tasks times its ports.
	maxEntryItems = 250_000
	// maxReplyItems bounds what is kept of a reply, as itemsOf counts it.
	maxReplyItems = 2_000_000
)

var errTooManyItems = fmt.Errorf("more than the limit of %d tasks, ports and other list items", maxEntryItems)

// unmarshalEntry decodes an app or pod, unless its lists are too long.
func unmarshalEntry[T wireApp | podSpec | podStatus](raw jsontext.Value, entry *T) error {
	const leastItemBytes = 2
	if len(raw) > leastItemBytes*maxEntryItems && countListItems(raw) > maxEntryItems {
		return errTooManyItems
	}
	return json.Unmarshal(raw, entry, lenient)
}

func countListItems(raw jsontext.Value) (items int) {
	dec := jsontext.NewDecoder(bytes.NewBuffer(raw), lenient)
	for {
		inside, _ := dec.StackIndex(dec.StackDepth())
		token, err := dec.ReadToken()
		if err != nil {
			return items
		}
		if inside == '[' && token.Kind() != ']' {
			items++
		}
	}
}

func itemsOf(app App) int {
	return len(app.Tasks)*(1+len(app.Ports)) + len(app.Ports) + len(app.HealthChecks) + len(app.Labels)
}
