package balancer

import (
	"context"
	"errors"
	"io/fs"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/sirupsen/logrus"

	"github.com/marathonlb/marathon-lb/internal/balancer/pipeline"
	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/logging"
	"github.com/marathonlb/marathon-lb/internal/proxy/files"
	"github.com/marathonlb/marathon-lb/internal/schedule"
)

const memoryRetry = 2 * time.Second

// A memoryFile keeps the loop's memory in the state folder, without making the loop wait
// for the disk. Only remember and writeAgain are safe for concurrent use.
type memoryFile struct {
	store *files.Store
	log   logrus.FieldLogger
	news  *schedule.Mailbox[memoryNews]

	latest  pipeline.Memory
	unsaved bool
	failure logging.Once[string]
}

type memoryNews struct {
	memory  *pipeline.Memory
	deleted bool
}

// openMemory falls back on the config of an earlier run, which may be nil.
func openMemory(store *files.Store, inherited *conf.Document, log logrus.FieldLogger) *memoryFile {
	m := &memoryFile{store: store, log: log, news: schedule.NewMailbox[memoryNews]()}
	text, err := store.Memory()
	if err == nil {
		err = json.Unmarshal(text, &m.latest)
	}
	if err != nil {
		m.latest = pipeline.MemoryIn(inherited)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		log.Warnf("memory.json in the state folder cannot be read, so a route that two apps ask for goes to the first by id: %v", err)
	}
	return m
}

func (m *memoryFile) remember(memory pipeline.Memory) {
	m.news.Put(func(n *memoryNews) { n.memory = &memory })
}

func (m *memoryFile) writeAgain() { m.news.Put(func(n *memoryNews) { n.deleted = true }) }

// run saves each change until ctx ends. Call save once the loop has ended too.
func (m *memoryFile) run(ctx context.Context) {
	for retryAt := (time.Time{}); ; {
		select {
		case <-ctx.Done():
			return
		case <-m.news.Ready():
		case <-schedule.At(retryAt):
		}
		retryAt = time.Time{}
		if m.save(); m.unsaved {
			retryAt = time.Now().Add(memoryRetry)
		}
	}
}

func (m *memoryFile) save() {
	news := m.news.Take()
	if news.memory != nil {
		m.latest = *news.memory
	}
	if !m.unsaved && news == (memoryNews{}) {
		return
	}
	text, err := json.Marshal(m.latest, json.Deterministic(true), jsontext.Multiline(true))
	if err == nil {
		err = m.store.SetMemory(text)
	}
	m.unsaved = err != nil
	if err == nil {
		m.failure.Clear()
	} else if m.failure.IsNew(err.Error()) {
		m.log.Warnf("memory.json in the state folder cannot be written, so a restart may forget which app holds a route: %v", err)
	}
}
