package jinja_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/marathonlb/marathon-lb/internal/kube/jinja"
)

func decode(t *testing.T, text string) jinja.Dict {
	t.Helper()
	vars, err := jinja.Decode([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return vars
}

const variables = `{"d": {"c": 3, "a": 1, "b": 2}, "port": 8080, "s": "a-b-c", "l": ["x", "y"],
	"odd": {"items": 1}, "secret": {"password": "hunter2"}, "on": true}`

func TestTextFollowsPython(t *testing.T) {
	for name, c := range map[string]struct{ template, want string }{
		"iteritems":                {`{% for k, v in d.iteritems() %}{{k}}={{v}} {% endfor %}`, "a=1 b=2 c=3 "},
		"itervalues and iterkeys":  {`{{ d.itervalues()|join }}{{ d.iterkeys()|join }}`, "123abc"},
		"iteritems of a literal":   {`{% for k, v in {'z': {'y': 1}}.iteritems() %}{{k}}{{v.y}}{% endfor %}`, "z1"},
		"has_key and get":          {`{{ d.has_key('a') }} {{ d.get('z', 9) }} {{ d.get('a') }}[{{ d.get('z') }}]`, "True 9 1[]"},
		"a key named as a method":  {`{{ odd.items }} {{ odd.items()|length }}`, "1 1"},
		"dicts work with filters":  {`{{ d|dictsort|last|join }} {{ d|length }} {{ 'a' in d }} {{ d is mapping }} {{ d['b'] }} {{ [odd, secret]|selectattr('password')|list|length }}`, "c3 3 True True 2 1"},
		"whole numbers":            {`{{ port }} {{ port + 1 }} {{ port % 1000 }}`, "8080 8081 80"},
		"items filter is sorted":   {`{% for k, v in d|items %}{{k}}{% endfor %}{{ dict(z=1, y=2, x=3)|list|join }}`, "abczyx"},
		"percent":                  {`{{ '%s:%d' % (s, port) }} {{ '%s'%d.a}} {{ '<%3s>' % l[0]|upper ~ '%' }}`, "a-b-c:8080 1 <  X>%"},
		"percent in set":           {`{% set x = '%05d%%' % port %}{{ x }}`, "08080%"},
		"format takes any value":   {`{{ '%s/%s'|format(s, port) }}`, "a-b-c/8080"},
		"replace without a count":  {`{{ s.replace('-', '_') }} {{ s.replace('-', '', 1) }}`, "a_b_c ab-c"},
		"append in a loop":         {`{% set r = [] %}{% for x in l %}{% set _ = r.append(x) %}{% endfor %}{{ r|join(',') }} {{ 'y' in r }} {{ r|tojson }}`, `x,y True ["x","y"]`},
		"extend":                   {`{% set r = ['w'] %}{% for _ in l %}{% do r.extend(l) %}{% endfor %}{% do r.extend(r) %}{{ r|join }}`, "wxyxywxyxy"},
		"index and count":          {`{{ l.index('y') }} {{ [1, 2, 1].count(1) }} {{ l.count('z') }} {{ s.index('b') }}`, "1 2 0 2"},
		"update in a loop":         {`{% set r = {} %}{% for x in l %}{% do r.update({x: loop.index}) %}{% endfor %}{{ r.y }}`, "2"},
		"namespace":                {`{% set n = namespace(v=0) %}{% for x in l %}{% set n.v = n.v + 1 %}{% endfor %}{{ n.v }}`, "2"},
		"whitespace control":       {"a \n{{- port -}} \nb {{ port }}\nc\r\n", "a8080b 8080\nc"},
		"conditional":              {`{{ 'a' if on else 'b' }}{{ 'c' if not on else 'd' }}{{ 'e' if nothing }}`, "ad"},
		"range":                    {`{{ range(3)|join }} {{ range(5, 0, -2)|join }}`, "012 531"},
		"raw and comments":         {`{% raw %}{{ x }}{% endraw %}{# {{ y }} #}{{ '}}' }}`, "{{ x }}}}"},
		"break":                    {`{% for x in l %}{{ x }}{% if on %}{% break %}{% endif %}{% endfor %}`, "x"},
		"filter block":             {`{% filter upper|replace('-', '') %}x{{ s }}{% endfilter %}`, "XABC"},
		"include and import":       {`{% import 'lib/m' as m %}{{ m.twice(port) }} {% include 'lib/part' %}`, "80808080 a-b-c"},
		"extends":                  {`{% extends 'base' %}{% block b %}{{ super() }}2{% endblock %}`, "<12>"},
		"negative index":           {`{{ l[-2] }}{{ l[-1] }}[{{ l[-3] }}] {{ s.split('.')[-1] }} {{ s[-5] }} {{ [l][-1][-2] }} {{ -1 in [-1] }}`, "xy[] a-b-c a x True"},
		"negative index after set": {`{% set r = [] %}{% do r.append(s) %}{{ r[-1] }} {{ '%s' % r[-1] }}`, "a-b-c a-b-c"},
		"colon that ends a tag":    {`{% if not on: %}{% else: %}{% for x in l[0:]: -%} {{ x }}{% endfor %}{% endif %}`, "xy"},
		"comma that ends a dict":   {`{% set r = {'a': 1, } %}{{ r.a }}`, "1"},
		"empty dict is false":      {`{% if d.get("x", {}) %}y{% else %}n{% endif %}`, "n"},
		"chained comparison":       {`{{ 1024 <= 80 <= 65535 }}`, "False"},
		"reverse does not sort":    {`{{ [3,1,2]|reverse|join }}`, "213"},
		"split":                    {`{{ "a.b.c".split(".",1) }} {{ "a b".split() }}`, "['a', 'b.c'] ['a', 'b']"},
		"unknown escape":           {`{{ "a\.b" }}`, `a\.b`},
		"method of an expression":  {`{{ (x or {}).get("w", 1) }}`, "1"},
		"base64":                   {`{{ s|b64encode }} {{ 'w6k='|b64decode }}`, "YS1iLWM= é"},
		"text beyond ASCII":        {`größe {{ 'é☃' }}`, "größe é☃"},
	} {
		t.Run(name, func(t *testing.T) {
			files := jinja.Files{
				"t": c.template, "lib/m": `{% macro twice(x) %}{{x}}{{x}}{% endmacro %}`, "lib/part": `{{ s }}`,
				"base": `<{% block b %}1{% endblock %}>`,
			}
			got, err := files.Text("t", decode(t, variables))
			if err != nil || got != c.want {
				t.Errorf("got %q, %v; want %q", got, err, c.want)
			}
		})
	}
}

func TestBadTemplateIsAnErrorWithoutSecrets(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(file, []byte("hunter2"), 0o600); err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct{ template, want string }{
		"syntax":                 {"hunter2\n{% if %}", "line 2: "},
		"unclosed":               {"hunter2 {{ port", "template t: "},
		"undefined parent":       {"{% for x in l %}\n{{ nothing.x }}{% endfor %}", "line 2: "},
		"division by zero":       {`{{ 1 % 0 }}`, "divide by zero"},
		"too few values":         {`{{ '%s %s' % secret.password }}`, "takes 2 values, not 1"},
		"pop from a variable":    {`{{ secret.pop('password') }}`, "cannot change a dict that was passed in"},
		"list that holds itself": {`{% set r = [1] %}{% do r.append(r) %}{{ r }}`, "hold itself"},
		"endless default":        {`{% macro f(x=f()) %}{% endmacro %}{{ f() }}`, "call itself"},
		"endless loop":           {`{% set r = [1] %}{% for x in r %}{% do r.extend(r) %}{% endfor %}`, "more than 1000000 items"},
		"doubling text":          {`{% set n = namespace(s='x' * 1000000) %}{% for i in range(99) %}{% set n.s = n.s ~ n.s %}{% endfor %}`, "more than 64 MiB"},
		"deep brackets":          {"{{ " + strings.Repeat("(", 1000), "more than 200 deep"},
		"long expression":        {"{% macro f() %}{{ f()" + strings.Repeat("+1", 500) + " }}{% endmacro %}{{ f() }}", "too long"},
		"missing key":            {`{{ {}.pop(secret.password) }}`, "not there"},
		"method of nothing":      {`{{ secret[secret.password].strip() }}`, "secret[...] is undefined"},
		"append to a variable":   {`{{ l.append(1) }}`, "cannot change a tuple, or a list that was passed in"},
		"index of nothing":       {`{{ l.index(secret.password) }}`, "index: the item is not there"},
		"changed variable":       {`{% set d.a = 5 %}`, "cannot assign into d"},
		"bad base64":             {`{{ secret.password|b64decode }}`, "want UTF-8 text in base64"},
		"random":                 {`{{ l|random }}`, "random: not supported"},
		"local file":             {`{% include '` + file + `' %}`, "there is no template named"},
		"endless macro":          {`{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}`, "call itself"},
		"endless include":        {`{% include 't' %}`, "call itself"},
		"endless extends":        {`{% extends 't' %}`, "call itself"},
		"huge range":             {`{% for i in range(10000000000) %}{% endfor %}`, "more than 100000"},
		"huge output":            {`{% set x = 'x' * 1000000 %}{% for i in range(100) %}{{ x }}{% endfor %}`, "more than 64 MiB"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { // where the time limit cannot strike first
				_, err := jinja.Files{"t": c.template}.Text("t", decode(t, variables))
				if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
					t.Errorf("got %v; want %q and no password", err, c.want)
				}
			})
		})
	}
}

func TestYAMLKeepsTheTypesOfValues(t *testing.T) {
	const vars = `{"n": 3, "on": true, "digits": "007", "no": "no", "lines": "a\n b", "d": {"k": ["yes", 1]}}`
	for name, c := range map[string]struct{ template, want string }{
		"numbers and booleans":   {"a: {{ n }}\nb: {{ on }}\nc: '{{ n }}'", `[{"a":3,"b":true,"c":"3"}]`},
		"booleans in lower case": {"a: {{ on|lower }}\nb: {{ on|string|lower }}\nc: '{{ on|lower }}'\nd: {{ no|lower }}\ne: {{ on|string }}", `[{"a":true,"b":true,"c":"true","d":"no","e":"True"}]`},
		"text stays text":        {"a: {{ digits }}\nb: {{ no }}\nc: {{ digits|int }}", `[{"a":"007","b":"no","c":7}]`},
		"structures":             {"a: {{ d }}\nb: {{ d|tojson }}\nc: {{ no|tojson }}", `[{"a":{"k":["yes",1]},"b":{"k":["yes",1]},"c":"no"}]`},
		"quoted JSON is text":    {"a: '{{ d|tojson }}'\nb: |-\n  {{ d|tojson }}", `[{"a":"{\"k\":[\"yes\",1]}","b":"{\"k\":[\"yes\",1]}"}]`},
		"indented text":          {"a: |\n  {{ lines|indent(2) }}\nb: |-\n{{ lines|indent(2, true) }}", `[{"a":"a\n b\n","b":"a\n b"}]`},
		"literals are YAML":      {"a: {{ 'yes' if on else 'no' }}\nmode: 0644", `[{"a":true,"mode":420}]`},
		"macros are YAML":        {"{% macro m() %}\nx: {{ no }}\ny2: 1\n{% endmacro %}a:\n  {{ m()|trim|indent(2) }}", `[{"a":{"x":"no","y2":1}}]`},
		"filtered macro":         {"{% macro m() %}x-{{ no }}{% endmacro %}a: {{ m()|upper }}\nb: {{ m() ~ '!' }}", `[{"a":"X-NO","b":"x-no!"}]`},
		"indented include":       {"a:\n  {% filter indent(2) %}{% include 'part' %}{% endfilter %}", `[{"a":{"p":"no","q":3}}]`},
		"compared macro":         {"{% macro m() %}{{ no }}{% endmacro %}a: {{ m() == no }}\nb: {{ m()|length }}", `[{"a":true,"b":2}]`},
		"macro as an argument":   {"{% macro m() %}[1]{% endmacro %}{% macro w(x) %}{{ x }}{% endmacro %}a: {{ w(m()) }}\nb: {{ w('[1]') }}", `[{"a":[1],"b":"[1]"}]`},
		"JSON passed on":         {"{% set j = d.k|tojson %}a: {{ j }}\nb: {{ j|safe }}\nc: {{ nothing|default(j) }}", `[{"a":["yes",1],"b":["yes",1],"c":["yes",1]}]`},
		"list changed later":     {"{% set r = [1] %}a: {{ r }}{% do r.append(2) %}", `[{"a":[1]}]`},
		"base64 of a block":      {"a: {% filter b64encode %}{{ no }}{% endfilter %}", `[{"a":"bm8="}]`},
		"documents, some empty":  {"---\na: 1\n---\n# {{ lines }}\n---\nb: 2", `[{"a":1},{"b":2}]`},
	} {
		t.Run(name, func(t *testing.T) {
			documents, err := jinja.Files{"t": c.template, "part": "p: {{ no }}\nq: {{ n }}"}.YAML("t", decode(t, vars))
			got, _ := json.Marshal(documents)
			if err != nil || string(got) != c.want {
				t.Errorf("got %s, %v; want %s", got, err, c.want)
			}
		})
	}
}

func TestNoValueCanInjectYAML(t *testing.T) {
	files := jinja.Files{"t": `{% macro m(x) %}{{ x }}{% endmacro %}{% set block %}{{ v }}{% endset %}
plain: {{ v }}
joined: a{{ v }}b # {{ v }}
double: "{{ v }}"
single: '{{ v }}'
flow: [{{ v }}, {k: {{ v }}}]
literal: |-
  {{ v }}
json: {{ v|tojson }}
safe: {{ v|safe }}
macro: {{ m(v) }}
block: {{ block }}
argument: {{ m('x')|replace('x', v) }}
padding: {{ 'x'|indent(v, true) }}
filtered: {% filter replace('x', v) %}x{% endfilter %}
keys:
  {{ v }}: 1
`}
	pieces := rapid.SampledFrom([]string{
		"\n", "\n---\n", "evil: 1", ": ", "- ", "#", `"`, "'", `\`, "]", "}", "{", ", ", "&a", "*a", "!!binary ", "<<", "|",
		"null", "true", "1e3", " ", "\t", "\r", "\x00", "\u0085", "\u2028", "é", "{{ v }}",
	})
	rapid.Check(t, func(t *rapid.T) {
		v := strings.Join(rapid.SliceOfN(pieces, 0, 6).Draw(t, "pieces"), "")
		got, err := files.YAML("t", jinja.Dict{"v": v})
		want := []map[string]any{{
			"plain": v, "joined": "a" + v + "b", "double": v, "single": v, "flow": []any{v, map[string]any{"k": v}},
			"literal": v, "json": v, "safe": v, "macro": v, "block": v, "argument": v, "padding": v + "x", "filtered": v,
			"keys": map[string]any{v: int64(1)},
		}}
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Fatalf("%v\n%s", err, diff)
		}
	})
}

func TestValueCannotReplaceAKeyOfTheTemplate(t *testing.T) {
	_, err := jinja.Files{"t": "privileged: false\n{{ v }}: true"}.YAML("t", jinja.Dict{"v": "privileged"})
	if err == nil || !strings.Contains(err.Error(), `repeats the key "privileged"`) {
		t.Errorf("got %v", err)
	}
}

func FuzzTemplateGivesTextOrAnExplainedError(f *testing.F) {
	f.Add(`{% for k, v in d.items() if v > 1 %}{{ '%s=%03d' % (k, v) }}{{ loop.cycle(s[::-1], l|join) }}{% endfor %}`)
	f.Add(`{% macro m(a=1) -%} {{ '{:>4}'.format(a)|indent(2, true) }}{% endmacro %}{# c #}{% raw %}{{{% endraw %}{{ m() }}`)
	f.Fuzz(func(t *testing.T, template string) {
		if got := ours(t, template, variables); got.crashed() {
			t.Error(got.Error)
		}
	})
}
