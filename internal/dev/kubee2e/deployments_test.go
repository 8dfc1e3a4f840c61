package kubee2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/marathonlb/marathon-lb/internal/dev/kubetest"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

// runDeployment applies a controller's Deployment, and does a kubelet's part: it runs
// the pod's command under its service account until the probes pass. The replacements
// move its addresses and folders to this machine.
func (b *fixture) runDeployment(replacements []string, flags ...string) {
	b.t.Helper()
	b.example("deployment.yaml")
	var d appsv1.Deployment
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(b.Get(deployment, "kube-sync-"+b.controller).Object, &d); err != nil {
		b.t.Fatal(err)
	}
	spec := d.Spec.Template.Spec
	b.wantRestricted(spec)
	container := spec.Containers[0]
	contains(b.t, read(b.t, "../../dist/Dockerfile"), fmt.Sprintf("/src/.bin/%[1]s /usr/local/bin/%[1]s\n", container.Command[0]))
	for _, mount := range container.VolumeMounts {
		if !slices.Contains(replacements, mount.MountPath) {
			b.t.Fatalf("the test has no folder for %s", mount.MountPath)
		}
	}

	address, probes := kubetest.Address(b.t), []*corev1.HTTPGetAction{container.LivenessProbe.HTTPGet, container.ReadinessProbe.HTTPGet}
	for _, port := range container.Ports {
		if !slices.ContainsFunc(probes, func(p *corev1.HTTPGetAction) bool { return p.Port.StrVal != port.Name }) {
			replacements = append(replacements, fmt.Sprint("--listen=:", port.ContainerPort), "--listen="+address)
		}
	}
	here := strings.NewReplacer(append(replacements, "=lb", "="+b.Name, "=shop", "="+b.Name)...)
	args := strings.Fields(here.Replace(strings.Join(slices.Concat(container.Command[1:], container.Args, flags), " ")))
	if !slices.Contains(args, "--listen="+address) {
		b.t.Fatalf("the probes do not use the port that %q listens on", args)
	}
	env := append(slices.Clone(b.env), "KUBECONFIG="+b.Kubeconfig(spec.ServiceAccountName, b.link.Address),
		"TMPDIR="+filepath.Join(b.t.TempDir(), "missing")) // the root file system is read-only
	c := controller{kubeSync(b.t, b.t.TempDir(), env, args...), "http://" + address}
	for _, probe := range probes {
		kubetest.AwaitOK(b.t, c.url+probe.Path)
	}
	c.awaitMetric(b.t, "kube_sync_leader", "1")
}

// wantRestricted has the API server admit a pod under the strictest Pod Security Standard.
func (b *fixture) wantRestricted(spec corev1.PodSpec) {
	b.t.Helper()
	const name = "restricted"
	b.Apply("{apiVersion: v1, kind: Namespace, metadata: {name: " + name + ", labels: {pod-security.kubernetes.io/enforce: restricted}}}")
	err := shared.Admin.Core.Post().Namespace(name).Resource("pods").Param("dryRun", metav1.DryRunAll).
		Body(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "p"}, Spec: spec}).Do(b.t.Context()).Error()
	if err != nil {
		b.t.Fatal(err)
	}
}

func TestExampleDeploymentsDoTheirJob(t *testing.T) {
	t.Run("haproxy", func(t *testing.T) {
		b := newHAProxyFixture(t)
		b.pod("a", "app: web", readiness(true))
		b.runDeployment([]string{"/var/lib/kube-sync", b.stateDir}, "--haproxy-bin="+testbed.HAProxy(t))
		b.awaitWeb("a")
	})
	t.Run("vulcand", func(t *testing.T) {
		b := newVulcandFixture(t)
		b.runDeployment([]string{"etcd:2379", b.etcdLink.Address, "class=vulcand", "class=" + b.Name})
		b.ingress("a", "defaultBackend: "+b.to("web"))
		b.await("a.test/", "web")
	})
	t.Run("rollout", func(t *testing.T) {
		b := newRolloutFixture(t)
		b.env = nil
		b.example("example.yaml")
		b.runDeployment(nil)
		b.awaitRecorded("web")
	})
	t.Run("operator", func(t *testing.T) {
		b := newOperatorFixture(t)
		templates, err := filepath.Abs(filepath.Join(examples, "operator/site/manifests"))
		if err != nil {
			t.Fatal(err)
		}
		b.runDeployment([]string{"/templates", templates})
		b.site("a", "page: hello")
		b.awaitPage("a", "hello")
	})
}
