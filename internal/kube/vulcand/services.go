package vulcand

import (
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// A backend is one port of one Service.
type backend struct {
	namespace, service string
	port               int32
}

// A servicePort is what is kept of a Service's port.
type servicePort struct {
	name   string
	number int32
	tcp    bool
	// target is where to connect. The name of a headless Service resolves to its
	// pods, so nothing maps its port to theirs.
	target intstr.IntOrString
}

func portsOf(service *corev1.Service) (ports []servicePort) {
	for _, port := range service.Spec.Ports {
		target := intstr.FromInt32(port.Port)
		if service.Spec.ClusterIP == corev1.ClusterIPNone {
			target = port.TargetPort
		}
		ports = append(ports, servicePort{port.Name, port.Port, port.Protocol == corev1.ProtocolTCP, target})
	}
	return ports
}

// podPorts is what is kept of an EndpointSlice: the pods' ports, by the names of
// their Service's.
type podPorts struct {
	service string
	numbers map[string]int32
}

func podPortsOf(o *unstructured.Unstructured) podPorts {
	var slice discoveryv1.EndpointSlice
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(o.Object, &slice) // the API server has validated it
	ports := podPorts{slice.Labels[discoveryv1.LabelServiceName], map[string]int32{}}
	for _, port := range slice.Ports {
		if port.Name != nil && port.Port != nil {
			ports.numbers[*port.Name] = *port.Port
		}
	}
	return ports
}

func (t *translation) resolve(ingress *networkingv1.Ingress, target networkingv1.IngressBackend) (backend, error) {
	if target.Service == nil {
		return backend{}, errors.New("vulcand cannot serve a resource backend: name a service")
	}
	b, name := backend{ingress.Namespace, target.Service.Name, target.Service.Port.Number}, target.Service.Port.Name
	ports, exists := t.ports(b.namespace + "/" + b.service)
	i := slices.IndexFunc(ports, func(p servicePort) bool { return name != "" && p.name == name || p.tcp && p.number == b.port })
	switch {
	case i >= 0:
		b.port = t.targetPort(b, ports[i])
	case name == "":
	case !exists:
		return b, fmt.Errorf("there is no service %s to look up the port %q in", b.service, name)
	default:
		return b, fmt.Errorf("service %s has no port named %q", b.service, name)
	}
	return b, nil
}

// targetPort falls back on the Service's own port while no pod gives a named
// target port its number.
func (t *translation) targetPort(b backend, port servicePort) int32 {
	if port.target.Type == intstr.Int {
		return port.target.IntVal
	}
	all, err := t.podPorts(b.namespace)
	var numbers []int32
	for _, pods := range all {
		if number, ok := pods.numbers[port.name]; ok && pods.service == b.service {
			numbers = append(numbers, number)
		}
	}
	if len(numbers) == 0 {
		numbers = []int32{port.number}
	}
	lowest := slices.Min(numbers)
	if lowest != slices.Max(numbers) {
		err = errors.New("its pods differ in the number, and vulcand can use only one")
	}
	if err != nil {
		t.problems = append(t.problems, fmt.Errorf("headless service %s/%s: using %d for the target port %q: %w", b.namespace, b.service, lowest, port.target.StrVal, err))
	}
	return lowest
}
