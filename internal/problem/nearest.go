package problem

import "github.com/xrash/smetrics"

// Nearest returns the known name that is closest to a mistyped one, or "" if none is close.
func Nearest(name string, known []string) string {
	const longest = 120 // comparing takes quadratic time
	if len(name) > longest {
		return ""
	}
	best, bestDistance := "", 3+len(name)/10
	for _, candidate := range known {
		if d := smetrics.WagnerFischer(name, candidate, 1, 1, 1); d < bestDistance {
			best, bestDistance = candidate, d
		}
	}
	return best
}
