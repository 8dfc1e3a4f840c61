package marathon

import "testing"

func mustParse(t *testing.T, input string) []App {
	t.Helper()
	apps, err := ParseDefinitions([]byte(input))
	if err != nil {
		t.Fatalf("%s: %v", input, err)
	}
	return apps
}

func TestDefinitionsOfEveryShapeGetAbsoluteIDs(t *testing.T) {
	for input, want := range map[string][]string{
		"\ufeff{\r\n\"id\":\"a/\"}":                    {"/a"},
		`[{"id":"/a"},{"id":"p","containers":[]}]`:     {"/a", "pod /p"},
		`{"app":{"id":"/a"}}`:                          {"/a"},
		`{"apps":[]}`:                                  nil,
		`[` + shopPod + `]`:                            {"pod /pod"},
		`{"id":"g","apps":[{"id":"a"},{"id":"/x/b"}]}`: {"/g/a", "/x/b"},
		`{"id":"g","groups":[{"id":"empty"},{"id":"h","apps":[{"id":"../a"}],"pods":[{"id":"p"}]}]}`: {"/g/a", "pod /g/h/p"},
	} {
		wantEqual(t, convert(mustParse(t, input), func(app App) string {
			if app.Pod {
				return "pod " + app.ID
			}
			return app.ID
		}), want)
	}
}

func TestWrittenDefinitionGetsMarathonsDefaults(t *testing.T) {
	type filled struct {
		Instances, Ports int
		PortIndexes      []int
	}
	for input, want := range map[string]filled{
		`{"id":"a"}`:            {1, 1, nil},
		`{"apps":[{"id":"a"}]}`: {1, 1, nil},
		`{"id":"a","instances":0,"portDefinitions":[]}`:                                     {0, 0, nil},
		`{"id":"a","ports":[]}`:                                                             {1, 0, nil},
		`{"id":"a","networks":[{"name":"overlay"}]}`:                                        {1, 0, nil},
		`{"id":"a","healthChecks":[{},{"portIndex":2},{"port":80},{"protocol":"COMMAND"}]}`: {1, 1, []int{0, 2, -1, -1}},
		`{"apps":[{"id":"/a","version":"2024-01-01T00:00:00Z","healthChecks":[{}]}]}`:       {0, 0, []int{-1}},
	} {
		app := mustParse(t, input)[0]
		indexes := convert(app.HealthChecks, func(c HealthCheck) int { return c.PortIndex })
		wantEqual(t, filled{app.Instances, len(app.Ports), indexes}, want)
	}
}

func TestWrongTypeInADefinitionMarksOnlyIt(t *testing.T) {
	apps := mustParse(t, `[{"id":"a","labels":{"HAPROXY_0_PORT":80}},{"id":"b"}]`)
	wantEqual(t, convert(apps, func(a App) string { return a.ID + " " + a.Malformed }),
		[]string{"/a labels.HAPROXY_0_PORT: want a string", "/b "})
}

func TestUnreadableDefinitionSaysWhere(t *testing.T) {
	for input, want := range map[string]string{
		" \n":                                   "the input is empty",
		"{\r\n  \"id\": \"é\" \"x\"\r\n}":       "line 2, column 13: invalid character",
		"{\"id\":\n":                            "line 2, column 1: unexpected EOF",
		`{"id":"a"} {"id":"b"}`:                 "line 1, column 12",
		`{}`:                                    "top level: want a definition",
		`{"groups":[{"apps":[{"id":"a"},{}]}]}`: "groups[0].apps[1]: want a definition",
		`{"apps":{}}`:                           "apps: want a list",
		`{"groups":[7]}`:                        "groups[0]: want a group",
		`{"id":7,"apps":[]}`:                    "id: want a string",
	} {
		_, err := ParseDefinitions([]byte(input))
		wantError(t, err, want)
	}
}
