package live

import (
	"bufio"
	"io"
	"net"
	"path/filepath"
	"strings"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/certs"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
	"github.com/marathonlb/marathon-lb/internal/proxy/plan"
)

// scripted answers commands from a table, for the replies that a real HAProxy gives only in a race.
func scripted(t *testing.T, replies map[string]string) (c Certs, commands *testbed.Output) {
	c, commands = Certs{Socket: filepath.Join(testbed.Dir(t), "admin")}, &testbed.Output{}
	listener, err := net.Listen("unix", c.Socket)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			line, _ := bufio.NewReader(conn).ReadString('\n')
			command := strings.TrimRight(line, " <\n")
			_, _ = io.Copy(io.Discard, conn)
			_, _ = io.WriteString(commands, command+";")
			_, _ = io.WriteString(conn, replies[command]+"\n")
			_ = conn.Close()
		}
	}()
	return c, commands
}

func TestFailedCertificateIsAbortedAndHoldsUpNoOther(t *testing.T) {
	const created = "Transaction created for certificate a!"
	for name, c := range map[string]struct{ set, commit, then string }{
		"a failed commit":                {created, "Committing a.\nFailed!", "commit ssl cert a;abort ssl cert a"},
		"a commit of another":            {created, "Committing x.\nSuccess!", "commit ssl cert a;abort ssl cert a"},
		"someone else's transaction":     {"Transaction updated for certificate x!", "", "abort ssl cert x"},
		"a reply with a line of the key": {"Unknown command: 'SECRET'", "", "abort ssl cert a"},
	} {
		t.Run(name, func(t *testing.T) {
			haproxy, commands := scripted(t, map[string]string{
				"set ssl cert a": c.set, "commit ssl cert a": c.commit,
				"set ssl cert b": "Transaction created for certificate b!", "commit ssl cert b": "Committing b.\nSuccess!",
			})
			replace := func(name string) plan.CertOp {
				return plan.CertOp{Action: plan.ReplaceCert, File: certs.File{Cert: certs.Cert{Path: name}, Name: name, PEM: "SECRET\n"}}
			}
			done, err := haproxy.Send(t.Context(), []plan.CertOp{replace("a"), replace("b")})
			if len(done) != 1 || done[0].File.Name != "b" || err == nil || strings.Contains(err.Error(), "SECRET") {
				t.Errorf("got %v and %v", done, err)
			}
			if got := commands.String(); got != "show ssl cert;set ssl cert a;"+c.then+";set ssl cert b;commit ssl cert b;" {
				t.Errorf("sent %s", got)
			}
		})
	}
}
