package marathonsim

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"regexp"
	"strings"
	"time"
)

const maxInstances = 10000

var validID = regexp.MustCompile(`^(/[a-z0-9]([a-z0-9.-]*[a-z0-9])?)+$`)

// A spec is one version of an app or pod, with defaults filled in. It never changes.
type spec struct {
	id        string
	pod       bool
	instances int
	// config is the definition as served, without its instance count and
	// versions. Tasks have to be replaced exactly when it changes.
	config []byte
	// unassigned is config before dynamic service ports were picked.
	unassigned []byte

	mode        Network
	ports       []portSpec
	containers  []containerSpec
	checks      []check
	readiness   string // the name of the check
	manualReady bool
	killGrace   *time.Duration
	behaviour   Behaviour
	// program is the deployment group, or else the id.
	program      string
	dependencies []string
}

type portSpec struct {
	name            string
	service         int
	container, host int
	onHost          bool
}

// schema lists the fields whose types are checked. Any other is passed through.
type schema struct {
	ID                         string
	Instances                  int
	Labels                     map[string]string
	Env, Environment           map[string]json.RawMessage
	Ports                      []int
	Dependencies               []string
	PortDefinitions            []struct{ Port uint16 }
	Networks                   []struct{ Mode, Name string }
	HealthChecks               []HealthCheck
	ReadinessChecks            []struct{ Name string }
	TaskKillGracePeriodSeconds uint
	Scaling                    struct{ Instances int }
	IPAddress                  struct {
		Discovery struct{ Ports []struct{ Number uint16 } }
	}
	Container struct {
		PortMappings []mappingSchema
		Docker       struct{ PortMappings []mappingSchema }
	}
	Containers []struct {
		Name      string
		Endpoints []mappingSchema
	}
}

type mappingSchema struct{ ContainerPort, HostPort, ServicePort uint16 }

func absolute(id string) string { return "/" + strings.Trim(id, "/") }

// resolve makes an id absolute that may be relative to a group.
func resolve(group, id string) string {
	if path.IsAbs(id) {
		return path.Clean(id)
	}
	return path.Join(group, id)
}

// parse checks a definition and completes it. It may modify def.
func (s *Sim) parse(def object) (*spec, error) {
	var typed schema
	if err := json.Unmarshal(encode(def), &typed); err != nil {
		return nil, badJSON(err)
	}
	sp := &spec{id: absolute(def.text("id")), pod: def.has("containers")}
	if !validID.MatchString(sp.id) {
		return nil, invalid("/id", fmt.Sprintf("%q must be a path of lowercase letters, digits, hyphens and dots", def.text("id")))
	}
	def["id"] = sp.id
	sp.program = cmp.Or(typed.Labels["HAPROXY_DEPLOYMENT_GROUP"], sp.id)
	for _, id := range typed.Dependencies {
		sp.dependencies = append(sp.dependencies, resolve(path.Dir(sp.id), id))
	}
	// What Marathon reports is ignored, so that an app that was read can be written back.
	def.remove("version", "versionInfo", "tasks", "tasksStaged", "tasksRunning", "tasksHealthy", "tasksUnhealthy",
		"deployments", "readinessCheckResults", "lastTaskFailure")
	read := s.parseApp
	if sp.pod {
		read = parsePod
	}
	if err := read(sp, def); err != nil {
		return nil, err
	}
	return sp, checkInstances(sp.instances)
}

func checkInstances(n int) error {
	if n < 0 || n > maxInstances {
		return invalid("/instances", fmt.Sprintf("got %d, expected 0 to %d", n, maxInstances))
	}
	return nil
}

func (s *Sim) parseApp(sp *spec, def object) (err error) {
	if !def.has("cmd") && !def.has("args") && !def.has("container") {
		return invalid("/", "AppDefinition must either contain one of 'cmd' or 'args', and/or a 'container'.")
	}
	if sp.behaviour, err = readBehaviour(def.child("env")); err != nil {
		return err
	}
	sp.manualReady = def.child("env").text(envReady) == "manual"
	if def.has("taskKillGracePeriodSeconds") {
		sp.killGrace = new(time.Duration(def.number("taskKillGracePeriodSeconds")) * time.Second)
	}
	fillApp(def, s.opts.Legacy)
	sp.instances = def.number("instances")
	def.remove("instances")

	network, err := takeNetwork(def, s.opts.Legacy)
	if err != nil {
		return err
	}
	if err := sp.readChecks(def, network); err != nil {
		return err
	}
	network.write(def, s.opts.Legacy)
	sp.unassigned = encode(def)
	if err := s.assignServicePorts(sp.id, network); err != nil {
		return err
	}
	network.write(def, s.opts.Legacy)
	sp.config, sp.mode, sp.ports = encode(def), network.mode, network.specs(def["requirePorts"] == true)
	return nil
}

func fillApp(def object, legacy bool) {
	for key := range def {
		if !def.has(key) {
			delete(def, key)
		}
	}
	def.fill(object{
		"instances": 1, "cpus": 1, "mem": 128, "disk": 0, "gpus": 0, "executor": "", "labels": object{},
		"backoffSeconds": 1, "backoffFactor": 1.15, "maxLaunchDelaySeconds": 300, "requirePorts": false,
		"killSelection":       "YOUNGEST_FIRST",
		"upgradeStrategy":     object{"minimumHealthCapacity": 1, "maximumOverCapacity": 1},
		"unreachableStrategy": object{"inactiveAfterSeconds": 0, "expungeAfterSeconds": 0},
	})
	if legacy {
		def.fill(object{
			"cmd": nil, "args": nil, "user": nil, "container": nil, "env": object{},
			"constraints": []object{}, "healthChecks": []object{}, "readinessChecks": []object{},
		})
	}
}

func (sp *spec) scaled(instances int) *spec {
	next := *sp
	next.instances = instances
	return &next
}

// definition returns a copy of the definition that the caller may change.
func (sp *spec) definition() object {
	def, _ := decode(sp.config) // we encoded it
	if sp.pod {
		def.child("scaling")["instances"] = sp.instances
	} else {
		def["instances"] = sp.instances
	}
	return def
}
