package balancer

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/marathonlb/marathon-lb/internal/conf"
)

// pages tracks the files beside the templates, such as error pages. HAProxy reads them
// only when it loads a config, and editing one changes no line of that.
type pages struct {
	folders []string

	mu     sync.Mutex
	stamps map[string]stamp // by path
}

type stamp struct {
	size     int64
	modified time.Time
}

func newPages(folders []string) *pages { return &pages{folders: folders, stamps: stampsIn(folders)} }

// edited returns a file that the config names and that has changed since the last call, or "".
func (p *pages) edited(doc *conf.Document) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	before := p.stamps
	p.stamps = stampsIn(p.folders)
	for path, now := range p.stamps {
		named := func(s *conf.Section) bool { return s.Contains("/" + filepath.Base(path)) }
		if old, known := before[path]; known && old != now && slices.ContainsFunc(doc.Sections, named) {
			return path
		}
	}
	return ""
}

func stampsIn(folders []string) map[string]stamp {
	stamps := map[string]stamp{}
	for _, folder := range folders {
		// The function returns no error: HAProxy reports a file that it needs and cannot read.
		_ = fs.WalkDir(os.DirFS(folder), ".", func(name string, _ fs.DirEntry, _ error) error {
			path := filepath.Join(folder, name)
			if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
				stamps[path] = stamp{info.Size(), info.ModTime()}
			}
			return nil
		})
	}
	return stamps
}
