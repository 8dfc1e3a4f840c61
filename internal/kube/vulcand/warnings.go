package vulcand

import (
	"fmt"
	"regexp"
	"slices"

	networkingv1 "k8s.io/api/networking/v1"
)

// regexpSyntax leaves out what ordinary paths have too, such as a lone dot or plus.
var regexpSyntax = regexp.MustCompile(`[*^$|\\?(\[{]|\.\+`)

// warnings returns what may well be a mistake, but may also be meant. So these
// are not problems, which a user must be able to get rid of.
func warnings(served []string, classes []class, ingresses []*networkingv1.Ingress) (found []string) {
	for _, c := range classes {
		if c.isDefault && slices.Contains(served, noClass) && !slices.Contains(served, c.name) {
			found = append(found, fmt.Sprintf("new Ingresses without a class get the default class %[1]s: to serve them, pass --ingress-class %[1]s", c.name))
		}
	}
	for _, ingress := range ingresses {
		for _, rule := range ingress.Spec.Rules {
			if rule.HTTP == nil {
				continue
			}
			for _, path := range rule.HTTP.Paths {
				if regexpSyntax.MatchString(path.Path) {
					found = append(found, fmt.Sprintf("ingress %s: the path %.80q looks like a regular expression, but is matched literally: use a plain prefix", nameOf(ingress), path.Path))
				}
			}
		}
	}
	return found
}
