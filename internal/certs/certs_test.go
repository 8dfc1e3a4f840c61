package certs

import (
	"crypto/tls"
	"encoding/binary"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func pair(t testing.TB) (cert, key string) {
	text, err := selfSigned(time.Now().Add(time.Hour))
	must(t, err)
	at := strings.Index(string(text), "-----BEGIN PRIVATE")
	return string(text[:at]), string(text[at:])
}

func put(t *testing.T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	must(t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

func wantPrivate(t *testing.T, path string) os.FileInfo {
	t.Helper()
	info, err := os.Stat(path)
	must(t, err)
	if info.Mode().Perm() != 0o600 {
		t.Errorf("%s has mode %v", path, info.Mode())
	}
	return info
}

func haproxyTakes(t *testing.T, paths ...string) bool {
	config := "defaults\n  timeout client 1s\nfrontend f\n  bind 127.0.0.1:1 ssl crt " + strings.Join(paths, " crt ") + "\n"
	cmd := exec.Command(testbed.HAProxy(t), "-c", "-f", put(t, t.TempDir(), "cfg", config))
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // or it asks the terminal for a passphrase
	return cmd.Run() == nil
}

// prepare reads paths as a balancer does at its start, and returns the paths for HAProxy too.
func prepare(t *testing.T, paths ...string) (set Set, loadFrom []string) {
	w := NewWatcher(paths, testbed.Dir(t), nil)
	set = w.Poll(nil)
	for _, path := range set.Paths {
		loadFrom = append(loadFrom, w.Groups(set.Paths)[path].LoadFrom)
	}
	return set, loadFrom
}

func TestFileIsCopiedOnlyWhenHAProxyRefusesItAsSaved(t *testing.T) {
	cert, key := pair(t)
	good := cert + key
	utf16 := []byte{0xff, 0xfe}
	for _, r := range good {
		utf16 = binary.LittleEndian.AppendUint16(utf16, uint16(r))
	}
	for name, text := range map[string]string{
		"plain":           good,
		"key first":       key + cert,
		"with comments":   "subject=x\n" + cert + "\nBag Attributes\n" + key,
		"BOM":             "\ufeff" + good,
		"two BOMs":        "\ufeff" + cert + "\ufeff" + key,
		"CRLF":            strings.ReplaceAll(good, "\n", "\r\n"),
		"trailing spaces": strings.ReplaceAll(good, "\n", " \n"),
		"no last newline": strings.TrimSpace(good),
		"UTF-16":          string(utf16),
		"CR":              strings.ReplaceAll(good, "\n", "\r"),
		"glued":           strings.TrimSpace(cert) + key,
		"indented":        strings.ReplaceAll(good, "\n", "\n  "),
		"no-break spaces": strings.ReplaceAll(good, "\n", "\n\u00a0"),
		"blank lines":     strings.ReplaceAll(good, "\n", "\n\n"),
		"one line":        strings.ReplaceAll(good, "\n", " "),
	} {
		t.Run(name, func(t *testing.T) {
			path := put(t, testbed.Dir(t), "a.pem", text)
			set, loadFrom := prepare(t, path)
			if len(set.Problems) > 0 || !haproxyTakes(t, loadFrom...) {
				t.Fatalf("got %+v", set)
			}
			if c := set.Certs[0]; c.Path != path || !slices.Equal(c.Names, []string{"localhost"}) || !c.NotAfter.After(time.Now()) {
				t.Errorf("got %+v", c)
			}
			if copied := loadFrom[0] != path; copied == haproxyTakes(t, path) {
				t.Errorf("copied: %t", copied)
			} else if copied {
				wantPrivate(t, loadFrom[0])
			}
			if usable, err := Usable(text); err != nil || (usable == text) != (loadFrom[0] == path) {
				t.Errorf("Usable: %v, or it changes the wrong texts", err)
			}
		})
	}
}

func TestBadFileIsSkippedAndNamed(t *testing.T) {
	cert, key := pair(t)
	_, otherKey := pair(t)
	encrypted, err := exec.Command(testbed.Program(t, "openssl", "TEST_OPENSSL"),
		"pkey", "-aes128", "-passout", "pass:secret", "-in", put(t, t.TempDir(), "key", key)).Output()
	must(t, err)
	for name, c := range map[string]struct{ text, want string }{
		"empty":        {"", "no certificate"},
		"only a key":   {key, "no certificate"},
		"no key":       {cert, "no private key"},
		"wrong key":    {cert + otherKey, "does not belong"},
		"cut short":    {cert + key[:100], "cut short"},
		"broken chain": {cert + key + "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n", "damaged"},
		"encrypted":    {cert + string(encrypted), "passphrase"},
		"huge":         {strings.Repeat("x", maxSize+1), "limit"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := testbed.Dir(t)
			good, bad := put(t, dir, "good.pem", cert+key), put(t, dir, "bad.pem", c.text)
			for _, paths := range [][]string{{bad, good}, {dir}} {
				set, loadFrom := prepare(t, paths...)
				if len(set.Certs) != 1 || set.Certs[0].Path != good || len(set.Problems) != 1 || !haproxyTakes(t, loadFrom...) {
					t.Fatalf("got %+v", set)
				}
				if message := set.Problems[0].Message; !strings.Contains(message, bad) || !strings.Contains(message, c.want) {
					t.Errorf("got %q, want %q", message, c.want)
				}
			}
			if haproxyTakes(t, bad) {
				t.Error("HAProxy takes it")
			}
		})
	}
}

func TestFolderIsReadAsHAProxyReadsIt(t *testing.T) {
	cert, key := pair(t)
	dir := testbed.Dir(t)
	want := []string{put(t, dir, "B.pem", cert+key), put(t, dir, "a.crt", cert)}
	put(t, dir, "a.crt.key", key)
	put(t, dir, ".hidden", "x")
	put(t, dir, "gone.pem.ocsp", "x")
	must(t, os.Mkdir(filepath.Join(dir, "sub"), 0o700))
	bundled := strings.TrimSuffix(put(t, testbed.Dir(t), "c.pem.ecdsa", cert+key), ".ecdsa")
	paths := []string{dir + "/", bundled}
	if set, loadFrom := prepare(t, paths...); !slices.Equal(loadFrom, paths) || len(set.Certs) != 3 || !haproxyTakes(t, paths...) {
		t.Fatalf("got %+v", set)
	}
	must(t, os.Symlink("nowhere", filepath.Join(dir, "dangling.pem")))
	set, loadFrom := prepare(t, dir, t.TempDir(), filepath.Join(dir, "missing.pem"))
	if len(set.Certs) != 2 || set.Certs[0].Path != want[0] || set.Certs[1].Path != want[1] || len(set.Problems) != 3 || !haproxyTakes(t, loadFrom...) {
		t.Fatalf("got %+v", set)
	}
}

func TestCurveThatOnlyOpenSSLKnowsIsServed(t *testing.T) {
	path := filepath.Join(testbed.Dir(t), "a.pem")
	must(t, exec.Command(testbed.Program(t, "openssl", "TEST_OPENSSL"), "req", "-x509", "-nodes", "-subj", "/CN=a.test",
		"-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:brainpoolP256r1", "-out", path, "-keyout", path+keySuffix).Run())
	if set, loadFrom := prepare(t, path); len(set.Certs) != 1 || loadFrom[0] != path || !haproxyTakes(t, path) {
		t.Errorf("got %+v", set)
	}
}

func TestStableFileIsReadOnlyWhenItChanges(t *testing.T) {
	dir := t.TempDir()
	cert, key := pair(t)
	path := put(t, dir, "a.pem", cert+key)
	f := servedKind.loadIfChanged(path, file{})
	f.stable, f.cert.Names = true, []string{"remembered"}
	if got := servedKind.loadIfChanged(path, f).cert.Names[0]; got != "remembered" {
		t.Errorf("got %q", got)
	}
	put(t, dir, "a.pem", cert+key+"\n")
	if got := servedKind.loadIfChanged(path, f).cert.Names[0]; got != "localhost" {
		t.Errorf("got %q", got)
	}
}

func TestWriteMakesAPrivateFileAndKeepsAnEqualOne(t *testing.T) {
	cert, key := pair(t)
	path := filepath.Join(t.TempDir(), "new", "a.pem")
	must(t, Write(path, cert+key))
	if got, _ := os.ReadFile(path); string(got) != cert+key {
		t.Errorf("got %q", got)
	}
	before := wantPrivate(t, path)
	must(t, os.Chmod(path, 0o644))
	must(t, Write(path, cert+key))
	if !os.SameFile(before, wantPrivate(t, path)) {
		t.Error("equal bytes were written again")
	}
}

func TestSelfSignedReplacesOnlyWhatIsInvalid(t *testing.T) {
	expired, err := selfSigned(time.Now().Add(-time.Hour))
	must(t, err)
	path := put(t, testbed.Dir(t), "a.pem", string(expired))
	must(t, SelfSigned(path))
	made, err := tls.LoadX509KeyPair(path, path)
	must(t, err)
	if made.Leaf.NotAfter.Before(time.Now()) || !haproxyTakes(t, path) {
		t.Error("the certificate is not usable")
	}
	before := wantPrivate(t, path)
	must(t, SelfSigned(path))
	if !os.SameFile(before, wantPrivate(t, path)) {
		t.Error("a valid certificate was replaced")
	}
}

func FuzzCopyIsStandardPEM(f *testing.F) {
	cert, key := pair(f)
	f.Add(strings.TrimSpace(cert) + key)
	f.Fuzz(func(t *testing.T, text string) {
		c := parse([]byte(text))
		if _, err := c.verify(); err == nil {
			if again := parse(c.encode()); again.needsCopy || len(again.blocks) != len(c.blocks) {
				t.Errorf("got %+v", again)
			}
		}
	})
}
