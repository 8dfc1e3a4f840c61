package conf

import (
	"cmp"
	"fmt"
	"strings"
)

// A RouteField is one of the fields in a value of a route map. A place says where
// among the frontend's rules the entry acts.
type RouteField int

// The fields, in their order.
const (
	RouteBackend RouteField = iota
	RoutePlace
	// RouteRedirector is the backend of the service that redirects to HTTPS.
	RouteRedirector
	RouteRedirectPlace
	// RouteWildcard is the entry's vhost, if that is a wildcard.
	RouteWildcard
	numRouteFields
)

const routeFieldSeparator = "|"

// A RouteValue holds the fields of one entry.
type RouteValue [numRouteFields]string

// ParseRouteValue reads what String writes.
func ParseRouteValue(text string) (v RouteValue) {
	copy(v[:], strings.Split(text, routeFieldSeparator))
	return v
}

// String leaves out the empty fields at the end, but is never empty: an entry needs a value.
func (v RouteValue) String() string {
	return cmp.Or(strings.TrimRight(strings.Join(v[:], routeFieldSeparator), routeFieldSeparator), routeFieldSeparator)
}

// Converter returns the converter that takes the field from a value.
func (f RouteField) Converter() string { return fmt.Sprintf("field(%d,%s)", f+1, routeFieldSeparator) }
