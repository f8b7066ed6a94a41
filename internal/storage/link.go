package storage

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// linkParts are the scheme, the login, the host with the path, and the query.
var linkParts = regexp.MustCompile(`(?s)^((?i:https?)://)([^/?#]*@)?([^?#]*)(.*)$`)

func isLink(path string) bool { return linkParts.MatchString(path) }

// withoutSecrets returns a link without its login and query, and any other path as it is.
func withoutSecrets(path string) string { return linkParts.ReplaceAllString(path, "$1$3") }

// PublicName returns the name by which the session's trees open a link, and which is safe to show: it
// has no login and no query. Any other path is its own name.
func (s *Session) PublicName(link string) string {
	if !isLink(link) {
		return link
	}
	for n, name := 2, withoutSecrets(link); ; n++ {
		if known, _ := s.links.LoadOrStore(name, link); known == link {
			return name
		}
		name = withoutSecrets(link) + "#" + strconv.Itoa(n) // only the query tells the two apart
	}
}

// Hide puts its public name in the place of a link that has been given one, alone or as in --flag=LINK. It returns any other word as it is.
func (s *Session) Hide(word string) string {
	for name, link := range s.links.Range {
		if flag, ok := strings.CutSuffix(word, link.(string)); ok && (flag == "" || strings.HasSuffix(flag, "=")) {
			return flag + name.(string)
		}
	}
	return word
}

// Redact hides in a message the query of any link among a program's arguments, wherever that was put.
func Redact(message string, args []string) string {
	for _, arg := range args {
		if _, query, _ := strings.Cut(arg, "?"); query != "" && strings.Contains(arg, "://") {
			quoted := strconv.Quote(query)
			message = strings.NewReplacer("?"+query, "?***", "?"+quoted[1:len(quoted)-1], "?***").Replace(message)
		}
	}
	return message
}

// A link is a tree of one file, which is read with GET alone: a signature covers one method.
type link struct {
	ctx       context.Context
	session   *Session
	name, url string
}

func newLink(ctx context.Context, name string) *link {
	l := &link{ctx: ctx, session: SessionOf(ctx), name: name, url: name}
	if whole, ok := l.session.links.Load(name); ok {
		l.url = whole.(string)
	}
	return l
}

// Stat asks nothing of the server, so it knows no size.
func (l *link) Stat(name string) (fs.FileInfo, error) {
	if name != l.name {
		return nil, &fs.PathError{Op: "open", Path: withoutSecrets(name), Err: fs.ErrNotExist}
	}
	return &entry{name: path.Base(withoutSecrets(name))}, nil
}

func (l *link) ReadDir(dir string) ([]fs.DirEntry, error) {
	return nil, &fs.PathError{Op: "list", Path: withoutSecrets(dir), Err: errors.ErrUnsupported}
}

func (l *link) Open(name string) (fs.File, error) {
	if _, err := l.Stat(name); err != nil {
		return nil, err
	}
	var first *http.Response
	err := persist(l.ctx, func() (_ bool, err error) {
		first, err = l.get(l.ctx, 0, nil)
		return false, err
	})
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: withoutSecrets(name), Err: err}
	}
	name = withoutSecrets(name)
	info := &entry{name: path.Base(name), size: first.ContentLength, etag: first.Header.Get("ETag")}
	info.modTime, _ = http.ParseTime(first.Header.Get("Last-Modified")) // a server need not say
	pin := http.Header{"If-Match": {info.etag}}
	if info.etag == "" || strings.HasPrefix(info.etag, "W/") {
		pin = http.Header{"If-Unmodified-Since": first.Header.Values("Last-Modified")}
	}
	contentRange, isPinned := first.Header.Get("Content-Range"), pin.Get("If-Match")+pin.Get("If-Unmodified-Since") != ""
	if first.StatusCode == http.StatusPartialContent {
		info.size, _ = strconv.ParseInt(path.Base(contentRange), 10, 64) // the check refuses what is no number
		if err := checkRange(cmp.Or(contentRange, "none"), 0, info.size); err != nil {
			return nil, errors.Join(&fs.PathError{Op: "open", Path: name, Err: err}, first.Body.Close())
		}
	}
	if takesRanges := contentRange != "" || first.Header.Get("Accept-Ranges") == "bytes"; !takesRanges || !isPinned || info.size <= 0 {
		return &onePass{first.Body, l.ctx, name, info}, nil
	}
	d := newDownload(l.ctx, name, info, func(ctx context.Context, offset int64) (io.ReadCloser, error) {
		next, err := l.get(ctx, offset, pin)
		if err != nil {
			return nil, err
		}
		// A server may pay no heed to the condition.
		if next.Header.Get("ETag") != info.etag || next.Header.Get("Last-Modified") != first.Header.Get("Last-Modified") && pin.Get("If-Match") == "" {
			err = errChanged
		}
		if err = cmp.Or(err, checkRange(next.Header.Get("Content-Range"), offset, info.size)); err != nil {
			return nil, errors.Join(err, next.Body.Close())
		}
		return next.Body, nil
	})
	context.AfterFunc(d.ctx, func() { _ = first.Body.Close() }) // which ends a read that waits
	d.keep(response{first.Body, 0})
	return d, nil
}

var errRedirect = errors.New("it redirects from https to http, or more than 10 times")

// get returns a successful response. Its errors have no part of the URL, and nothing of a body, which may repeat the signature.
func (l *link) get(ctx context.Context, offset int64, pin http.Header) (*http.Response, error) {
	transport, err := l.session.transport()
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, l.url, nil)
	if err != nil {
		return nil, errors.New("it is not a valid URL")
	}
	maps.Copy(request.Header, pin)
	request.Header.Set("Range", fmt.Sprintf("bytes=%d-", offset))
	client := http.Client{Transport: transport, CheckRedirect: func(next *http.Request, before []*http.Request) error {
		next.Header.Del("Referer") // which would carry the signature
		if len(before) >= 10 || before[len(before)-1].URL.Scheme == "https" && next.URL.Scheme != "https" {
			return errRedirect
		}
		return nil
	}}
	reply, err := client.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = errors.New(anyQuery.ReplaceAllString(failure.Err.Error(), "?***")) // a bad redirect is quoted
		if _, untrusted := errors.AsType[*tls.CertificateVerificationError](failure); untrusted || errors.Is(failure, errRedirect) {
			return nil, err
		}
		return nil, passingError{err}
	} else if err != nil {
		return nil, err
	}
	if reply.StatusCode == http.StatusOK || reply.StatusCode == http.StatusPartialContent {
		return reply, nil
	}
	_ = reply.Body.Close() // it was only read
	err = fmt.Errorf("the server answers %d %s", reply.StatusCode, http.StatusText(reply.StatusCode))
	switch code := reply.StatusCode; {
	case code == http.StatusRequestedRangeNotSatisfiable && pin == nil: // as for an empty file
		return &http.Response{Body: http.NoBody}, nil
	case code == http.StatusPreconditionFailed:
		return nil, errChanged
	case slices.Contains([]int{http.StatusBadRequest, http.StatusUnauthorized, http.StatusForbidden}, code):
		return nil, fmt.Errorf("%w; a signed link may have expired, and must be given whole, in quotes", err)
	case code == http.StatusRequestTimeout || code == http.StatusTooManyRequests || code >= 500 && code != http.StatusNotImplemented:
		return nil, passingError{err}
	}
	return nil, err
}

var anyQuery = regexp.MustCompile(`\?[^\s"]*`)

// A onePass is the file of a server that gives no ranges, or no way to ask for the same version again.
type onePass struct {
	io.ReadCloser
	ctx  context.Context
	path string
	info *entry
}

func (o *onePass) Stat() (fs.FileInfo, error) { return o.info, nil }

func (o *onePass) Read(p []byte) (int, error) {
	n, err := o.ReadCloser.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = readError(o.ctx, o.path, fmt.Errorf("the download broke off, and this server cannot resume one: %w", err))
	}
	return n, err
}
