package marathon

import (
	"bytes"
	"errors"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// An optional tells an absent or null value from a zero, without the allocation
// of a pointer.
type optional[T bool | int | uint16] struct {
	value T
	given bool
}

func (o *optional[T]) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	o.given = dec.PeekKind() != 'n'
	return json.UnmarshalDecode(dec, &o.value)
}

func (o optional[T]) or(fallback T) T {
	if o.given {
		return o.value
	}
	return fallback
}

// A timestamp is an RFC 3339 time.
type timestamp string

// time is zero if t is absent or unreadable. A bad timestamp is no reason to
// exclude an app.
func (t timestamp) time() time.Time {
	if t == "" {
		return time.Time{} // avoids allocating an error in Parse
	}
	parsed, _ := time.Parse(time.RFC3339, string(t))
	return parsed
}

// labels decodes only the labels that are ours, and skips the rest unread.
type labels map[string]string

func (l *labels) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	switch dec.PeekKind() {
	case 'n':
		return dec.SkipValue()
	case '{':
	default:
		return errors.New("not an object")
	}
	if _, err := dec.ReadToken(); err != nil {
		return err
	}
	var value string
	for dec.PeekKind() != '}' {
		if err := l.decodeOne(dec, &value); err != nil {
			return err
		}
	}
	_, err := dec.ReadToken()
	return err
}

func (l *labels) decodeOne(dec *jsontext.Decoder, value *string) error {
	quoted, err := dec.ReadValue()
	if err != nil {
		return err
	}
	// The only error left is invalid UTF-8, which has been replaced.
	name, _ := jsontext.AppendUnquote(make([]byte, 0, 64), quoted)
	if !isOurLabel(name) || dec.PeekKind() == 'n' {
		return dec.SkipValue()
	}
	if err := json.UnmarshalDecode(dec, value); err != nil {
		return err
	}
	if *l == nil {
		*l = labels{}
	}
	(*l)[string(name)] = *value
	return nil
}

func isOurLabel(name []byte) bool {
	const prefix = "HAPROXY"
	return len(name) >= len(prefix) && bytes.EqualFold(name[:len(prefix)], []byte(prefix))
}

// checkTiming is the part of a health check that apps and pods share.
type checkTiming struct {
	GracePeriod optional[int] `json:"gracePeriodSeconds"`
	Interval    optional[int] `json:"intervalSeconds"`
	Timeout     optional[int] `json:"timeoutSeconds"`
	Delay       optional[int] `json:"delaySeconds"`
	MaxFailures optional[int] `json:"maxConsecutiveFailures"`
}

// check fills in Marathon's defaults.
func (t checkTiming) check(protocol string, portIndex int) HealthCheck {
	return HealthCheck{
		Protocol:               protocol,
		PortIndex:              portIndex,
		GracePeriodSeconds:     t.GracePeriod.or(300),
		IntervalSeconds:        t.Interval.or(60),
		TimeoutSeconds:         t.Timeout.or(20),
		DelaySeconds:           t.Delay.or(15),
		MaxConsecutiveFailures: t.MaxFailures.or(3),
	}
}

func verdict(passed bool) Verdict {
	if passed {
		return Yes
	}
	return No
}
