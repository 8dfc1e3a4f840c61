package balancer

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/shlex"
	"github.com/sirupsen/logrus"
)

// tuneKernel applies HAPROXY_SYSCTL_PARAMS.
func (s *Settings) tuneKernel(sys System, log logrus.FieldLogger) error {
	if s.Dry || !s.Mode.RunsHAProxy() {
		return nil
	}
	params, err := shlex.Split(sys.Getenv("HAPROXY_SYSCTL_PARAMS"))
	failures := []error{err}
	for _, param := range params {
		if err := writeSysctl(filepath.Join(sys.Root, "proc/sys"), param); err != nil {
			failures = append(failures, fmt.Errorf("set %q: %w", param, err))
		}
	}
	for _, err := range failures {
		if err == nil {
			continue
		}
		if sys.Getenv("HAPROXY_SYSCTL_NONSTRICT") == "" {
			return fmt.Errorf("HAPROXY_SYSCTL_PARAMS: %w; set HAPROXY_SYSCTL_NONSTRICT to start anyway", err)
		}
		log.Warnf("HAPROXY_SYSCTL_PARAMS: %v", err)
	}
	return nil
}

func writeSysctl(dir, param string) error {
	key, value, _ := strings.Cut(param, "=")
	// As in sysctl(8): where a dot comes first, a slash stands for a dot in a name.
	if i := strings.IndexAny(key, "./"); i >= 0 && key[i] == '.' {
		key = strings.NewReplacer(".", "/", "/", ".").Replace(key)
	}
	if value == "" || !filepath.IsLocal(key) {
		return errors.New("want key=value, such as net.core.somaxconn=10000")
	}
	file, err := os.OpenFile(filepath.Join(dir, key), os.O_WRONLY|os.O_TRUNC, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteString(value + "\n")
	return errors.Join(err, file.Close())
}
