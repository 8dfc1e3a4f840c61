package admin

import (
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"net/http"

	"github.com/go-json-experiment/json"

	"github.com/marathonlb/marathon-lb/internal/balancer/orders"
)

const maxOrderBytes = 1 << 20

// order answers with an orders.Reply, or else with the reason as text.
func (o Options) order(w http.ResponseWriter, r *http.Request) {
	if code, why := o.authorize(r); why != "" {
		http.Error(w, why, code)
		return
	}
	var order orders.Order
	err := json.UnmarshalRead(http.MaxBytesReader(w, r.Body, maxOrderBytes), &order, json.RejectUnknownMembers(true))
	if err := cmp.Or(err, order.Validate()); err != nil {
		http.Error(w, "the order is not valid: "+err.Error(), http.StatusBadRequest)
		return
	}
	reply, err := o.Obey(r.Context(), order)
	if _, refused := errors.AsType[orders.Refusal](err); refused {
		http.Error(w, err.Error(), http.StatusConflict)
		return
	} else if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	text, _ := encode(reply) // it holds only strings
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(text) // fails only if the client has left
}

// authorize says why a request may give no order, or returns an empty reason.
func (o Options) authorize(r *http.Request) (code int, why string) {
	if o.Token == nil {
		return http.StatusForbidden, "this balancer takes no orders; start it with --admin-token-file"
	}
	token, err := o.Token()
	if err != nil {
		return http.StatusInternalServerError, "this balancer cannot read its " + err.Error()
	}
	// The sums have one length, so the time taken does not tell the token's.
	want, got := sha256.Sum256([]byte(token)), sha256.Sum256([]byte(r.Header.Get(orders.TokenHeader)))
	if subtle.ConstantTimeCompare(want[:], got[:]) == 0 {
		return http.StatusForbidden, "the token is wrong; give the same --admin-token-file as the balancer has"
	}
	return 0, ""
}
