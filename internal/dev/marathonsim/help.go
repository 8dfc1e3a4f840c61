package marathonsim

import (
	"flag"
	"fmt"
	"strings"
	"text/tabwriter"
)

const usage = `Usage: marathon-sim [FLAGS] [FILE | FOLDER]...

Runs a simulated Marathon whose tasks are HTTP servers on loopback, until it is
interrupted. A file holds an app, a pod, a list of them or {"apps":[...]}; a
folder means all .json files in it.

A task answers with a JSON echo of the request, or with 404 on the health check
path of another version. Add ?sleep=2s for a slow answer.

Flags:
`

const sickExample = `
To make a task sick, take its id from /v2/tasks or from its echo:

  curl -X POST http://127.0.0.1:8080` + steerPath + `TASK_ID/sick

The last word can be:
`

const variables = `
An app's env sets how its new tasks act:
  ` + envHealth + `=never	they are sick from the start
  ` + envHealth + `=manual	they have no health result until made well or sick
  ` + envReady + `=manual	they pass their readiness check only when made ready
  ` + envTLSPorts + `=0,2	these ports speak TLS, as one with an HTTPS check does
  ` + envHTTP2Ports + `=0,2	these ports speak only HTTP/2
  ` + envRefuseHTTP10 + `=true	they answer HTTP/1.0 with 426
  ` + envHost + `=shop.test	they answer any other Host with 421
  ` + envAgents + `=127.0.0.2,a=127.0.0.3	the agents that they are placed on in turn
  ` + envAge + `=1h	they claim to have started that long ago
  ` + envListeners + `=none|shared	no servers of their own, for large clusters
`

func printHelp(flags *flag.FlagSet) {
	fmt.Fprint(flags.Output(), usage)
	flags.PrintDefaults()
	table := tabwriter.NewWriter(flags.Output(), 0, 0, 2, ' ', 0)
	fmt.Fprint(table, "\nAPI (writes need Content-Type: application/json):\n  GET /v2/events\tthe stream; needs Accept: text/event-stream\n")
	for _, route := range routes {
		if route.doc != "" {
			fmt.Fprintf(table, "  %s\t%s\n", strings.ReplaceAll(route.pattern, "...", ""), route.doc)
		}
	}
	fmt.Fprint(table, sickExample)
	for _, m := range mishaps {
		fmt.Fprintf(table, "  %s\t%s\n", m.name, m.doc)
	}
	fmt.Fprint(table, variables)
	_ = table.Flush() // there is nowhere else to report it
}
