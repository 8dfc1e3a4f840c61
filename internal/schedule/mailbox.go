package schedule

import "sync"

// A Mailbox passes news to one goroutine. Senders never wait: each merges its news
// into what has not been taken yet, so a burst is handled once.
type Mailbox[T any] struct {
	ready Signal
	mu    sync.Mutex
	news  T
}

// NewMailbox returns an empty mailbox.
func NewMailbox[T any]() *Mailbox[T] { return &Mailbox[T]{ready: NewSignal()} }

// Put merges news into the mailbox, and wakes its reader.
func (m *Mailbox[T]) Put(merge func(news *T)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	merge(&m.news)
	m.ready.Notify()
}

// Ready delivers a value when there is something to take.
func (m *Mailbox[T]) Ready() <-chan struct{} { return m.ready }

// Take empties the mailbox. It returns the zero value if nothing was put.
func (m *Mailbox[T]) Take() (news T) {
	m.mu.Lock()
	defer m.mu.Unlock()
	select {
	case <-m.ready:
	default:
	}
	news, m.news = m.news, news
	return news
}
