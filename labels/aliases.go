package labels

import "github.com/marathonlb/marathon-lb/internal/problem"

type (
	// A Problem names an app, the label at fault and the fix. The packages
	// haproxy and zdd report the same type.
	Problem = problem.Problem
	// A Severity says whether the app is still served despite a problem.
	Severity = problem.Severity
)

// The severities of a problem.
const (
	// SeverityWarning means that the app is served, though not quite as its labels ask.
	SeverityWarning = problem.Warning
	// SeverityError means that the app's definition is not served.
	SeverityError = problem.Error
)
