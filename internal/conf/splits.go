package conf

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Two maps describe the routes that several backends share. SplitMap names the sides of
// each route, and ShareMap gives those sides their rolls:
//
//	shop.test|/api      canary_10001|shop_10000
//	canary_10001|shop_10000   sticky|shop_10000|500|10000|canary_10001|0|500
//
// An entry of ShareMap cannot bring a backend into a route. So it can change while a reload
// waits, and a leftover one does no harm.
const (
	SplitMap = "marathon-lb-splits.map"
	ShareMap = "marathon-lb-shares.map"
)

// Rolls is how many values a request's roll can have.
const Rolls = 10_000

// In a key of SplitMap, one of these ends the vhost. After AnyCaseMark, the path is in lower case.
const (
	ExactMark   = "|"
	AnyCaseMark = "~"
)

// The first field of a value in ShareMap.
const (
	StickySplit = "sticky"
	randomSplit = "random"
)

// A SplitRoute is a route whose requests go to several backends.
type SplitRoute struct {
	VHost, Path string
	AnyCase     bool
	// Sticky is set if a client keeps its roll in a cookie.
	Sticky bool
	// Sides has the largest first. A roll goes to the first that is up, if its own is not or it has none.
	Sides []Side
}

// A Side is a backend, which gets the rolls from From up to, but not including, To.
type Side struct {
	Backend  string
	From, To int
}

// Route is the vhost with the path prefix.
func (s SplitRoute) Route() string { return s.VHost + s.Path }

// Has reports whether a backend is one of the sides.
func (s SplitRoute) Has(backend string) bool {
	return slices.ContainsFunc(s.Sides, func(side Side) bool { return side.Backend == backend })
}

// Percent returns how much of the route a backend gets while all sides are up.
func (s SplitRoute) Percent(backend string) float64 {
	rolls, left := 0, Rolls
	for _, side := range s.Sides {
		if left -= side.To - side.From; side.Backend == backend {
			rolls = side.To - side.From
		}
	}
	if s.Sides[0].Backend == backend {
		rolls += left
	}
	return float64(rolls) * 100 / Rolls
}

// Key is the same for the splits that have the same sides, whatever their shares.
func (s SplitRoute) Key() string {
	names := make([]string, len(s.Sides))
	for i, side := range s.Sides {
		names[i] = side.Backend
	}
	return strings.Join(slices.Sorted(slices.Values(names)), "|")
}

// SideFields returns the converters that take the parts of a side from a value of ShareMap.
func SideFields(side int) (backend, from, to string) {
	field := func(n int) string { return fmt.Sprintf("field(%d,|)", 2+3*side+n) }
	return field(0), field(1), field(2)
}

// StickyField is the converter that gives StickySplit for a sticky split.
const StickyField = "field(1,|)"

// SplitMaps returns the two maps.
func SplitMaps(splits []SplitRoute) []Map {
	var routes, shares strings.Builder
	listed := map[string]bool{}
	for _, s := range splits {
		mark, kind, key := ExactMark, randomSplit, s.Key()
		if s.AnyCase {
			mark = AnyCaseMark
		}
		if fmt.Fprintln(&routes, s.VHost+mark+s.Path, key); listed[key] {
			continue
		}
		if listed[key] = true; s.Sticky {
			kind = StickySplit
		}
		shares.WriteString(key + " " + kind)
		for _, side := range s.Sides {
			fmt.Fprintf(&shares, "|%s|%d|%d", side.Backend, side.From, side.To)
		}
		shares.WriteString("\n")
	}
	return []Map{{SplitMap, routes.String()}, {ShareMap, shares.String()}}
}

// SplitsOf reads what SplitMaps has written. The document may be nil.
func SplitsOf(doc *Document) (splits []SplitRoute) {
	doc = cmp.Or(doc, &Document{})
	shares := map[string][]string{}
	for key, value := range MapEntries(doc.Maps, ShareMap) {
		shares[key] = strings.Split(value, "|")
	}
	for route, key := range MapEntries(doc.Maps, SplitMap) {
		at, fields := strings.IndexAny(route, ExactMark+AnyCaseMark), shares[key]
		if at < 0 || len(fields) < 4 || len(fields)%3 != 1 { // the files were edited
			continue
		}
		s := SplitRoute{VHost: route[:at], Path: route[at+1:], AnyCase: route[at:at+1] == AnyCaseMark, Sticky: fields[0] == StickySplit}
		for side := range slices.Chunk(fields[1:], 3) {
			from, _ := strconv.Atoi(side[1])
			to, _ := strconv.Atoi(side[2])
			s.Sides = append(s.Sides, Side{side[0], from, to})
		}
		splits = append(splits, s)
	}
	return splits
}
