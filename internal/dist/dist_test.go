package dist

import (
	"debug/elf"
	"encoding/json"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

func TestMain(m *testing.M) { rig.Main(m) }

func run(t *testing.T, dir, name string, args ...string) string {
	t.Helper()
	cmd := exec.Command(name, args...)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s %q: %v\n%s", name, args, err, out)
	}
	return string(out)
}

// setting returns the rest of the line of a file that starts with a text.
func setting(t *testing.T, path, start string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	rig.Must(t, err)
	match := regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(start) + `(.*)$`).FindSubmatch(text)
	if match == nil {
		t.Fatalf("no line of %s starts with %q", path, start)
	}
	return string(match[1])
}

// built returns the one file of `make dist` that fits a pattern.
func built(t *testing.T, pattern string) string {
	t.Helper()
	if os.Getenv("TEST_DIST") == "" {
		t.Skip("`make test-dist` builds the packages and runs this test")
	}
	paths, err := filepath.Glob(filepath.Join(os.Getenv("TEST_DIST"), pattern))
	if err != nil || len(paths) != 1 {
		t.Fatalf("files like %s: %q, %v", pattern, paths, err)
	}
	return paths[0]
}

func wantStatic(t *testing.T, path string, machine elf.Machine) {
	t.Helper()
	file, err := elf.Open(path)
	rig.Must(t, err)
	defer file.Close()
	if slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		t.Errorf("%s is not static", path)
	}
	if file.Machine != machine {
		t.Errorf("%s is for %s, want %s", path, file.Machine, machine)
	}
}

var machines = map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}

func TestEachArchiveHoldsStaticBinaries(t *testing.T) {
	sums := built(t, "SHA256SUMS")
	checked := run(t, filepath.Dir(sums), "sha256sum", "--check", sums)
	for arch, machine := range machines {
		tarball, deb := built(t, "marathon-lb_*_linux_"+arch+".tar.gz"), built(t, "marathon-lb_*_"+arch+".deb")
		for _, path := range []string{tarball, deb} {
			if !strings.Contains(checked, filepath.Base(path)) {
				t.Errorf("%s has no checksum", path)
			}
		}
		dir := t.TempDir()
		run(t, dir, "tar", "--strip-components=1", "-xf", tarball)
		run(t, dir, "dpkg-deb", "--extract", deb, "deb")
		for _, binary := range []string{"bin/marathon-lb", "bin/kube-sync", "deb/usr/bin/marathon-lb", "deb/usr/bin/kube-sync"} {
			wantStatic(t, filepath.Join(dir, binary), machine)
		}
	}
}

func TestPackagesHoldTheManualAndTheAlerts(t *testing.T) {
	testbed.Program(t, "dpkg-deb", "TEST_DPKG_DEB")
	dir := t.TempDir()
	testbed.WriteFile(t, dir, "marathon-lb", "")
	testbed.WriteFile(t, dir, "kube-sync", "")
	run(t, ".", "./package", "1.0", "amd64", dir, rig.Binary(t), filepath.Join(dir, "out"))
	run(t, dir, "dpkg-deb", "--extract", "out/marathon-lb_1.0_amd64.deb", "deb")
	run(t, dir, "tar", "-xf", "out/marathon-lb_1.0_linux_amd64.tar.gz")
	for _, manual := range []string{"deb/usr/share/doc/marathon-lb", "marathon-lb_1.0_linux_amd64"} {
		for _, name := range []string{"README.md", "docs/guides/production.md", "docs/reference/flags.md", "examples/prometheus/alerts.yml"} {
			run(t, "../..", "cmp", name, filepath.Join(dir, manual, name))
		}
	}
	rig.WantMatches(t, run(t, dir, "gzip", "-dc", "deb/usr/share/man/man1/marathon-lb.1.gz"), `\.SH LABELS`, `\.SH SIGNALS`, `\.SH FILES`)
}

func TestGoInstallGivesAStaticBinary(t *testing.T) {
	built(t, "SHA256SUMS") // it is as slow as the packages
	dir := t.TempDir()
	t.Setenv("GOBIN", dir)
	run(t, "../..", "go", "install", "./cmd/marathon-lb")
	wantStatic(t, filepath.Join(dir, "marathon-lb"), machines[runtime.GOARCH])
}

// onLoopback drops the Marathon hosts of a command line, for the rig to supply.
func onLoopback(args []string) []string {
	return slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return arg == "--marathon" || strings.Contains(arg, "://") })
}

func TestUnpackedPackageServesAsItsUnitStartsIt(t *testing.T) {
	deb, root := built(t, "marathon-lb_*_"+runtime.GOARCH+".deb"), testbed.Dir(t)
	run(t, root, "dpkg-deb", "--extract", deb, ".")
	unit := filepath.Join(root, "lib/systemd/system/marathon-lb.service")
	if kind, reload := setting(t, unit, "Type="), setting(t, unit, "ExecReload="); kind != "notify" || !strings.Contains(reload, "-HUP") {
		t.Errorf("the unit has Type=%s and ExecReload=%s", kind, reload)
	}
	systemd, err := net.ListenPacket("unixgram", filepath.Join(root, "notify"))
	rig.Must(t, err)
	defer systemd.Close()

	b := rig.New(t, rig.Marathon(t, rig.App("/shop", 1, "0_VHOST", "shop.test")))
	options := strings.Trim(setting(t, filepath.Join(root, setting(t, unit, "EnvironmentFile=")), "OPTIONS="), `"`)
	argv := strings.Fields(strings.NewReplacer("${STATE_DIRECTORY}", b.Dir, "$OPTIONS", options).Replace(setting(t, unit, "ExecStart=")))
	b.Program, b.Groups, b.Env = filepath.Join(root, argv[0]), nil, []string{"NOTIFY_SOCKET=" + systemd.LocalAddr().String()}
	b.Start(onLoopback(argv[1:])...)

	message := make([]byte, 64)
	rig.Must(t, systemd.SetReadDeadline(time.Now().Add(time.Minute)))
	n, _, err := systemd.ReadFrom(message)
	if rig.Must(t, err); string(message[:n]) != "READY=1" {
		t.Fatalf("systemd received %q", message[:n])
	}
	rig.Must(t, b.HTTP("shop.test", "/").Reaches("/shop"))
	b.Signal(syscall.SIGTERM)
	if status := b.Wait(); status != 0 {
		t.Errorf("exit status %d", status)
	}
	if version := run(t, root, b.Program, "--version"); !strings.Contains(version, strings.Split(filepath.Base(deb), "_")[1]) {
		t.Errorf("--version prints %q for %s", version, deb)
	}
}

func TestImageLinksActAsTheOriginalsPrograms(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "marathon-lb")
	run(t, ".", "./links", rig.Binary(t), dir)
	sim := rig.Marathon(t, rig.App("/shop", 1, "0_VHOST", "shop.test"))

	var entryPoint, args []string
	rig.Must(t, json.Unmarshal([]byte(setting(t, "Dockerfile", "ENTRYPOINT ")), &entryPoint))
	rig.Must(t, json.Unmarshal([]byte(setting(t, "Dockerfile", "CMD ")), &args))
	b := rig.New(t, sim)
	b.Program, b.Groups = filepath.Join(dir, "..", entryPoint[0]), nil
	b.Start(args...).HTTP("shop.test", "/").AwaitApp("/shop")

	if config := run(t, dir, "./marathon_lb.py", "-m", sim.URL(), "--group", "external", "--dry"); !strings.Contains(config, "backend shop_") {
		t.Errorf("marathon_lb.py --dry prints:\n%s", config)
	}
	if help := run(t, dir, "./zdd.py", "--help"); !strings.Contains(help, "--pre-kill-hook") {
		t.Errorf("zdd.py --help prints:\n%s", help)
	}
}

func TestExampleBalancersAgreeAndOutliveEachOther(t *testing.T) {
	for _, file := range []string{"one.json", "three.json"} {
		t.Run(file, func(t *testing.T) {
			var example struct {
				Instances                     int
				Args                          []string
				HealthChecks, ReadinessChecks []struct{ Path string }
			}
			text, err := os.ReadFile(filepath.Join("../../examples/balancers", file))
			rig.Must(t, err)
			rig.Must(t, json.Unmarshal(text, &example))
			sim := rig.Marathon(t, rig.App("/shop", 3, "0_VHOST", "shop.test", "0_STICKY", "true"))
			balancers := startAll(t, sim, example.Instances, example.Args)

			first := balancers[0].HTTP("shop.test", "/").Get()
			cookie, _, _ := strings.Cut(first.Header.Get("Set-Cookie"), ";")
			for _, b := range balancers {
				for _, check := range slices.Concat(example.HealthChecks, example.ReadinessChecks) {
					b.Stats(check.Path).AwaitStatus(200)
				}
				// A client keeps its task when it moves on from a balancer that has gone.
				rig.Must(t, b.HTTP("shop.test", "/").With("Cookie", cookie).Spreads(marathonsim.Task{ID: first.Echo.TaskID}))
				b.Signal(syscall.SIGKILL)
				b.Wait()
			}
		})
	}
}

func startAll(t *testing.T, sim *marathonsim.Sim, count int, args []string) (balancers []*rig.Balancer) {
	t.Helper()
	for i := range count {
		b := rig.New(t, sim)
		b.Addr, b.Groups = net.IPv4(127, 0, 0, byte(1+i)).String(), nil
		b.Start(onLoopback(args)...).AwaitReady()
		balancers = append(balancers, b)
	}
	return balancers
}

func TestExampleTemplatesAreServed(t *testing.T) {
	dir, err := filepath.Abs("../../examples/templates")
	rig.Must(t, err)
	b := rig.Serve(t, rig.Marathon(t, rig.App("/shop", 1, "0_VHOST", "shop.test")), "--templates-dir", dir)
	response := b.HTTP("shop.test", "/").With("X-Forwarded-Proto", "https").Get()
	if proto := response.Echo.Header.Get("X-Forwarded-Proto"); proto != "http" || response.Header.Get("X-Served-By") == "" {
		t.Errorf("the task saw X-Forwarded-Proto %q, and the client %v", proto, response.Header)
	}
}
