package runner

import (
	"slices"
	"sync"

	"github.com/marathonlb/marathon-lb/internal/logging"
)

// problems remembers what is wrong with which object, so that each is logged once.
type problems struct {
	mu      sync.Mutex
	byScope map[string]*logging.Once[string]
}

// Report replaces the problems of one scope, and logs those that are new. Each
// should name its object. Retrying cannot fix a problem; a user has to.
func (e *Env) Report(scope string, found ...error) {
	p := &e.problems
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(found) == 0 {
		delete(p.byScope, scope)
		return
	}
	if p.byScope == nil {
		p.byScope = map[string]*logging.Once[string]{}
	}
	if p.byScope[scope] == nil {
		p.byScope[scope] = new(logging.Once[string])
	}
	texts := make([]string, len(found))
	for i, err := range found {
		texts[i] = err.Error()
	}
	slices.Sort(texts)
	for _, text := range p.byScope[scope].Replace(texts) {
		e.Log.Warn(text)
	}
}

func (p *problems) count() (n int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, texts := range p.byScope {
		n += texts.Len()
	}
	return n
}

func (p *problems) clear() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.byScope = nil
}
