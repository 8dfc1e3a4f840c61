package vulcand

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"github.com/marathonlb/marathon-lb/internal/schedule"
)

// etcd's default limits are 128 operations and 1.5 MiB a transaction.
const (
	batchChanges = 32
	batchBytes   = 1 << 20
)

// batches splits changes into transactions, in their order.
func batches(changes []change) (all [][]change) {
	size := 0
	for _, c := range changes {
		size += len(c.value)
		if len(all) == 0 || len(all[len(all)-1]) == batchChanges || size > batchBytes {
			all, size = append(all, nil), len(c.value)
		}
		all[len(all)-1] = append(all[len(all)-1], c)
	}
	return all
}

// A store is vulcand's part of etcd.
type store struct {
	client  *clientv3.Client
	timeout time.Duration
}

// A snapshot is what etcd held at one moment.
type snapshot struct {
	keys      keys
	revisions map[string]int64
}

func parseEndpoints(servers string) ([]string, error) {
	endpoints := strings.Split(servers, ",")
	for _, endpoint := range endpoints {
		if u, err := url.Parse(endpoint); err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil {
			return nil, errors.New("--etcd-server: want URLs such as http://etcd:2379, with commas between them and no password")
		}
	}
	return endpoints, nil
}

// openStore does not wait for etcd to answer.
func openStore(endpoints []string, timeout time.Duration) (*store, error) {
	reconnect := backoff.DefaultConfig
	reconnect.MaxDelay = 5 * time.Second // the default is two minutes
	client, err := clientv3.New(clientv3.Config{
		Endpoints:            endpoints,
		DialKeepAliveTime:    30 * time.Second,
		DialKeepAliveTimeout: timeout,
		DialOptions:          []grpc.DialOption{grpc.WithConnectParams(grpc.ConnectParams{Backoff: reconnect, MinConnectTimeout: timeout})},
		Logger:               zap.NewNop(), // its errors are returned too
	})
	if err != nil {
		return nil, fmt.Errorf("set up the etcd client: %w", err)
	}
	return &store{client, timeout}, nil
}

func (s *store) read(ctx context.Context) (snapshot, error) {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	answer, err := s.client.Get(ctx, root, clientv3.WithPrefix())
	if err != nil {
		return snapshot{}, fmt.Errorf("read %s from etcd at %s: %w", root, s, err)
	}
	found := snapshot{keys{}, map[string]int64{}}
	for _, kv := range answer.Kvs {
		found.keys[string(kv.Key)], found.revisions[string(kv.Key)] = string(kv.Value), kv.ModRevision
	}
	return found, nil
}

// write makes all the changes or none. It makes none if one of their keys has
// changed since the snapshot: it may be someone else's now.
func (s *store) write(ctx context.Context, since snapshot, changes []change) error {
	var unchanged []clientv3.Cmp
	var operations []clientv3.Op
	for _, c := range changes {
		unchanged = append(unchanged, clientv3.Compare(clientv3.ModRevision(c.key), "=", since.revisions[c.key]))
		if c.value == "" {
			operations = append(operations, clientv3.OpDelete(c.key))
		} else {
			operations = append(operations, clientv3.OpPut(c.key, c.value))
		}
	}
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	answer, err := s.client.Txn(ctx).If(unchanged...).Then(operations...).Commit()
	if err == nil && !answer.Succeeded {
		err = errors.New("someone else changed the same keys")
	}
	if err != nil {
		return fmt.Errorf("write to etcd at %s: %w", s, err)
	}
	return nil
}

// watch calls changed whenever etcd may have changed, until the context ends.
func (s *store) watch(ctx context.Context, changed func()) {
	for ctx.Err() == nil {
		for range s.client.Watch(clientv3.WithRequireLeader(ctx), root, clientv3.WithPrefix(), clientv3.WithCreatedNotify()) {
			changed()
		}
		_ = schedule.Sleep(ctx, time.Second)
	}
}

func (s *store) String() string { return strings.Join(s.client.Endpoints(), ",") }
