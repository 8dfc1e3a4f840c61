package marathonsim

import (
	"strconv"
	"testing"
)

func TestBytesOfTheAPIAreCountedButNotThoseOfTasks(t *testing.T) {
	sim := start(t, Options{NoGzip: true}, App{ID: "/a", Instances: 1})
	list := expect(t, 200, "GET", sim.URL()+"/v2/apps", "")
	getEcho(t, "http://"+sim.Tasks("/a")[0].Addrs[0])
	same(t, "bytes", sim.BytesSent(), strconv.Itoa(len(list.body)))
}
