package haproxy

import (
	"github.com/marathonlb/marathon-lb/labels"
)

// traits are the features of a service that decide which templates route its
// vhosts.
type traits uint8

const (
	several traits = 1 << iota // more than one vhost
	path
	auth
	redirect
)

// A recipe lists the templates to run before a service's vhosts, for each
// vhost, and after them.
type recipe struct {
	before, each string
	after        []string
}

const (
	hostACL      = "HTTP_FRONTEND_ACL_ONLY"
	pathACL      = "HTTP_FRONTEND_ACL_ONLY_WITH_PATH"
	pathAuthACLs = "HTTP_FRONTEND_ACL_ONLY_WITH_PATH_AND_AUTH"
	toHTTPS      = "BACKEND_REDIRECT_HTTP_TO_HTTPS"
	pathToHTTPS  = "BACKEND_REDIRECT_HTTP_TO_HTTPS_WITH_PATH"
)

var httpRecipes = map[traits]recipe{
	0:           {each: "HTTP_FRONTEND_ACL"},
	auth:        {each: "HTTP_FRONTEND_ACL_WITH_AUTH"},
	path:        {each: "HTTP_FRONTEND_ACL_WITH_PATH"},
	path | auth: {each: "HTTP_FRONTEND_ACL_WITH_AUTH_AND_PATH"},

	redirect:               {each: "HTTP_FRONTEND_ACL", after: []string{toHTTPS}},
	redirect | auth:        {each: "HTTP_FRONTEND_ACL", after: []string{toHTTPS}},
	redirect | path:        {each: hostACL, after: []string{pathACL, pathToHTTPS}},
	redirect | path | auth: {each: hostACL, after: []string{pathACL, pathToHTTPS}},

	several:               {"", hostACL, []string{"HTTP_FRONTEND_ROUTING_ONLY"}},
	several | auth:        {"", hostACL, []string{"HTTP_FRONTEND_ROUTING_ONLY_WITH_AUTH"}},
	several | path:        {pathACL, hostACL, []string{"HTTP_FRONTEND_ROUTING_ONLY_WITH_PATH"}},
	several | path | auth: {pathAuthACLs, hostACL, []string{"HTTP_FRONTEND_ROUTING_ONLY_WITH_PATH_AND_AUTH"}},

	several | redirect:               {"", hostACL, []string{toHTTPS}},
	several | redirect | auth:        {"", hostACL, []string{toHTTPS}},
	several | redirect | path:        {pathACL, hostACL, []string{pathToHTTPS}},
	several | redirect | path | auth: {pathAuthACLs, hostACL, []string{pathToHTTPS}},
}

var httpsRecipes = map[traits]recipe{
	0:           {each: "HTTPS_FRONTEND_ACL"},
	auth:        {each: "HTTPS_FRONTEND_ACL_WITH_AUTH"},
	path:        {before: "HTTPS_FRONTEND_ACL_ONLY_WITH_PATH", each: "HTTPS_FRONTEND_ACL_WITH_PATH"},
	path | auth: {before: "HTTPS_FRONTEND_ACL_ONLY_WITH_PATH", each: "HTTPS_FRONTEND_ACL_WITH_AUTH_AND_PATH"},
}

func traitsOf(s *labels.MarathonService) traits {
	var t traits
	if len(s.VHosts) > 1 {
		t |= several
	}
	if len(s.Path) > 0 {
		t |= path
	}
	if s.Auth != nil {
		t |= auth
	}
	if s.RedirectToHTTPS {
		t |= redirect
	}
	return t
}
