package rig

import (
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/proxy/socket"
)

// noDeadServerBeside returns an error if a backend of the tasks has another server
// that is not in maintenance and whose port is closed. Requests cannot show such a
// server, because HAProxy sends them on to the next one when it refuses.
func (b *Balancer) noDeadServerBeside(tasks []marathonsim.Task) error {
	reply, err := socket.Run(b.t.Context(), b.adminSocket(), "show servers state")
	if err != nil {
		return err
	}
	const inMaintenance = 0x01
	ofTasks, others := map[string]bool{}, map[string][]string{}
	for line := range strings.Lines(reply) {
		fields := strings.Fields(line)
		if len(fields) <= 18 || !strings.HasPrefix(fields[4], "127.") {
			continue
		}
		backend, addr := fields[1], net.JoinHostPort(fields[4], fields[18])
		if slices.ContainsFunc(tasks, func(task marathonsim.Task) bool { return slices.Contains(task.Addrs, addr) }) {
			ofTasks[backend] = true
		} else if admin, _ := strconv.Atoi(fields[6]); admin&inMaintenance == 0 {
			others[backend] = append(others[backend], addr)
		}
	}
	for backend := range ofTasks {
		for _, addr := range others[backend] {
			conn, err := net.Dial("tcp", addr)
			if err != nil {
				return fmt.Errorf("backend %s still has a server for a dead task: %w", backend, err)
			}
			_ = conn.Close()
		}
	}
	return nil
}
