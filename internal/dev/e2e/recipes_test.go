package e2e

import (
	"bufio"
	"crypto/sha1"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/marathonlb/marathon-lb/internal/dev/rig"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

// A recipe is what one section of the page prints. Its labels are pairs as for rig.App.
type recipe struct {
	labels []string
	files  map[string]string
}

// printedBlock matches a code block, with the line before it if that names a file.
var printedBlock = regexp.MustCompile("(?s)(?:\n`([^`\n]+)`:\n\n)?```\\w+\n(.*?)```")

func readRecipes(t *testing.T) map[string]recipe {
	page, err := os.ReadFile("../../../docs/guides/recipes.md")
	rig.Must(t, err)
	recipes := map[string]recipe{}
	for _, section := range strings.Split(string(page), "\n## ")[1:] {
		title, _, _ := strings.Cut(section, "\n")
		r := recipe{files: map[string]string{}}
		for _, block := range printedBlock.FindAllStringSubmatch(section, -1) {
			if block[1] != "" {
				r.files[block[1]] = block[2]
				continue
			}
			var labels map[string]string
			rig.Must(t, json.Unmarshal([]byte(block[2]), &labels))
			for name, value := range labels {
				r.labels = append(r.labels, strings.TrimPrefix(name, "HAPROXY_"), value)
			}
		}
		recipes[title] = r
	}
	return recipes
}

// recipeCases deploy an app with a recipe, and return what has to hold then.
var recipeCases = map[string]func(t *testing.T, b *rig.Balancer, r recipe) routingCheck{
	"Headers": func(t *testing.T, b *rig.Balancer, r recipe) routingCheck {
		loadRecipe(b, "headers", 1, r, servedBy(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("X-Powered-By", "steam")
			w.Header()["X-Got"] = r.Header.Values("X-Client-Ip")
		})...)
		return func(t *testing.T, b *rig.Balancer) {
			for _, request := range b.HTTPAndHTTPS("headers~", "/") {
				got := request.SentFrom("127.0.0.9").With("X-Client-Ip", "forged").Get().Header
				rig.WantText(t, "127.0.0.9|DENY", slices.Concat(got["X-Got"], got["X-Frame-Options"], got["X-Powered-By"])...)
			}
		}
	},
	"CORS": func(_ *testing.T, b *rig.Balancer, r recipe) routingCheck {
		loadRecipe(b, "cors", 1, r)
		return func(t *testing.T, b *rig.Balancer) {
			for origin, want := range map[string][2]string{
				"https://admin.example.com":    {"200|https://admin.example.com||Origin", "204|https://admin.example.com|GET, POST, PUT, DELETE|Origin"},
				"https://www.example.com.test": {"200|||Origin", "200|||Origin"},
			} {
				for i, method := range []string{http.MethodGet, http.MethodOptions} {
					got, err := b.HTTPS("cors~", "/").With("Origin", origin).With("Access-Control-Request-Method", "PUT").DoWith(method)
					rig.Must(t, err)
					rig.WantText(t, want[i], fmt.Sprint(got.Status),
						got.Header.Get("Access-Control-Allow-Origin"), got.Header.Get("Access-Control-Allow-Methods"), got.Header.Get("Vary"))
				}
			}
		}
	},
	"A maintenance page": func(_ *testing.T, b *rig.Balancer, r recipe) routingCheck {
		loadRecipe(b, "closed", 1, r)
		loadRecipe(b, "suspended", 0, r)
		return func(t *testing.T, b *rig.Balancer) {
			for _, request := range slices.Concat(b.HTTPAndHTTPS("closed~", "/x"), b.HTTPAndHTTPS("suspended~", "/")) {
				got := request.Get()
				rig.WantText(t, "503|600|"+r.files["templates/maintenance.html"], fmt.Sprint(got.Status), got.Header.Get("Retry-After"), got.Body)
			}
		}
	},
	"Error pages": func(t *testing.T, b *rig.Balancer, r recipe) routingCheck {
		loadRecipe(b, "empty", 0, r)
		loadRecipe(b, "broken", 1, r, servedBy(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/own" {
				panic(http.ErrAbortHandler)
			}
			http.Error(w, "busy", http.StatusServiceUnavailable)
		})...)
		return func(t *testing.T, b *rig.Balancer) {
			page := r.files["templates/error.html"]
			for want, request := range map[string]rig.Request{
				"503|" + page: b.HTTPS("empty~", "/"), "502|" + page: b.HTTP("broken~", "/"), "503|busy\n": b.HTTP("broken~", "/own"),
			} {
				got := request.Get()
				rig.WantText(t, want, fmt.Sprint(got.Status), got.Body)
			}
		}
	},
	"A default backend": func(_ *testing.T, b *rig.Balancer, r recipe) routingCheck {
		loadRecipe(b, "fallback", 1, r)
		loadRecipe(b, "other", 1, recipe{})
		return func(_ *testing.T, b *rig.Balancer) {
			b.WantRoute("fallback~", "/", "/fallback")
			b.WantRoute("other~", "/", "/other")
			b.HTTP("unknown~", "/").WantApp("/fallback")
			if unknown := b.HTTPS("unknown~", "/"); slices.Contains(b.Args(), "--group-https-by-vhost") {
				unknown.WantNoAnswer()
			} else {
				unknown.WantApp("/fallback")
			}
		}
	},
	"WebSockets": func(t *testing.T, b *rig.Balancer, r recipe) routingCheck {
		b.Env = append(b.Env, "HAPROXY_BACKEND_HEAD=timeout tunnel 300ms") // in the place of the default's hour
		task := servedBy(t, echoWebSocket)
		loadRecipe(b, "chat", 1, r, task...)
		loadRecipe(b, "hasty", 1, recipe{}, task...)
		return func(t *testing.T, b *rig.Balancer) {
			chat, hasty := openWebSocket(t, b, "chat~"), openWebSocket(t, b, "hasty~")
			_, err := io.Copy(io.Discard, hasty) // it ends once both have been idle for too long
			rig.Must(t, err)
			const frame = "\x81\x02hi"
			_, err = io.WriteString(chat, frame)
			rig.Must(t, err)
			echo, err := io.ReadAll(io.LimitReader(chat, int64(len(frame))))
			rig.Must(t, err)
			rig.WantText(t, frame, string(echo))
		}
	},
}

func TestRecipesWorkAsPrinted(t *testing.T) {
	recipes := readRecipes(t)
	rig.WantText(t, strings.Join(slices.Sorted(maps.Keys(recipeCases)), "|"), slices.Sorted(maps.Keys(recipes))...)
	forEachRouting(t, []string{"rules", "maps", "map paths", "grouped", "by host"}, func(t *testing.T, flags ...string) {
		b, checks := rig.New(t, rig.Marathon(t)), map[string]routingCheck{}
		for title, load := range recipeCases {
			for name, text := range recipes[title].files {
				testbed.WriteFile(t, b.Dir, name, text)
			}
			checks[title] = load(t, b, recipes[title])
		}
		b.Serve(append([]string{"--keep-empty-backends"}, flags...)...)
		for title, check := range checks {
			t.Run(title, func(t *testing.T) { check(t, b.For(t)) })
		}
		for _, p := range b.StatusJSON().Problems {
			if p.Label != "" {
				t.Errorf("a recipe causes a problem: %v", p)
			}
		}
	})
}

func loadRecipe(b *rig.Balancer, name string, tasks int, r recipe, labels ...string) {
	b.Load(rig.App("/"+name, tasks, slices.Concat([]string{"0_VHOST", name + "~"}, r.labels, labels)...))
}

// servedBy returns the label that puts a handler in the place of an app's task.
func servedBy(t *testing.T, handler http.HandlerFunc) []string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return []string{"0_BACKEND_SERVER_OPTIONS", "server task " + server.Listener.Addr().String()}
}

// echoWebSocket accepts the handshake of RFC 6455, and sends back all that follows.
func echoWebSocket(w http.ResponseWriter, r *http.Request) {
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer conn.Close()
	accept := sha1.Sum([]byte(r.Header.Get("Sec-WebSocket-Key") + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"))
	_, _ = fmt.Fprintf(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Accept: %s\r\n\r\n",
		base64.StdEncoding.EncodeToString(accept[:]))
	_, _ = io.Copy(conn, conn)
}

func openWebSocket(t *testing.T, b *rig.Balancer, host string) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", fmt.Sprint(b.Addr, ":", b.HTTPPort))
	rig.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	rig.Must(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	_, err = fmt.Fprintf(conn, "GET / HTTP/1.1\r\nHost: %s\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: %s\r\n\r\n",
		b.Expand(host), base64.StdEncoding.EncodeToString(make([]byte, 16)))
	rig.Must(t, err)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	rig.Must(t, err)
	defer response.Body.Close()
	rig.WantText(t, "101 Switching Protocols", response.Status)
	return conn
}
