package live

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

const secret = "s3cret"

func TestParseURL(t *testing.T) {
	for _, c := range []struct {
		url, env, want string
		login          login
	}{
		{"redis://db.test", "", "redis://db.test:6379", login{}},
		{" REDIS://[::1]:7000/0\n", "pw", "redis://[::1]:7000", login{"", "pw"}},
		{"valkeys://ann:p%40ss@db.test:1/", "other", "valkeys://db.test:1", login{"ann", "p@ss"}},
		{"redis://ann:12/a?b#c@d%zz:e@db.test", "", "redis://db.test:6379", login{"ann", "12/a?b#c@d%zz:e"}},
		{"redis://pw@db.test", "", "redis://db.test:6379", login{"", "pw"}},
		{"redis://ann@db.test", "pw", "redis://db.test:6379", login{"ann", "pw"}},
		{"redis://ann:@db.test", "", "redis://db.test:6379", login{"ann", ""}},
		{"unix:///run/a@/b%20c", "", "unix:///run/a@/b c", login{}},
		{"unix://ann:p@w@/run/a@b", "", "unix:///run/a@b", login{"ann", "p@w"}},
		{"rediss+sentinel://:pw@a.test,b.test:1/main", "", "rediss+sentinel://a.test:26379,b.test:1/main", login{"", "pw"}},
	} {
		t.Setenv(passwordVariable, c.env)
		e, err := ParseURL(c.url, Options{})
		if err != nil {
			t.Errorf("%q: %v", c.url, err)
		} else if fmt.Sprintf("%#v", e) != c.want || e.login != c.login || (e.tls != nil) != (strings.HasPrefix(c.want, "rediss") || strings.HasPrefix(c.want, "valkeys")) {
			t.Errorf("%q is %v with %q", c.url, e, e.login)
		}
	}
}

func TestBadURLIsNotRepeated(t *testing.T) {
	for _, url := range []string{
		"", secret, ":" + secret + "@db.test", "http://:" + secret + "@db.test", "redis:/:" + secret + "@db.test",
		"redis://:" + secret, "redis://ann:" + secret, "redis://:" + secret + "@", "redis://:" + secret + "@db.test:99999",
		"redis://:" + secret + "@db test", "redis://db.test?password=" + secret, "redis://db.test/" + secret,
		"redis://db.test?password=a@" + secret, "redis://:" + secret + "@db.test/3", "unix://:" + secret + "@sock",
		"unix:///sock?password=" + secret, "redis+sentinel://:" + secret + "@db.test", "unix+sentinel:///" + secret,
	} {
		if e, err := ParseURL(url, Options{}); err == nil || strings.Contains(err.Error(), secret) {
			t.Errorf("%q: %v, %v", url, e, err)
		}
	}
	if _, err := ParseURL("redis://db.test", Options{TLS: TLSOptions{CACert: "ca.pem"}}); err == nil {
		t.Error("a certificate was accepted for a plain connection")
	}
}

func infoOf(t *testing.T, url string, files TLSOptions) (Info, error) {
	t.Helper()
	e, err := ParseURL(url, Options{TLS: files})
	if err != nil {
		t.Fatal(err)
	}
	node, err := e.Node(t.Context())
	if err != nil {
		return nil, err
	}
	return node.Info(t.Context())
}

func wantFailure(t *testing.T, url string, files TLSOptions, want string) {
	t.Helper()
	if _, err := infoOf(t, url, files); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), secret) {
		t.Errorf("%s: got %v, want %q and no password", url, err, want)
	}
}

func TestLoginAndIdentity(t *testing.T) {
	t.Setenv(passwordVariable, "")
	testserver.Each(t, func(t *testing.T, kind testserver.Kind) {
		cert, port := testserver.NewCertificate(t), testserver.FreePort(t)
		server := testserver.Start(t, kind, testserver.Options{TCP: true, Config: cert.Config(port)})
		wantFailure(t, "redis://:"+secret+"@"+server.Addr, TLSOptions{}, "has no password")
		server.DoAll([][]string{{"SELECT", "11"}, {"SET", "a", "1"}, {"SELECT", "2"}, {"SET", "a", "1"},
			{"ACL", "SETUSER", "ann", "on", ">a/" + secret, "+info"}, {"CONFIG", "SET", "requirepass", secret}})

		files, tlsURL := TLSOptions{CACert: cert.Cert, Cert: cert.Cert, Key: cert.Key}, "rediss://ann:a%2F"+secret+"@127.0.0.1:"+port
		for url, files := range map[string]TLSOptions{"redis://:" + secret + "@" + server.Addr: {}, "unix://ann:a/" + secret + "@" + server.Socket: {}, tlsURL: files} {
			info, err := infoOf(t, url, files)
			target, targetErr := info.Target()
			if err := errors.Join(err, targetErr); err != nil || !strings.HasPrefix(string(kind), target.String()+".") ||
				!slices.Equal(info.Databases(), []int{2, 11}) || !info.IsPrimary() || info.InCluster() {
				t.Errorf("%s: %v with databases %v: %v", url, target, info.Databases(), err)
			}
		}
		wantFailure(t, "redis://"+server.Addr, TLSOptions{}, "needs a password")
		wantFailure(t, "redis://ann:"+secret+"@"+server.Addr, TLSOptions{}, "password is wrong")
		wantFailure(t, "redis://127.0.0.1:"+port, TLSOptions{}, "use rediss://")
		wantFailure(t, tlsURL, TLSOptions{Cert: cert.Cert, Key: cert.Key}, "--cacert")
		wantFailure(t, tlsURL, TLSOptions{CACert: testserver.NewCertificate(t).Cert, Cert: cert.Cert, Key: cert.Key}, "unknown authority")
		wantFailure(t, tlsURL, TLSOptions{CACert: cert.Cert}, "127.0.0.1:"+port)
	})
}

func TestServerCannotEchoThePassword(t *testing.T) {
	server := testserver.Start(t, testserver.Redis62, testserver.Options{Config: []string{`rename-command AUTH ""`}})
	if reply := server.Pipeline([][]string{{"AUTH", secret}})[0]; !strings.Contains(reply.Err, secret) {
		t.Fatalf("the server answers %q, which proves nothing", reply.Err)
	}
	wantFailure(t, "unix://:"+secret+"@"+server.Socket, TLSOptions{}, "did not accept AUTH")
}

func TestSentinel(t *testing.T) {
	primary := testserver.Start(t, testserver.Redis74, testserver.Options{TCP: true})
	primary.Do("CONFIG", "SET", "requirepass", secret)
	open, _ := testserver.StartSentinel(t, primary)
	locked, _ := testserver.StartSentinel(t, primary, "requirepass own"+secret)
	t.Setenv(passwordVariable, "")
	wantFailure(t, "redis://"+open, TLSOptions{}, "this is a Sentinel")
	t.Setenv(passwordVariable, secret)
	wantFailure(t, "redis+sentinel://"+open+"/other", TLSOptions{}, `no primary named "other"`)
	wantFailure(t, "redis+sentinel://"+locked+"/main", TLSOptions{}, sentinelPasswordVariable)
	for hosts, password := range map[string]string{locked + "," + open: "", locked: "own" + secret} {
		t.Setenv(sentinelPasswordVariable, password)
		if info, err := infoOf(t, "redis+sentinel://"+hosts+"/main", TLSOptions{}); info["tcp_port"] != primary.Port() {
			t.Errorf("%s led to port %q: %v", hosts, info["tcp_port"], err)
		}
	}
}
