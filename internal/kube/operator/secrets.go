package operator

import (
	"encoding/base64"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

const hidden = "***"

func isSecret(o *object) bool { return o.GetAPIVersion() == "v1" && o.GetKind() == "Secret" }

// valueFields are where a Secret has its values.
func valueFields() []string { return []string{"data", "stringData"} }

// encodeStringData moves stringData to data. The API server does that too, but only
// after it has noted who manages what, so it would never remove such a key again.
// What is not text stays, for the API server to refuse.
func encodeStringData(secret *object) {
	plain, _ := secret.Object["stringData"].(map[string]any)
	if len(plain) > 0 && secret.Object["data"] == nil {
		secret.Object["data"] = map[string]any{}
	}
	data, isMap := secret.Object["data"].(map[string]any)
	for key, value := range plain {
		if text, isText := value.(string); isMap && (isText || value == nil) {
			data[key] = base64.StdEncoding.EncodeToString([]byte(text))
			delete(plain, key)
		}
	}
	if secret.Object["stringData"] == nil || plain != nil && len(plain) == 0 {
		delete(secret.Object, "stringData")
	}
}

// claimSecretKeys makes us the manager of the keys that were applied as stringData,
// by the first release or by whoever had the Secret before. Nobody manages those.
func (m *managers) claimSecretKeys(secret *object, fromAll bool) {
	withoutPlain := m.ours.fields.RecursiveDifference(fieldpath.NewSet(fieldpath.MakePathOrDie("stringData")))
	if !fromAll && withoutPlain.Equals(m.ours.fields) {
		return
	}
	keys := fieldpath.NewSet()
	data, _ := secret.Object["data"].(map[string]any)
	for key := range data {
		encoded, plain := fieldpath.MakePathOrDie("data", key), fieldpath.MakePathOrDie("stringData", key)
		isTheirs := slices.ContainsFunc(m.others, func(other manager) bool { return other.fields.Has(encoded) || !fromAll && other.fields.Has(plain) })
		if !isTheirs || m.ours.fields.Has(plain) {
			keys.Insert(encoded)
		}
	}
	m.ours.fields = withoutPlain.Union(keys)
}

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
		return blockedError{errors.New("forbidden: check the role, quotas and admission policies")}
	}
	status, fields := refusal.Status(), valueFields()
	if status.Details != nil && len(status.Details.Causes) > 0 {
		fields = nil
		for _, cause := range status.Details.Causes {
			fields = append(fields, cause.Field)
		}
	}
	slices.Sort(fields) // a problem is known by its text
	vague := fmt.Errorf("refused with status %d (the message is hidden, since it may quote the secret): check %v", status.Code, fields)
	if needsPerson(err) {
		return blockedError{vague}
	}
	return vague
}
