package bell

import "testing"

func TestRingsMergeUntilTheyAreHeard(t *testing.T) {
	b := New()
	b.Ring()
	b.Ring()
	<-b
	select {
	case <-b:
		t.Error("two rings were heard apart")
	default:
	}
}
