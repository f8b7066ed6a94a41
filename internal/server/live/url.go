// Package live connects to running servers: one, the primary that a Sentinel
// names, or the shards of a cluster.
//
// A password goes from the URL or the environment into AUTH and nowhere else.
// No error or String of this package holds one.
package live

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"strings"
)

const (
	passwordVariable         = "REDISCLI_AUTH"
	sentinelPasswordVariable = "RDBTOOL_SENTINEL_AUTH"

	defaultPort         = "6379"
	defaultSentinelPort = "26379"
)

// An Endpoint is what a URL leads to.
type Endpoint struct {
	scheme   string
	network  string
	addrs    []string // one server, or the Sentinels
	service  string   // the name by which the Sentinels know the primary
	login    login
	sentinel login  // tried if a Sentinel asks for one
	tls      *trust // nil for plain connections

	options    Options
	routes     *routes
	clientName string
	watch      func(commands []byte)
	// pinned replaces the node that the URL leads to.
	pinned *Node
}

type login struct{ user, password string }

var passwordOption = regexp.MustCompile(`(?i)[?&]\w*(pass|auth)\w*=`)

// ParseURL reads one of these, where each scheme may also be written with
// "valkey" for "redis", and "rediss" means TLS:
//
//	redis://[[user]:password@]host[:port]
//	unix://[[user]:password@]/path
//	redis+sentinel://[[user]:password@]host[:port][,host[:port]...]/name
//
// Without a password in the URL, it takes REDISCLI_AUTH.
func ParseURL(text string, options Options) (*Endpoint, error) {
	// Package url quotes its input in errors, and takes a raw / ? or # in a password for the end of the host.
	scheme, rest, _ := strings.Cut(strings.TrimSpace(text), "://")
	e := &Endpoint{scheme: strings.ToLower(scheme), network: "tcp", options: options, routes: &routes{byAddr: map[string]route{}}}
	base, viaSentinel := strings.CutSuffix(strings.Replace(e.scheme, "valkey", "redis", 1), "+sentinel")
	if base != "redis" && base != "rediss" && e.scheme != "unix" {
		return nil, errors.New("the URL must start with redis://, rediss://, unix:// or redis+sentinel://")
	}
	// An option could hold a password with an @ in it, whose end would then pass for the host.
	hasOption := passwordOption.MatchString(rest)
	rest = e.takeLogin(rest)
	var err error
	switch {
	case hasOption || strings.ContainsAny(rest, "?#"):
		err = errors.New("the URL takes no options after ? or #; a password goes before the @, or in " + passwordVariable)
	case e.scheme == "unix":
		err = e.parseSocket(rest)
	case viaSentinel:
		err = e.parseSentinels(rest)
	default:
		err = e.parseServer(rest)
	}
	switch {
	case err != nil:
	case base == "rediss":
		e.tls, err = newTrust(options)
	case options.TLS != TLSOptions{} && !options.Shared:
		err = fmt.Errorf("%s, %s, %s, %s and %s need a rediss:// URL; this one would connect without TLS",
			options.flag("cacert"), options.flag("cert"), options.flag("key"), options.flag("sni"), options.flag("insecure"))
	}
	if err != nil {
		return nil, err
	}
	return e, nil
}

// takeLogin returns what follows the login. As for redis-cli, a single word is a
// password, unless the environment has that.
func (e *Endpoint) takeLogin(rest string) string {
	e.login.password = e.options.password()
	at := strings.LastIndex(rest, "@")
	if e.scheme == "unix" {
		at = strings.LastIndex(rest, "@/")
		if strings.HasPrefix(rest, "/") {
			at = -1
		}
	}
	if at >= 0 {
		user, password, both := strings.Cut(rest[:at], ":")
		if !both && e.login.password == "" {
			user, password = "", user
		}
		e.login = login{unescape(user), cmp.Or(unescape(password), e.login.password)}
	}
	e.sentinel = e.login
	if password := os.Getenv(sentinelPasswordVariable); password != "" {
		e.sentinel = login{password: password}
	}
	return rest[at+1:]
}

// unescape leaves as it is a text that cannot have been escaped.
func unescape(text string) string {
	if plain, err := url.PathUnescape(text); err == nil {
		return plain
	}
	return text
}

func (e *Endpoint) parseSocket(path string) error {
	if !strings.HasPrefix(path, "/") {
		return errors.New("the URL needs the full path of a socket, as in unix:///run/redis.sock")
	}
	e.network, e.addrs = "unix", []string{unescape(path)}
	return nil
}

func (e *Endpoint) parseServer(rest string) error {
	host, path, _ := strings.Cut(rest, "/")
	if path = strings.TrimSuffix(path, "/"); path != "" && path != "0" {
		return errors.New("the URL must end after the port: it stands for the whole server, with all its databases")
	}
	return e.addAddr(host, defaultPort)
}

func (e *Endpoint) parseSentinels(rest string) error {
	hosts, path, _ := strings.Cut(rest, "/")
	name, db, _ := strings.Cut(path, "/")
	e.service = unescape(name)
	if name == "" || db != "" && db != "0" {
		return errors.New("the URL must end in the name of the primary, as in redis+sentinel://host:26379/mymaster")
	}
	for host := range strings.SplitSeq(hosts, ",") {
		if err := e.addAddr(host, defaultSentinelPort); err != nil {
			return err
		}
	}
	return nil
}

var hostAndPort = regexp.MustCompile(`^(?:([\w.-]+)|\[([\w:.%]+)\])(?::(\d+))?$`)

// parseAddress reads a host, with or without a port.
func parseAddress(text string) (address, bool) {
	m := hostAndPort.FindStringSubmatch(text)
	if m == nil {
		return address{}, false
	}
	a := address{host: m[1] + unescape(m[2])}
	if m[3] == "" {
		return a, true
	}
	port, err := strconv.ParseUint(m[3], 10, 16)
	a.port = strconv.FormatUint(port, 10)
	return a, err == nil && port > 0
}

func (e *Endpoint) addAddr(text, port string) error {
	a, ok := parseAddress(text)
	if !ok {
		return errors.New("the URL has no valid host and port; write it as in redis://user:password@host:6379")
	}
	e.addrs = append(e.addrs, net.JoinHostPort(a.host, cmp.Or(a.port, port)))
	return nil
}

// At returns an endpoint that leads to a node which this one has led to: that in the URL may have died since.
func (e *Endpoint) At(node Node) *Endpoint {
	at := *e
	at.pinned = &node
	return &at
}

// Named returns an endpoint whose connections bear a name in CLIENT LIST, if the user may set one.
func (e *Endpoint) Named(name string) *Endpoint {
	named := *e
	named.clientName = name
	return &named
}

// Watched returns an endpoint whose links call watch with all that they are given, before they send it.
func (e *Endpoint) Watched(watch func(commands []byte)) *Endpoint {
	watched := *e
	watched.watch = watch
	return &watched
}

// String returns the URL without its login.
func (e *Endpoint) String() string {
	text := e.scheme + "://" + strings.Join(e.addrs, ",")
	if e.service != "" {
		text += "/" + url.PathEscape(e.service)
	}
	return text
}

// GoString keeps the password from %#v.
func (e *Endpoint) GoString() string { return e.String() }
