package conf

import (
	"maps"
	"slices"
)

// An allowance marks a server option or backend setting as safe for the Runtime
// API. A test requires each one to be proven on a real HAProxy.
type allowance struct {
	value  bool    // the option takes one argument
	hashed bool    // the balance algorithm needs hash-type consistent
	since  Version // the first release on which it works
}

func (a allowance) appliesTo(v Version) bool { return v.AtLeast(a.since.Major, a.since.Minor) }

// runtimeOptions are the options that a server added at run time may have.
var runtimeOptions = map[string]allowance{
	"backup":           {},
	"check":            {},
	"check-send-proxy": {},
	"check-sni":        {value: true},
	"check-ssl":        {},
	"cookie":           {value: true, since: Version{3, 0}},
	"disabled":         {},
	"downinter":        {value: true},
	"fall":             {value: true},
	"fastinter":        {value: true},
	"id":               {value: true},
	"inter":            {value: true},
	"maxconn":          {value: true},
	"maxqueue":         {value: true},
	"minconn":          {value: true},
	"port":             {value: true},
	"rise":             {value: true},
	"send-proxy":       {},
	"send-proxy-v2":    {},
	"slowstart":        {value: true},
	"sni":              {value: true},
	"ssl":              {},
	"ssl-max-ver":      {value: true},
	"ssl-min-ver":      {value: true},
	"verify":           {value: true},
	"weight":           {value: true},
}

// runtimeSettings are the settings, its own or inherited, that a backend may
// have if its servers are to change at run time. See settingName for the keys.
var runtimeSettings = map[string]allowance{
	"acl":                           {},
	"backlog":                       {},
	"balance":                       {},
	"balance first":                 {},
	"balance hdr":                   {hashed: true},
	"balance leastconn":             {},
	"balance random":                {},
	"balance roundrobin":            {},
	"balance source":                {hashed: true},
	"balance uri":                   {hashed: true},
	"balance url_param":             {hashed: true},
	"compression":                   {},
	"cookie":                        {since: Version{3, 0}},
	"description":                   {},
	"errorfile":                     {},
	"errorloc":                      {},
	"fullconn":                      {},
	"hash-type consistent":          {},
	"http-after-response":           {},
	"http-check":                    {},
	"http-request":                  {},
	"http-response":                 {},
	"http-reuse aggressive":         {},
	"http-reuse always":             {},
	"http-reuse safe":               {},
	"http-send-name-header":         {},
	"load-server-state-from-file":   {},
	"log":                           {},
	"log-format":                    {},
	"maxconn":                       {},
	"mode":                          {},
	"option abortonclose":           {},
	"option allbackups":             {},
	"option clitcpka":               {},
	"option contstats":              {},
	"option dontlog-normal":         {},
	"option dontlognull":            {},
	"option forwardfor":             {},
	"option http-buffer-request":    {},
	"option http-ignore-probes":     {},
	"option http-keep-alive":        {},
	"option http-no-delay":          {},
	"option http-pretend-keepalive": {},
	"option http-server-close":      {},
	"option httpchk":                {},
	"option httpclose":              {},
	"option httplog":                {},
	"option idle-close-on-response": {},
	"option log-health-checks":      {},
	"option log-separate-errors":    {},
	"option originalto":             {},
	"option redispatch":             {},
	"option srvtcpka":               {},
	"option tcp-check":              {},
	"option tcpka":                  {},
	"option tcplog":                 {},
	"redirect":                      {},
	"retries":                       {},
	"retry-on":                      {},
	"stats":                         {},
	"tcp-check":                     {},
	"tcp-request":                   {},
	"tcp-response":                  {},
	"timeout":                       {},
	"unique-id-format":              {},
	"unique-id-header":              {},
}

// RuntimeOptions lists the server options that need no reload on a version.
func RuntimeOptions(v Version) []string { return allowedOn(runtimeOptions, v) }

// RuntimeSettings lists the backend settings under which servers change without
// a reload on a version.
func RuntimeSettings(v Version) []string { return allowedOn(runtimeSettings, v) }

func allowedOn(table map[string]allowance, v Version) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(table)), func(name string) bool { return !table[name].appliesTo(v) })
}
