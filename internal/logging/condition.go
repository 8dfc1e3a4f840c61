package logging

import (
	"sync"

	"github.com/sirupsen/logrus"
)

// A Condition is trouble that lasts, such as an unreachable Marathon. It is
// logged when it starts, changes and ends, however often it is observed. The
// zero value is ready, and safe for concurrent use.
type Condition struct {
	mu     sync.Mutex
	active bool
	text   string
}

// Warn logs the text as a warning, unless the condition already holds with it.
func (c *Condition) Warn(log logrus.FieldLogger, text string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.active || c.text != text {
		log.Warn(text)
	}
	c.active, c.text = true, text
}

// End logs the text as information if the condition held until now.
func (c *Condition) End(log logrus.FieldLogger, text string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.active {
		log.Info(text)
	}
	c.active = false
}
