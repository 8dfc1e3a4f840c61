package marathon

import (
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// lenient accepts odd JSON, so that a field that we ignore cannot make the
// whole reply unreadable.
var lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

func decodeApps(r io.Reader) (apps []App, err error) {
	var wire wireApp
	d := newReplyDecoder(r)
	err = d.member("apps", func() (err error) {
		apps, err = d.list(func(raw jsontext.Value) App {
			wire = wireApp{Tasks: wire.Tasks[:0]} // reuse the largest allocation
			return wire.decode(raw, asStored)
		})
		return err
	})
	return apps, d.finish(err)
}

func decodeApp(r io.Reader) (app App, err error) {
	d := newReplyDecoder(r)
	err = d.member("app", func() (err error) {
		app, err = d.entry(decodeStoredApp)
		return err
	})
	return app, d.finish(err)
}

// decodeDefinition reads an app or pod that comes with no wrapper.
func decodeDefinition(r io.Reader, decode func(jsontext.Value) App) (App, error) {
	d := newReplyDecoder(r)
	def, err := d.entry(decode)
	return def, d.finish(err)
}

func decodePods(r io.Reader) ([]App, error) {
	d := newReplyDecoder(r)
	pods, err := d.list(decodePodStatus)
	return pods, d.finish(err)
}

// A replyDecoder walks a reply, holding one entry in memory at a time.
type replyDecoder struct {
	*jsontext.Decoder
	budget *io.LimitedReader // of the entry being read
}

func newReplyDecoder(r io.Reader) replyDecoder {
	budget := &io.LimitedReader{R: r, N: maxEntry}
	return replyDecoder{jsontext.NewDecoder(budget, lenient), budget}
}

// member reads an object that must have the given member. It calls read to
// consume that member's value.
func (d replyDecoder) member(name string, read func() error) error {
	if err := d.open('{'); err != nil {
		return err
	}
	found := false
	for d.PeekKind() != '}' {
		key, err := d.ReadToken()
		if err != nil {
			return err
		}
		if key.String() == name {
			found, err = true, read()
		} else {
			err = d.SkipValue()
		}
		if err != nil {
			return err
		}
	}
	if !found {
		return fmt.Errorf("%q is missing", name)
	}
	_, err := d.ReadToken()
	return err
}

// entry reads one app or pod.
func (d replyDecoder) entry(decode func(jsontext.Value) App) (App, error) {
	raw, err := d.ReadValue()
	if err != nil {
		return App{}, err
	}
	app := decode(raw)
	if app.ID == "" {
		return App{}, errors.New("the app has no id")
	}
	return app, nil
}

// list reads an array of apps or pods, and drops those that have no id.
func (d replyDecoder) list(decode func(jsontext.Value) App) ([]App, error) {
	if err := d.open('['); err != nil {
		return nil, err
	}
	var apps []App
	items := 0
	for d.PeekKind() != ']' {
		raw, err := d.ReadValue()
		if err != nil {
			return nil, err
		}
		d.budget.N = maxEntry
		if app := decode(raw); app.ID != "" {
			apps = append(apps, app)
			items += itemsOf(app)
		}
		if len(apps) > maxEntries {
			return nil, fmt.Errorf("more than the limit of %d entries", maxEntries)
		}
		if items > maxReplyItems {
			return nil, fmt.Errorf("more than the limit of %d tasks, ports, checks and labels", maxReplyItems)
		}
	}
	_, err := d.ReadToken()
	return apps, err
}

func (d replyDecoder) open(want jsontext.Kind) error {
	token, err := d.ReadToken()
	if err == nil && token.Kind() != want {
		return fmt.Errorf("want %s, got %s", kindName(want), kindName(token.Kind()))
	}
	return err
}

// finish rewords err for the operator. If err is nil, it checks that the reply
// ends here.
func (d replyDecoder) finish(err error) error {
	if err == nil {
		_, err = d.ReadToken()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			return errors.New("more follows the JSON value")
		}
	}
	syntax, isSyntax := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case d.budget.N <= 0:
		return fmt.Errorf("an entry is larger than the limit of %d MiB", maxEntry>>20)
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("cut short: %w", io.ErrUnexpectedEOF)
	case isSyntax:
		return fmt.Errorf("not JSON at byte %d: %w", syntax.ByteOffset, syntax.Err)
	}
	return err
}
