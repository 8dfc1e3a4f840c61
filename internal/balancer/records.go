package balancer

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/sirupsen/logrus"

	"github.com/marathonlb/marathon-lb/internal/balancer/orders"
	"github.com/marathonlb/marathon-lb/internal/balancer/pipeline"
	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/logging"
	"github.com/marathonlb/marathon-lb/internal/proxy/files"
	"github.com/marathonlb/marathon-lb/internal/schedule"
)

const recordRetry = 2 * time.Second

// openMemory falls back on the config of an earlier run, which may be nil.
func openMemory(store *files.Store, inherited *conf.Document, log logrus.FieldLogger) *record[pipeline.Memory] {
	return openRecord(store.Record("memory.json"), "the last good labels, and which app holds a route",
		func() pipeline.Memory { return pipeline.MemoryIn(inherited) }, log)
}

func openOrders(store *files.Store, log logrus.FieldLogger) *record[*orders.Orders] {
	return openRecord(store.Record("orders.json"), "the freeze, the drains and the shifts", func() *orders.Orders { return nil }, log)
}

// A record keeps a value as JSON in the state folder, without making the loop wait for
// the disk. It is safe for concurrent use.
type record[T any] struct {
	// first is the value at the start.
	first T

	file  files.Record
	holds string // what is lost with the file
	log   logrus.FieldLogger
	news  *schedule.Mailbox[recordNews[T]]

	mu      sync.Mutex
	latest  T
	unsaved bool
	failure logging.Once[string]
}

type recordNews[T any] struct {
	value   *T
	deleted bool
}

// A label or a path can be any bytes.
var recordJSON = json.JoinOptions(json.Deterministic(true), jsontext.Multiline(true), jsontext.AllowInvalidUTF8(true))

func openRecord[T any](file files.Record, holds string, fallback func() T, log logrus.FieldLogger) *record[T] {
	r := &record[T]{file: file, holds: holds, log: log, news: schedule.NewMailbox[recordNews[T]]()}
	text, err := file.Read()
	if err == nil {
		err = json.Unmarshal(text, &r.first, recordJSON)
	}
	if err != nil {
		r.first = fallback()
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		log.Warnf("%s in the state folder cannot be read, so we start without %s: %v", file.Name, holds, err)
	}
	r.latest = r.first
	return r
}

func (r *record[T]) set(value T) { r.news.Put(func(n *recordNews[T]) { n.value = &value }) }

func (r *record[T]) writeAgain() { r.news.Put(func(n *recordNews[T]) { n.deleted = true }) }

// run saves each change until ctx ends. Call save once the loop has ended too.
func (r *record[T]) run(ctx context.Context) {
	for retryAt := (time.Time{}); ; {
		select {
		case <-ctx.Done():
			return
		case <-r.news.Ready():
		case <-schedule.At(retryAt):
		}
		retryAt = time.Time{}
		if r.trySave() != nil {
			retryAt = time.Now().Add(recordRetry)
		}
	}
}

// save writes the value that was last set. It has logged a failure.
func (r *record[T]) save() { _ = r.trySave() }

func (r *record[T]) trySave() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	news := r.news.Take()
	if news.value != nil {
		r.latest = *news.value
	}
	if !r.unsaved && news.value == nil && !news.deleted {
		return nil
	}
	text, err := json.Marshal(r.latest, recordJSON)
	if err == nil {
		err = r.file.Write(text)
	}
	if r.unsaved = err != nil; err == nil {
		r.failure.Clear()
		return nil
	}
	err = fmt.Errorf("%s in the state folder cannot be written, so a restart may forget %s: %w", r.file.Name, r.holds, err)
	if r.failure.IsNew(err.Error()) {
		r.log.Warn(err.Error())
		r.writeAgain() // run tries again, even if another caller has taken the news
	}
	return err
}
