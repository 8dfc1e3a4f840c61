package process

import (
	"math"
	"os"
	"strconv"
	"strings"
	"syscall"
)

// DescriptorLimit returns how many descriptors a child HAProxy can open. It raises
// its own soft limit, so the hard one counts, up to the kernel's ceiling.
func DescriptorLimit() int {
	most := uint64(math.MaxInt32)
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) == nil {
		most = min(most, limit.Max)
	}
	text, _ := os.ReadFile("/proc/sys/fs/nr_open")
	if ceiling, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64); err == nil {
		most = min(most, ceiling)
	}
	return int(most)
}
