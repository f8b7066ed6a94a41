package testserver

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"math/big"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"
)

// Eventually waits until done reports true, and fails the test after a minute.
func Eventually(t testing.TB, goal string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", goal)
		}
	}
}

// Info returns one field of INFO.
func (s *Server) Info(field string) string {
	for line := range strings.Lines(s.Do("INFO").Text) {
		if value, ok := strings.CutPrefix(line, field+":"); ok {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

// Port returns the port of a server that was started with Options.TCP.
func (p *Process) Port() string { return p.Addr[strings.LastIndex(p.Addr, ":")+1:] }

// StartCluster starts primaries that share the slots evenly, in order, and
// waits until all agree. It needs Redis 7 or later.
func StartCluster(t testing.TB, kind Kind, shards int, config ...string) []*Server {
	t.Helper()
	const slots = 16384
	var nodes []*Server
	for i := range shards {
		node := StartClusterNode(t, kind, i+1, config...)
		node.Do("CLUSTER", "ADDSLOTSRANGE", strconv.Itoa(i*slots/shards), strconv.Itoa((i+1)*slots/shards-1))
		node.Meet(nodes...)
		nodes = append(nodes, node)
	}
	for _, node := range nodes {
		Eventually(t, "the cluster to form", func() bool { return strings.Contains(node.Do("CLUSTER", "INFO").Text, "cluster_state:ok") })
	}
	return nodes
}

// StartClusterNode starts a cluster node with no slots and no peers. Nodes with
// the same epoch pick new ones when they meet, which races with a takeover.
func StartClusterNode(t testing.TB, kind Kind, epoch int, config ...string) *Server {
	t.Helper()
	node := Start(t, kind, Options{TCP: true, Config: append([]string{"cluster-enabled yes", "cluster-port " + FreePort(t)}, config...)})
	node.Do("CLUSTER", "SET-CONFIG-EPOCH", strconv.Itoa(epoch))
	return node
}

// Meet introduces a cluster node to others, and does not wait for them.
func (s *Server) Meet(others ...*Server) {
	for _, other := range others {
		s.Do("CLUSTER", "MEET", "127.0.0.1", other.Port(), other.Do("CONFIG", "GET", "cluster-port").Array[1].Text)
	}
}

// StartSentinel starts a Sentinel that alone watches primary under the name
// "main", and returns its address and a connection to it.
func StartSentinel(t testing.TB, primary *Server, config ...string) (string, *Client) {
	t.Helper()
	dir, port := t.TempDir(), FreePort(t)
	config = append([]string{"bind 127.0.0.1", "port " + port, fmt.Sprintf("sentinel monitor main 127.0.0.1 %s 1", primary.Port())}, config...)
	program, err := primary.Kind.Program("server")
	cmd := exec.Command(program, "sentinel.conf", "--sentinel")
	cmd.Dir, cmd.SysProcAttr = dir, dieWithParent()
	if err := errors.Join(err, os.WriteFile(filepath.Join(dir, "sentinel.conf"), []byte(strings.Join(config, "\n")), 0o600)); err != nil {
		t.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	var client *Client
	Eventually(t, "the Sentinel to listen", func() bool {
		client, err = Dial("tcp", "127.0.0.1:"+port)
		return err == nil
	})
	t.Cleanup(func() { _ = client.Close() })
	return "127.0.0.1:" + port, client
}

// A Certificate is a self-signed one for 127.0.0.1, which serves as authority,
// server and client.
type Certificate struct{ Cert, Key string }

// NewCertificate writes a new certificate and its key to PEM files.
func NewCertificate(t testing.TB) Certificate {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, IsCA: true, BasicConstraintsValid: true,
	}
	template.Subject.CommonName = rand.Text()
	cert, certErr := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	private, keyErr := x509.MarshalPKCS8PrivateKey(key)
	dir := t.TempDir()
	c := Certificate{filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")}
	if err := errors.Join(certErr, keyErr,
		os.WriteFile(c.Cert, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), 0o600),
		os.WriteFile(c.Key, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), 0o600)); err != nil {
		t.Fatal(err)
	}
	return c
}

// Config returns the configuration with which a server takes TLS on port, from
// clients that show the same certificate.
func (c Certificate) Config(port string) []string {
	return []string{"tls-port " + port, "tls-cert-file " + strconv.Quote(c.Cert), "tls-key-file " + strconv.Quote(c.Key), "tls-ca-cert-file " + strconv.Quote(c.Cert)}
}
