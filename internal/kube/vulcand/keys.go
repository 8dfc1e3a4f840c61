package vulcand

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

const (
	root  = "/vulcand/"
	owner = "kube-sync"
)

// keys are etcd's values by their keys.
type keys map[string]string

// id returns the id of one of our frontends or backends. All ids have the same
// length, because at startup vulcand matches by prefix, and gives backend b1
// the servers of b10 too.
func id(of string) string {
	sum := sha256.Sum256([]byte(of))
	return fmt.Sprintf("%s-%x", owner, sum[:12])
}

const idPattern = owner + `-[0-9a-f]{24}`

// The keys that we write. Others below our ids, such as middlewares, are not ours.
var (
	ownBackend  = regexp.MustCompile(`^` + root + `backends/(` + idPattern + `)/(?:backend|servers/` + owner + `)$`)
	ownFrontend = regexp.MustCompile(`^` + root + `frontends/` + idPattern + `/frontend$`)
	anyFrontend = regexp.MustCompile(`^` + root + `frontends/[^/]+(?:/frontend)?$`)
	anyHost     = regexp.MustCompile(`^` + root + `hosts/[^/]+/host$`)
)

type frontendValue struct {
	Type      string
	BackendID string `json:"BackendId"`
	Route     string
	Settings  struct{ PassHostHeader bool }
}

// A host's key is its name, so the mark that it is ours goes into the value.
type hostValue struct {
	Name      string
	Settings  struct{ KeyPair []byte }
	ManagedBy string
	Secret    string // namespace/name
}

// addRoute derives the frontend's id from its route alone. So no two frontends
// have the same route, and a route that moves to another backend is changed in
// place.
func (k keys) addRoute(r route, b backend) {
	url := fmt.Sprintf("http://%s.%s:%d", b.service, b.namespace, b.port)
	frontend := frontendValue{Type: "http", BackendID: id(url), Route: r.expression()}
	frontend.Settings.PassHostHeader = true
	k[root+"backends/"+id(url)+"/backend"] = `{"Type":"http"}`
	k[root+"backends/"+id(url)+"/servers/"+owner] = encode(struct{ URL string }{url})
	k[root+"frontends/"+id(frontend.Route)+"/frontend"] = encode(frontend)
}

func hostKey(name string) string { return root + "hosts/" + name + "/host" }

func (k keys) addHost(name, secret string, sealedPair []byte) {
	host := hostValue{Name: name, ManagedBy: owner, Secret: secret}
	host.Settings.KeyPair = sealedPair
	k[hostKey(name)] = encode(host)
}

func encode[T any](value T) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false) // routes hold &&
	_ = encoder.Encode(value)    // plain structs always encode
	return strings.TrimSpace(text.String())
}

func isOurs(key, value string) bool {
	if anyHost.MatchString(key) {
		var host hostValue
		return json.Unmarshal([]byte(value), &host) == nil && host.ManagedBy == owner
	}
	return ownBackend.MatchString(key) || ownFrontend.MatchString(key)
}

// A change puts a value under a key or, if it has none, deletes the key.
type change struct{ key, value string }

// plan returns the changes that turn what is stored into what is wanted, and the
// wanted keys that belong to someone else.
//
// The changes are ordered so that vulcand can use the state after each one. It
// drops a frontend whose backend does not exist yet, and fails to start if a
// frontend's backend has been deleted.
func plan(stored, wanted keys) (changes []change, foreign []error) {
	for key, value := range wanted {
		switch old, exists := stored[key]; {
		case exists && !isOurs(key, old):
			foreign = append(foreign, fmt.Errorf("left %s as it is, as kube-sync did not write it: delete it to use the Ingress's certificate", key))
		case old != value:
			changes = append(changes, change{key, value})
		}
	}
	usedByOthers := backendsUsedByOthers(stored)
	for key, value := range stored {
		_, needed := wanted[key]
		if match := ownBackend.FindStringSubmatch(key); match != nil && usedByOthers[match[1]] {
			needed = true
		}
		if !needed && isOurs(key, value) {
			changes = append(changes, change{key: key})
		}
	}
	slices.SortFunc(changes, func(a, b change) int { return cmp.Or(a.step()-b.step(), cmp.Compare(a.key, b.key)) })
	return changes, foreign
}

// step orders changes: put backends, servers and the rest, then delete in reverse.
func (c change) step() int {
	step := 2
	if strings.HasSuffix(c.key, "/backend") {
		step = 0
	} else if ownBackend.MatchString(c.key) {
		step = 1
	}
	if c.value == "" {
		return 5 - step
	}
	return step
}

// backendsUsedByOthers returns the ids that other people's frontends point at.
func backendsUsedByOthers(stored keys) map[string]bool {
	ids := map[string]bool{}
	for key, value := range stored {
		var frontend frontendValue
		if anyFrontend.MatchString(key) && !isOurs(key, value) && json.Unmarshal([]byte(value), &frontend) == nil {
			ids[frontend.BackendID] = true
		}
	}
	return ids
}

// String describes a change. Certificates are left out, though they are sealed.
func (c change) String() string {
	if c.value == "" || anyHost.MatchString(c.key) {
		return c.key
	}
	return c.key + " " + c.value
}

func (c change) action() string {
	if c.value == "" {
		return "delete"
	}
	return "put"
}
