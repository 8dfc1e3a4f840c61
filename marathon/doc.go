// Package marathon reads apps, pods and events from Marathon.
package marathon
