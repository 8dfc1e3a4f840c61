package operator

import (
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

const hidden = "***"

func isSecret(o *object) bool { return o.GetAPIVersion() == "v1" && o.GetKind() == "Secret" }

// valueFields are where a Secret has its values.
func valueFields() []string { return []string{"data", "stringData"} }

func hideValues(secret *object) {
	for _, field := range valueFields() {
		values, isMap := secret.Object[field].(map[string]any)
		for key := range values {
			values[key] = hidden
		}
		if !isMap && secret.Object[field] != nil {
			secret.Object[field] = hidden
		}
	}
}

// withoutValues replaces the API server's error message about a Secret, which
// may quote its values.
func withoutValues(err error) error {
	var refusal *apierrors.StatusError
	if !errors.As(err, &refusal) {
		return err
	}
	if apierrors.IsForbidden(err) {
		return errors.New("forbidden: check the role, quotas and admission policies")
	}
	status, fields := refusal.Status(), valueFields()
	if status.Details != nil && len(status.Details.Causes) > 0 {
		fields = nil
		for _, cause := range status.Details.Causes {
			fields = append(fields, cause.Field)
		}
	}
	return fmt.Errorf("refused with status %d (the message is hidden, since it may quote the secret): check %v", status.Code, fields)
}
