package runner

import (
	"slices"
	"sync"
)

// problems remembers what is wrong with which object, so that each is logged once.
type problems struct {
	mu      sync.Mutex
	byScope map[string][]string
}

// Report replaces the problems of one scope, and logs those that are new. Each
// should name its object. Retrying cannot mend a problem; a user has to.
func (e *Env) Report(scope string, found ...error) {
	p := &e.problems
	p.mu.Lock()
	defer p.mu.Unlock()
	var texts []string
	for _, err := range found {
		texts = append(texts, err.Error())
	}
	slices.Sort(texts)
	texts = slices.Compact(texts)
	for _, text := range texts {
		if _, known := slices.BinarySearch(p.byScope[scope], text); !known {
			e.Log.Warn(text)
		}
	}
	if p.byScope == nil {
		p.byScope = map[string][]string{}
	}
	p.byScope[scope] = texts
	if len(texts) == 0 {
		delete(p.byScope, scope)
	}
}

func (p *problems) count() (n int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, texts := range p.byScope {
		n += len(texts)
	}
	return n
}

func (p *problems) clear() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.byScope = nil
}
