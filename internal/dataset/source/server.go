package source

import (
	"context"
	"errors"
	"regexp"

	"github.com/rdbtool/rdbtool/internal/base/fsys"
)

// IsServerURL reports whether a SOURCE names a running server.
var IsServerURL = regexp.MustCompile(`^\s*(?i:(redis|valkey)s?(\+sentinel)?|unix)://`).MatchString

var login = regexp.MustCompile(`(?s)://.*@|[?#].*`)

// PublicName returns a SOURCE without any password.
func PublicName(path string) string {
	if !IsServerURL(path) {
		return path
	}
	return login.ReplaceAllStringFunc(path, func(secret string) string {
		if secret[0] == ':' {
			return "://"
		}
		return ""
	})
}

// ErrServer is the cause of a refusal of a server by a command that needs its files.
var ErrServer = errors.New("this command works on a server's files, and not on its URL: give its data directory, or the directory of rdbtool backup --follow")

// A ServerCopy is the data of a running server or cluster.
type ServerCopy struct {
	// Name is the URL without its login.
	Name string
	// RDBs has one for the server, or one for each shard.
	RDBs []ServerRDB
}

// A ServerRDB is a file that vanishes when it is closed.
type ServerRDB struct {
	Node string
	File fsys.Input
}

// CopyServer reads the server at a URL: all of it, or some keys.
type CopyServer func(ctx context.Context, url string, keys [][]byte) (ServerCopy, error)

func (s *Source) openServer(ctx context.Context, url string, options Options) error {
	if options.CopyServer == nil || options.AsAOF {
		return ErrServer
	}
	copied, err := options.CopyServer(ctx, url, options.Keys)
	if err != nil {
		return err
	}
	for _, rdb := range copied.RDBs {
		s.closers = append(s.closers, rdb.File)
	}
	s.Path, s.Tree, s.IsServer = copied.Name, fsys.Disk{}, true
	if len(copied.RDBs) == 1 {
		return s.openCopy(ctx, copied.RDBs[0].File)
	}
	for _, rdb := range copied.RDBs {
		shard := &Source{Path: rdb.Node, Tree: s.Tree, IsServer: true, events: s.events}
		s.Shards = append(s.Shards, shard)
		if err := shard.openCopy(ctx, rdb.File); err != nil {
			return err
		}
	}
	s.sumUpShards()
	return nil
}

func (s *Source) openCopy(ctx context.Context, file fsys.Input) error {
	s.Kind = RDB
	return s.openBytes(ctx, file)
}
