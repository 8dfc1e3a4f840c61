package e2e

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"path/filepath"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"
	reflectionpb "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
)

// serveGRPC puts a real gRPC server in the place of a task's own.
func serveGRPC(t *testing.T, sim *marathonsim.Sim, task marathonsim.Task, options ...grpc.ServerOption) *health.Server {
	rig.Must(t, sim.Unplug(task.ID))
	listener, err := net.Listen("tcp", task.Addrs[0])
	rig.Must(t, err)
	server, service := grpc.NewServer(options...), health.NewServer()
	healthpb.RegisterHealthServer(server, service)
	reflection.Register(server)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return service
}

// wantGRPC makes a call that fails with a status, one that streams answers, and one that streams both ways.
func wantGRPC(t *testing.T, service *health.Server, addr, authority string, transport credentials.TransportCredentials) {
	t.Helper()
	conn, err := grpc.NewClient("passthrough:///"+addr, grpc.WithAuthority(authority), grpc.WithTransportCredentials(transport), grpc.WithNoProxy())
	rig.Must(t, err)
	defer conn.Close()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	client := healthpb.NewHealthClient(conn)
	if _, err := client.Check(ctx, &healthpb.HealthCheckRequest{Service: "unknown"}); status.Code(err) != codes.NotFound {
		t.Fatalf("%s: got %v, want the task's own status", addr, err)
	}

	service.SetServingStatus("shop", healthpb.HealthCheckResponse_SERVING)
	watch, err := client.Watch(ctx, &healthpb.HealthCheckRequest{Service: "shop"})
	rig.Must(t, err)
	for _, want := range []healthpb.HealthCheckResponse_ServingStatus{healthpb.HealthCheckResponse_SERVING, healthpb.HealthCheckResponse_NOT_SERVING} {
		service.SetServingStatus("shop", want)
		if got, err := watch.Recv(); got.GetStatus() != want {
			t.Fatalf("%s: the stream gave %v, %v, want %v", addr, got, err, want)
		}
	}

	dialogue, err := reflectionpb.NewServerReflectionClient(conn).ServerReflectionInfo(ctx)
	rig.Must(t, err)
	for range 2 {
		rig.Must(t, dialogue.Send(&reflectionpb.ServerReflectionRequest{MessageRequest: &reflectionpb.ServerReflectionRequest_ListServices{}}))
		if got, err := dialogue.Recv(); len(got.GetListServicesResponse().GetService()) == 0 {
			t.Fatalf("%s: the dialogue gave %v, %v", addr, got, err)
		}
	}
}

func TestGRPCCallsAndStreamsReachTheTask(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "shop.pem")
	cert := rig.WriteCert(t, path, "task.test")
	pair, err := tls.X509KeyPair([]byte(cert.Certificate), []byte(cert.Key))
	rig.Must(t, err)
	overTLS := credentials.NewTLS(&tls.Config{InsecureSkipVerify: true})
	for name, c := range map[string]struct {
		flag    string
		labels  []string
		server  credentials.TransportCredentials
		ownPort credentials.TransportCredentials
	}{
		"h2c": {"--route-https-by-host", []string{"0_BACKEND_PROTO", "h2c"}, insecure.NewCredentials(), insecure.NewCredentials()},
		"h2": {"--group-https-by-vhost", []string{"0_BACKEND_PROTO", "h2", "0_BACKEND_CA_FILE", path, "0_BACKEND_TLS_NAME", "task.test",
			"0_SSL_CERT", path, "0_BIND_OPTIONS", "alpn h2,http/1.1"}, credentials.NewServerTLSFromCert(&pair), overTLS},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := rig.New(t, rig.Marathon(t))
			app := rig.App("/shop", 1, append(c.labels, "0_VHOST", "shop~")...)
			app.HealthChecks = quickCheck("TCP", "", 0)
			b.Load(app)
			service := serveGRPC(t, b.Sim, b.Sim.Tasks("/shop")[0], grpc.Creds(c.server))
			b.Serve(c.flag)
			call := func(port int, transport credentials.TransportCredentials) {
				wantGRPC(t, service, fmt.Sprint(b.Addr, ":", port), fmt.Sprint(b.Expand("shop~:"), port), transport)
			}
			call(b.HTTPPort, insecure.NewCredentials())
			call(b.HTTPSPort, overTLS)
			call(b.App("/shop").ServicePort(0), c.ownPort)
			if problems := problemsOfApps(b.StatusJSON().Problems); len(problems) > 0 {
				t.Errorf("got %+v", problems)
			}
		})
	}
}
