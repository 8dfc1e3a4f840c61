package services

import (
	"maps"
	"time"
)

// renameWait is how long an app stays as it was while its slices catch up with a renamed port.
const renameWait = 3 * time.Second

// renames says, by key, since when a Service and its slices have disagreed on the name of a port.
// That is so for a moment after a rename, which the only port needs when a second is added.
// Joined by name, the two would give an app with no server.
type renames map[string]time.Time

// wait returns how much longer a Service, which may be nil, should not be read.
func (r renames) wait(key string, s *service, all []*slice, now time.Time) time.Duration {
	listed := map[string]int32{}
	for _, sl := range all {
		maps.Copy(listed, sl.ports)
	}
	if s == nil || !hasOtherKey(listed, s.nodePorts) || !hasOtherKey(s.nodePorts, listed) {
		delete(r, key)
		return 0
	}
	if r[key].IsZero() {
		r[key] = now
	}
	return max(renameWait-now.Sub(r[key]), 0)
}

func hasOtherKey(a, b map[string]int32) bool {
	for key := range a {
		if _, ok := b[key]; !ok {
			return true
		}
	}
	return false
}
