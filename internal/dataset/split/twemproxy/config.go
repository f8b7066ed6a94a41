package twemproxy

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	largestConfig = 1 << 20
	// longestLabel leaves room for a number in the 273 bytes at which the proxy cuts a label.
	longestLabel = 264
	// memcachedPort is left out of a label.
	memcachedPort = "11211"
)

// ErrWhichPool is the cause of a failure to choose one of several pools.
var ErrWhichPool = errors.New("name one of its pools")

// otherSettings have no bearing on where a key lies.
var otherSettings = strings.Fields(`listen timeout backlog client_connections tcpkeepalive preconnect redis_auth
	server_connections auto_eject_hosts server_retry_timeout server_failure_limit`)

// Parse reads the pool of a name, or the only one if name is empty. No error repeats a password.
func Parse(r io.Reader, name string) (*Pool, error) {
	text, err := io.ReadAll(io.LimitReader(r, largestConfig+1))
	if err != nil {
		return nil, err
	} else if len(text) > largestConfig {
		return nil, errors.New("it is too large to be a configuration of twemproxy")
	}
	var pools map[string]map[string]yaml.Node
	err = yaml.Unmarshal(text, &pools)
	if _, wrongShape := errors.AsType[*yaml.TypeError](err); wrongShape || err == nil && len(pools) == 0 {
		return nil, errors.New("it is no configuration of twemproxy, which has pools with their settings below them, each named once")
	} else if err != nil {
		return nil, err
	}
	names := slices.Sorted(maps.Keys(pools))
	if name == "" && len(names) == 1 {
		name = names[0]
	} else if !slices.Contains(names, name) {
		return nil, fmt.Errorf("%w: %.400q", ErrWhichPool, names)
	}
	pool, err := newPool(pools[name])
	if err != nil {
		return nil, fmt.Errorf("pool %q: %w", name, err)
	}
	return pool, nil
}

func newPool(settings map[string]yaml.Node) (*Pool, error) {
	take := func(name, otherwise string) string {
		defer delete(settings, name)
		return cmp.Or(settings[name].Value, otherwise)
	}
	servers := settings["servers"].Content
	delete(settings, "servers")
	if tag := settings["hash_tag"]; tag.Kind != 0 && len(tag.Value) != 2 {
		return nil, errors.New(`hash_tag must be two characters in quotes, such as "{}"`)
	}
	hash, distribution, speaksRedis := take("hash", "fnv1a_64"), take("distribution", "ketama"), take("redis", "false")
	p := &Pool{hash: hashes[hash], tag: take("hash_tag", "")}
	db, dbErr := strconv.ParseUint(take("redis_db", "0"), 10, 31)
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		if !slices.Contains(otherSettings, name) {
			return nil, fmt.Errorf("line %d: twemproxy 0.5 has no such setting, and it may change where keys lie", settings[name].Line)
		}
	}
	p.DB = int(db)
	switch {
	case !strings.EqualFold(speaksRedis, "true"):
		return nil, errors.New(`it lacks "redis: true", and so is a pool of memcached servers`)
	case p.hash == nil:
		return nil, fmt.Errorf("the hash %.40q is not supported; these are: %s", hash, strings.Join(slices.Sorted(maps.Keys(hashes)), ", "))
	case distribution != "ketama" && distribution != "modula":
		return nil, fmt.Errorf("the distribution %.40q is not supported: only ketama and modula give a key one place", distribution)
	case dbErr != nil:
		return nil, errors.New("redis_db must be the number of a database")
	}
	totalWeight, err := p.addServers(servers)
	if err != nil {
		return nil, err
	}
	if distribution == "modula" {
		p.buildModula()
	} else {
		p.buildKetama(totalWeight)
	}
	return p, nil
}

// serverLine is host:port:weight or /path:weight, and perhaps a name.
var serverLine = regexp.MustCompile(`^(?:(/\S*)|([^/\s]\S*):(\d+)):(\d+)(?: (\S+))?$`)

func (p *Pool) addServers(lines []*yaml.Node) (totalWeight uint32, err error) {
	labels := map[string]bool{}
	for _, line := range lines {
		m := serverLine.FindStringSubmatch(line.Value)
		if m == nil {
			return 0, fmt.Errorf("line %d: a server is host:port:weight or /path:weight, and perhaps one space and a name", line.Line)
		}
		path, host, port := m[1], m[2], m[3]
		weight, err := strconv.ParseUint(m[4], 10, 31)
		s := Server{Address: cmp.Or(path, host+":"+port), Name: m[5], weight: uint32(weight), label: cmp.Or(m[5], path+host+":"+port)}
		if s.Name == "" && strings.TrimLeft(port, "0") == memcachedPort {
			s.label = host
		}
		switch {
		case err != nil || weight == 0 || weight > uint64(math.MaxUint32-totalWeight):
			return 0, fmt.Errorf("line %d: a weight must be at least 1, and all must add up to under 2^32", line.Line)
		case len(s.label) > longestLabel:
			return 0, fmt.Errorf("line %d: a name or address of over %d bytes is not supported", line.Line, longestLabel)
		case path != "" && p.DB != 0:
			return 0, fmt.Errorf("line %d: twemproxy 0.5 ignores redis_db for a server on a socket, and uses database 0; take the setting out", line.Line)
		case labels[s.label]:
			return 0, fmt.Errorf("line %d: the server %q is listed twice", line.Line, s.label)
		}
		p.Servers, labels[s.label], totalWeight = append(p.Servers, s), true, totalWeight+s.weight
	}
	if p.Servers == nil {
		return 0, errors.New("it lists no servers")
	}
	return totalWeight, nil
}
