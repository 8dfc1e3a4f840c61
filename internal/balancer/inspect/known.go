package inspect

import (
	"regexp"
	"slices"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/conf"
)

// This file lists the lines that a trace knows. Any other could send a request
// elsewhere or answer it, and so makes the answer unsure.

// followed are the keywords that a trace reads in a proxy. In defaults it reads only the mode.
var followed = wordSet("acl, bind, default_backend, http-request, mode, redirect, server, tcp-request, use_backend")

// harmless are the first words of lines that have no say in which app gets a request.
var harmless = wordSet(`backlog, balance, capture, compression, cookie, default-server, description,
	dynamic-cookie-key, enabled, errorfile, errorfiles, error-log-format, fullconn, guid, hash-balance-factor, hash-type,
	http-check, http-error, http-reuse, id, load-server-state-from-file, log, log-format, log-format-sd, log-tag, maxconn,
	retries, retry-on, server-state-file-name, source, stick, stick-table, tcp-check, timeout, unique-id-format, unique-id-header,

	option abortonclose, option allbackups, option checkcache, option clitcpka, option contstats, option dontlog-normal,
	option dontlognull, option forwarded, option forwardfor, option http-buffer-request, option http-ignore-probes,
	option http-keep-alive, option http-no-delay, option http-pretend-keepalive, option http-server-close, option httpchk,
	option httpclose, option httplog, option httpslog, option idle-close-on-response, option independent-streams,
	option ldap-check, option log-health-checks, option log-separate-errors, option logasap, option mysql-check,
	option nolinger, option originalto, option persist, option pgsql-check, option prefer-last-server, option redis-check,
	option redispatch, option smtpchk, option socket-stats, option splice-auto, option splice-request, option splice-response,
	option srvtcpka, option ssl-hello-chk, option tcp-check, option tcp-smart-accept, option tcp-smart-connect, option tcpka,
	option tcplog,

	http-response add-header, http-response capture, http-response del-header, http-response replace-header,
	http-response replace-value, http-response set-header, http-response set-log-level, http-response set-var,
	http-after-response add-header, http-after-response del-header, http-after-response replace-header,
	http-after-response replace-value, http-after-response set-header`)

// passingActions let a request go on. request.rewrite follows those that change what a trace can test.
var passingActions = wordSet(`add-header, capture, del-header, disable-l7-retry, early-hint, normalize-uri, replace-header,
	replace-path, replace-pathq, replace-uri, replace-value, sc-inc-gpc0, sc-inc-gpc1, set-header, set-log-level, set-method,
	set-path, set-pathq, set-priority-class, set-priority-offset, set-query, set-src, set-timeout, set-uri, set-var,
	set-var-fmt, track-sc0, track-sc1, track-sc2, unset-var, wait-for-body`)

// divertingOptions make a bind or a server turn some clients away.
var divertingOptions = map[string][]string{
	"bind":           {"strict-sni", "verify required"},
	"server":         {"redir"},
	"default-server": {"redir"},
}

func wordSet(list string) map[string]bool {
	set := map[string]bool{}
	for item := range strings.SplitSeq(list, ",") {
		set[strings.TrimSpace(item)] = true
	}
	return set
}

// withoutArguments turns set-var(txn.x) into set-var.
func withoutArguments(action string) string {
	name, _, _ := strings.Cut(action, "(")
	return name
}

// variable finds an environment variable, which HAProxy expands within double quotes.
var variable = regexp.MustCompile(`^[^']*"(?:[^"\\$]|\\.)*\$[{A-Za-z_]`)

func usesVariable(line string) bool {
	return strings.Contains(line, "$") && slices.ContainsFunc(conf.RawWords(line), variable.MatchString)
}

// isKnown reports whether a trace knows what a line of a section does. Actions are judged as they run.
func isKnown(section *conf.Section, line string, words []string) bool {
	keyword := words[0]
	switch {
	case conf.OpensSection(line):
		return true
	case slices.ContainsFunc(divertingOptions[keyword], func(option string) bool {
		return strings.Contains(strings.Join(words, " ")+" ", " "+option+" ")
	}):
		return false
	case keyword == "no" && len(words) > 1:
		return isKnown(section, line, words[1:])
	case harmless[keyword], len(words) > 1 && harmless[keyword+" "+withoutArguments(words[1])]:
		return true
	case keyword == ".elif" || keyword == ".else" || keyword == ".endif":
		return section.Has(".if") // that line stands for the whole block
	}
	return followed[keyword] && (section.Kind != "defaults" || keyword == "mode") && (keyword == "server" || !usesVariable(line))
}

// defaultsOf returns the defaults section that another inherits from, or nil.
func defaultsOf(doc *conf.Document, section *conf.Section) (defaults *conf.Section) {
	from := ""
	for args := range section.Directives(section.Kind) {
		if n := len(args); n > 1 && args[n-2] == "from" {
			from = args[n-1]
		}
	}
	if from == "" && section.Kind == "defaults" {
		return nil
	}
	for _, s := range doc.Sections {
		if s == section {
			break
		}
		if s.Kind == "defaults" && (from == "" || s.Name == from) {
			defaults = s
		}
	}
	return defaults
}

// unreadableBinds returns the bind lines whose port only HAProxy can tell.
func unreadableBinds(doc *conf.Document) (binds []rule) {
	for _, section := range doc.Sections {
		for line, origin := range section.Lines() {
			if conf.Keyword(line) != "bind" {
				continue
			}
			if words := conf.Words(line); usesVariable(line) || len(words) > 1 && isHostAndPort(words[1]) && conf.ParseBind(words[1]) == nil {
				binds = append(binds, rule{Origin: origin, text: strings.Join(conf.RawWords(line), " ")})
			}
		}
	}
	return binds
}

func isHostAndPort(address string) bool {
	return strings.Contains(address, ":") && !strings.ContainsAny(address, "@/,")
}
