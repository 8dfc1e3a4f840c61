package loop

import (
	"slices"
	"sync"

	"github.com/marathonlb/marathon-lb/internal/balancer/pipeline"
	"github.com/marathonlb/marathon-lb/internal/problem"
)

// A monitor keeps the problems of the last build, and every error of the loop itself.
type monitor struct {
	noMonitor
	mu              sync.Mutex
	ofBuild, ofLoop []problem.Problem
}

func (m *monitor) SetBuild(build *pipeline.Result) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.ofBuild = build.Problems()
}

func (m *monitor) SetError(_ problem.Topic, message string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.ofLoop = append(m.ofLoop, problem.Fail("", "", message))
}

func (m *monitor) problems() []problem.Problem {
	m.mu.Lock()
	defer m.mu.Unlock()
	return problem.Sorted(slices.Concat(m.ofBuild, m.ofLoop))
}
