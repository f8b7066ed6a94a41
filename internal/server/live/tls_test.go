package live

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"math/big"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

type issued struct {
	testserver.Certificate
	parsed *x509.Certificate
	key    *ecdsa.PrivateKey
}

// issue writes a certificate that is good for an hour from start. Without a signer, it signs itself.
func issue(t *testing.T, template x509.Certificate, start time.Time, signer *issued) *issued {
	t.Helper()
	key, keyErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	template.SerialNumber, template.Subject.CommonName = big.NewInt(1), rand.Text()
	template.NotBefore, template.NotAfter, template.BasicConstraintsValid = start, start.Add(time.Hour), true
	if signer == nil {
		signer = &issued{parsed: &template, key: key}
	}
	der, signErr := x509.CreateCertificate(rand.Reader, &template, signer.parsed, key.Public(), signer.key)
	parsed, parseErr := x509.ParseCertificate(der)
	private, privateErr := x509.MarshalPKCS8PrivateKey(key)
	dir := t.TempDir()
	files := testserver.Certificate{Cert: filepath.Join(dir, "cert.pem"), Key: filepath.Join(dir, "key.pem")}
	if err := errors.Join(keyErr, signErr, parseErr, privateErr,
		os.WriteFile(files.Cert, append([]byte("\ufeff"), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})...), 0o600),
		os.WriteFile(files.Key, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), 0o600)); err != nil {
		t.Fatal(err)
	}
	return &issued{files, parsed, key}
}

func TestWhichCertificatesAreAccepted(t *testing.T) {
	now := time.Now().Add(-time.Minute)
	authority := issue(t, x509.Certificate{IsCA: true}, now, nil)
	named, nameless := issue(t, x509.Certificate{DNSNames: []string{"db.test"}}, now, authority), issue(t, x509.Certificate{}, now, nil)
	expired := issue(t, x509.Certificate{}, now.Add(-2*time.Hour), nil)
	urls := map[*issued]string{}
	for _, cert := range []*issued{named, nameless, expired} {
		port := testserver.FreePort(t)
		testserver.Start(t, testserver.Redis72, testserver.Options{Config: append(cert.Config(port), "tls-auth-clients no")})
		urls[cert] = "rediss://127.0.0.1:" + port
	}
	for _, c := range []struct {
		shown   *issued
		options TLSOptions
		failure string
	}{
		{nameless, TLSOptions{CACert: nameless.Cert}, ""},
		{nameless, TLSOptions{Insecure: true}, ""},
		{nameless, TLSOptions{}, "--cacert"},
		{nameless, TLSOptions{CACert: expired.Cert}, "unknown authority"},
		{nameless, TLSOptions{CACert: authority.Cert, SNI: "db.test"}, "unknown authority"},
		{expired, TLSOptions{CACert: expired.Cert}, "expired"},
		{named, TLSOptions{CACert: authority.Cert}, "--sni"},
		{named, TLSOptions{CACert: authority.Cert, SNI: "other.test"}, "valid for db.test"},
		{named, TLSOptions{CACert: authority.Cert, SNI: "db.test"}, ""},
		{named, TLSOptions{CACert: named.Cert}, ""},
	} {
		if c.failure != "" {
			wantFailure(t, urls[c.shown], c.options, c.failure)
		} else if info, err := infoOf(t, urls[c.shown], c.options); !info.IsPrimary() {
			t.Errorf("%+v: %v", c.options, err)
		}
	}
	if _, err := ParseURL(urls[named], Options{TLS: TLSOptions{Insecure: true, CACert: named.Cert}, Side: "target"}); err == nil || !strings.Contains(err.Error(), "--target-insecure") {
		t.Errorf("got %v", err)
	}
}

// No server tells which name it was asked for, so a listener does.
func TestTheNameIsSent(t *testing.T) {
	asked := make(chan string, 1)
	listener, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		asked <- hello.ServerName
		return nil, errors.ErrUnsupported
	}})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = listener.Close() }()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_, _ = conn.Read(make([]byte, 1))
			_ = conn.Close()
		}
	}()
	for _, name := range []string{"db.test", ""} {
		_, _ = infoOf(t, "rediss://"+listener.Addr().String(), TLSOptions{SNI: name})
		if got := <-asked; got != name {
			t.Errorf("the listener was asked for %q, want %q", got, name)
		}
	}
}

func TestEachSideHasItsOwnPassword(t *testing.T) {
	t.Setenv(passwordVariable, "both")
	t.Setenv("RDBTOOL_SOURCE_AUTH", "")
	t.Setenv("RDBTOOL_TARGET_AUTH", "own")
	for side, want := range map[string]string{"": "both", "source": "", "target": "own"} {
		if e, err := ParseURL("redis://db.test", Options{Side: side}); err != nil || e.login.password != want {
			t.Errorf("the side %q has not the password %q: %v", side, want, err)
		}
	}
}

func FuzzPrivateNames(f *testing.F) {
	f.Add("set", "*1\r\n$3\r\nSET\r\n")
	f.Fuzz(func(t *testing.T, name, arg string) {
		names, want := privateNames{"SET": "put"}, name
		names.apply([]byte(arg))
		if strings.ToUpper(name) == "SET" {
			want = "put"
		}
		if got := names.apply(aof.AppendCommand(aof.AppendCommand(nil, name, arg), "SET")); string(got) != string(aof.AppendCommand(aof.AppendCommand(nil, want, arg), "put")) {
			t.Errorf("got %q", got)
		}
	})
}

func FuzzAddressMap(f *testing.F) {
	f.Add("[::1]:7000=Localhost")
	f.Add("DB.test=b:01")
	f.Fuzz(func(t *testing.T, text string) {
		m := AddressMap{}
		if m.Add(text) != nil {
			return
		}
		for from, to := range m {
			if got, ok := m.find(from); from.host == strings.ToLower(from.host) && (!ok || got.host != to.host) {
				t.Errorf("%q leads to %v", text, got)
			}
		}
	})
}
