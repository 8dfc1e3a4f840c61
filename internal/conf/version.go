package conf

import "fmt"

// Version is a release line of HAProxy. The zero value means unknown, and is
// older than every other.
type Version struct{ Major, Minor int }

// Oldest is the oldest HAProxy that we support.
var Oldest = Version{2, 6}

// AtLeast reports whether v is the given release line or a later one.
func (v Version) AtLeast(major, minor int) bool {
	return v.Major > major || v.Major == major && v.Minor >= minor
}

func (v Version) String() string { return fmt.Sprintf("%d.%d", v.Major, v.Minor) }
