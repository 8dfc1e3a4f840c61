package cli

import (
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/urfave/cli/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/marathonlb/marathon-lb/internal/kube/runner"
	"github.com/marathonlb/marathon-lb/internal/kube/services"
)

func servicesCommand() command {
	var o services.Options
	return command{
		name: "services", usage: "serve Services to marathon-lb as one more cluster",
		flags: []cli.Flag{
			&cli.StringSliceFlag{Name: "namespace", Usage: "serve the Services of this `NAMESPACE`; may be repeated"},
			&cli.BoolFlag{Name: "all-namespaces", Usage: "serve the Services of every namespace"},
			&cli.StringFlag{Name: "serve", Destination: &o.Address, Value: "127.0.0.1:8079", Usage: "`HOST:PORT` for marathon-lb's --cluster"},
			&cli.BoolFlag{Name: "allow-remote", Usage: "let --serve be an address that other machines can reach"},
			&cli.BoolFlag{Name: "node-ports", Destination: &o.NodePorts, Usage: "send requests to node ports, for a balancer outside the pod network"},
			&cli.StringFlag{Name: "ip-family", Usage: "`FAMILY` to dial if a Service has both: IPv4 or IPv6", DefaultText: "the Service's first"},
			&cli.DurationFlag{Name: "check-interval", Destination: &o.CheckInterval, Value: 5 * time.Second, Usage: "`TIME` between HAProxy's TCP health checks of each pod, or 0 for none"},
		},
		setUp: func(c *cli.Context, _ *settings) (_ runner.Controller, err error) {
			if o.Namespaces, err = namespacesOf(c); err != nil {
				return nil, err
			}
			if o.Family = corev1.IPFamily(c.String("ip-family")); !slices.Contains([]corev1.IPFamily{"", corev1.IPv4Protocol, corev1.IPv6Protocol}, o.Family) {
				return nil, usagef("--ip-family is %q: want IPv4 or IPv6", o.Family)
			}
			if o.CheckInterval < 0 || o.CheckInterval > time.Hour || o.CheckInterval%time.Second != 0 {
				return nil, usagef("--check-interval is %s: want whole seconds, such as 5s, of at most an hour", o.CheckInterval)
			}
			return o.Run, checkServe(o.Address, c.Bool("allow-remote"))
		},
	}
}

func namespacesOf(c *cli.Context) ([]string, error) {
	names := slices.Compact(slices.Sorted(slices.Values(c.StringSlice("namespace"))))
	if c.Bool("all-namespaces") == (len(names) > 0) {
		return nil, usagef("want either --namespace, which may be repeated, or --all-namespaces")
	}
	if len(names) == 0 {
		return []string{metav1.NamespaceAll}, nil
	}
	for _, name := range names {
		if err := checkNamespace(name); err != nil {
			return nil, err
		}
	}
	return names, nil
}

func checkServe(address string, allowRemote bool) error {
	host, port, err := net.SplitHostPort(address)
	if err != nil || port == "" {
		return usagef("--serve is %q: want HOST:PORT, such as 127.0.0.1:8079", address)
	}
	if addr, _ := netip.ParseAddr(host); !addr.IsLoopback() && host != "localhost" && !allowRemote {
		return usagef("--serve is %q, where anyone could read the annotations, password hashes included: "+
			"use a loopback address, or pass --allow-remote", address)
	}
	return nil
}
