package balancer

import (
	"fmt"
	"os"
	"slices"
	"syscall"

	"github.com/marathonlb/marathon-lb/haproxy"
	"github.com/marathonlb/marathon-lb/internal/certs"
)

// makeFolders creates the folders of HAProxy's sockets and state file. For an
// HAProxy that someone else runs, that may be neither allowed nor needed.
func (b *balancer) makeFolders(places haproxy.Places) error {
	if p := b.paths(); p.private {
		if err := makePrivateFolder(p.sockets); err != nil {
			return fmt.Errorf("--state-dir is too long to hold sockets, and %s cannot be used instead: %w", p.sockets, err)
		}
	}
	for _, folder := range append(slices.Clip(places.Folders), b.paths().sockets) {
		err := os.MkdirAll(folder, 0o755)
		if err != nil && b.Mode.RunsHAProxy() {
			return fmt.Errorf("%w; without root, give a --state-dir that you can write to", err)
		} else if err != nil {
			b.log.Debugf("leaving a folder to whoever runs HAProxy: %v", err)
		}
	}
	return nil
}

func makePrivateFolder(path string) error {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return err
	}
	var info syscall.Stat_t
	if err := syscall.Lstat(path, &info); err != nil {
		return err
	}
	if int(info.Uid) != os.Geteuid() || info.Mode != syscall.S_IFDIR|0o700 {
		return os.ErrPermission
	}
	return nil
}

// writeCerts saves the certificates of the environment, or makes one. It adds that one
// to those to write, so that the keeper can bring back the one that clients know.
func (b *balancer) writeCerts() error {
	for _, file := range b.Certs.Write {
		if err := certs.Write(file.Path, file.PEM); err != nil {
			return err
		}
	}
	if b.Certs.SelfSigned == "" {
		return nil
	}
	if err := certs.SelfSigned(b.Certs.SelfSigned); err != nil {
		return err
	}
	pem, err := os.ReadFile(b.Certs.SelfSigned)
	b.Certs.Write, b.Certs.SelfSigned = append(b.Certs.Write, CertFile{b.Certs.SelfSigned, string(pem)}), ""
	return err
}
