package services

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
)

// A service is what we keep of a Service.
type service struct {
	reference corev1.ObjectReference
	created   time.Time
	// annotations and labels hold only the keys that start with HAPROXY_, in any case.
	annotations, labels map[string]string
	// nodePorts has each TCP port by its name, with its node port or 0.
	nodePorts map[string]int32
	families  []corev1.IPFamily

	externalName, hasSelector bool
	// local is set if a node's port leads only to that node's pods.
	local bool
}

func serviceOf(o *corev1.Service) *service {
	s := &service{
		reference: corev1.ObjectReference{APIVersion: "v1", Kind: "Service", Namespace: o.Namespace, Name: o.Name, UID: o.UID},
		created:   o.CreationTimestamp.UTC(), annotations: ours(o.Annotations), labels: ours(o.Labels),
		nodePorts: map[string]int32{}, families: o.Spec.IPFamilies,
		externalName: o.Spec.Type == corev1.ServiceTypeExternalName, hasSelector: len(o.Spec.Selector) > 0,
		local: o.Spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal,
	}
	for _, port := range o.Spec.Ports {
		if port.Protocol == corev1.ProtocolTCP {
			s.nodePorts[port.Name] = port.NodePort
		}
	}
	return s
}

func ours(all map[string]string) map[string]string {
	kept := maps.Clone(all)
	maps.DeleteFunc(kept, func(key, _ string) bool { return !strings.HasPrefix(strings.ToUpper(key), prefix) })
	return kept
}

// A slice is what we keep of an EndpointSlice.
type slice struct {
	name string
	// service is the key of its Service.
	service string
	created time.Time
	family  corev1.IPFamily
	// ports has the pods' number for each TCP port, by the name that it has in the Service.
	ports     map[string]int32
	endpoints []endpoint
}

// An endpoint is a pod, a node, or an address that someone has written into a slice.
type endpoint struct {
	name, uid, node string
	addr            netip.Addr
	state           state
}

func sliceOf(o *discoveryv1.EndpointSlice) *slice {
	s := &slice{
		name: o.Name, service: o.Namespace + "/" + o.Labels[discoveryv1.LabelServiceName], created: o.CreationTimestamp.Time,
		family: corev1.IPFamily(o.AddressType), ports: map[string]int32{},
	}
	for _, port := range o.Ports {
		if or(port.Protocol, corev1.ProtocolTCP) == corev1.ProtocolTCP {
			s.ports[or(port.Name, "")] = or(port.Port, 0)
		}
	}
	for _, e := range o.Endpoints {
		addr, err := netip.ParseAddr(cmp.Or(e.Addresses...)) // the first; the others have no meaning
		if err != nil {
			continue
		}
		target := or(e.TargetRef, corev1.ObjectReference{})
		s.endpoints = append(s.endpoints, endpoint{target.Name, string(target.UID), or(e.NodeName, ""), addr, stateOf(e.Conditions)})
	}
	return s
}

// stateOf goes by "serving", because publishNotReadyAddresses makes every pod "ready".
func stateOf(c discoveryv1.EndpointConditions) state {
	switch {
	case or(c.Terminating, false):
		return killing
	case or(c.Serving, or(c.Ready, true)):
		return running
	}
	return starting
}

func or[T any](value *T, unset T) T {
	if value == nil {
		return unset
	}
	return *value
}

// A node is what we keep of a Node. It can be compared, since most of a Node's changes do not matter.
type node struct {
	name, uid string
	v4, v6    netip.Addr
	state     state
}

// autoscalerTaint marks a node that the cluster autoscaler is about to remove.
const autoscalerTaint = "ToBeDeletedByClusterAutoscaler"

func nodeOf(o *corev1.Node) node {
	n := node{name: o.Name, uid: string(o.UID), state: starting}
	for _, kind := range []corev1.NodeAddressType{corev1.NodeInternalIP, corev1.NodeExternalIP} {
		for _, address := range o.Status.Addresses {
			switch addr, err := netip.ParseAddr(address.Address); {
			case err != nil || address.Type != kind:
			case addr.Is4():
				n.v4 = cmp.Or(n.v4, addr)
			default:
				n.v6 = cmp.Or(n.v6, addr)
			}
		}
	}
	isReady := func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	}
	switch {
	case o.DeletionTimestamp != nil, slices.ContainsFunc(o.Spec.Taints, func(t corev1.Taint) bool { return t.Key == autoscalerTaint }):
		n.state = killing
	case slices.ContainsFunc(o.Status.Conditions, isReady):
		n.state = running
	}
	return n
}

func (n node) address(family corev1.IPFamily) netip.Addr {
	if family == corev1.IPv6Protocol {
		return n.v6
	}
	return n.v4
}
