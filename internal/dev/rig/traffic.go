package rig

import (
	"fmt"
	"maps"
	"slices"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

// HasStatus returns an error unless the request is answered with that status.
func (r Request) HasStatus(status int) error {
	response, err := r.Do()
	if err == nil && response.Status != status {
		err = fmt.Errorf("%s: status %d from %q, want %d", r, response.Status, response.Echo.AppID, status)
	}
	return err
}

// Reaches returns an error unless a task of that app answers.
func (r Request) Reaches(appID string) error {
	_, err := r.echoFrom(appID)
	return err
}

func (r Request) echoFrom(appID string) (marathonsim.Echo, error) {
	response, err := r.Do()
	if err == nil && response.Echo.AppID != appID {
		err = fmt.Errorf("%s: status %d from %q, want an answer from %s", r, response.Status, response.Echo.AppID, appID)
	}
	return response.Echo, err
}

// Spreads returns an error unless repeated requests reach all these tasks and nothing else.
func (r Request) Spreads(tasks ...marathonsim.Task) error {
	got, want := map[string]bool{}, map[string]bool{}
	for _, task := range tasks {
		want[task.ID] = true
	}
	for range 4*len(tasks) + 8 {
		response, err := r.Do()
		if err != nil {
			return err
		}
		got[response.Echo.TaskID] = true
	}
	if !maps.Equal(got, want) {
		return fmt.Errorf("%s: answers from %q, want %q", r, slices.Sorted(maps.Keys(got)), slices.Sorted(maps.Keys(want)))
	}
	return nil
}

// AwaitStatus waits for HasStatus.
func (r Request) AwaitStatus(status int) {
	r.t.Helper()
	testbed.Eventually(r.t, func() error { return r.HasStatus(status) })
}

// AwaitApp waits for Reaches.
func (r Request) AwaitApp(appID string) {
	r.t.Helper()
	testbed.Eventually(r.t, func() error { return r.Reaches(appID) })
}

// AwaitTasks waits until WantTasks would pass.
func (r Request) AwaitTasks(tasks ...marathonsim.Task) {
	r.t.Helper()
	testbed.Eventually(r.t, func() error { return r.servedOnlyBy(tasks) })
}

// WantStatus checks that the request is answered with that status.
func (r Request) WantStatus(status int) {
	r.t.Helper()
	Must(r.t, r.HasStatus(status))
}

// WantApp checks that a task of that app answers, and returns the request as the task got it.
func (r Request) WantApp(appID string) marathonsim.Echo {
	r.t.Helper()
	echo, err := r.echoFrom(appID)
	Must(r.t, err)
	return echo
}

// WantTasks checks Spreads, and that no dead task is in service beside those tasks.
func (r Request) WantTasks(tasks ...marathonsim.Task) {
	r.t.Helper()
	Must(r.t, r.servedOnlyBy(tasks))
}

func (r Request) servedOnlyBy(tasks []marathonsim.Task) error {
	if err := r.Spreads(tasks...); err != nil {
		return err
	}
	return r.balancer.noDeadServerBeside(tasks)
}

// WantNoAnswer checks that the connection is refused or closed.
func (r Request) WantNoAnswer() {
	r.t.Helper()
	if response, err := r.Do(); err == nil {
		r.t.Errorf("%s: status %d from %q, want no answer", r, response.Status, response.Echo.AppID)
	}
}

// WantRoute checks that a host and path lead to an app, over HTTP and HTTPS.
func (b *Balancer) WantRoute(host, path, appID string) {
	b.t.Helper()
	for _, r := range b.HTTPAndHTTPS(host, path) {
		r.WantApp(appID)
	}
}

// WantNoRoute checks that a host and path get a 503, over HTTP and HTTPS. Over HTTPS
// no answer counts too, since --group-https-by-vhost hangs up on an unknown name.
func (b *Balancer) WantNoRoute(host, path string) {
	b.t.Helper()
	b.HTTP(host, path).WantStatus(503)
	secure := b.HTTPS(host, path)
	if response, err := secure.Do(); err == nil && response.Status != 503 {
		b.t.Errorf("%s: status %d from %q, want 503", secure, response.Status, response.Echo.AppID)
	}
}
