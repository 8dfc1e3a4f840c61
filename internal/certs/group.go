package certs

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/marathonlb/marathon-lb/internal/problem"
)

// maxUnsettledPolls is how long we wait for a file that keeps changing.
const maxUnsettledPolls = 5

// A group is what a watcher knows of one path.
type group struct {
	kind    kind
	path    string
	copies  copies
	members map[suffix]*member
	// listErr says why the path has no file, and saveErr why the copies are out of date.
	listErr, saveErr error
	// foreign is set for a folder whose members are not the files that HAProxy would load.
	foreign bool
	// published is the fingerprint that the watcher's version stands for.
	published Fingerprint
}

// A member is one file of a group, also for a moment after it has been deleted.
type member struct {
	disk file // the latest reading
	// polled is the reading of the last poll, and judged the one that good and err come from.
	polled, judged Fingerprint
	unsettledPolls int

	good *file // what is served, or nil
	err  error // why that is not what the file holds

	// saved is what its copy holds, as long as that has the status savedAs.
	saved   Secret
	savedAs status
}

// newGroup starts from the copies that an earlier run has left.
func newGroup(k kind, path, root string) *group {
	g := &group{kind: k, path: path, copies: copiesOf(path, root), members: map[suffix]*member{}}
	for _, s := range g.copies.list() {
		m := &member{saved: "unknown", savedAs: statusOf(g.copies.file(s))}
		if f := k.load(g.copies.file(s)); f.err == nil {
			f.cert.Path = s.after(path)
			m.good, m.saved = &f, f.pem
		}
		g.members[s] = m
	}
	return g
}

// read looks at the disk, and decides nothing.
func (g *group) read() {
	files, err := g.list()
	g.listErr = err
	listed := make(map[suffix]bool, len(files))
	for _, s := range files {
		if listed[s] = true; g.members[s] == nil {
			g.members[s] = &member{}
		}
	}
	for s, m := range g.members {
		switch {
		case listed[s], s.nested() && !isDeleted(s.after(g.path)): // its subfolder may only be unreadable
			m.disk = g.kind.loadIfChanged(s.after(g.path), m.disk)
		case err != nil && !errors.Is(err, errEmptyFolder):
			m.disk = failed(err, false)
		case listed[""] && !exists(g.path) && !isDeleted(g.path): // the folder is there, but cannot be reached
			m.disk = failed(g.kind.load(g.path).err, false)
		default:
			m.disk = failed(errUnlisted, true)
		}
	}
}

// list returns the members that the path has now.
func (g *group) list() ([]suffix, error) {
	plain, err := list(g.path)
	if isFolder := errors.Is(err, errEmptyFolder) || err == nil && plain[0].inFolder(); !isFolder {
		g.foreign = false
		return plain, err
	}
	files := withClientsFiles(g.path, plain)
	if g.foreign = !slices.Equal(files, plain); len(files) == 0 {
		return nil, errEmptyFolder
	}
	return files, nil
}

// errUnlisted marks a member that its folder or bundle no longer has.
var errUnlisted = errors.New("it is gone")

// changed reports whether the file holds something that has not been judged.
func (m *member) changed() bool { return m.disk.fingerprint != m.judged }

// settled counts a poll. It reports whether the file has changed and then stayed the
// same, so that a renewal is not caught half written, or has kept changing for too long.
func (m *member) settled() bool {
	same := m.disk.fingerprint == m.polled
	if m.polled = m.disk.fingerprint; !m.changed() {
		m.unsettledPolls = 0
		return false
	}
	m.unsettledPolls++
	return same || m.unsettledPolls >= maxUnsettledPolls && !m.disk.deleted
}

// isNew reports whether the file looks valid, and holds another certificate than is served.
func (m *member) isNew() bool {
	return m.disk.err == nil && (m.good == nil || m.good.pem != m.disk.pem)
}

// judge takes in the latest reading. refusal is HAProxy's, or nil.
func (m *member) judge(refusal error) {
	f := m.disk
	m.judged, m.unsettledPolls = f.fingerprint, 0
	switch {
	case f.deleted:
		m.good, m.err = nil, f.err
	case f.err != nil:
		m.err = f.err
	case refusal != nil:
		m.err = refusal
	default:
		m.good, m.err = &f, nil
	}
}

// loadable reports whether HAProxy would get what is served by reading the operator's file.
func (m *member) loadable() bool {
	if m.good == nil {
		return errors.Is(m.disk.err, errUnlisted)
	}
	return m.disk.pem == m.good.pem && !m.disk.needsCopy
}

// save brings the copies up to date, also after someone has deleted them.
func (g *group) save() {
	g.saveErr = nil
	for s, m := range g.members {
		var err error
		switch {
		case m.good == nil && m.saved != "":
			if err = g.copies.remove(s); err == nil {
				m.saved = ""
			}
		case m.good != nil && (m.saved != m.good.pem || m.savedAs != statusOf(g.copies.file(s))):
			if err = g.copies.save(g.path, s, m.good.pem); err == nil {
				m.saved, m.savedAs = m.good.pem, statusOf(g.copies.file(s))
			}
		}
		if err != nil {
			g.saveErr = err
		} else if errors.Is(m.disk.err, errUnlisted) && m.good == nil {
			delete(g.members, s)
		}
	}
}

// suffixes returns those of all members, in HAProxy's order.
func (g *group) suffixes() []suffix {
	return slices.SortedFunc(maps.Keys(g.members), func(a, b suffix) int { return cmp.Compare(a.flat(), b.flat()) })
}

// served returns the suffixes of the members that have a good certificate.
func (g *group) served() []suffix {
	return slices.DeleteFunc(g.suffixes(), func(s suffix) bool { return g.members[s].good == nil })
}

// needsCopies reports whether HAProxy must not read the operator's files now.
func (g *group) needsCopies() bool {
	for s, m := range g.members {
		if g.foreign || s.nested() {
			return true
		}
		// Copies that are out of date are worse than a file that is valid but not yet accepted.
		if !m.loadable() && (g.saveErr == nil || m.disk.err != nil || m.disk.needsCopy || !m.changed()) {
			return true
		}
	}
	return false
}

func (g *group) export() Group {
	served := g.served()
	if len(served) == 0 {
		return Group{LoadFrom: g.path, Files: []File{{Cert: Cert{Path: g.path}, Name: g.path, Fingerprint: g.fingerprint()}}}
	}
	out := Group{LoadFrom: g.path, Folder: served[0].inFolder()}
	if g.needsCopies() {
		out.LoadFrom = g.copies.group(out.Folder)
	}
	for _, s := range served {
		good := g.members[s].good
		f := File{Cert: good.cert, Name: s.flat().after(out.LoadFrom), PEM: good.pem, Fingerprint: sha256.Sum256([]byte(good.pem))}
		// Over the socket, a new certificate would keep the OCSP response of the old one.
		if slices.ContainsFunc(extraSuffixes, func(extra string) bool { return exists(s.after(g.path) + extra) }) {
			f.PEM = ""
			if out.LoadFrom != g.path {
				g.copies.linkExtras(g.path, s)
			}
		}
		out.Files = append(out.Files, f)
	}
	return out
}

// fingerprint changes with each judgement.
func (g *group) fingerprint() Fingerprint {
	hash := sha256.New()
	for _, s := range g.suffixes() {
		if m := g.members[s]; m.judged != (Fingerprint{}) {
			fmt.Fprintf(hash, "%q %x\n", s, m.judged)
		}
	}
	return Fingerprint(hash.Sum(nil))
}

func (g *group) problems(now time.Time) (problems []problem.Problem) {
	report := func(as func(app, label, message string) problem.Problem, path, format string, detail error) {
		problems = append(problems, as("", "", fmt.Sprintf(g.kind.noun+" %q "+format, path, detail)))
	}
	if g.listErr != nil && len(g.served()) == 0 {
		report(problem.Warn, g.path, "is skipped: %v", g.listErr)
	}
	if g.saveErr != nil {
		report(problem.Warn, g.path, "has no last good copy to fall back on: %v; make room in the state folder, and check its permissions", problem.Cause(g.saveErr))
	}
	for _, s := range g.suffixes() {
		m, path := g.members[s], s.after(g.path)
		if m.err != nil && m.good == nil {
			report(problem.Warn, path, "is skipped: %v", m.err)
		} else if m.err != nil {
			report(problem.Fail, path, "is not renewed: %v; until then the last good one is "+g.kind.use, m.err)
		}
		if m.good != nil && !m.good.cert.NotAfter.IsZero() && now.After(m.good.cert.NotAfter) {
			problems = append(problems, problem.Fail("", "", fmt.Sprintf("certificate %q expired at %s, and clients will refuse it; renew it",
				path, m.good.cert.NotAfter.UTC().Format(time.RFC3339))))
		}
	}
	return problems
}
