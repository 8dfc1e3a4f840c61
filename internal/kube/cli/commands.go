package cli

import (
	"cmp"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/marathonlb/marathon-lb/internal/kube/haproxy"
	"github.com/marathonlb/marathon-lb/internal/kube/operator"
	"github.com/marathonlb/marathon-lb/internal/kube/rollout"
	"github.com/marathonlb/marathon-lb/internal/kube/runner"
	"github.com/marathonlb/marathon-lb/internal/kube/vulcand"
)

func haproxyCommand() command {
	var o haproxy.Options
	return command{
		name: "haproxy", usage: "run HAProxy from a Jinja2 template and the ready pods of services",
		flags: []cli.Flag{
			&cli.StringFlag{Name: "namespace", Destination: &o.Namespace, Value: "lb", Usage: "`NAMESPACE` of the ConfigMaps services, certificates and config and the Secret keys"},
			&cli.StringFlag{Name: "state-dir", Destination: &o.StateDir, Value: "/var/lib/kube-sync", Usage: "`FOLDER` for the config, certificates and sockets"},
			&cli.StringFlag{Name: "haproxy-bin", Destination: &o.Program, Value: "haproxy", Usage: "HAProxy's name or `PATH`"},
			&cli.StringSliceFlag{Name: "env", Usage: "show the template the environment variables that match `PATTERN`, such as LB_*"},
		},
		setUp: func(c *cli.Context, s *settings) (runner.Controller, error) {
			o.StatsPassword, o.Environ, o.EnvPatterns = os.Getenv("STATISTICS_PASSWORD"), os.Environ(), c.StringSlice("env")
			s.logging.Secrets = []string{o.StatsPassword}
			return o.Run, checkNamespace(o.Namespace)
		},
	}
}

func vulcandCommand() command {
	var o vulcand.Options
	return command{
		name: "vulcand", usage: "write Ingresses to vulcand's keys in etcd", writes: true,
		flags: append(klogFlags(),
			&cli.StringFlag{Name: "etcd-server", Destination: &o.EtcdServers, Value: "http://127.0.0.1:2379", Usage: "etcd's `URLS`, with commas between them"},
			&cli.DurationFlag{Name: "etcd-mutation-timeout", Destination: &o.EtcdTimeout, Value: 10 * time.Second, Usage: "`TIME` after which a request to etcd is given up and retried"},
			&cli.StringFlag{Name: "kube-master-url", Usage: "the API server's `URL`, in which $VARIABLES are expanded"},
			&cli.StringSliceFlag{Name: "ingress-class", Usage: "serve the Ingresses of this `CLASS`", DefaultText: "those without one"},
			&cli.StringFlag{Name: "seal-key-file", Destination: &o.SealKeyFile, Usage: "`FILE` with vulcand's -sealKey, to pass on the Ingresses' certificates"},
		),
		setUp: func(c *cli.Context, s *settings) (runner.Controller, error) {
			if o.EtcdTimeout <= 0 {
				return nil, usagef("--etcd-mutation-timeout: want a time above zero, such as 10s")
			}
			o.Classes = c.StringSlice("ingress-class")
			s.cluster.Server = os.ExpandEnv(c.String("kube-master-url"))
			return o.Load()
		},
	}
}

func rolloutCommand() command {
	return command{
		name: "rollout", usage: "restart Deployments when their ConfigMaps or Secrets change", writes: true,
		flags: []cli.Flag{
			&cli.StringFlag{Name: "namespace", EnvVars: []string{"CONFIGMASTER_NAMESPACE"}, Value: "default", Usage: "`NAMESPACE` to watch"},
			&cli.StringFlag{Name: "delay", EnvVars: []string{"CONFIGMASTER_DELAY"}, Value: "5", Usage: "`SECONDS` without a further change before a restart"},
			&cli.StringFlag{Name: "host", EnvVars: []string{"CONFIGMASTER_HOST"}, Usage: "the API server's `URL` when there is no --kubeconfig, --context or service account"},
		},
		setUp: func(c *cli.Context, s *settings) (runner.Controller, error) {
			// To configmaster, a variable that is empty is unset.
			namespace := cmp.Or(c.String("namespace"), "default")
			delay, err := parseDelay(cmp.Or(c.String("delay"), "5"))
			if err != nil {
				return nil, err
			}
			inPod := os.Getenv("KUBERNETES_SERVICE_HOST") != "" && os.Getenv("KUBERNETES_SERVICE_PORT") != ""
			if !inPod && s.cluster.Kubeconfig == "" && s.cluster.Context == "" {
				s.cluster.Server = c.String("host")
			}
			s.runner.LeaseNamespace = cmp.Or(s.runner.LeaseNamespace, namespace)
			return rollout.Options{Namespace: namespace, Delay: delay}.Run, checkNamespace(namespace)
		},
	}
}

func parseDelay(text string) (time.Duration, error) {
	withUnit := text
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		withUnit += "s"
	}
	delay, err := time.ParseDuration(withUnit)
	if err != nil || delay < 0 || delay > 24*time.Hour {
		return 0, usagef("--delay or CONFIGMASTER_DELAY is %q: want seconds, or a time such as 500ms, of at most a day", text)
	}
	return delay, nil
}

func operatorCommand() command {
	var o operator.Options
	return command{
		name: "operator", usage: "apply Jinja2 manifests for each object of a custom resource", writes: true,
		flags: []cli.Flag{
			&cli.StringFlag{Name: "api-version", Destination: &o.APIVersion, Usage: "the resource's `GROUP/VERSION` (required)"},
			&cli.StringFlag{Name: "kind", Destination: &o.Kind, Usage: "the resource's `KIND` (required)"},
			&cli.StringFlag{Name: "namespace", Destination: &o.Namespace, Usage: "`NAMESPACE` to watch", DefaultText: "all"},
			&cli.StringFlag{Name: "templates", Destination: &o.Templates, Usage: "`FOLDER` of the manifests", DefaultText: "<kind in lower case>/manifests"},
		},
		setUp: func(_ *cli.Context, s *settings) (runner.Controller, error) {
			if o.APIVersion == "" || o.Kind == "" {
				return nil, usagef("want --api-version and --kind, such as example.com/v1 and Site")
			}
			s.scope = strings.ToLower(o.Kind)
			if o.Namespace != "" {
				if err := checkNamespace(o.Namespace); err != nil {
					return nil, err
				}
				s.runner.LeaseNamespace = cmp.Or(s.runner.LeaseNamespace, o.Namespace)
			}
			return o.Load()
		},
	}
}

func checkNamespace(name string) error {
	if len(validation.IsDNS1123Label(name)) > 0 {
		return usagef("the namespace is %q: want lower-case letters, digits and dashes", name)
	}
	return nil
}
