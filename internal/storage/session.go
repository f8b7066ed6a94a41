package storage

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"os"
	"sync"
	"time"
)

// stallTimeout ends a connection on which nothing moves. The transfer then goes on over a new one.
const stallTimeout = time.Minute

// A Session is what the transfers of one run share: connections, credentials, and the secret parts of links.
type Session struct {
	transport func() (*http.Transport, error)
	s3        func() (*s3Client, error)
	links     sync.Map // from a public name to the whole URL
}

type sessionKey struct{}

// NewSession returns a session, and a context whose trees and outputs use it. It reads no setting until one is needed.
func NewSession(ctx context.Context) (context.Context, *Session) {
	s := &Session{transport: sync.OnceValues(newTransport)}
	s.s3 = sync.OnceValues(func() (*s3Client, error) {
		transport, err := s.transport()
		if err != nil {
			return nil, err
		}
		return newS3Client(ctx, transport)
	})
	return context.WithValue(ctx, sessionKey{}, s), s
}

// SessionOf returns the session of ctx, or a new one.
func SessionOf(ctx context.Context) *Session {
	s, ok := ctx.Value(sessionKey{}).(*Session)
	if !ok {
		_, s = NewSession(ctx)
	}
	return s
}

func newTransport() (*http.Transport, error) {
	dialer := net.Dialer{Timeout: 10 * time.Second}
	transport := &http.Transport{
		Proxy: http.ProxyFromEnvironment,
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := dialer.DialContext(ctx, network, address)
			if err != nil {
				return nil, err
			}
			return watchedConn{conn}, nil
		},
		MaxIdleConnsPerHost: 2 * partsAtOnce,
		IdleConnTimeout:     stallTimeout / 2,
		DisableCompression:  true, // offsets must be those of the stored bytes
	}
	bundle := os.Getenv("AWS_CA_BUNDLE")
	if bundle == "" {
		return transport, nil
	}
	pem, err := os.ReadFile(bundle)
	if err != nil {
		return nil, fmt.Errorf("AWS_CA_BUNDLE cannot be read: %s", err.Error()) // the source is not what is missing
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	if !roots.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("AWS_CA_BUNDLE: %q holds no certificate", bundle)
	}
	transport.TLSClientConfig = &tls.Config{RootCAs: roots}
	return transport, nil
}

// A watchedConn fails once neither direction has moved for stallTimeout.
type watchedConn struct{ net.Conn }

func (c watchedConn) Read(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(stallTimeout)) // the read reports a closed connection
	return c.Conn.Read(p)
}

func (c watchedConn) Write(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(stallTimeout)) // likewise
	return c.Conn.Write(p)
}
