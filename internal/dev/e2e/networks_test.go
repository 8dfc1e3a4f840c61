package e2e

import (
	"crypto/sha1"
	"encoding/binary"
	"fmt"
	"strconv"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

func TestEveryNetworkModeIsReached(t *testing.T) {
	t.Parallel()
	for name, legacy := range map[string]bool{"current": false, "legacy": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sim := rig.MarathonWith(t, marathonsim.Options{Legacy: legacy})
			b := rig.New(t, sim)
			apps := map[string]marathonsim.App{
				"host":      {},
				"bridge":    {Network: marathonsim.Bridge},
				"container": {Network: marathonsim.Container},
				"discovery": {Network: marathonsim.Discovery},
				"named":     {Behaviour: marathonsim.Behaviour{Agents: []string{"localhost"}}},
				"ipv6":      {Behaviour: marathonsim.Behaviour{Agents: []string{"::1"}}},
			}
			for name, app := range apps {
				app.ID, app.Instances = "/"+name, 2
				app.Labels = rig.App("", 0, "0_VHOST", name+"0~", "1_VHOST", name+"1~", "0_PORT", strconv.Itoa(testbed.Port(t)), "1_PORT", strconv.Itoa(testbed.Port(t))).Labels
				app.Ports = []marathonsim.Port{{Container: testbed.Port(t)}, {Container: testbed.Port(t), Publish: true}}
				b.Load(app)
			}
			b.Serve()
			for name := range apps {
				for _, index := range []string{"0", "1"} {
					for _, r := range b.HTTPAndHTTPS(name+index+"~", "/") {
						r.AwaitTasks(sim.Tasks("/" + name)...)
						rig.WantText(t, index, strconv.Itoa(r.Get().Echo.PortIndex))
					}
				}
			}
		})
	}
}

func TestContainerPortZeroMeansTheHostPort(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, marathonsim.Raw(fmt.Sprintf(`{
		"id": "/zero", "cmd": "serve", "labels": {"HAPROXY_GROUP": "external"}, "networks": [{"mode": "container", "name": "overlay"}],
		"container": {"type": "MESOS", "portMappings": [{"containerPort": %d}, {"containerPort": 0, "hostPort": 0}]}}`, testbed.Port(t))))
	b := rig.Serve(t, sim)
	for index := range 2 {
		echo := b.App("/zero").Port(index).Get().Echo
		rig.WantText(t, fmt.Sprint("/zero", index), fmt.Sprint(echo.AppID, echo.PortIndex))
	}
}

func TestIPPerTaskAppGetsAServicePortFromItsID(t *testing.T) {
	t.Parallel()
	const size = 1000
	port, container := testbed.Port(t), testbed.Port(t)
	sum := sha1.Sum(fmt.Appendf(nil, "/ip-%d-0", container))
	first := port - int(binary.BigEndian.Uint32(sum[:])%size) // so that the port is one of ours
	app := rig.App("/ip", 2)
	app.Network, app.Ports = marathonsim.Discovery, []marathonsim.Port{{Container: container}}
	sim := rig.MarathonWith(t, marathonsim.Options{Legacy: true}, app)
	b := rig.Serve(t, sim, "--min-serv-port-ip-per-task", strconv.Itoa(first), "--max-serv-port-ip-per-task", strconv.Itoa(first+size-1))
	b.Port(port, "/").WantTasks(sim.Tasks("/ip")...)
}
