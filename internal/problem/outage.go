package problem

import "slices"

// Outage returns a warning about a label that leaves some of the app's requests
// with no server or no route. Excluding the app would only lose the rest of them
// too, so it becomes an error only through Escalate.
func Outage(app, label, message string) Problem {
	p := Warn(app, label, message)
	p.outage = true
	return p
}

// HasOutage reports whether any of the problems is an outage.
func HasOutage(problems []Problem) bool {
	return slices.ContainsFunc(problems, func(p Problem) bool { return p.outage })
}

// Escalate turns into errors the outages that the app's last good labels would
// avoid. lastGood are the problems that it has with those.
func Escalate(problems, lastGood []Problem) []Problem {
	if Fatal(lastGood) {
		return problems
	}
	problems = slices.Clone(problems)
	for i, p := range problems {
		if p.outage && !slices.ContainsFunc(lastGood, func(old Problem) bool { return old.outage && old.Label == p.Label }) {
			problems[i].Severity = Error
		}
	}
	return problems
}
