// Demo runs the balancer against a simulated Marathon, all on loopback, until it is interrupted.
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
)

// A demo is where everything is, and listens.
type demo struct {
	balancer, apps, token               string
	addr                                string
	marathon, http, https, stats, appID int
	// flags are passed on to the balancer.
	flags    []string
	out, log io.Writer
}

func main() {
	d := demo{addr: "127.0.0.1", marathon: 8080, http: 8000, https: 8443, stats: 9090, appID: 9091, out: os.Stdout, log: os.Stderr}
	flag.StringVar(&d.balancer, "balancer", ".bin/marathon-lb", "the marathon-lb binary")
	flag.StringVar(&d.apps, "apps", "examples/apps", "the folder of app definitions")
	flag.StringVar(&d.token, "token", ".bin/demo-token", "where to write the token for orders")
	flag.Parse()
	d.flags = flag.Args()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := d.run(ctx)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func (d demo) at(port int) string { return fmt.Sprintf("%s:%d", d.addr, port) }

func (d demo) run(ctx context.Context) error {
	for _, port := range []int{d.marathon, d.http, d.https, d.stats, d.appID} {
		if conn, err := net.Dial("tcp", d.at(port)); err == nil {
			_ = conn.Close()
			return fmt.Errorf("another program listens on %s; stop it first", d.at(port))
		}
	}
	sim, err := marathonsim.Start(marathonsim.Options{Listen: d.at(d.marathon)})
	if err != nil {
		return err
	}
	defer sim.Close()
	if err := sim.DeployFiles(d.apps); err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "marathon-lb-demo")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if err := os.WriteFile(d.token, []byte(rand.Text()), 0o600); err != nil {
		return err
	}
	defer os.Remove(d.token)

	running, end := context.WithCancelCause(ctx)
	defer end(nil)
	balancer := d.command(running, sim.URL(), dir)
	if err := balancer.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	go func() {
		_ = balancer.Wait() // its log says why
		end(fmt.Errorf("the balancer has ended: %s", balancer.ProcessState))
		close(exited)
	}()
	if answer, err := d.awaitShop(running); err != nil {
		end(err)
	} else {
		d.explain(answer, filepath.Join(dir, "haproxy.cfg"))
	}
	if <-exited; ctx.Err() != nil {
		return nil
	}
	return context.Cause(running)
}

func (d demo) command(ctx context.Context, marathon, dir string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, d.balancer, append([]string{"sse", "-m", marathon, "--group", "external", "--health-check",
		"--state-dir", dir, "--service-addr", d.addr, "--http-bind", d.at(d.http), "--https-bind", d.at(d.https),
		"--stats-bind", d.at(d.stats), "--appid-bind", d.at(d.appID), "--hard-stop-after", "5", "--admin-token-file", d.token}, d.flags...)...)
	cmd.Stdout, cmd.Stderr = d.log, d.log
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	// In a group of its own it gets one signal from us, not a second from the terminal.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
	return cmd
}

// awaitShop returns the first answer of a task of the shop.
func (d demo) awaitShop(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, time.Minute, errors.New("the shop did not answer within a minute"))
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+d.at(d.http)+"/", nil)
	if err != nil {
		return "", err
	}
	request.Host = "shop.localhost"
	transport := &http.Transport{DisableKeepAlives: true}
	for {
		if response, err := transport.RoundTrip(request); err == nil {
			body, err := io.ReadAll(response.Body)
			if response.Body.Close(); err == nil && response.StatusCode == http.StatusOK {
				return strings.TrimSpace(string(body)), nil
			}
		}
		select {
		case <-ctx.Done():
			return "", context.Cause(ctx)
		case <-time.After(50 * time.Millisecond):
		}
	}
}

func (d demo) explain(answer, config string) {
	fmt.Fprintf(d.out, `
A request through HAProxy has reached a task of /shop:

  $ curl -H 'Host: shop.localhost' http://%[1]s/
  %[2]s

In another terminal, scale the app and see traffic follow, with no reload:

  curl -X PUT -H 'Content-Type: application/json' -d '{"instances": 5}' http://%[3]s/v2/apps/shop
  for i in 1 2 3 4 5; do curl -s -H 'Host: shop.localhost' http://%[1]s/ | grep -o '"taskId":"[^"]*"'; done

Or go over HTTPS, with a self-signed certificate:

  curl -k --resolve shop.localhost:%[4]d:%[5]s https://shop.localhost:%[4]d/

The status page is http://%[6]s/_mlb/ (one app has a mistake),
and the config is %[7]s. Ctrl-C ends it all.

`, d.at(d.http), answer, d.at(d.marathon), d.https, d.addr, d.at(d.stats), config)
}
