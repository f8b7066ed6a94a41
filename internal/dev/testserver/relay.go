package testserver

import (
	"io"
	"net"
	"sync"
)

// Relay stands between clients and the server, lets change edit or delay what
// the server sends, and returns its own address. A connection ends after the
// first read that has been changed in size.
func (s *Server) Relay(change func(string) string) string {
	s.t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	s.check(err)
	network, addr := "tcp", s.Addr
	if addr == "" {
		network, addr = "unix", s.Socket
	}
	var tasks sync.WaitGroup
	s.t.Cleanup(func() { _ = listener.Close(); tasks.Wait() })
	tasks.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			upstream, err := net.Dial(network, addr)
			if err != nil {
				s.t.Error(err)
				_ = client.Close()
				return
			}
			tasks.Go(func() { _, _ = io.Copy(upstream, client); _ = upstream.Close() })
			tasks.Go(func() {
				defer func() { _ = client.Close() }()
				buf := make([]byte, 1<<16)
				for n, err := upstream.Read(buf); err == nil; n, err = upstream.Read(buf) {
					if sent, _ := io.WriteString(client, change(string(buf[:n]))); sent != n {
						return
					}
				}
			})
		}
	})
	return listener.Addr().String()
}
