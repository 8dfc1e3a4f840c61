package rig

import (
	"encoding/csv"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
	"github.com/marathonlb/marathon-lb/internal/proxy/socket"
	"github.com/marathonlb/marathon-lb/labels"
)

// ServerName returns the name of the server for a task's first port.
func ServerName(task marathonsim.Task) string { return labels.Clean(task.Addrs[0]) }

// ServerStats returns one column of HAProxy's statistics, for each server of the app's Backend.
func (a AppHandle) ServerStats(column string) map[string]string {
	b := a.Balancer
	b.t.Helper()
	rows, err := csv.NewReader(strings.NewReader(b.Stats("/haproxy?stats;csv").Get().Body)).ReadAll()
	Must(b.t, err)
	backend, values := a.Backend(), map[string]string{}
	for _, row := range rows {
		if row[0] == backend && row[1] != "FRONTEND" && row[1] != "BACKEND" {
			values[row[1]] = row[slices.Index(rows[0], column)]
		}
	}
	return values
}

// AwaitServers waits until HAProxy and the config file have a server for each of the app's tasks, and no other.
func (a AppHandle) AwaitServers() {
	b := a.Balancer
	b.t.Helper()
	testbed.Eventually(b.t, func() error {
		_, section, _ := strings.Cut(strings.ReplaceAll(b.Config(), " from ", "\n"), "\nbackend "+a.Backend()+"\n")
		section, _, _ = strings.Cut(section, "\nbackend ")
		live, tasks := a.ServerStats("status"), a.Tasks()
		missing := func(task marathonsim.Task) bool {
			return live[ServerName(task)] == "" || !strings.Contains(section, task.Addrs[0])
		}
		if len(live) != len(tasks) || strings.Count(section, "  server ") != len(tasks) || slices.ContainsFunc(tasks, missing) {
			return fmt.Errorf("tasks %v, but HAProxy has %v and the file\n%s", tasks, live, section)
		}
		return nil
	})
}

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
