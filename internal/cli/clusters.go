package cli

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/marathonlb/marathon-lb/internal/appid"
	"github.com/marathonlb/marathon-lb/internal/balancer"
	"github.com/marathonlb/marathon-lb/internal/marathonapi"
)

// clusterSettings hold the value of each flag by the name of its cluster.
type clusterSettings struct {
	urls, pairFiles, dcosFiles, caCerts, insecure, trusted map[string]string
	noMain                                                 bool
	// ofFiles is the cluster that `check` is told its files are for. It needs no URL.
	ofFiles string
}

func (s *settings) clusterFlags() []cli.Flag {
	flag := func(name string, to *map[string]string, parse func([]string) (map[string]string, error), usage string) cli.Flag {
		return &cli.StringSliceFlag{Name: name, EnvVars: env(strings.ToUpper(strings.ReplaceAll(name, "-", "_"))),
			Category: groupClusters, Action: parseInto(to, parse), Usage: usage}
	}
	c := &s.clusters
	return []cli.Flag{
		flag("cluster", &c.urls, parseClusters,
			"Serve the apps of one more cluster, as NAME:/id. Give `NAME=URL`, or several URLs of that cluster with commas. "+
				"In the variables of these flags, spaces separate the clusters."),
		flag("cluster-auth-credential-file", &c.pairFiles, parseClusterFiles,
			"`NAME=FILE` with user:password for that cluster. It never gets the credentials of -m."),
		flag("cluster-dcos-credential-file", &c.dcosFiles, parseClusterFiles,
			"`NAME=FILE` with a DC/OS service account for that cluster, as JSON. Used when there is no password."),
		flag("cluster-ca-cert", &c.caCerts, parseClusterFiles,
			"`NAME=FILE` with the CA certificates to trust for that cluster."),
		flag("cluster-insecure", &c.insecure, parseClusterNames,
			"Do not verify the certificates of the cluster `NAME`."),
		flag("cluster-trust-labels", &c.trusted, parseClusterNames,
			"Let the apps of the cluster `NAME` have template labels, and labels that name files, bind addresses or bind options."),
		&cli.BoolFlag{Name: "no-marathon", EnvVars: env("NO_MARATHON"), Category: groupClusters, Destination: &c.noMain,
			Usage: "Follow only the clusters of --cluster, and none at the default of -m."},
	}
}

// clusterNameFlag names one cluster of the balancers, for a command that is no balancer.
func clusterNameFlag(to *string, category, usage string) cli.Flag {
	return &cli.StringFlag{Name: "cluster-name", EnvVars: env("CLUSTER_NAME"), Category: category, Destination: to, Usage: usage,
		Action: func(_ *cli.Context, name string) error {
			if !appid.IsClusterName(name) {
				return errClusterName
			}
			return nil
		}}
}

var errClusterName = errors.New("want a name of up to 32 lower-case letters, digits and dashes, with a letter first")

// nextPair finds where a variable goes on to another cluster. A path may have spaces.
var nextPair = regexp.MustCompile(`\s+([\w-]+=)`)

// parsePairs reads NAME=VALUE. Its errors show no value, which may hold a password.
func parsePairs(values []string, form string) (map[string]string, error) {
	pairs := map[string]string{}
	for pair := range strings.SplitSeq(nextPair.ReplaceAllString(strings.Join(values, "\x00"), "\x00$1"), "\x00") {
		name, value, _ := strings.Cut(pair, "=")
		switch {
		case value == "":
			return nil, errors.New("want " + form)
		case !appid.IsClusterName(name):
			return nil, fmt.Errorf("%w, as in %s", errClusterName, form)
		case name == appid.MainWord:
			return nil, errors.New("the name main stands for the cluster of -m, which has flags of its own; want another name")
		case pairs[name] != "":
			return nil, fmt.Errorf("the cluster %s is given twice; want it once, as %s", name, form)
		}
		pairs[name] = value
	}
	return pairs, nil
}

func parseClusters(values []string) (map[string]string, error) {
	pairs, err := parsePairs(values, "NAME=URL or NAME=URL,URL")
	for _, name := range slices.Sorted(maps.Keys(pairs)) {
		if urls, err := parseURLs(commaList(pairs[name])); err != nil || len(urls) == 0 {
			return nil, fmt.Errorf("want %s=URL, such as http://marathon.example:8080, with commas between several and any password percent-encoded", name)
		}
	}
	return pairs, err
}

func parseClusterFiles(values []string) (map[string]string, error) {
	return parsePairs(values, "NAME=FILE")
}

func parseClusterNames(values []string) (map[string]string, error) {
	names := map[string]string{}
	for _, name := range strings.Fields(strings.ReplaceAll(strings.Join(values, " "), ",", " ")) {
		if !appid.IsClusterName(name) {
			return nil, errClusterName
		}
		names[name] = name
	}
	return names, nil
}

func (s *settings) resolveClusters(in invocation) error {
	c := s.clusters
	switch {
	case c.noMain && in.given("marathon"):
		return usageError("-m and --no-marathon contradict each other: drop one, or MARATHON_LB_NO_MARATHON")
	case c.noMain && len(c.urls) == 0:
		return usageError("--no-marathon leaves no cluster to follow: add --cluster NAME=URL")
	case c.noMain:
		s.Marathon = nil
	}
	for _, flag := range []struct {
		name   string
		values map[string]string
	}{
		{"auth-credential-file", c.pairFiles}, {"dcos-credential-file", c.dcosFiles}, {"ca-cert", c.caCerts}, {"insecure", c.insecure}, {"trust-labels", c.trusted},
	} {
		for _, name := range slices.Sorted(maps.Keys(flag.values)) {
			if c.urls[name] == "" && name != c.ofFiles {
				return usagef("--cluster-%s names the cluster %s, and no --cluster does: add --cluster %[2]s=URL, or correct the name", flag.name, name)
			}
		}
	}
	s.TrustedClusters = slices.Sorted(maps.Keys(c.trusted))
	// By name, so that the order of the flags changes nothing.
	for _, name := range slices.Sorted(maps.Keys(c.urls)) {
		s.Clusters = append(s.Clusters, balancer.Cluster{
			Name: name, Hosts: commaList(c.urls[name]), CACert: c.caCerts[name], Insecure: c.insecure[name] != "",
		})
	}
	return nil
}

// findClusterCredentials reads each cluster's files, and has the log hide what they hold.
func (s *settings) findClusterCredentials() (err error) {
	for i := range s.Clusters {
		c := &s.Clusters[i]
		if c.Credentials, err = marathonapi.ReadFiles(s.clusters.pairFiles[c.Name], s.clusters.dcosFiles[c.Name]); err != nil {
			return errors.New(marathonapi.AboutCluster(c.Name, err.Error()))
		}
		s.Log.Secrets = slices.Concat(s.Log.Secrets, c.Credentials.Secrets, marathonapi.URLPasswords(c.Hosts))
	}
	return nil
}
