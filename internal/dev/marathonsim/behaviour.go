package marathonsim

import (
	"cmp"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"
)

// A Behaviour says how an app's tasks act. It travels in the definition's
// environment, under the names given here, so it works over the HTTP API too.
type Behaviour struct {
	// Health is the health check result that new tasks get (SIM_HEALTH).
	Health Health
	// Listeners says what answers on a task's ports (SIM_LISTENERS).
	Listeners Listeners
	// Agents are the hosts that tasks are placed on in turn (SIM_AGENTS, with commas):
	// a loopback address, a name for 127.0.0.1, or name=address. The default is 127.0.0.1.
	Agents []string
	// Age is how long ago new tasks claim to have started (SIM_AGE, such as 1h).
	Age time.Duration
	// ManualStart keeps new tasks staging until [Sim.StartTask] (SIM_MANUAL_START=true).
	ManualStart bool
	// TLSPorts are the indexes of the ports that speak TLS (SIM_TLS_PORTS, with commas).
	// A port with an HTTPS health check does so anyway.
	TLSPorts []int
	// HTTP2Ports are the indexes of those that speak only HTTP/2 (SIM_HTTP2_PORTS, with commas).
	HTTP2Ports []int
	// RefuseHTTP10 answers HTTP/1.0 with 426, as Envoy does (SIM_REFUSE_HTTP10=true).
	RefuseHTTP10 bool
	// Host, if set, makes tasks answer 421 to any other Host, whatever its port (SIM_HOST).
	Host string
}

// Health is the first health check result of a new task. By default it is
// healthy.
type Health string

// The other first results.
const (
	NeverHealthy Health = "never"  // the checks fail, and so does the task's health path
	ManualHealth Health = "manual" // no result until [Sim.SetHealth]
)

// Listeners says what answers on a task's ports. By default each port has its
// own server.
type Listeners string

// The choices that use no descriptors of their own, for large clusters on host ports.
const (
	// NoListeners puts each task on an agent of its own where nothing listens.
	NoListeners Listeners = "none"
	// SharedListeners lets apps share servers. Their echo names no app or task.
	SharedListeners Listeners = "shared"
)

const (
	envHealth       = "SIM_HEALTH"
	envListeners    = "SIM_LISTENERS"
	envAgents       = "SIM_AGENTS"
	envAge          = "SIM_AGE"
	envManualStart  = "SIM_MANUAL_START"
	envReady        = "SIM_READY"
	envTLSPorts     = "SIM_TLS_PORTS"
	envHTTP2Ports   = "SIM_HTTP2_PORTS"
	envRefuseHTTP10 = "SIM_REFUSE_HTTP10"
	envHost         = "SIM_HOST"
)

func (b Behaviour) env() map[string]string {
	env := map[string]string{
		envHealth: string(b.Health), envListeners: string(b.Listeners), envHost: b.Host,
		envAgents: strings.Join(b.Agents, ","), envTLSPorts: joinIndexes(b.TLSPorts), envHTTP2Ports: joinIndexes(b.HTTP2Ports),
	}
	if b.RefuseHTTP10 {
		env[envRefuseHTTP10] = "true"
	}
	if b.ManualStart {
		env[envManualStart] = "true"
	}
	if b.Age != 0 {
		env[envAge] = b.Age.String()
	}
	maps.DeleteFunc(env, func(_, value string) bool { return value == "" })
	return env
}

func readBehaviour(env object) (Behaviour, error) {
	b := Behaviour{Health: Health(env.text(envHealth)), Listeners: Listeners(env.text(envListeners)), Host: env.text(envHost)}
	if b.Health != "" && b.Health != NeverHealthy && b.Health != ManualHealth {
		return b, invalid("/env/"+envHealth, "want never or manual")
	}
	if b.Listeners != "" && b.Listeners != NoListeners && b.Listeners != SharedListeners {
		return b, invalid("/env/"+envListeners, "want none or shared")
	}
	b.Agents = strings.Split(cmp.Or(env.text(envAgents), "127.0.0.1"), ",")
	for _, agent := range b.Agents {
		if _, ip := agentAddress(agent); !ip.IsLoopback() {
			return b, invalid("/env/"+envAgents, fmt.Sprintf("%q is not on loopback", agent))
		}
	}
	var err error
	if b.Age, err = time.ParseDuration(cmp.Or(env.text(envAge), "0")); err != nil {
		return b, invalid("/env/"+envAge, "want a duration such as 1h")
	}
	if b.RefuseHTTP10, err = strconv.ParseBool(cmp.Or(env.text(envRefuseHTTP10), "false")); err != nil {
		return b, invalid("/env/"+envRefuseHTTP10, "want true or false")
	}
	if b.ManualStart, err = strconv.ParseBool(cmp.Or(env.text(envManualStart), "false")); err != nil {
		return b, invalid("/env/"+envManualStart, "want true or false")
	}
	if b.TLSPorts, err = readIndexes(env, envTLSPorts); err != nil {
		return b, err
	}
	b.HTTP2Ports, err = readIndexes(env, envHTTP2Ports)
	return b, err
}

func joinIndexes(indexes []int) string {
	var texts []string
	for _, index := range indexes {
		texts = append(texts, strconv.Itoa(index))
	}
	return strings.Join(texts, ",")
}

func readIndexes(env object, name string) (indexes []int, _ error) {
	for text := range strings.FieldsFuncSeq(env.text(name), func(r rune) bool { return r == ',' }) {
		index, err := strconv.Atoi(text)
		if err != nil {
			return nil, invalid("/env/"+name, "want port indexes such as 0,2")
		}
		indexes = append(indexes, index)
	}
	return indexes, nil
}
