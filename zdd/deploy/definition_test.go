package deploy

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/marathonlb/marathon-lb/labels"
)

const groupLabels = `"labels":{"HAPROXY_DEPLOYMENT_GROUP":"shop","HAPROXY_DEPLOYMENT_ALT_PORT":"81"}`

var noon = time.Date(2026, 1, 31, 12, 0, 0, 0, time.FixedZone("", 3600))

func shop(fields string) string {
	return `{"id":"shop","instances":6,` + groupLabels + "," + fields + "}"
}

func colourAfter(t *testing.T, text string, old *app, o Options, now time.Time) *app {
	t.Helper()
	d, err := parseDefinition([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	a, err := d.nextColour(old, o, now)
	if err != nil {
		t.Fatal(err)
	}
	return &a
}

func compact(a *app) string {
	raw := jsontext.Value(string(a.raw))
	_ = raw.Compact()
	return string(raw)
}

func TestNewColourKeepsWhatWeDoNotKnow(t *testing.T) {
	text := "\ufeff" + shop("\r\n"+`"x":{"z":12345678901234567890,"a":1.50,"n":null,"s":"<é>"},"portDefinitions":[{"port":80,"y":[]},{"port":90}]`)
	blue := colourAfter(t, text, nil, Options{InitialInstances: 1, NewInstances: 2}, noon)
	const want = `{"id":"/shop-%s","instances":%d,"labels":{"HAPROXY_0_PORT":"80","HAPROXY_APP_ID":"shop","HAPROXY_DEPLOYMENT_ALT_PORT":"81",` +
		`"HAPROXY_DEPLOYMENT_COLOUR":"%[1]s","HAPROXY_DEPLOYMENT_GROUP":"shop","HAPROXY_DEPLOYMENT_NEW_INSTANCES":"%[3]d",` +
		`"HAPROXY_DEPLOYMENT_STARTED_AT":"2026-01-31T%d:00:00.000000","HAPROXY_DEPLOYMENT_TARGET_INSTANCES":"6"},` +
		`"portDefinitions":[{"port":%d,"y":[]},{"port":90}],"x":{"z":12345678901234567890,"a":1.50,"n":null,"s":"<é>"}}`
	if got, want := compact(blue), fmt.Sprintf(want, "blue", 6, 0, 12, 80); got != want {
		t.Errorf("the first deployment:\n got %s\nwant %s", got, want)
	}
	green := colourAfter(t, text, blue, Options{InitialInstances: 1, NewInstances: 2}, noon.Add(time.Hour))
	if got, want := compact(green), fmt.Sprintf(want, "green", 1, 2, 13, 81); got != want {
		t.Errorf("the second:\n got %s\nwant %s", got, want)
	}
}

func TestServicePortAlternatesInEveryShape(t *testing.T) {
	for _, fields := range []string{
		`"portDefinitions":[{"port":80}]`,
		`"ports":[80,90]`,
		`"portDefinitions":[{"port":80}],"ports":[80]`,
		`"container":{"portMappings":[{"hostPort":0,"servicePort":80}]},"networks":[{"mode":"container/bridge"}]`,
		`"container":{"portMappings":[{"containerPort":8,"servicePort":80}]},"networks":[{"mode":"container"}]`,
		`"container":{"docker":{"network":"BRIDGE","portMappings":[{"servicePort":80}]}},"portDefinitions":[{"port":80}]`,
	} {
		var a *app
		for i, port := range []string{"80", "81", "80"} {
			a = colourAfter(t, shop(fields), a, Options{}, noon)
			for field := range strings.SplitSeq(strings.ReplaceAll(fields, "80", port), `,"`) {
				if !strings.Contains(compact(a), field) || a.label(firstPortLabel) != "80" {
					t.Errorf("deployment %d lacks %s: %s", i+1, field, compact(a))
				}
			}
		}
	}
}

func TestInstancesAreCappedByTargetAndCanary(t *testing.T) {
	text := shop(`"ports":[80]`)
	for _, c := range []struct{ initial, canary, wantInstances, wantCanary int }{{2, 0, 2, 0}, {9, 0, 6, 0}, {3, 2, 2, 2}, {9, 8, 6, 6}, {0, 0, 0, 0}} {
		a := colourAfter(t, text, colourAfter(t, text, nil, Options{}, noon), Options{InitialInstances: c.initial, NewInstances: c.canary}, noon)
		if a.instances() != c.wantInstances || a.count(labels.DeploymentNewInstances, -1) != c.wantCanary {
			t.Errorf("%+v: got %s", c, compact(a))
		}
	}
}

func TestNewColourIsLaterEvenIfOurClockIsBehind(t *testing.T) {
	text := shop(`"ports":[80]`)
	blue := colourAfter(t, text, nil, Options{}, noon)
	green := colourAfter(t, text, blue, Options{}, noon.Add(time.Minute).UTC())
	if got := green.label(labels.DeploymentStartedAt); got != "2026-01-31T12:00:01.000000" {
		t.Errorf("green started at %s", got)
	}
}

func TestMistakesInTheDefinitionAreNamed(t *testing.T) {
	valid := shop(`"ports":[80]`)
	for text, want := range map[string]string{
		"":                                          "2 the input is empty",
		"null":                                      "2 want one app",
		"[" + valid + "]":                           "2 want one app",
		shop(`"containers":[]`):                     "2 want one app, not a pod",
		"{\r\n  \"id\": 'a'\r\n}":                   "2 line 2, column 9: ",
		"{\"id\":\"a\",\n \"id\":\"b\"}":            "2 line 2, column 2: duplicate",
		`{` + groupLabels + `}`:                     `4 "id" is missing`,
		`{"id":null,` + groupLabels + `}`:           `4 "id" is missing`,
		`{"id":"a"}`:                                "4 the label HAPROXY_DEPLOYMENT_GROUP is missing",
		strings.Replace(valid, "ALT_", "", 1):       "4 the label HAPROXY_DEPLOYMENT_ALT_PORT is missing",
		strings.Replace(valid, `"81"`, "81", 1):     `2 the label "HAPROXY_DEPLOYMENT_ALT_PORT": want a string`,
		strings.Replace(valid, `"81"`, `"8o"`, 1):   `2 HAPROXY_DEPLOYMENT_ALT_PORT="8o": want a port`,
		strings.Replace(valid, `:6,`, `:"six",`, 1): "2 instances",
		shop(`"cmd":"x"`):                           "4 the first service port is missing",
		shop(`"ports":[]`):                          "4 the first service port is missing",
	} {
		if _, err := parseDefinition([]byte(text)); err == nil || !strings.HasPrefix(fmt.Sprint(statusOf(err), " ", err), want) {
			t.Errorf("%q: got %d %v, want %s", text, statusOf(err), err, want)
		}
	}
}

func TestPortsThatWouldMoveCauseAWarning(t *testing.T) {
	for text, want := range map[string]string{
		shop(`"ports":[80,90]`): "",
		shop(`"ports":[80,0]`):  "port index 1 has no fixed service port, so each colour may get another; set HAPROXY_1_PORT to keep one",
		strings.Replace(shop(`"ports":[0]`), `{"HAP`, `{"HAPROXY_0_PORT":"70","HAP`, 1):  "",
		strings.Replace(shop(`"ports":[80]`), `{"HAP`, `{"HAPROXY_0_PORT":"70","HAP`, 1): `HAPROXY_0_PORT="70" is replaced by the first service port, 80`,
	} {
		d, err := parseDefinition([]byte(text))
		if err != nil {
			t.Fatal(err)
		}
		if got := strings.Join(d.warnings(), "\n"); got != want {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}

func TestHookArgumentFitsACommandLine(t *testing.T) {
	const small = `{"id":"/a","tasks":["t"]}`
	large := strings.Replace(small, `"t"`, `"`+strings.Repeat("t", maxArgument)+`"`, 1)
	for raw, want := range map[string]string{small: small, large: `{"id":"/a"}`} {
		if got := argument(app{raw: []byte(raw)}); got != want {
			t.Errorf("got %.50s, want %s", got, want)
		}
	}
}

func TestServicePortWrittenAsAFloatMovesToo(t *testing.T) {
	text := shop(`"ports":[80.0]`)
	green := colourAfter(t, text, colourAfter(t, text, nil, Options{}, noon), Options{}, noon)
	if !strings.Contains(compact(green), `"ports":[81]`) {
		t.Errorf("got %s", compact(green))
	}
}
