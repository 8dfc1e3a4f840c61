package live

import (
	"errors"
	"fmt"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

// HAProxy 2.6 lets such a server be deleted, and then uses the freed memory.
func TestServerIsNotDeletedWhileARequestWaitsToRetryIt(t *testing.T) {
	t.Parallel()
	for _, option := range []string{"option redispatch", "option redispatch 1"} {
		t.Run(option, func(t *testing.T) {
			t.Parallel()
			retrying := "backend x\n retries 2\n " + option
			successor := newTask(t, "successor")
			r := start(t, retrying, line("dead", fmt.Sprint("127.0.0.1:", testbed.Port(t)), ""))
			answered := make(chan string, 1)
			go func() {
				body, _, err := r.get("/x")
				answered <- fmt.Sprint(body, " ", err)
			}()
			testbed.Eventually(t, func() error {
				if dead := r.stats()["x/dead"]; dead["stot"] == "0" || dead["scur"] != "0" {
					return errors.New("the request has not been refused yet")
				}
				return nil
			})
			r.update(retrying, successor.line())
			if left := r.DeleteIdle(t.Context()); left != 1 {
				t.Error("the server was deleted at once")
			}
			r.deleteIdle()
			if got := <-answered; got != "successor <nil>" {
				t.Errorf("got %s", got)
			}
			r.want("x/successor unchecked")
		})
	}
}
