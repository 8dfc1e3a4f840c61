package cluster

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/sirupsen/logrus"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

// A Query selects objects of one resource.
type Query struct {
	Namespace string // empty: all
	Fields    string
	Labels    string
}

func (q Query) narrow(o *metav1.ListOptions) { o.FieldSelector, o.LabelSelector = q.Fields, q.Labels }

// Selector returns the query's fields and labels as one text.
func (q Query) Selector() string { return strings.Trim(q.Fields+","+q.Labels, ",") }

// A Subject is what an informer watches.
type Subject struct {
	Resource string // with its group, unless that is one of the Client's
	Query
}

func (s Subject) String() string {
	text := s.Resource
	if s.Namespace != "" {
		text += " in " + s.Namespace
	}
	if s.Selector() != "" {
		text += " with " + s.Selector()
	}
	return text
}

// A Source lists and watches objects of type O.
type Source[O runtime.Object] struct {
	subject Subject
	example O
	lister  *cache.ListWatch
}

// Typed is the source for a resource of one of the Client's groups.
func Typed[O runtime.Object](group rest.Interface, resource string, example O, q Query) Source[O] {
	return Source[O]{Subject{resource, q}, example, cache.NewFilteredListWatchFromClient(group, resource, q.Namespace, q.narrow)}
}

// Untyped is the source for any resource.
func (c *Client) Untyped(resource schema.GroupVersionResource, q Query) Source[*unstructured.Unstructured] {
	objects := c.Dynamic.Resource(resource).Namespace(q.Namespace)
	return Source[*unstructured.Unstructured]{Subject{resource.GroupResource().String(), q}, &unstructured.Unstructured{}, &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) {
			q.narrow(&o)
			return objects.List(ctx, o)
		},
		WatchFuncWithContext: func(ctx context.Context, o metav1.ListOptions) (watch.Interface, error) {
			q.narrow(&o)
			return objects.Watch(ctx, o)
		},
	}}
}

// ErrNoAnswer means that a cache's first list request has not returned yet.
var ErrNoAnswer = errors.New("no answer from the API server yet")

// An Informer is a Cache of any type.
type Informer interface {
	// Run keeps the cache current until the context ends. It reopens a watch
	// that ends, and lists again if it has missed changes.
	Run(ctx context.Context, log logrus.FieldLogger)
	// Synced returns nil once the first list is in the cache and its handler has
	// seen every object. Until then it returns the reason for the wait.
	Synced() error
	State() State
	Subject() Subject
}

// A Cache holds what a controller needs to know of each object of a source.
type Cache[T any] struct {
	health   health
	informer cache.SharedIndexInformer
	handler  cache.ResourceEventHandlerRegistration
	failure  atomic.Pointer[error]
}

// entry gives a value the identity that an informer needs.
type entry[T any] struct {
	metav1.PartialObjectMetadata
	value T
}

// NewCache stores the result of keep for each object. It calls changed when an
// object is added, updated or deleted, with its key and its values before and
// after. before is zero for an addition, and after for a deletion.
func NewCache[O runtime.Object, T any](source Source[O], keep func(O) T, changed func(key string, before, after T)) *Cache[T] {
	informer := cache.NewSharedIndexInformerWithOptions(source.lister, source.example, cache.SharedIndexInformerOptions{
		ObjectDescription: source.subject.Resource,
		Indexers:          cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc},
	})
	announce := func(object, before, after any) {
		key, _ := cache.DeletionHandlingMetaNamespaceKeyFunc(object)
		changed(key, valueOf[T](before), valueOf[T](after))
	}
	c := &Cache[T]{informer: informer}
	c.health.subject, c.health.synced = source.subject, informer.HasSynced
	// These calls fail only on an informer that has been started.
	_ = informer.SetWatchErrorHandlerWithContext(func(ctx context.Context, r *cache.Reflector, err error) {
		if ctx.Err() != nil || apierrors.IsResourceExpired(err) { // a new list follows, as a matter of course
			return
		}
		c.failure.Store(&err)
		if errors.As(err, new(*url.Error)) {
			c.health.fail(errUnreachable)
		} else {
			c.health.fail(err)
		}
		if !informer.HasSynced() {
			cache.DefaultWatchErrorHandler(ctx, r, err)
		}
	})
	_ = informer.SetTransform(func(object any) (any, error) { return reduce(object, keep), nil })
	c.handler, _ = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { announce(object, nil, object) },
		UpdateFunc: func(before, after any) { announce(after, before, after) },
		DeleteFunc: func(object any) { announce(object, object, nil) },
	})
	return c
}

func reduce[O runtime.Object, T any](object any, keep func(O) T) any {
	whole, isWhole := object.(O)
	meta, hasMeta := object.(metav1.Object)
	if !isWhole || !hasMeta {
		return object // an informer may pass an entry through again
	}
	meta.SetManagedFields(nil)
	e := &entry[T]{value: keep(whole)}
	e.Namespace, e.Name, e.ResourceVersion = meta.GetNamespace(), meta.GetName(), meta.GetResourceVersion()
	return e
}

func valueOf[T any](object any) (value T) {
	if missed, ok := object.(cache.DeletedFinalStateUnknown); ok {
		object = missed.Obj
	}
	if e, ok := object.(*entry[T]); ok {
		value = e.value
	}
	return value
}

// Whole is a keep function that keeps everything.
func Whole[O any](object O) O { return object }

// Run implements Informer.
func (c *Cache[T]) Run(ctx context.Context, log logrus.FieldLogger) {
	c.informer.RunWithContext(c.health.attach(ctx, log))
}

// State implements Informer.
func (c *Cache[T]) State() State { return c.health.state() }

// Subject implements Informer.
func (c *Cache[T]) Subject() Subject { return c.health.subject }

// Synced implements Informer.
func (c *Cache[T]) Synced() error {
	if c.handler.HasSynced() {
		return nil
	}
	if failure := c.failure.Load(); failure != nil {
		return *failure
	}
	return fmt.Errorf("list %s: %w", c.Subject().Resource, ErrNoAnswer)
}

// Get finds an object by its key: namespace/name, or just the name of one
// that has no namespace.
func (c *Cache[T]) Get(key string) (T, bool) {
	object, ok, _ := c.informer.GetStore().GetByKey(key) // a store in memory cannot fail
	return valueOf[T](object), ok
}

// Keys lists the keys of all objects, in no order.
func (c *Cache[T]) Keys() []string { return c.informer.GetStore().ListKeys() }

// List returns the objects of one namespace, or of all, in no order.
func (c *Cache[T]) List(namespace string) []T {
	var objects []any
	if namespace == metav1.NamespaceAll {
		objects = c.informer.GetStore().List()
	} else {
		objects, _ = c.informer.GetIndexer().ByIndex(cache.NamespaceIndex, namespace) // the index exists
	}
	values := make([]T, len(objects))
	for i, object := range objects {
		values[i] = valueOf[T](object)
	}
	return values
}
