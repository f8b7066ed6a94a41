package storage

import (
	"bytes"
	"encoding/pem"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

func serveTLS(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewTLSServer(handler)
	t.Cleanup(server.Close)
	bundle := filepath.Join(t.TempDir(), "ca.pem")
	must(t, os.WriteFile(bundle, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	t.Setenv("AWS_CA_BUNDLE", bundle)
	return server.URL
}

func TestALinkGivesOneVersionOrAnError(t *testing.T) {
	data, date := noise(1<<20+9, 1), time.Unix(1_700_000_000, 0)
	serve := func(w http.ResponseWriter, r *http.Request, etag string, date time.Time, data []byte) {
		if etag != "" {
			w.Header().Set("ETag", etag)
		}
		http.ServeContent(&cutting{w, 300_001}, r, "", date, bytes.NewReader(data))
	}
	for name, c := range map[string]struct {
		refusal string
		handle  func(w http.ResponseWriter, r *http.Request, isFirst bool)
	}{
		"cut, with an ETag": {"", func(w http.ResponseWriter, r *http.Request, _ bool) { serve(w, r, `"a"`, time.Time{}, data) }},
		"cut, with a date":  {"", func(w http.ResponseWriter, r *http.Request, _ bool) { serve(w, r, "", date, data) }},
		"no ranges":         {"", func(w http.ResponseWriter, _ *http.Request, _ bool) { _, _ = w.Write(data) }},
		"busy, then redirected": {"", func(w http.ResponseWriter, r *http.Request, isFirst bool) {
			switch {
			case isFirst:
				w.WriteHeader(http.StatusServiceUnavailable)
			case r.URL.Path != "/moved":
				http.Redirect(w, r, "/moved", http.StatusFound)
			case r.Referer() == "":
				serve(w, r, `"a"`, date, data)
			}
		}},
		"cut, with nothing to pin": {"cannot resume", func(w http.ResponseWriter, r *http.Request, _ bool) { serve(w, r, "", time.Time{}, data) }},
		"replaced": {"was replaced", func(w http.ResponseWriter, r *http.Request, isFirst bool) {
			serve(w, r, map[bool]string{true: `"a"`, false: `"b"`}[isFirst], date, data)
		}},
		"replaced, with no heed to conditions": {"was replaced", func(w http.ResponseWriter, r *http.Request, isFirst bool) {
			r.Header.Del("If-Match")
			serve(w, r, map[bool]string{true: `"a"`, false: `"b"`}[isFirst], date, data)
		}},
		"no heed to the range": {"sent the range", func(w http.ResponseWriter, r *http.Request, _ bool) {
			r.Header.Del("Range")
			serve(w, r, `"a"`, date, data)
		}},
		"expired": {"may have expired", func(w http.ResponseWriter, r *http.Request, _ bool) {
			http.Error(w, r.URL.String(), http.StatusForbidden)
		}},
		"redirected to http": {"from https to http", func(w http.ResponseWriter, r *http.Request, _ bool) {
			http.Redirect(w, r, "http://"+r.Host+r.URL.String(), http.StatusFound)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			var asked atomic.Bool
			link := serveTLS(t, func(w http.ResponseWriter, r *http.Request) { c.handle(w, r, !asked.Swap(true)) }) + "/x.rdb?sig=SECRET"
			got, err := readAll(t.Context(), link)
			if c.refusal == "" {
				must(t, err)
				if !bytes.Equal(got, data) {
					t.Fatal("the bytes differ")
				}
				return
			}
			wantError(t, err, c.refusal)
			if strings.Contains(err.Error(), "SECRET") || errors.Is(err, io.ErrUnexpectedEOF) {
				t.Fatal(err)
			}
		})
	}
}

func TestLinksThatDifferOnlyInTheQueryStayApart(t *testing.T) {
	base := serveTLS(t, func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.URL.RawQuery) })
	ctx, session := NewSession(t.Context())
	for _, query := range []string{"id=1", "id=2", "id=1"} {
		name := session.PublicName(base + "/get?" + query)
		if word := session.Hide("--from=" + base + "/get?" + query); word != "--from="+name {
			t.Errorf("a suggested command would have %q", word)
		}
		if got, err := readAll(ctx, name); err != nil || string(got) != query || strings.Contains(name, "id=") {
			t.Errorf("%q gives %q, %v", name, got, err)
		}
	}
	t.Setenv("AWS_CA_BUNDLE", "")
	_, err := readAll(t.Context(), base)
	wantError(t, err, "certificate")
}
