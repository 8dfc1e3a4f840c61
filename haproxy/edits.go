package haproxy

import (
	"context"
	"slices"
)

// An Edit puts another version of an app in a config. Old is nil if the config has none.
type Edit struct{ Old, New *App }

// ValidEdits returns the edits that HAProxy accepts, each tried by itself in a small
// config. That holds the apps whose sections it uses or may clash with, and no others.
func (c *Config) ValidEdits(ctx context.Context, validate Validator, edits []Edit) (valid []Edit, err error) {
	if len(edits) == 0 {
		return nil, nil
	}
	var versions []*App
	for _, edit := range edits {
		versions = append(versions, edit.New)
	}
	s, out := c.newSearch(ctx, validate, versions...), setOf(versions)
	for _, edit := range edits {
		out[edit.New], out[edit.Old] = false, true
		served := s.relations.complete([]*App{edit.New}, out)
		out[edit.New], out[edit.Old] = true, false

		apps := s.serving(served)
		if at := slices.Index(c.given, edit.Old); at >= 0 {
			apps[at] = edit.New
		} else {
			apps = append(apps, edit.New)
		}
		if t, err := s.check(c.renderer, apps); err != nil {
			return nil, err
		} else if !t.failed() {
			valid = append(valid, edit)
		}
	}
	return valid, nil
}
