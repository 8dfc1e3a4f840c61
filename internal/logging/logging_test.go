package logging

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

func mustNew(t *testing.T, o Options) (*logrus.Logger, func()) {
	t.Helper()
	log, flush, err := New(o)
	if err != nil {
		t.Fatal(err)
	}
	return log, flush
}

// logged returns what write logs. In the bubble, flush cannot run out of time.
func logged(t *testing.T, o Options, write func(*logrus.Logger)) string {
	t.Helper()
	var out strings.Builder
	o.Out = &out
	synctest.Test(t, func(t *testing.T) {
		log, flush := mustNew(t, o)
		write(log)
		flush()
	})
	return out.String()
}

func equal(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestLevelsHavePythonsNames(t *testing.T) {
	for name, want := range map[string]string{
		"notset": "10 20 30 40 50", "Debug": "10 20 30 40 50", "": "20 30 40 50", "WARN": "30 40 50",
		"warning": "30 40 50", "ERROR": "40 50", "critical": "50", "FATAL": "50",
	} {
		got := logged(t, Options{Level: name, Format: "%(levelno)d"}, func(log *logrus.Logger) {
			for level := logrus.DebugLevel; level >= logrus.FatalLevel; level-- {
				log.Log(level, "x")
			}
		})
		equal(t, name+": "+strings.Join(strings.Fields(got), " "), name+": "+want)
	}
}

func TestPatternsFormatAsInPython(t *testing.T) {
	at := time.Date(2024, 3, 9, 7, 5, 1, 42e6, time.UTC)
	for format, want := range map[string]string{
		"":                                      "2024-03-09 07:05:01,042 marathon_lb: WARNING: hi",
		"[%(levelname)-9s|%(levelname)09s]":     "[WARNING  |  WARNING]",
		"%(levelname).4s %(levelno)s 100%%":     "WARN 30 100%",
		"%(created).2f %(created)i %(msecs)03d": "1709967901.04 1709967901 042",
		"%(process)d %(message)r":               fmt.Sprintf("%d 'hi'", os.Getpid()),
		"%(threadName)s %(module)s:%(lineno)d":  "MainThread marathon_lb:0",
	} {
		equal(t, logged(t, Options{Format: format}, func(log *logrus.Logger) { log.WithTime(at).Warn("hi") }), want+"\n")
	}
}

func TestDefaultPatternNamesTheLevelOfWarningsAndWorse(t *testing.T) {
	got := logged(t, Options{Level: "debug"}, func(log *logrus.Logger) {
		for level := logrus.DebugLevel; level >= logrus.FatalLevel; level-- {
			log.Log(level, "x")
		}
	})
	equal(t, regexp.MustCompile(`.* marathon_lb: `).ReplaceAllString(got, ""), "x\nx\nWARNING: x\nERROR: x\nCRITICAL: x\n")
}

func TestJSONHasTheReleasedKeysAndValues(t *testing.T) {
	fields := logrus.Fields{"level": "warning", "name": "n", "message": `"level":"warning"`, "msg": true, "took": time.Second, "share": 0.5}
	got := logged(t, Options{Format: "JSON"}, func(log *logrus.Logger) {
		log.WithTime(time.Date(2024, 3, 9, 7, 5, 1, 42e6, time.UTC)).WithFields(fields).Warn("hi\n")
	})
	equal(t, got, `{"fields.level":"warning","fields.message":"\"level\":\"warning\"","fields.name":"n","level":"WARNING",`+
		`"message":"hi","msg":true,"name":"marathon_lb","share":"0.5","time":"2024-03-09T07:05:01.042Z","took":"1s"}`+"\n")
}

func TestBadOptionsNameTheMistake(t *testing.T) {
	for want, o := range map[string]Options{
		"DEBUG, INFO":          {Level: "loud"},
		`"json" or a pattern`:  {Format: "{message}"},
		`broken at "%(name"`:   {Format: "%(message)s %(name"},
		`broken at "%"`:        {Format: "%(message)s 5%"},
		`no attribute "mesage`: {Format: "%(mesage)s"},
		"write %(name)s":       {Format: "%(name)d"},
	} {
		if _, _, err := New(o); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", o, err, want)
		}
	}
}

func TestUsersTextCannotForgeALine(t *testing.T) {
	got := logged(t, Options{Format: "%(message)s"}, func(log *logrus.Logger) {
		log.WithFields(logrus.Fields{"n": 3, "app": "/a\nb", "why": "x y=z"}).Info("é\r\nERROR\x1b[2J\u2028\xff\n")
	})
	equal(t, got, `é\r\nERROR\x1b[2J\u2028\xff app="/a\nb" n=3 why="x y=z"`+"\n")
}

func TestJSONIsOneObjectWithTypedFields(t *testing.T) {
	text := logged(t, Options{Format: "json", Secrets: []string{`s3"cret`}}, func(log *logrus.Logger) {
		log.WithFields(logrus.Fields{"tasks": 3, "level": "x"}).WithError(errors.New(`bad s3"cret`)).Error("a\nb")
	})
	var got struct {
		Time                  time.Time
		Level, Message, Error string
		Tasks                 int
	}
	if err := json.Unmarshal([]byte(text), &got); err != nil || got.Time.IsZero() || strings.Count(text, "\n") != 1 {
		t.Fatalf("%q: %v", text, err)
	}
	equal(t, fmt.Sprintf("%s|%s|%s|%d", got.Level, got.Message, got.Error, got.Tasks), "ERROR|a\nb|bad ***|3")
}

func TestSecretsAreMaskedInMessagesAndFields(t *testing.T) {
	o := Options{Format: "%(message)s", Secrets: []string{"", "t0k", "t0k-long", `p&"w`, "salt"}}
	for text, want := range map[string]string{
		"is t0k-long or t0k":                     "is *** or ***",
		`is "p&\"w" or p%26%22w`:                 `is "***" or ***`,
		"GET http://me:p@ss@127.0.0.1:80/a@b":    "GET http://me:***@127.0.0.1:80/a@b",
		"GET http://127.0.0.1:80/a@b":            "GET http://127.0.0.1:80/a@b",
		"hash $6$rounds=5$salt$a./b here":        "hash *** here",
		"user me password abJnggxhB/yWI groups":  "user me password *** groups",
		`user me insecure-password "a b"`:        "user me insecure-password ***",
		"stats auth me:pw":                       "stats auth ***",
		`HAPROXY_0_AUTH="my realm:me:a b": hint`: `HAPROXY_0_AUTH="my realm:me:***": hint`,
		"the password is plain text":             "the password is plain text",
	} {
		got := logged(t, o, func(log *logrus.Logger) { log.WithField("f", text).Info(text) })
		equal(t, got, fmt.Sprintf("%s f=%q\n", want, want))
	}
}

func TestStalledOutputBlocksNobodyAndLearnsWhatItLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, w := io.Pipe()
		log, flush := mustNew(t, Options{Format: "%(message).999s", Out: w})
		log.Info("stuck")
		synctest.Wait()
		const fits = queueBytes/1000 + 1
		for range fits + 7 {
			log.WithField("n", 1).Info(strings.Repeat("x", 995))
		}
		flush() // gives up

		go func() {
			flush()
			_ = w.Close()
		}()
		text, _ := io.ReadAll(r)
		lines := strings.Split(strings.TrimSpace(string(text)), "\n")
		equal(t, fmt.Sprint(len(lines), " ", lines[len(lines)-1]),
			fmt.Sprint(fits+2, " 7 log lines were dropped because this log did not take them"))
	})
}

func listenSyslog(t *testing.T, path string) *net.UnixConn {
	t.Helper()
	_ = os.Remove(path)
	conn, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: path})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func expectSyslog(t *testing.T, conn net.Conn, priority, text string) {
	t.Helper()
	_ = conn.SetReadDeadline(time.Now().Add(time.Minute))
	got, err := bufio.NewReaderSize(conn, 1<<16).ReadString('\n')
	if err != nil || !strings.HasPrefix(got, priority) || !strings.HasSuffix(got, "]: "+text+"\n") {
		t.Fatalf("got %q, %v; want %s%q", got, err, priority, text)
	}
}

func TestSyslogGetsCutLinesAndSurvivesARestart(t *testing.T) {
	path := filepath.Join(testbed.Dir(t), "log")
	daemon := listenSyslog(t, path)
	log, _ := mustNew(t, Options{Format: "%(message)s", SyslogSocket: path, Out: io.Discard})
	log.Error(strings.Repeat("x", 400_000))
	expectSyslog(t, daemon, "<11>", strings.Repeat("x", syslogMaxText)+"...")

	_ = daemon.Close()
	daemon = listenSyslog(t, path)
	log.Info("again")
	expectSyslog(t, daemon, "<14>", "again")
}

func TestSyslogMayBeAStreamSocket(t *testing.T) {
	path := filepath.Join(testbed.Dir(t), "log")
	daemon, err := net.Listen("unix", path)
	if err != nil {
		t.Fatal(err)
	}
	defer daemon.Close()
	log, _ := mustNew(t, Options{Format: "%(message)s", SyslogSocket: path, Out: io.Discard})
	log.Warn("hi")
	conn, err := daemon.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	expectSyslog(t, conn, "<12>", "hi")
}

func TestSyslogThatStopsReadingHoldsUpNoOtherOutput(t *testing.T) {
	path := filepath.Join(testbed.Dir(t), "log")
	listenSyslog(t, path)
	r, w := io.Pipe()
	log, _ := mustNew(t, Options{Format: "%(message)s", SyslogSocket: path, Out: w})
	for i := range 2000 {
		log.Info(i)
	}
	lines := bufio.NewScanner(r)
	for i := range 2000 {
		lines.Scan()
		equal(t, lines.Text(), fmt.Sprint(i))
	}
}

func TestMissingSyslogIsOneWarning(t *testing.T) {
	o := Options{Format: "%(levelname)s %(message).6s", SyslogSocket: filepath.Join(testbed.Dir(t), "none")}
	equal(t, logged(t, o, func(log *logrus.Logger) { log.Info("hi") }), "WARNING syslog\nINFO hi\n")
}
