package bench

import (
	"fmt"
	"strings"
	"time"
)

// table words the figures of one size in Markdown.
func table(title, flags string, ours, traefik figures, withFew rate) string {
	var text strings.Builder
	row := func(cells ...string) { fmt.Fprintf(&text, "| %s |\n", strings.Join(cells, " | ")) }
	times := func(name string, ours, theirs time.Duration) {
		row(name, milliseconds(ours), milliseconds(theirs), fmt.Sprintf("%.1f times as fast", theirs.Seconds()/ours.Seconds()))
	}
	sizes := func(name string, ours, theirs float64) {
		row(name, megabytes(ours), megabytes(theirs), fmt.Sprintf("1/%.1f of Traefik's", theirs/ours))
	}
	row(title, strings.TrimSpace("marathon-lb "+flags), "Traefik", "Ratio")
	text.WriteString("|---|--:|--:|---|\n")
	row("Requests/s to the slowest route", ours.rate.String(), traefik.rate.String(), fmt.Sprintf("%.2f times Traefik's", ours.rate/traefik.rate))
	row(fmt.Sprintf("The same with %d apps", fewApps), withFew.String(), "–", fmt.Sprintf("%.0f%% of it is kept", 100*ours.rate/withFew))
	times("Task added", ours.taskAdded, traefik.taskAdded)
	times("Task killed", ours.taskKilled, traefik.taskKilled)
	times(fmt.Sprintf("A new app's first task, %.0f s after its definition", staging.Seconds()), ours.firstTask, traefik.firstTask)
	times("A deleted app stops answering", ours.deleted, traefik.deleted)
	times("Definition and task at the same instant", ours.newApp, traefik.newApp)
	sizes("Read from Marathon for 20 s of two restarts a second", ours.bytesRead, traefik.bytesRead)
	sizes("Peak memory", ours.peakMemory, traefik.peakMemory)
	return text.String()
}

func milliseconds(d time.Duration) string {
	if d < 10*time.Millisecond {
		return fmt.Sprintf("%.1f ms", d.Seconds()*1000)
	}
	return fmt.Sprintf("%d ms", d.Milliseconds())
}

func megabytes(bytes float64) string {
	if bytes < 10e6 {
		return fmt.Sprintf("%.1f MB", bytes/1e6)
	}
	return fmt.Sprintf("%.0f MB", bytes/1e6)
}
