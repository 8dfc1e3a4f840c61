package cli

import (
	"strings"
	"testing"
)

const dcosAccount = `{"uid":"lb","private_key":"hunter2\nkey","login_endpoint":"https://127.0.0.1/login"}`

// lineChannel hands each log line to the test.
type lineChannel chan string

func (c lineChannel) Write(line []byte) (int, error) {
	c <- string(line)
	return len(line), nil
}

func TestLogHidesTheCredentialsInUse(t *testing.T) {
	for _, tt := range []struct {
		line          string
		env           variables
		message, want string
	}{
		{"sse", variables{"MARATHON_USER": "me", "MARATHON_PASSWORD": "hunter2"}, "hunter2 bWU6aHVudGVyMg==", "*** ***"},
		{"--sse", variables{"MARATHON_USER": "me", "MARATHON_PASSWORD": "unused"}, "unused", "unused"},
		{"", variables{"DCOS_SERVICE_ACCOUNT_CREDENTIAL": dcosAccount}, "hunter2\nkey", "***"},
		{"-m http://me:hunter2@127.0.0.1", nil, "hunter2", "***"},
		{"sse", variables{"MARATHON_USER": "me"}, "", "MARATHON_USER and MARATHON_PASSWORD are ignored unless both are set"},
	} {
		lines := make(lineChannel, 2)
		sys := testSystem(t, tt.env)
		sys.Stderr = lines
		log, _, err := mustSettings(t, sys, "--syslog-socket /dev/null --log-format %(message)s "+tt.line).start(t.Context(), sys)
		if err != nil {
			t.Fatal(err)
		}
		log.Info(tt.message)
		if got := strings.TrimSpace(<-lines); got != tt.want {
			t.Errorf("%s: got %q, want %q", tt.line, got, tt.want)
		}
	}
}
