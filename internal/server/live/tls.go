package live

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"slices"

	"github.com/rdbtool/rdbtool/internal/base/fsys"
)

// TLSOptions are those of a rediss:// URL.
type TLSOptions struct {
	// CACert is a PEM file with authorities, or with the server's own certificate. Without it, the system's authorities count.
	CACert string
	// Cert and Key are the PEM files of a client certificate.
	Cert, Key string
	// SNI is the name to ask the server for, and to accept in its certificate.
	SNI string
	// Insecure accepts any certificate.
	Insecure bool
}

// A trust holds what a TLS connection shows and accepts.
type trust struct {
	options Options
	roots   *x509.CertPool // nil for the system's
	given   []*x509.Certificate
	own     []tls.Certificate
}

func newTrust(options Options) (*trust, error) {
	t, o := &trust{options: options}, options.TLS
	if o.Insecure && o.CACert != "" {
		return nil, fmt.Errorf("%s verifies nothing, so it does not go with %s", options.flag("insecure"), options.flag("cacert"))
	}
	if o.CACert != "" {
		if err := t.readAuthorities(o.CACert); err != nil {
			return nil, err
		}
	}
	if o.Cert != "" || o.Key != "" {
		pair, err := tls.LoadX509KeyPair(cmp.Or(o.Cert, o.Key), cmp.Or(o.Key, o.Cert))
		if err != nil {
			return nil, fmt.Errorf("loading %s and %s: %w", options.flag("cert"), options.flag("key"), err)
		}
		t.own = []tls.Certificate{pair}
	}
	return t, nil
}

func (t *trust) readAuthorities(path string) error {
	text, err := fsys.Disk{}.ReadFile(path)
	if err != nil {
		return err
	}
	t.roots = x509.NewCertPool()
	for block, rest := pem.Decode(bytes.TrimPrefix(text, []byte("\ufeff"))); block != nil; block, rest = pem.Decode(rest) {
		if cert, err := x509.ParseCertificate(block.Bytes); err == nil {
			t.roots.AddCert(cert)
			t.given = append(t.given, cert)
		}
	}
	if t.given == nil {
		return fmt.Errorf("%q holds no certificate in PEM form", path)
	}
	return nil
}

// config accepts a certificate for any of the names by which a server is known, and asks for the first that is no IP address.
func (t *trust) config(names []string) *tls.Config {
	if sni := t.options.TLS.SNI; sni != "" {
		names = append([]string{sni}, names...)
	}
	// The standard check knows one name only, so verify takes its place.
	config := &tls.Config{MinVersion: tls.VersionTLS12, Certificates: t.own, InsecureSkipVerify: true}
	if i := slices.IndexFunc(names, func(name string) bool { return net.ParseIP(name) == nil }); i >= 0 {
		config.ServerName = names[i]
	}
	if !t.options.TLS.Insecure {
		config.VerifyConnection = func(state tls.ConnectionState) error {
			if err := t.verify(state.PeerCertificates, names); err != nil {
				return fmt.Errorf("failed to verify the certificate: %w", err)
			}
			return nil
		}
	}
	return config
}

func (t *trust) verify(chain []*x509.Certificate, names []string) error {
	leaf, between := chain[0], x509.NewCertPool()
	for _, cert := range chain[1:] {
		between.AddCert(cert)
	}
	_, err := leaf.Verify(x509.VerifyOptions{Roots: t.roots, Intermediates: between})
	if _, unknown := errors.AsType[x509.UnknownAuthorityError](err); unknown {
		return fmt.Errorf("%w; give %s the authority that signed it, or the certificate itself", err, t.options.flag("cacert"))
	}
	// Only the holder of its key can show the very certificate that the user gave, so its names add nothing.
	if err != nil || slices.ContainsFunc(t.given, leaf.Equal) ||
		slices.ContainsFunc(names, func(name string) bool { return leaf.VerifyHostname(name) == nil }) {
		return err
	}
	return fmt.Errorf("%w; give %s a name that it has, or %s the certificate itself", leaf.VerifyHostname(names[0]), t.options.flag("sni"), t.options.flag("cacert"))
}
