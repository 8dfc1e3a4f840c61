package kubee2e

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/marathonlb/marathon-lb/internal/dev/kubetest"
)

// client-go reads a pod's service account from a fixed path, so the test mounts
// one there, in a mount namespace of its own.
func inPod(account string, args ...string) *exec.Cmd {
	const script = `mount -t tmpfs none /var/run && mkdir -p /var/run/secrets/kubernetes.io &&
		ln -s "$0" /var/run/secrets/kubernetes.io/serviceaccount && exec "$@"`
	return exec.Command("unshare", append([]string{"--map-root-user", "--mount", "sh", "-c", script, account}, args...)...)
}

func TestInAPodTheServiceAccountIsUsed(t *testing.T) {
	if out, err := inPod(t.TempDir(), "true").CombinedOutput(); err != nil {
		t.Skipf("this system allows no user namespace in which to imitate a pod: %v: %s", err, out)
	}
	b := newRolloutFixture(t)
	b.example("example.yaml")
	config, err := clientcmd.BuildConfigFromFlags("", b.kubeconfig)
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	kubetest.Write(t, dir, "token", config.BearerToken)
	kubetest.Write(t, dir, "ca.crt", read(t, config.CAFile))
	kubetest.Write(t, dir, "namespace", b.Name)
	if err := os.Symlink(testBinary(t), filepath.Join(dir, "kube-sync")); err != nil {
		t.Fatal(err)
	}
	host, port, _ := net.SplitHostPort(b.link.Address)
	start := func(args ...string) *kubetest.Process {
		cmd := inPod(dir, append([]string{"kube-sync"}, args...)...)
		cmd.Env = append([]string{
			"PATH=" + dir + ":" + os.Getenv("PATH"), "HOME=" + dir, "KUBERNETES_SERVICE_HOST=" + host, "KUBERNETES_SERVICE_PORT=" + port,
			"CONFIGMASTER_HOST=http://" + kubetest.Address(t), // a pod ignores it
		}, b.env...)
		return kubetest.Start(t, cmd)
	}
	start("rollout")
	b.awaitRecorded("web")

	t.Log("a controller of all namespaces looks for its Lease in the pod's")
	start("vulcand", "--leader-elect", "--etcd-server", "http://"+kubetest.Address(t)).AwaitLog(t, "Lease "+b.Name+"/kube-sync-vulcand")
}
