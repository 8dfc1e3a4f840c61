package process

import (
	"bufio"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/prometheus/procfs"
)

// Busy returns those of the addresses that HAProxy could not bind because another
// program holds them. ours are HAProxy's processes, and may be nil.
//
// Where /proc hides a process's sockets, as it does another user's, every
// listener that may be that process's counts as ours.
func Busy(addrs []netip.AddrPort, ours []int) []netip.AddrPort {
	busy := slices.DeleteFunc(slices.Clone(addrs), func(addr netip.AddrPort) bool { return !taken(addr) })
	if len(busy) > 0 && len(ours) > 0 {
		byPort, owner := listeners(), ownerOf(ours)
		busy = slices.DeleteFunc(busy, func(addr netip.AddrPort) bool {
			return owner.holds(addr.Addr().Unmap(), byPort[addr.Port()])
		})
	}
	if len(busy) == 0 {
		return nil
	}
	return busy
}

// taken reports whether an address is in use. It binds as HAProxy would, but
// never listens. With SO_REUSEADDR such a socket takes no connection and blocks
// no bind, even if a forked child inherits it.
func taken(addr netip.AddrPort) bool {
	ip, port := addr.Addr().Unmap(), int(addr.Port())
	if !ip.IsValid() {
		return false
	}
	family, at := syscall.AF_INET6, syscall.Sockaddr(&syscall.SockaddrInet6{Addr: ip.As16(), Port: port})
	if ip.Is4() {
		family, at = syscall.AF_INET, &syscall.SockaddrInet4{Addr: ip.As4(), Port: port}
	}
	fd, err := syscall.Socket(family, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer syscall.Close(fd)
	return syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1) == nil &&
		errors.Is(syscall.Bind(fd, at), syscall.EADDRINUSE)
}

// A listener is a listening TCP socket.
type listener struct {
	ip         netip.Addr
	uid, inode string
}

func (l listener) overlaps(ip netip.Addr) bool {
	covers := func(a, b netip.Addr) bool { return a.IsUnspecified() && (a.Is6() || b.Is4()) }
	return l.ip == ip || covers(l.ip, ip) || covers(ip, l.ip)
}

// listeners returns the machine's listening sockets by port. The kernel lists
// them first, so we can stop before a busy balancer's many connections.
func listeners() map[uint16][]listener {
	byPort := map[uint16][]listener{}
	for _, table := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		file, err := os.Open(table)
		if err != nil {
			continue
		}
		rows := bufio.NewScanner(file)
		for rows.Scan(); rows.Scan(); { // past the heading
			const listening = "0A"
			fields := strings.Fields(rows.Text())
			if len(fields) < 10 || fields[3] != listening {
				break
			}
			addr := parseKernelAddr(fields[1])
			byPort[addr.Port()] = append(byPort[addr.Port()], listener{addr.Addr(), fields[7], fields[9]})
		}
		_ = file.Close()
	}
	return byPort
}

// parseKernelAddr reads "0100007F:0050", whose address is 32-bit words in the machine's order.
func parseKernelAddr(text string) netip.AddrPort {
	host, port, _ := strings.Cut(text, ":")
	raw, _ := hex.DecodeString(host)
	for i := 0; i+4 <= len(raw); i += 4 {
		binary.NativeEndian.PutUint32(raw[i:], binary.BigEndian.Uint32(raw[i:]))
	}
	ip, _ := netip.AddrFromSlice(raw)
	number, _ := strconv.ParseUint(port, 16, 16)
	return netip.AddrPortFrom(ip.Unmap(), uint16(number))
}

// An owner tells which sockets are HAProxy's: by inode, or by user where /proc hides them.
type owner struct{ inodes, uids map[string]bool }

func ownerOf(pids []int) owner {
	o := owner{map[string]bool{}, map[string]bool{}}
	users, hidden := map[string]bool{"0": true}, false // HAProxy binds before it gives up root
	for _, pid := range pids {
		p, err := procfs.NewProc(pid)
		if err != nil {
			continue
		}
		if status, err := p.NewStatus(); err == nil {
			users[strconv.FormatUint(status.UIDs[1], 10)] = true
		}
		if _, err := p.Executable(); errors.Is(err, os.ErrPermission) {
			hidden = true
		}
		targets, _ := p.FileDescriptorTargets()
		for _, target := range targets {
			if inode, ok := strings.CutPrefix(target, "socket:["); ok {
				o.inodes[strings.TrimSuffix(inode, "]")] = true
			}
		}
	}
	if hidden {
		o.uids = users
	}
	return o
}

// holds reports whether HAProxy listens on the address, or owns every listener
// that overlaps it.
func (o owner) holds(ip netip.Addr, onPort []listener) bool {
	ours, theirs := false, false
	for _, l := range onPort {
		switch mine := o.inodes[l.inode] || o.uids[l.uid]; {
		case mine && l.ip == ip:
			return true
		case l.overlaps(ip):
			ours, theirs = ours || mine, theirs || !mine
		}
	}
	return ours && !theirs
}
