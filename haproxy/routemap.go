package haproxy

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/conf"
)

// A route map has an entry for each vhost and path prefix, such as
//
//	shop.test:/api api_10001|first
//
// HAProxy takes the longest key that a request starts with, but among rules the first one
// wins. So an entry holds the winner among the services that match all requests under its key.

// keySeparator ends the vhost in a key. The path's slash cannot do that, since a request may have no path.
const keySeparator = ":"

// firstPlace is the place of an entry that acts before all kept rules. Any other
// place is the backend of the service whose kept rules come right before it.
const firstPlace = "first"

// maxKeyPart keeps an entry far shorter than a command of the Runtime API may be.
const maxKeyPart = 1000

var keyHost = regexp.MustCompile(`^(\*\.)?[a-z0-9_][a-z0-9_.-]*$`)

func isKeyHost(vhost string) bool { return len(vhost) <= maxKeyPart && keyHost.MatchString(vhost) }

func isKeyPath(prefix string) bool {
	return len(prefix) <= maxKeyPart && !strings.ContainsFunc(prefix, func(r rune) bool { return r <= ' ' })
}

// A ruleKind is one of the lists of rules that HAProxy runs one after the other.
type ruleKind int

const (
	redirecting ruleKind = iota
	routing
	numRuleKinds
)

// ruleKinds has the keyword of each kind, and its fields in an entry.
var ruleKinds = [numRuleKinds]struct {
	keyword       string
	winner, place conf.RouteField
}{
	redirecting: {"redirect", conf.RouteRedirector, conf.RouteRedirectPlace},
	routing:     {"use_backend", conf.RouteBackend, conf.RoutePlace},
}

// A rank is the index of a member. nobody is after all of them.
type rank int

const nobody rank = 1<<31 - 1

// A routeEntry has, for each kind of rule, the first member whose rule it replaces.
type routeEntry struct {
	key, vhost string
	winners    [numRuleKinds]rank
}

// keptRules index the members that keep rules of one kind, by the hosts that those may match.
type keptRules struct {
	anyHost []rank
	byHost  map[string][]rank
}

// routeMapText returns the text of a frontend's route map, and sets the members' followedByMap.
func routeMapText(members []*member, f mappedFrontend, tests hostTests) string {
	var kept [numRuleKinds]keptRules
	for kind := range numRuleKinds {
		kept[kind] = indexKept(members, kind, tests)
	}
	var text strings.Builder
	for _, e := range inherit(ownEntries(members, f)) {
		var value conf.RouteValue
		for kind, winner := range e.winners {
			if winner == nobody {
				continue
			}
			place := firstPlace
			if r, found := kept[kind].lastBefore(winner, e.vhost); found {
				place, members[r].followedByMap[kind] = members[r].name, true
			}
			value[ruleKinds[kind].winner], value[ruleKinds[kind].place] = members[winner].name, place
		}
		if isWildcard(e.vhost) {
			value[conf.RouteWildcard] = e.vhost
		}
		text.WriteString(e.key + " " + value.String() + "\n")
	}
	return text.String()
}

// ownEntries returns an entry for each route of each member. Those of kept members win
// nothing, but a wildcard has to yield to them all the same.
func ownEntries(members []*member, f mappedFrontend) (entries []routeEntry) {
	for i, m := range members {
		winners := [numRuleKinds]rank{nobody, nobody}
		for kind := range numRuleKinds {
			if !m.kept && len(slices.Collect(m.lines(ruleKinds[kind].keyword))) > 0 {
				winners[kind] = rank(i)
			}
		}
		prefixes, _, _ := conf.PathPrefixes(m.service.Path)
		for _, vhost := range m.service.VHosts {
			if !f.expresses(vhost, m.service.Path) {
				continue
			}
			for _, prefix := range prefixes {
				entries = append(entries, routeEntry{vhost + keySeparator + prefix, vhost, winners})
			}
		}
	}
	return entries
}

// inherit sorts the entries, and lets each compete with those whose keys are a prefix of its own.
// It leaves one entry for each key.
func inherit(entries []routeEntry) []routeEntry {
	slices.SortFunc(entries, func(a, b routeEntry) int { return cmp.Compare(a.key, b.key) })
	var merged, parents []routeEntry
	for _, e := range entries {
		for len(parents) > 0 && !strings.HasPrefix(e.key, parents[len(parents)-1].key) {
			parents = parents[:len(parents)-1]
		}
		if len(parents) > 0 {
			parent := parents[len(parents)-1]
			for kind := range numRuleKinds {
				e.winners[kind] = min(e.winners[kind], parent.winners[kind])
			}
			if parent.key == e.key {
				merged = merged[:len(merged)-1]
			}
		}
		merged, parents = append(merged, e), append(parents, e)
	}
	return merged
}

func indexKept(members []*member, kind ruleKind, tests hostTests) keptRules {
	k := keptRules{byHost: map[string][]rank{}}
	for i, m := range members {
		if !m.kept {
			continue
		}
		hosts, anyHost := tests.hostsOf(slices.Collect(m.lines(ruleKinds[kind].keyword)))
		if anyHost {
			k.anyHost = append(k.anyHost, rank(i))
		}
		for host := range hosts {
			k.byHost[host] = append(k.byHost[host], rank(i))
			// No wildcard is chosen for what a regular rule matches, but one may be for what the others do.
			for at, c := range host {
				if wildcard := "*" + host[at:]; c == '.' && m.irregular {
					k.byHost[wildcard] = append(k.byHost[wildcard], rank(i))
				}
			}
		}
	}
	return k
}

// lastBefore returns the last member before the winner whose rules may match a request for a vhost.
func (k keptRules) lastBefore(winner rank, vhost string) (last rank, found bool) {
	for _, ranks := range [][]rank{k.anyHost, k.byHost[vhost]} {
		if at, _ := slices.BinarySearch(ranks, winner); at > 0 {
			last, found = max(last, ranks[at-1]), true
		}
	}
	return last, found
}
