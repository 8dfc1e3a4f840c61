package socket

import "strings"

// Info is a worker's reply to `show info`, or empty if there was none.
type Info string

// Field returns one of its values.
func (i Info) Field(name string) string {
	_, rest, _ := strings.Cut(string(i), "\n"+name+": ")
	value, _, _ := strings.Cut(rest, "\n")
	return value
}

// Worker tells workers apart. It includes the start time, since a restarted
// container gives HAProxy the same pid again.
func (i Info) Worker() string {
	return strings.TrimSpace(i.Field("Pid") + " " + i.Field("Start_time_sec"))
}

// Listening reports whether the worker has answered, and still takes new connections.
func (i Info) Listening() bool { return i.Field("Stopping") == "0" }
