package migrate

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/rdbtool/rdbtool/checksum"
	"github.com/rdbtool/rdbtool/internal/server/live"
	"github.com/rdbtool/rdbtool/internal/server/restore"
)

// A key is a name in a database of the target.
type key struct {
	db   int
	name string
}

func (k key) field() string { return strconv.Itoa(k.db) + ":" + k.name }

func keyOfField(field string) key {
	digits, name, _ := strings.Cut(field, ":")
	db, _ := strconv.Atoi(digits) // as field wrote it
	return key{db, name}
}

func (k key) String() string { return describeKey(k.db, k.name) }

// byPlace calls visit with the names of the keys in each database of each shard.
func (t *target) byPlace(keys []key, visit visitor) error {
	type place struct{ shard, db int }
	groups := map[place][]string{}
	for _, k := range keys {
		p := place{t.ShardOf([]byte(k.name)), k.db}
		groups[p] = append(groups[p], k.name)
	}
	for p, names := range groups {
		if err := visit(t.conns[p.shard], p.db, names); err != nil {
			return err
		}
	}
	return nil
}

// A keyCommand is a command on one key of the target.
type keyCommand struct {
	key
	args []string
}

// runEach returns the replies in the order of the commands. A stream that is gone is no error.
func (t *target) runEach(commands []keyCommand) ([]live.Reply, error) {
	type place struct{ shard, db int }
	groups := map[place][]int{}
	for i, c := range commands {
		p := place{t.ShardOf([]byte(c.name)), c.db}
		groups[p] = append(groups[p], i)
	}
	replies := make([]live.Reply, len(commands))
	for p, indexes := range groups {
		r := request{mayLackKeys: true}
		for _, i := range indexes {
			r.add(commands[i].args...)
		}
		answers, err := t.conns[p.shard].run(p.db, r)
		if err != nil {
			return nil, err
		}
		for n, i := range indexes {
			replies[i] = answers[n]
		}
	}
	return replies, nil
}

// exist tells of each key whether the target has it.
func (t *target) exist(keys []key) ([]bool, error) {
	if len(keys) > 0 && !t.InCluster() && !slices.ContainsFunc(keys, func(k key) bool { return k.db != keys[0].db }) {
		// One command settles it if the target has all or none.
		args := append(make([]string, 0, 1+len(keys)), "EXISTS")
		for _, k := range keys {
			args = append(args, k.name)
		}
		if r, err := t.conns[0].do(keys[0].db, args...); err != nil || r.Number == 0 || r.Number == int64(len(keys)) {
			return slices.Repeat([]bool{r.Number > 0}, len(keys)), err
		}
	}
	asks := make([]keyCommand, len(keys))
	for i, k := range keys {
		asks[i] = keyCommand{k, []string{"EXISTS", k.name}}
	}
	replies, err := t.runEach(asks)
	exists := make([]bool, len(keys))
	for i, r := range replies {
		exists[i] = r.Number > 0
	}
	return exists, err
}

func unlink(c *conn, db int, names []string) error {
	_, err := c.each(db, "UNLINK", names)
	return err
}

// A scope picks keys by their database and slot on the source.
type scope func(db, slot int) bool

func everything(int, int) bool { return true }

// A visitor takes names in one database of one shard, for several shards at once. A name may come twice, or be of no key.
type visitor func(c *conn, db int, names []string) error

// eachOwn visits the keys in a scope that the sync has written.
func (s *session) eachOwn(ctx context.Context, t *target, in scope, visit visitor) error {
	if s.hasLedger {
		return s.scanLedger(ctx, t, in, func(_ string, written []key, _ []string) error { return t.byPlace(written, visit) })
	}
	list, err := s.readNames(t)
	if err != nil {
		return err
	}
	defer list.close()
	return s.eachSelected(ctx, t, in, nil, func(c *conn, db int, names []string) error {
		names, err := list.noted(db, names)
		if err != nil {
			return err
		}
		return visit(c, db, names)
	})
}

// eachSelected visits the keys in a scope that the selection covers, whoever has written them, if keys keep their names.
// It passes over a database if skips, which may be nil, says so.
func (s *session) eachSelected(ctx context.Context, t *target, in scope, skips func(c *conn, db int) bool, visit visitor) error {
	shards, ctx := errgroup.WithContext(ctx)
	for _, c := range t.conns {
		shards.Go(func() error {
			return c.eachKey(ctx, func(db int) bool { return !s.picksDB(db) || skips != nil && skips(c, db) }, func(db int, names []string) error {
				return visit(c, db, slices.DeleteFunc(names, func(name string) bool {
					picked := s.Selection.PicksName(db, []byte(name)) || restore.IsPartial(name)
					return !picked || isBookkeeping(db, name) || !in(db, checksum.Slot([]byte(name)))
				}))
			})
		})
	}
	return shards.Wait()
}

// eachKey scans the databases of a server.
func (c *conn) eachKey(ctx context.Context, skips func(db int) bool, visit func(db int, names []string) error, options ...string) (err error) {
	if c.info, err = c.Info(); err != nil {
		return err
	}
	for _, db := range c.info.Databases() {
		if skips(db) {
			continue
		}
		if err := c.scan(ctx, db, []string{"SCAN"}, func(names []string) error { return visit(db, names) }, options...); err != nil {
			return err
		}
	}
	return nil
}

// removeOwn deletes the sync's keys in a scope.
func (s *session) removeOwn(ctx context.Context, t *target, in scope) error {
	if !s.hasLedger {
		return s.eachOwn(ctx, t, in, unlink)
	}
	return s.scanLedger(ctx, t, in, func(ledger string, written []key, fields []string) error {
		err := t.byPlace(written, unlink)
		if err == nil && len(fields) > 0 {
			_, err = t.onKey("HDEL", ledger, fields...)
		}
		return err
	})
}
