package pipeline

import (
	"strings"

	"github.com/marathonlb/marathon-lb/haproxy"
)

// Memory is the feedback that outlives the process. Its JSON is stored in the state folder.
// It holds pointers, so that == tells whether it has changed.
type Memory struct {
	Holders  *haproxy.Holders `json:"holders"`
	LastGood *lastGoods       `json:"lastGood,omitzero"`
}

type lastGoods map[name]lastGood

func (l *lastGoods) all() lastGoods {
	if l == nil {
		return nil
	}
	return *l
}

// lastGood is what an app was last served with.
type lastGood struct {
	Labels map[string]string `json:"labels"`
	Ports  []int             `json:"ports"`
	// PortNames tell apart the ports that have no number.
	PortNames []string `json:"portNames,omitempty"`
	// key only saves comparing the labels, and is not stored.
	key Key
}

const groupPrefix = "group "

func (n name) MarshalText() ([]byte, error) {
	if n.group {
		return []byte(groupPrefix + n.id), nil
	}
	return []byte(n.id), nil
}

func (n *name) UnmarshalText(text []byte) error {
	n.id, n.group = strings.CutPrefix(string(text), groupPrefix)
	return nil
}
