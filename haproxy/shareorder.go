package haproxy

import "slices"

// advanceSharers moves each sharer ahead of the shorter paths of its weight, which would get its route once the
// base service is gone. It passes no service from which it could take requests.
func (l *layout) advanceSharers() {
	for i, p := range l.routed {
		if !p.isSharer() || len(p.service.Path) == 0 {
			continue
		}
		to, hosts := i, setOf(p.service.VHosts)
		for j, other := range slices.Backward(l.routed[:i]) {
			if other.service.Weight != p.service.Weight {
				break
			}
			if !slices.ContainsFunc(other.service.VHosts, func(host string) bool { return hosts[host] }) {
				continue
			}
			within, covers := pathsWithin(p.service.Path, other.service.Path)
			if covers {
				break
			}
			if within {
				to = j
			}
		}
		copy(l.routed[to+1:], l.routed[to:i])
		l.routed[to] = p
	}
	for i, p := range l.routed {
		p.turn = i
	}
}

// advancesAlone reports whether a sharer would move ahead of a shorter path on a vhost, with no other side to answer for it.
func (p *placement) advancesAlone(host string, near []heldHost) (advances bool) {
	for _, held := range near {
		within, covers := pathsWithin(p.service.Path, held.by.service.Path)
		if held.name != host || !within {
			continue
		}
		if covers {
			return false
		}
		advances = advances || held.by.service.Weight == p.service.Weight
	}
	return advances
}
