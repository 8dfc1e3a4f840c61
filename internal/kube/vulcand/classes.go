package vulcand

import (
	"slices"

	networkingv1 "k8s.io/api/networking/v1"
)

const (
	classAnnotation = "kubernetes.io/ingress.class"
	// controllerName is the spec.controller of an IngressClass that is meant for us.
	controllerName = "kube-sync/vulcand"
	noClass        = ""
)

// class is what is kept of an IngressClass.
type class struct {
	name              string
	isDefault, isOurs bool
}

func ingressClassOf(c *networkingv1.IngressClass) class {
	return class{c.Name, c.Annotations[networkingv1.AnnotationIsDefaultIngressClass] == "true", c.Spec.Controller == controllerName}
}

// servedClasses returns the classes whose Ingresses we serve. The API server gives
// the default class to each new Ingress without one, but not to those that exist.
// So the default class and no class go together.
func servedClasses(asked []string, all []class) []string {
	served := slices.Clone(asked)
	if len(asked) == 0 {
		served = []string{noClass}
	}
	for _, c := range all {
		if c.isDefault && (slices.Contains(asked, c.name) || len(asked) == 0 && c.isOurs) {
			served = append(served, c.name, noClass)
		}
	}
	return served
}

func classOf(ingress *networkingv1.Ingress) string {
	if ingress.Spec.IngressClassName != nil {
		return *ingress.Spec.IngressClassName
	}
	return ingress.Annotations[classAnnotation]
}
