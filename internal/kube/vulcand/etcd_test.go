package vulcand

import (
	"maps"
	"testing"
	"time"

	"github.com/marathonlb/marathon-lb/internal/dev/kubetest"
)

func TestWriteMakesNoChangeIfSomeoneElseTookAKeyMeanwhile(t *testing.T) {
	s, err := openStore([]string{"http://" + kubetest.Etcd(t)}, time.Minute)
	if err != nil {
		t.Fatal(err)
	}
	defer s.client.Close()
	const host = root + "hosts/a.test/host"
	before, err := s.read(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	if _, err := s.client.Put(t.Context(), host, "theirs"); err != nil {
		t.Fatal(err)
	}
	if s.write(t.Context(), before, []change{{root + "free", "ours"}, {host, "ours"}}) == nil {
		t.Error("the write succeeded")
	}
	if after, err := s.read(t.Context()); err != nil || !maps.Equal(after.keys, keys{host: "theirs"}) {
		t.Errorf("got %v, %v", after.keys, err)
	}
}
