package marathonsim

import (
	"bufio"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func folder(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	return dir
}

func TestCommandServesItsFilesUntilASignal(t *testing.T) {
	dir := folder(t, map[string]string{
		"app.json":   "\ufeff" + `{"id":"/a","cmd":"x"}`,
		"list.json":  "[" + string(Pod{ID: "/p"}.JSON()) + "]",
		"group.json": `{"apps":[{"id":"/b","cmd":"x"}]}`,
		"notes.txt":  "not a definition",
	})
	for _, sig := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
		out, stdout := io.Pipe()
		status := make(chan int, 1)
		go func() {
			status <- Main(t.Context(), []string{dir, "--listen", "127.0.0.1:0"}, stdout, t.Output())
			_ = stdout.Close()
		}()
		line, err := bufio.NewReader(out).ReadString('\n')
		must(t, err)
		must(t, out.Close())
		url := strings.TrimSpace(strings.TrimPrefix(line, "Marathon is at "))
		same(t, "apps", column(expect(t, 200, "GET", url+"/v2/apps", "").object(t).list("apps"), "id"), `["/a","/b"]`)
		expect(t, 200, "GET", url+"/v2/pods/p", "")
		must(t, syscall.Kill(os.Getpid(), sig))
		same(t, "exit status", <-status, `0`)
	}
}

func TestCommandNamesWhatIsWrong(t *testing.T) {
	dir := folder(t, map[string]string{"syntax": "{\n\"id\": }", "invalid": `{"id":"/a"}`})
	for _, c := range []struct {
		arg, want string
		status    int
	}{
		{"--bogus", "Usage", 2},
		{"--listen=nowhere", "want a loopback address", 1},
		{"--help", "GET /v2/deployments", 0},
		{"--help", "/sim/tasks/TASK_ID/sick", 0},
		{"--kept-versions=-1", "want positive limits", 1},
		{dir, "holds no .json file", 1},
		{dir + "/missing", "no such file", 1},
		{dir + "/syntax", "syntax: line 2", 1},
		{dir + "/invalid", "'cmd'", 1},
	} {
		var stderr strings.Builder
		if status := Main(testContext(t), []string{"--listen=127.0.0.1:0", c.arg}, io.Discard, &stderr); status != c.status || !strings.Contains(stderr.String(), c.want) {
			t.Errorf("%s: exit %d, %q; want %d, %q", c.arg, status, &stderr, c.status, c.want)
		}
	}
}

func TestOnlyLoopbackAddressesAreAccepted(t *testing.T) {
	for address, want := range map[string]bool{"localhost:80": true, "::1": true, "127.0.0.9": true, ":80": false, "0.0.0.0:80": false, "192.0.2.1": false} {
		if _, err := loopback(address); (err == nil) != want {
			t.Errorf("loopback(%q) = %v", address, err)
		}
	}
	if _, err := readBehaviour(object{envAgents: "192.0.2.1"}); err == nil {
		t.Error("an agent off loopback was accepted")
	}
}

func TestTaskIsMadeSickOverHTTP(t *testing.T) {
	sim := start(t, Options{}, App{ID: "/a", Instances: 1, HealthChecks: checked})
	task := sim.Tasks("/a")[0]
	url, health := sim.URL()+steerPath+task.ID, "http://"+task.Addrs[0]+HealthPath
	expect(t, 204, "POST", url+"/sick", "")
	expect(t, 503, "GET", health, "")
	same(t, "unhealthy", getApp(t, sim, "/a")["tasksUnhealthy"], `1`)
	expect(t, 204, "POST", url+"/well", "")
	expect(t, 200, "GET", health, "")
	expect(t, 404, "POST", url+"/happy", "")
	expect(t, 400, "POST", url+"x/sick", "")
}
