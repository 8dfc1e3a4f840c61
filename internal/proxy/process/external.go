package process

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"github.com/sirupsen/logrus"
	"golang.org/x/sys/unix"

	"github.com/marathonlb/marathon-lb/internal/proxy/socket"
	"github.com/marathonlb/marathon-lb/internal/schedule"
)

// An External is an HAProxy that someone else runs.
type External struct {
	command       []string
	adminSocket   string
	confirmWithin time.Duration
	log           logrus.FieldLogger
}

// NewExternal returns an HAProxy that the command reloads. The command and the
// socket may be empty. A new process has confirmWithin to answer on the socket.
func NewExternal(command []string, adminSocket string, confirmWithin time.Duration, log logrus.FieldLogger) *External {
	return &External{command: command, adminSocket: adminSocket, confirmWithin: confirmWithin, log: log}
}

// DetectCommand returns the command with which the machine's init system reloads
// HAProxy, or nil if none knows it.
func DetectCommand() []string { return detectCommand(os.DirFS("/")) }

func detectCommand(root fs.FS) []string {
	has := func(path string) bool {
		_, err := fs.Stat(root, path)
		return err == nil
	}
	units := []string{"etc/systemd/system/haproxy.service", "usr/lib/systemd/system/haproxy.service", "lib/systemd/system/haproxy.service"}
	switch {
	case has("etc/init/haproxy.conf"):
		return []string{"reload", "haproxy"}
	case has("run/systemd/system") && slices.ContainsFunc(units, has): // packages install a unit even where systemd is not running
		return []string{"systemctl", "reload", "haproxy"}
	case has("etc/init.d/haproxy"):
		return []string{"/etc/init.d/haproxy", "reload"}
	}
	return nil
}

// Reload runs the command. If HAProxy answered on the admin socket before, a new
// process must answer there afterwards; otherwise exit status 0 counts.
func (e *External) Reload(ctx context.Context) error {
	if len(e.command) == 0 {
		return nil
	}
	before := e.identity(ctx)
	if before != "" {
		e.awaitMaster(ctx)
	}
	if err := e.run(ctx); err != nil {
		return fmt.Errorf("reload HAProxy with %s: %w", e.command[0], err)
	}
	if before == "" {
		return nil
	}
	late := fmt.Errorf("no new process answered on %s within %s; see HAProxy's own log", e.adminSocket, e.confirmWithin)
	ctx, cancel := context.WithTimeoutCause(ctx, max(e.confirmWithin, time.Second), late)
	defer cancel()
	err := schedule.Poll(ctx, 10*time.Millisecond, func() bool {
		now := e.identity(ctx)
		return now != "" && now != before
	})
	if err != nil {
		return fmt.Errorf("reload HAProxy with %s: %w", e.command[0], err)
	}
	return nil
}

// awaitMaster gives a master that we can see time to finish its last reload. HAProxy
// 2.6 drops the signal for the next one until a moment after its new worker answers.
func (e *External) awaitMaster(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	if master, _, _ := e.find(ctx); len(master) > 0 {
		_ = schedule.Poll(ctx, askAgain, func() bool { return !blocks(master[0], syscall.SIGUSR2) }) // at worst, the reload is retried
	}
}

// identity identifies the process behind the socket, or is "" if none answers.
func (e *External) identity(ctx context.Context) string {
	if e.adminSocket == "" {
		return ""
	}
	return socket.Info(ask(ctx, e.adminSocket, "show info")).Worker()
}

// run sends the command's output to a file rather than a pipe. A daemon that it
// forks would keep a pipe open, and be killed by SIGPIPE once we exit.
func (e *External) run(ctx context.Context) error {
	output, err := memoryFile()
	if err != nil {
		return err
	}
	defer output.Close()
	ctx, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	cmd := command(ctx, e.command[0], e.command[1:]...)
	cmd.Stdout, cmd.Stderr = output, output
	err = cmd.Run()
	if err != nil && ctx.Err() != nil {
		err = ctx.Err()
	}
	_, _ = unix.FcntlInt(output.Fd(), unix.F_ADD_SEALS, unix.F_SEAL_GROW) // or a daemon could fill the memory
	const most = 1 << 20
	text, _ := io.ReadAll(io.NewSectionReader(output, 0, most))
	if err != nil {
		return fmt.Errorf("%w%s", err, quoteOutput(text))
	}
	e.log.Debugf("%s succeeded%s", e.command[0], quoteOutput(text))
	return nil
}

// PIDs returns the master, if there is one, and then the workers, old ones included.
func (e *External) PIDs(ctx context.Context) ([]int, error) {
	master, workers, err := e.find(ctx)
	return append(master, workers...), err
}

// OldWorkers counts the workers that only finish their connections. It fails for an
// HAProxy whose processes we cannot see.
func (e *External) OldWorkers(ctx context.Context) (int, error) {
	_, workers, err := e.find(ctx)
	if err != nil {
		return 0, err
	}
	if !canSeeAny(workers) {
		return 0, errors.New("HAProxy runs in another PID namespace")
	}
	return len(workers) - 1, nil
}

// find returns HAProxy's processes. There is one master or none.
func (e *External) find(ctx context.Context) (master, workers []int, err error) {
	ctx, cancel := context.WithTimeout(ctx, 5*askTimeout)
	defer cancel()
	info, err := socket.Run(ctx, e.adminSocket, "show info")
	if err != nil {
		return nil, nil, fmt.Errorf("find HAProxy's processes: %w", err)
	}
	pid, err := strconv.Atoi(socket.Info(info).Field("Pid"))
	if err != nil {
		return nil, nil, fmt.Errorf("find HAProxy's processes: %s does not answer `show info` with a process id", e.adminSocket)
	}
	all, err := processes()
	if err != nil {
		return nil, nil, err
	}
	worker, ok := all.find(pid)
	if !ok {
		return nil, []int{pid}, nil // it runs in another PID namespace
	}
	if parent, ok := all.find(worker.PPID); ok && parent.Comm == worker.Comm {
		return []int{parent.PID}, all.alive(func(p proc) bool { return p.PPID == parent.PID }), nil
	}
	// With no master, old processes are daemons that read the same files.
	files := configsOf(pid)
	return nil, all.alive(func(p proc) bool {
		return p.PID == pid || p.PPID == worker.PPID && p.Comm == worker.Comm && slices.Equal(configsOf(p.PID), files)
	}), nil
}

// configsOf returns the -f arguments of a process.
func configsOf(pid int) []string {
	p, err := procfs.NewProc(pid)
	if err != nil {
		return nil
	}
	args, _ := p.CmdLine()
	var files []string
	for i := 1; i < len(args); i++ {
		if args[i-1] == "-f" {
			files = append(files, args[i])
		}
	}
	return files
}

// allPIDs returns every process that is named like HAProxy, for when no socket can say which is ours.
func allPIDs() []int {
	all, _ := processes() // without /proc the list is empty
	return all.alive(func(p proc) bool { return strings.HasPrefix(p.Comm, "haproxy") })
}

// canSeeAny reports whether any of the pids belongs to an HAProxy in our PID
// namespace. Pids from another namespace mean nothing here.
func canSeeAny(pids []int) bool {
	return slices.ContainsFunc(allPIDs(), func(pid int) bool { return slices.Contains(pids, pid) })
}

var serviceFrontend = regexp.MustCompile(`(?m)^[^,\s]+_(\d+),FRONTEND,`)

// servicePorts returns the ports that the names of a running HAProxy's frontends
// end in, as in shop_10000. It returns none if the socket does not answer.
func servicePorts(ctx context.Context, adminSocket string) map[uint16]bool {
	const frontendsOnly = "show stat -1 1 -1"
	ports := map[uint16]bool{}
	for _, match := range serviceFrontend.FindAllStringSubmatch(ask(ctx, adminSocket, frontendsOnly), -1) {
		if port, err := strconv.ParseUint(match[1], 10, 16); err == nil {
			ports[uint16(port)] = true
		}
	}
	return ports
}
