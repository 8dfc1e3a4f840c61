package operator

import "sync"

// A syncMap is a typed sync.Map.
type syncMap[K comparable, V any] struct{ m sync.Map }

func (s *syncMap[K, V]) get(key K) (V, bool) {
	stored, _ := s.m.Load(key)
	value, ok := stored.(V)
	return value, ok
}

// set reports whether the key is new.
func (s *syncMap[K, V]) set(key K, value V) bool {
	_, known := s.m.Swap(key, value)
	return !known
}

func (s *syncMap[K, V]) delete(key K) { s.m.Delete(key) }
