package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/cpuguy83/go-md2man/v2/md2man"
	"github.com/urfave/cli/v2"

	"github.com/marathonlb/marathon-lb/haproxy"
	"github.com/marathonlb/marathon-lb/labels"
)

// manualDir is where the Debian package puts the manual.
const manualDir = "/usr/share/doc/marathon-lb"

var manSignals = []entry{
	{"SIGHUP", "Resync now, accept a held removal, read the template files again, recheck apps that HAProxy refused, and retry a failed reload."},
	{"SIGUSR1", "Check the config on disk and reload it. A manual edit lasts until the next sync."},
	{"SIGTERM, SIGINT", "Stop, and exit 0. In `sse` and `poll`, serve through `--shutdown-delay` and then let requests finish. Each further signal ends one of these stages."},
}

var manFiles = []entry{
	{defaultConfig, "The config that the balancer writes; see `--haproxy-config`. Its maps, such as `" + haproxy.VHostMap + "`, are beside it."},
	{defaultConfig + ".state/", "The state folder, unless `--state-dir` names another. It holds what must survive a restart, " +
		"earlier configs in `archive/`, and the last config that HAProxy refused in `refused/`."},
	{"/var/run/haproxy/", "The sockets of HAProxy and of the balancer, unless `--state-dir` is given."},
	{defaultCert, "The certificate of the HTTPS frontend; see `--ssl-certs`."},
	{"templates/HAPROXY_<TEMPLATE>", "Overrides the template of that name; see `--templates-dir`."},
	{"/etc/default/marathon-lb", "The flags of the Debian package's service."},
	{"/var/lib/marathon-lb/", "The state folder of that service, with its config."},
	{manualDir + "/examples/prometheus/alerts.yml", "Alerting rules for Prometheus, in the Debian package."},
}

func manCommand() command {
	return command{
		Command:  &cli.Command{Name: "man", Usage: "Print the man page."},
		forms:    []entry{{"", "Write it to standard output, as roff."}},
		examples: []entry{{"marathon-lb man | man -l -", "Read it without installing it."}},
		run: func(_ context.Context, in invocation) error {
			_, err := in.Stdout.Write(md2man.Render([]byte(manMarkdown(commands(), in.Version))))
			return err
		},
	}
}

// manMarkdown returns the source of the man page. urfave/cli's ToMan would leave
// out the variables, the examples, the groups of flags and the names of their values.
func manMarkdown(all []command, version string) string {
	var b strings.Builder
	item := func(term, doc string) { fmt.Fprintf(&b, "%s\n: %s\n\n", term, doc) }

	fmt.Fprintf(&b, "# MARATHON-LB 1 \"\" \"%s %s\"\n\n# NAME\n\n%[1]s - %[3]s\n\n# SYNOPSIS\n\n", program, version, all[0].Usage)
	for _, c := range all {
		for _, form := range c.forms {
			item(code(c.title()+" "+form.Term), form.Doc)
		}
	}
	fmt.Fprintf(&b, "# DESCRIPTION\n\n%s\n\n", syntaxNote)
	for _, c := range all {
		if !c.hasOwnFlags() {
			continue
		}
		fmt.Fprintf(&b, "# %s\n\n", strings.TrimSpace(strings.ToUpper(c.Name)+" OPTIONS"))
		for _, category := range c.VisibleFlagCategories() {
			fmt.Fprintf(&b, "### %s\n\n", category.Name())
			for _, f := range c.flagDocs(category) {
				if f.defaultValue != "" {
					f.synopsis += " (default: " + f.defaultValue + ")"
				}
				item(f.synopsis, f.meaning)
			}
		}
		if len(c.env) > 0 {
			b.WriteString("### Environment\n\n")
		}
		for _, variable := range c.env {
			item(code(variable.Term), variable.Doc)
		}
	}
	b.WriteString("# LABELS\n\n" + labelNote + "Each per-app template is a label as well; `--longhelp` lists those.\n\n")
	for _, label := range labels.All() {
		item(code(label.Name), label.Doc+" Example: "+code(label.Example))
	}
	b.WriteString("# SIGNALS\n\n")
	for _, signal := range manSignals {
		item(signal.Term, signal.Doc)
	}
	b.WriteString("# FILES\n\n")
	for _, file := range manFiles {
		item(code(file.Term), file.Doc)
	}
	b.WriteString("# EXAMPLES\n\n")
	for _, c := range all {
		for _, example := range c.examples {
			item(example.Doc, code(example.Term))
		}
	}
	return b.String() + "# SEE ALSO\n\n**haproxy**(1), and the manual in `" + manualDir + "`.\n"
}
