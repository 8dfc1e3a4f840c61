// Package appid tells the apps of several clusters apart. An app of the main cluster, that
// of -m, has its id as Marathon gives it: /shop. One of another cluster is NAME:/shop.
//
// The name of the main cluster is "".
package appid

import (
	"cmp"
	"regexp"
	"strings"
)

// ClusterPattern matches the name of a cluster. It starts with a letter, so the main cluster's ids sort first.
const ClusterPattern = `[a-z][a-z0-9-]{0,31}`

var clusterName = regexp.MustCompile(`^` + ClusterPattern + `$`)

// MainWord is what an operator calls the main cluster, where a name is needed. No other can have it.
const MainWord = "main"

// IsClusterName reports whether a word has the form of a cluster's name.
func IsClusterName(word string) bool { return clusterName.MatchString(word) }

// Named returns the name of the cluster that an operator's word stands for.
func Named(word string) string {
	if word == MainWord {
		return ""
	}
	return word
}

// Spoken undoes Named.
func Spoken(cluster string) string { return cmp.Or(cluster, MainWord) }

// In returns the id of a cluster's app, given the id that it has there.
func In(cluster, id string) string {
	if cluster == "" {
		return id
	}
	return cluster + ":" + id
}

// Split undoes In. It also takes the cluster from the front of a backend's name.
func Split(id string) (cluster, rest string) {
	if cluster, rest, found := strings.Cut(id, ":"); found && IsClusterName(cluster) {
		return cluster, rest
	}
	return "", id
}

// Cluster returns the name of the cluster that an app or a backend belongs to.
func Cluster(id string) string {
	cluster, _ := Split(id)
	return cluster
}

// IsMain reports whether an app belongs to the main cluster.
func IsMain(id string) bool { return strings.HasPrefix(id, "/") || Cluster(id) == "" }

// Flat returns the id as it stands in the names of backends and ACLs: shop_api for
// /shop/api, and east:shop_api for east:/shop/api. Marathon's ids have no colon, so
// two clusters do not give the same name.
func Flat(id string) string {
	cluster, id := Split(id)
	return In(cluster, strings.ReplaceAll(strings.TrimPrefix(id, "/"), "/", "_"))
}

// Unflat undoes Flat for any id without an underscore, as Marathon's are.
func Unflat(name string) string {
	cluster, name := Split(name)
	return In(cluster, "/"+strings.ReplaceAll(name, "_", "/"))
}

// OfBackend returns the app that a backend's name is made from, or "" if it is no service's name.
func OfBackend(backend string) string {
	at := strings.LastIndexByte(backend, '_')
	if at < 1 || at == len(backend)-1 {
		return ""
	}
	// Only a service of another cluster can lack a port.
	if IsMain(backend) && strings.Trim(backend[at+1:], "0123456789") != "" {
		return ""
	}
	return Unflat(backend[:at])
}
