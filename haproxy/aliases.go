package haproxy

import "github.com/marathonlb/marathon-lb/internal/conf"

// The types of HAProxy's config language that this package takes and returns.
type (
	// A Document is a whole config with its map files. Bytes returns its text.
	Document = conf.Document
	// A Section is one section of a document.
	Section = conf.Section
	// A Fragment is one or more whole lines of a section.
	Fragment = conf.Fragment
	// An Origin is the app, label and template that wrote a fragment.
	Origin = conf.Origin
	// A Map is a map file in the same folder as the config.
	Map = conf.Map
	// A Backend is what a section says about its servers.
	Backend = conf.Backend
	// A Server is what a server line says.
	Server = conf.Server
	// A Version is a release line of HAProxy, such as 2.6.
	Version = conf.Version
)
