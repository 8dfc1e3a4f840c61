package conf

import (
	"maps"
	"regexp"
	"slices"
)

// An allowance marks a server option or backend setting as safe for the Runtime
// API. A test requires each one to be proven on a real HAProxy.
type allowance struct {
	value  bool    // the option takes one argument
	hashed bool    // the balance algorithm needs hash-type consistent
	since  Version // the first release on which it works

	// forNames marks an option that says how to resolve a host name. It does nothing
	// for an IP address, and the Runtime API refuses it, so it is not sent.
	forNames bool
	// values limits the argument, where the Runtime API would let one through that
	// a config file cannot have. A backend's first server meets no other check.
	values *regexp.Regexp
}

func (a allowance) appliesTo(v Version) bool { return v.AtLeast(a.since.Major, a.since.Minor) }

func listOf(item string) *regexp.Regexp {
	return regexp.MustCompile("^(" + item + ")(,(" + item + "))*$")
}

// runtimeOptions are the options that a server added at run time may have.
//
// Some that the Runtime API takes are missing on purpose. on-marked-down would cut
// the requests of a server that drains, agent-check needs a command of its own,
// and a server that another tracks cannot be deleted.
var runtimeOptions = map[string]allowance{
	"alpn":                 {value: true},
	"backup":               {},
	"ca-file":              {value: true},
	"check":                {},
	"check-alpn":           {value: true},
	"check-proto":          {value: true},
	"check-send-proxy":     {},
	"check-sni":            {value: true},
	"check-ssl":            {},
	"ciphers":              {value: true},
	"ciphersuites":         {value: true},
	"cookie":               {value: true, since: Version{3, 0}},
	"disabled":             {},
	"downinter":            {value: true},
	"error-limit":          {value: true},
	"fall":                 {value: true},
	"fastinter":            {value: true},
	"force-tlsv12":         {},
	"force-tlsv13":         {},
	"id":                   {value: true},
	"init-addr":            {value: true, forNames: true, values: listOf(`last|libc|none`)},
	"inter":                {value: true},
	"maxconn":              {value: true},
	"maxqueue":             {value: true},
	"minconn":              {value: true},
	"no-check-sni-auto":    {since: Version{3, 3}},
	"no-sni-auto":          {since: Version{3, 3}},
	"no-ssl-reuse":         {},
	"no-sslv3":             {},
	"no-tls-tickets":       {},
	"no-tlsv10":            {},
	"no-tlsv11":            {},
	"no-tlsv13":            {},
	"observe":              {value: true},
	"on-error":             {value: true},
	"pool-low-conn":        {value: true},
	"pool-max-conn":        {value: true},
	"pool-purge-delay":     {value: true},
	"port":                 {value: true},
	"proto":                {value: true, values: regexp.MustCompile(`^h[12]$`)},
	"proxy-v2-options":     {value: true},
	"resolve-opts":         {value: true, forNames: true, values: listOf(`allow-dup-ip|prevent-dup-ip|ignore-weight`)},
	"resolve-prefer":       {value: true, forNames: true, values: regexp.MustCompile(`^ipv[46]$`)},
	"resolvers":            {value: true, forNames: true},
	"rise":                 {value: true},
	"send-proxy":           {},
	"send-proxy-v2":        {},
	"send-proxy-v2-ssl":    {},
	"send-proxy-v2-ssl-cn": {},
	"slowstart":            {value: true},
	"sni":                  {value: true, values: listOf(`(str|var|hdr|req\.f?hdr|field|word)\([^()]+\)|ssl_fc_sni|lower|host_only`)},
	"source":               {value: true},
	"ssl":                  {},
	"ssl-max-ver":          {value: true},
	"ssl-min-ver":          {value: true},
	"verify":               {value: true},
	"verifyhost":           {value: true},
	"weight":               {value: true},
	"ws":                   {value: true},
}

// runtimeSettings are the settings, its own or inherited, that a backend may
// have if its servers are to change at run time. See settingName for the keys.
//
// `option persist` and force-persist are missing on purpose: they send requests
// to a server in maintenance.
var runtimeSettings = map[string]allowance{
	"acl":                                 {},
	"backlog":                             {},
	"balance":                             {},
	"balance first":                       {},
	"balance hash":                        {hashed: true},
	"balance hdr":                         {hashed: true},
	"balance leastconn":                   {},
	"balance random":                      {},
	"balance roundrobin":                  {},
	"balance source":                      {hashed: true},
	"balance uri":                         {hashed: true},
	"balance url_param":                   {hashed: true},
	"clitcpka-cnt":                        {},
	"clitcpka-idle":                       {},
	"clitcpka-intvl":                      {},
	"compression":                         {},
	"cookie":                              {since: Version{3, 0}},
	"default-server":                      {},
	"default_backend":                     {},
	"description":                         {},
	"enabled":                             {},
	"error-log-format":                    {},
	"errorfile":                           {},
	"errorfiles":                          {},
	"errorloc":                            {},
	"errorloc302":                         {},
	"errorloc303":                         {},
	"filter":                              {},
	"fullconn":                            {},
	"hash-balance-factor":                 {},
	"hash-type consistent":                {},
	"http-after-response":                 {},
	"http-check":                          {},
	"http-error":                          {},
	"http-request":                        {},
	"http-response":                       {},
	"http-reuse aggressive":               {},
	"http-reuse always":                   {},
	"http-reuse safe":                     {},
	"http-send-name-header":               {},
	"id":                                  {},
	"load-server-state-from-file":         {},
	"log":                                 {},
	"log-format":                          {},
	"log-format-sd":                       {},
	"log-tag":                             {},
	"max-keep-alive-queue":                {},
	"max-session-srv-conns":               {},
	"maxconn":                             {},
	"mode":                                {},
	"monitor-uri":                         {},
	"option abortonclose":                 {},
	"option accept-invalid-http-request":  {},
	"option accept-invalid-http-response": {},
	"option accept-unsafe-violations-in-http-request":  {since: Version{3, 1}},
	"option accept-unsafe-violations-in-http-response": {since: Version{3, 1}},
	"option allbackups":                  {},
	"option checkcache":                  {},
	"option clitcpka":                    {},
	"option contstats":                   {},
	"option disable-h2-upgrade":          {},
	"option dontlog-normal":              {},
	"option dontlognull":                 {},
	"option forwarded":                   {since: Version{2, 8}},
	"option forwardfor":                  {},
	"option h1-case-adjust-bogus-client": {},
	"option h1-case-adjust-bogus-server": {},
	"option http-buffer-request":         {},
	"option http-ignore-probes":          {},
	"option http-keep-alive":             {},
	"option http-no-delay":               {},
	"option http-pretend-keepalive":      {},
	"option http-restrict-req-hdr-names": {},
	"option http-server-close":           {},
	"option http-use-proxy-header":       {},
	"option httpchk":                     {},
	"option httpclose":                   {},
	"option httplog":                     {},
	"option httpslog":                    {},
	"option idle-close-on-response":      {},
	"option independent-streams":         {},
	"option ldap-check":                  {},
	"option log-health-checks":           {},
	"option log-separate-errors":         {},
	"option logasap":                     {},
	"option mysql-check":                 {},
	"option nolinger":                    {},
	"option originalto":                  {},
	"option pgsql-check":                 {},
	"option prefer-last-server":          {},
	"option redis-check":                 {},
	"option redispatch":                  {},
	"option smtpchk":                     {},
	"option socket-stats":                {},
	"option splice-auto":                 {},
	"option splice-request":              {},
	"option splice-response":             {},
	"option srvtcpka":                    {},
	"option ssl-hello-chk":               {},
	"option tcp-check":                   {},
	"option tcp-smart-accept":            {},
	"option tcp-smart-connect":           {},
	"option tcpka":                       {},
	"option tcplog":                      {},
	"rate-limit":                         {},
	"redirect":                           {},
	"retries":                            {},
	"retry-on":                           {},
	"source":                             {},
	"srvtcpka-cnt":                       {},
	"srvtcpka-idle":                      {},
	"srvtcpka-intvl":                     {},
	"stats":                              {},
	"stick":                              {},
	"stick-table":                        {},
	"tcp-check":                          {},
	"tcp-request":                        {},
	"tcp-response":                       {},
	"timeout":                            {},
	"unique-id-format":                   {},
	"unique-id-header":                   {},
}

// RuntimeOptions lists the server options that need no reload on a version.
func RuntimeOptions(v Version) []string { return allowedOn(runtimeOptions, v) }

// RuntimeSettings lists the backend settings under which servers change without
// a reload on a version.
func RuntimeSettings(v Version) []string { return allowedOn(runtimeSettings, v) }

func allowedOn(table map[string]allowance, v Version) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(table)), func(name string) bool { return !table[name].appliesTo(v) })
}
