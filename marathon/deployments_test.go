package marathon

import (
	"strings"
	"testing"
)

func TestOnlyTheCurrentStepOfADeploymentCounts(t *testing.T) {
	c := newClient(t, Options{Hosts: []string{serve(t, answerAt("/v2/deployments", `[
		{"affectedApps":["/db","/web"],"steps":[{"actions":[{"app":"/db"}]},{"actions":[{"app":"/web"}]}],"currentActions":[{"app":"/web"}]},
		{"currentActions":[{"pod":"/pod"},{"app":"/blog"}]}]`))}})
	ids, err := c.AppsInCurrentStep(t.Context())
	wantEqual(t, err, nil)
	wantEqual(t, ids, []string{"/web", "/blog"})
}

// Taken for an empty list, any of these would let in every task that is not ready.
func TestUnreadableDeploymentsAreAnError(t *testing.T) {
	for _, body := range []string{``, `null`, `{}`, `<html>`, `[{"currentActions":[`, `[{"currentActions":7}]`} {
		if ids, err := decodeCurrentStep(strings.NewReader(body)); err == nil {
			t.Errorf("%q gave %v", body, ids)
		}
	}
}
