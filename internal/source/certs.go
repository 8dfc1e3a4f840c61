package source

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/marathonlb/marathon-lb/internal/certs"
)

// watchCerts asks for a reload when certificates have changed and then stayed
// the same for a second, so that a renewal is not caught half written.
func (p *Processor) watchCerts(ctx context.Context, set certs.Set) {
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	var own map[string]string
	changing := false
	for {
		select {
		case <-ctx.Done():
			return
		case <-p.built: // a file may be renewed between HAProxy's reading it and the next tick
			own = p.labelCerts(own)
			continue
		case <-tick.C:
		}
		nextSet, nextOwn := p.Certs(), p.labelCerts(nil)
		changed := nextSet.Stamp != set.Stamp
		for path, stamp := range nextOwn {
			if before, known := own[path]; known && before != stamp {
				changed = true
			}
		}
		if changing && !changed {
			p.Board.SetCerts(nextSet)
			p.post(ctx, func(time.Time) {
				p.certPaths = nextSet.Paths
				p.certChanges++
				p.changed(time.Time{})
			})
		}
		set, own, changing = nextSet, nextOwn, changed
	}
}

// labelCerts returns a stamp for each certificate file or folder that a served app names.
// It looks at the disk only for those that are not known.
func (p *Processor) labelCerts(known map[string]string) map[string]string {
	stamps := map[string]string{}
	result := p.latest.Load()
	if result == nil || p.SkipCertFiles {
		return stamps
	}
	for _, app := range result.Apps {
		for i := range app.Services {
			for _, path := range app.Services[i].SSLCerts {
				stamps[path] = cmp.Or(stamps[path], known[path])
				if stamps[path] == "" {
					stamps[path] = stampOf(path)
				}
			}
		}
	}
	return stamps
}

func stampOf(path string) string {
	paths := []string{path, path + ".key"}
	entries, _ := os.ReadDir(path) // a file has none
	for _, entry := range entries {
		paths = append(paths, filepath.Join(path, entry.Name()))
	}
	stamp := path
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			stamp += fmt.Sprint(" ", info.Size(), info.ModTime().UnixNano())
		}
	}
	return stamp
}
