// Package cluster connects to a Kubernetes API server and caches its objects.
package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"

	"github.com/sirupsen/logrus"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// Options say which cluster to use. With none, it is the one in $KUBECONFIG or
// ~/.kube/config, or else the one that the process runs in.
type Options struct {
	Kubeconfig string
	Context    string
	// Server replaces the URL in the kubeconfig. Given alone, it is used without
	// credentials, as for `kubectl proxy`.
	Server string
}

// A Client talks to one API server.
type Client struct {
	Core, Apps, Networking, Coordination, Discovery rest.Interface

	Dynamic dynamic.Interface
	// Namespace is the pod's, or that of the kubeconfig's context.
	Namespace string
}

// Connect prepares a client. It makes no request.
func Connect(o Options, log logrus.FieldLogger) (*Client, error) {
	config, namespace, err := o.load()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster to talk to: pass --kubeconfig, set KUBECONFIG, or run in a pod with a service account")
	}
	if err != nil {
		return nil, fmt.Errorf("load the kubeconfig: %w", err)
	}
	config.UserAgent = "kube-sync"
	config.QPS = -1 // the few workers bound the load, and the API server has its own limits
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return &outages{next: next, log: log} })
	client, err := newClient(config)
	if err != nil {
		return nil, fmt.Errorf("set up the Kubernetes client: %w", err)
	}
	client.Namespace = namespace
	return client, nil
}

func (o Options) load() (config *rest.Config, namespace string, err error) {
	if o.Server != "" && o.Kubeconfig == "" && o.Context == "" {
		return &rest.Config{Host: o.Server}, metav1.NamespaceDefault, nil
	}
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = o.Kubeconfig
	rules.MigrationRules = nil // they write to the home folder
	overrides := &clientcmd.ConfigOverrides{CurrentContext: o.Context}
	overrides.ClusterInfo.Server = o.Server
	loaded := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides)
	if config, err = loaded.ClientConfig(); err != nil {
		return nil, "", err
	}
	namespace, _, err = loaded.Namespace()
	return config, namespace, err
}

func newClient(config *rest.Config) (*Client, error) {
	transport, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	var c Client
	var errs [6]error
	c.Core, errs[0] = group(config, transport, corev1.SchemeGroupVersion, corev1.AddToScheme)
	c.Apps, errs[1] = group(config, transport, appsv1.SchemeGroupVersion, appsv1.AddToScheme)
	c.Networking, errs[2] = group(config, transport, networkingv1.SchemeGroupVersion, networkingv1.AddToScheme)
	c.Coordination, errs[3] = group(config, transport, coordinationv1.SchemeGroupVersion, coordinationv1.AddToScheme)
	c.Discovery, errs[4] = group(config, transport, discoveryv1.SchemeGroupVersion, discoveryv1.AddToScheme)
	c.Dynamic, errs[5] = dynamic.NewForConfigAndClient(config, transport)
	return &c, cmp.Or(errs[:]...)
}

func group(base *rest.Config, transport *http.Client, version schema.GroupVersion, register func(*runtime.Scheme) error) (rest.Interface, error) {
	scheme := runtime.NewScheme()
	metav1.AddToGroupVersion(scheme, schema.GroupVersion{Version: "v1"})
	if err := register(scheme); err != nil {
		return nil, err
	}
	config := rest.CopyConfig(base)
	config.GroupVersion = &version
	config.APIPath = apiRoot(version)
	config.ContentType = runtime.ContentTypeProtobuf
	config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	return rest.RESTClientForConfigAndClient(config, transport)
}

func apiRoot(version schema.GroupVersion) string {
	if version.Group == "" {
		return "/api"
	}
	return "/apis"
}
