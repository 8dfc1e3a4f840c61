package admin

import (
	"embed"
	"net/http"
)

//go:embed page
var page embed.FS

// policy lets the page load its own files and the status, and nothing else. With
// trusted types, the browser refuses to read any string as markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

func (o Options) addStatusPage(mux *http.ServeMux) {
	mux.Handle("GET /_mlb/status", withPageHeaders(&statusRoute{Options: o}))
	mux.Handle("GET /{$}", http.RedirectHandler("/_mlb/", http.StatusFound))
	index := pageFile("index.html", "text/html; charset=utf-8")
	mux.Handle("GET /_mlb", index)
	mux.Handle("GET /_mlb/{$}", index)
	mux.Handle("GET /_mlb/page.css", pageFile("page.css", "text/css; charset=utf-8"))
	for _, script := range []string{"page.js", "dom.js", "filter.js", "rows.js"} {
		mux.Handle("GET /_mlb/"+script, pageFile(script, "text/javascript; charset=utf-8"))
	}
	mux.Handle("GET /_mlb/icon.svg", pageFile("icon.svg", "image/svg+xml"))
}

// pageFile names the type itself, since Go would take it from the machine's tables.
func pageFile(name, contentType string) http.Handler {
	return withPageHeaders(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", contentType)
		http.ServeFileFS(w, r, page, "page/"+name)
	}))
}

func withPageHeaders(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", policy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-cache")
		next.ServeHTTP(w, r)
	})
}
