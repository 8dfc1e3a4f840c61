package plan

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/certs"
	"github.com/marathonlb/marathon-lb/internal/conf"
)

// Certs are the certificates of a config. A value is never changed once made.
type Certs struct {
	// binds holds the paths of each different bind line, and groups what is behind each path.
	binds  [][]string
	groups map[string]certGroup
	// Authorities holds the CA files that tasks are verified with, by path.
	Authorities map[string]certs.Group
}

// A certGroup is a file, a bundle, a folder or a crt-list.
type certGroup struct {
	// name is what HAProxy calls a folder or a crt-list. Only those can gain and lose files at run time.
	name   string
	folder bool
	files  []certs.File
}

// CertsOf returns what HAProxy gets by loading a document. groups has each of its CertPaths.
func CertsOf(doc *conf.Document, groups map[string]certs.Group) Certs {
	c := Certs{groups: map[string]certGroup{}}
	for _, refs := range conf.CertRefs(doc) {
		var paths []string
		for _, ref := range refs {
			paths = append(paths, ref.Path)
			if _, known := c.groups[ref.Path]; !known {
				c.groups[ref.Path] = groupOf(ref, groups)
			}
		}
		c.binds = append(c.binds, paths)
	}
	slices.SortFunc(c.binds, slices.Compare)
	c.binds = slices.CompactFunc(c.binds, slices.Equal)
	return c
}

func groupOf(ref conf.CertRef, groups map[string]certs.Group) certGroup {
	if ref.Listed != nil {
		list := certGroup{name: ref.Path}
		for _, path := range ref.Listed {
			list.files = append(list.files, groups[path].Files...)
		}
		return list
	}
	g := groups[ref.Path]
	if g.Folder {
		return certGroup{strings.TrimRight(g.LoadFrom, "/"), true, g.Files}
	}
	return certGroup{files: g.Files}
}

// A CertAction is the kind of a CertOp.
type CertAction string

// The actions.
const (
	ReplaceCert CertAction = "replace"
	AddCert     CertAction = "add"
	RemoveCert  CertAction = "remove"
)

// A CertOp is one change to a certificate over the socket.
type CertOp struct {
	Action CertAction
	File   certs.File
	// List is the folder or crt-list that gains or loses the certificate.
	List string
}

func (op CertOp) String() string { return fmt.Sprintf("%s certificate %s", op.Action, op.File.Path) }

// A CertPlan takes HAProxy from the certificates that it has towards the desired ones.
type CertPlan struct {
	// Ops can be done now, in this order, even if a reload has to follow.
	Ops []CertOp
	// Reload is the reason why the operations are not enough, or empty.
	Reload string
	// After is what HAProxy has once the operations are done.
	After Certs
}

// DiffCerts compares the paths that both sides have. The others are a change of the config itself.
func DiffCerts(loaded, desired Certs) CertPlan {
	d := certDiffer{pending: map[string]CertOp{}, sentAt: map[string]int{}}
	d.After = Certs{loaded.binds, maps.Clone(loaded.groups), loaded.Authorities}
	d.compareAuthorities(loaded.Authorities, desired.Authorities)
	for _, path := range slices.Sorted(maps.Keys(loaded.groups)) {
		if next, ok := desired.groups[path]; ok {
			isFirst := slices.ContainsFunc(loaded.binds, func(bind []string) bool { return bind[0] == path })
			d.After.groups[path] = d.compare(loaded.groups[path], next, isFirst)
		}
	}
	if len(d.pending) > 0 {
		d.send()
		if sent := len(d.Ops); d.send() > sent {
			d.Ops = d.Ops[:sent]
			d.needReload("certificates that share a name are in another order on each bind line")
		}
	}
	d.Ops = append(d.Ops, d.removals...) // last, so that a certificate whose file was renamed is never missing
	return d.CertPlan
}

type certDiffer struct {
	CertPlan
	// pending holds the additions and replacements, and sentAt their last place in Ops, from 1. Both go by name.
	pending  map[string]CertOp
	sentAt   map[string]int
	removals []CertOp
}

func (d *certDiffer) needReload(reason string) { d.Reload = cmp.Or(d.Reload, reason) }

// compareAuthorities asks for a reload, which also drops the idle connections and TLS sessions that the old ones verified.
func (d *certDiffer) compareAuthorities(loaded, desired map[string]certs.Group) {
	same := func(a, b certs.File) bool { return a.Fingerprint == b.Fingerprint }
	for _, path := range slices.Sorted(maps.Keys(loaded)) {
		if next, ok := desired[path]; ok && !slices.EqualFunc(loaded[path].Files, next.Files, same) {
			d.needReload("CA file " + path + " changed")
		}
	}
}

// compare returns what the operations make of a group. The first group of a bind line holds its default.
func (d *certDiffer) compare(old, next certGroup, isFirst bool) certGroup {
	had, wanted := byPath(old.files), byPath(next.files)
	after := certGroup{name: old.name, folder: old.folder}
	if reason := fixedMembers(old, next, had, isFirst); reason != "" {
		d.needReload(reason)
		for _, f := range old.files {
			if renewed, ok := wanted[f.Path]; ok {
				f = d.renew(f, renewed)
			}
			after.files = append(after.files, f)
		}
		return after
	}
	for _, f := range next.files {
		if before, ok := had[f.Path]; ok {
			f = d.renew(before, f)
		} else {
			if old.folder { // it may have been loaded from the copies, or the other way round
				f.Name = old.name + "/" + filepath.Base(f.Name)
			}
			d.pending[f.Name] = CertOp{AddCert, f, old.name}
		}
		after.files = append(after.files, f)
	}
	for _, f := range old.files {
		if _, stays := wanted[f.Path]; !stays {
			d.removals = append(d.removals, CertOp{RemoveCert, f, old.name})
		}
	}
	return after
}

// isList reports whether a group is a crt-list, the only kind that may be empty.
func isList(g certGroup) bool { return g.name != "" && !g.folder }

// fixedMembers says why a group cannot gain and lose the files that it should, or is empty.
func fixedMembers(old, next certGroup, had map[string]certs.File, isFirst bool) string {
	samePath := func(a, b certs.File) bool { return a.Path == b.Path }
	switch {
	case slices.EqualFunc(old.files, next.files, samePath):
		return ""
	case (len(old.files) == 0 || len(next.files) == 0) && (isFirst || !isList(old) || !isList(next)):
		return "the list of certificates changed"
	case old.name == "" || next.name == "":
		return "the files of certificate " + next.files[0].Path + " changed"
	case isFirst && !samePath(old.files[0], next.files[0]):
		return "the default certificate is now " + next.files[0].Path
	}
	for _, f := range next.files {
		if _, ok := had[f.Path]; !ok && f.PEM == "" {
			return "certificate " + f.Path + " is new"
		}
	}
	// The operator may have put the paths of a crt-list in another order.
	wanted := byPath(next.files)
	if !slices.EqualFunc(within(old.files, wanted), within(next.files, had), samePath) {
		return "the order of the certificates changed"
	}
	return ""
}

// renew returns the file that HAProxy has once the operations are done.
func (d *certDiffer) renew(old, next certs.File) certs.File {
	next.Name = old.Name
	switch {
	case old.Fingerprint == next.Fingerprint:
	case old.PEM == "" || next.PEM == "":
		d.needReload("certificate " + next.Path + " changed")
		return old
	default:
		d.pending[next.Name] = CertOp{Action: ReplaceCert, File: next}
	}
	return next
}

// send puts the pending operations in order, and returns the number of all so far.
//
// If two certificates have a name in common, a reload gives it to the first on the bind
// line, but the socket to the one that was sent first. So the later one is sent again.
func (d *certDiffer) send() int {
	for _, bind := range d.After.binds {
		latest := map[string]int{} // by host name, the greatest sentAt of the certificates so far
		seen := map[string]bool{}
		for _, path := range bind {
			for _, f := range d.After.groups[path].files {
				if !seen[f.Name] {
					seen[f.Name] = true
					d.sendIfDue(f, latest)
				}
			}
		}
	}
	return len(d.Ops)
}

func (d *certDiffer) sendIfDue(f certs.File, latest map[string]int) {
	op, due := d.pending[f.Name]
	delete(d.pending, f.Name)
	if !due && slices.ContainsFunc(f.Names, func(host string) bool { return latest[strings.ToLower(host)] > d.sentAt[f.Name] }) {
		if op, due = (CertOp{Action: ReplaceCert, File: f}), f.PEM != ""; !due {
			d.needReload("certificate " + f.Path + " shares a name with one that changed")
		}
	}
	if due {
		d.Ops = append(d.Ops, op)
		d.sentAt[f.Name] = len(d.Ops)
	}
	for _, host := range f.Names {
		host = strings.ToLower(host)
		latest[host] = max(latest[host], d.sentAt[f.Name])
	}
}

func byPath(files []certs.File) map[string]certs.File {
	index := make(map[string]certs.File, len(files))
	for _, f := range files {
		index[f.Path] = f
	}
	return index
}

// within returns the files whose paths the index has too.
func within(files []certs.File, index map[string]certs.File) []certs.File {
	return slices.DeleteFunc(slices.Clone(files), func(f certs.File) bool { return index[f.Path].Path == "" })
}
