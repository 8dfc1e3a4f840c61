package rollout

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
)

// A source is a ConfigMap or Secret in the Deployment's namespace, as
// "configmap/NAME" or "secret/NAME".
type source string

func configMap(name string) source { return source("configmap/" + name) }
func secret(name string) source    { return source("secret/" + name) }

// uses maps the sources of a pod to whether it can start without them.
type uses map[source]bool

func (u uses) add(s source, optional *bool) {
	before, seen := u[s]
	u[s] = optional != nil && *optional && (before || !seen)
}

func usesOf(pod *corev1.PodSpec) uses {
	u := uses{}
	for _, containers := range [][]corev1.Container{pod.InitContainers, pod.Containers} {
		for i := range containers {
			u.addContainer(&containers[i])
		}
	}
	for i := range pod.Volumes {
		u.addVolume(&pod.Volumes[i])
	}
	return u
}

func (u uses) addContainer(container *corev1.Container) {
	for _, from := range container.EnvFrom {
		if ref := from.ConfigMapRef; ref != nil {
			u.add(configMap(ref.Name), ref.Optional)
		}
		if ref := from.SecretRef; ref != nil {
			u.add(secret(ref.Name), ref.Optional)
		}
	}
	for _, variable := range container.Env {
		if variable.ValueFrom == nil {
			continue
		}
		if ref := variable.ValueFrom.ConfigMapKeyRef; ref != nil {
			u.add(configMap(ref.Name), ref.Optional)
		}
		if ref := variable.ValueFrom.SecretKeyRef; ref != nil {
			u.add(secret(ref.Name), ref.Optional)
		}
	}
}

func (u uses) addVolume(volume *corev1.Volume) {
	if ref := volume.ConfigMap; ref != nil {
		u.add(configMap(ref.Name), ref.Optional)
	}
	if ref := volume.Secret; ref != nil {
		u.add(secret(ref.SecretName), ref.Optional)
	}
	if volume.Projected == nil {
		return
	}
	for _, part := range volume.Projected.Sources {
		if ref := part.ConfigMap; ref != nil {
			u.add(configMap(ref.Name), ref.Optional)
		}
		if ref := part.Secret; ref != nil {
			u.add(secret(ref.Name), ref.Optional)
		}
	}
}

// A digest is a hash of a source's data. It is all that is kept of a Secret.
type digest string

// absent is the digest of a source that has not existed so far.
const absent digest = "absent"

// content is what is kept of a source.
type content struct {
	digest  digest
	version string
	ignored bool
}

// precedes reports whether the content was written before a version of another
// object. The versions of all kinds are revisions of the same etcd.
func (c content) precedes(version string) bool {
	order, err := resourceversion.CompareResourceVersion(c.version, version)
	return err == nil && order < 0
}

func configMapContent(c *corev1.ConfigMap) content {
	data := map[string][]byte{}
	for key, value := range c.Data {
		data[key] = []byte(value)
	}
	for key, value := range c.BinaryData {
		data[key] = value
	}
	return content{digestOf(c.Namespace, configMap(c.Name), data), c.ResourceVersion, optsOut(c.Annotations)}
}

func secretContent(s *corev1.Secret) content {
	return content{digestOf(s.Namespace, secret(s.Name), s.Data), s.ResourceVersion, optsOut(s.Annotations)}
}

// digestOf hashes the name too, so that digests do not reveal which Secrets are
// equal.
func digestOf(namespace string, s source, data map[string][]byte) digest {
	hash := sha256.New()
	fmt.Fprintln(hash, namespace, s)
	for _, key := range slices.Sorted(maps.Keys(data)) {
		fmt.Fprintf(hash, "%q %d %s", key, len(data[key]), data[key])
	}
	return digest(fmt.Sprintf("%x", hash.Sum(nil)[:12]))
}
