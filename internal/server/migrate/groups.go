package migrate

import (
	"context"
	"slices"
	"strconv"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/release"
	"github.com/rdbtool/rdbtool/internal/server/live"
)

// A server does not tell its replicas of a consumer that has got nothing yet, nor of a consumer's second read of its pending
// entries, and releases differ in what a claim does to a deleted entry. So the cut-over reads the consumer groups of both
// sides, and gives the target what it lacks. Nor does it tell them of a VADD that replaces a vector, so vector sets are copied again.

const (
	pendingPage = 200
	// vectorSet is the name of the type, and of the module that is built in for it.
	vectorSet = "vectorset"
)

// A group is a consumer group whose pending entries are being compared.
type group struct {
	// stream is its stream's name on the source.
	stream, name string
	onTarget     key
	// from is where the next page starts, or empty after the last.
	from string
}

// A groupCopier works on one database of one shard of the source.
type groupCopier struct {
	source *conn
	db     int
	target *target
	// fixes are yet to be sent.
	fixes []keyCommand
	// whole has, by their names on the source, the keys that no command can put right.
	whole map[string]key
}

// scanUntold visits the keys that can change with no word to replicas.
func (s *session) scanUntold(ctx context.Context, c *conn, visit func(db int, names []string) error) error {
	if !s.copiesGroups(c) {
		return nil
	}
	skips := func(db int) bool { return !s.picksDB(db) }
	err := c.eachKey(ctx, skips, visit, "TYPE", "stream")
	if err == nil && slices.Contains(c.info.Modules(), vectorSet) {
		err = c.eachKey(ctx, skips, visit, "TYPE", vectorSet)
	}
	return err
}

func (s *session) copiesGroups(source *conn) bool {
	return source.line.Has(release.CreateConsumer) && release.Of(s.release).Has(release.CreateConsumer)
}

func (s *session) copyGroups(ctx context.Context, f *feed, c *conn, t *target) error {
	visit := func(db int, names []string) error {
		names, keys, err := s.written(f, t, db, names)
		if err != nil {
			return err
		}
		g := groupCopier{source: c, db: db, target: t, whole: map[string]key{}}
		err = g.copy(names, keys)
		for name, onTarget := range g.whole {
			if err == nil {
				err = s.copyWhole(c, db, name, t, onTarget)
			}
		}
		return err
	}
	if lists := s.shortlists.Load(); s.copiesGroups(c) && !lists.isVoid.Load() {
		return lists.untold[f].each(ctx, visit)
	}
	return s.scanUntold(ctx, c, visit)
}

// copyWhole replaces a key on the target by the source's.
func (s *session) copyWhole(c *conn, db int, name string, t *target, onTarget key) error {
	expiries, err := (&expiryReader{conn: c, db: db}).keyExpiries([]string{name})
	if err != nil {
		return err
	}
	dump, err := c.do(db, "DUMP", name)
	if err != nil || dump.IsNull || expiries[0] == gone {
		return err
	}
	if expiries[0] == never {
		expiries[0] = 0
	}
	f := s.newFitter(c.line, func(args ...[]byte) error {
		_, err := t.connOf(onTarget.name).run(onTarget.db, request{wire: aof.AppendCommand(nil, args...), count: 1})
		return err
	})
	return f.restore([][]byte{word("RESTORE"), word(onTarget.name), number(expiries[0]), dump.Text, word("ABSTTL"), word("REPLACE")})
}

// ask sends a command to the source for each item. A stream that has just expired gives an empty reply.
func ask[T any](g *groupCopier, items []T, command func(T) []string) ([]live.Reply, error) {
	r := request{mayLackKeys: true}
	for _, item := range items {
		r.add(command(item)...)
	}
	return g.source.run(g.db, r)
}

// copy passes over keys of other types.
func (g *groupCopier) copy(names []string, keys []key) error {
	types, err := g.source.each(g.db, "TYPE", names)
	if err != nil {
		return err
	}
	var indexes []int
	for i, reply := range types {
		switch reply.Status {
		case "stream":
			indexes = append(indexes, i)
		case vectorSet:
			g.whole[names[i]] = keys[i]
		}
	}
	if !g.source.line.Has(release.ExactTrimByID) {
		if err := g.compareLengths(indexes, names, keys); err != nil {
			return err
		}
	}
	lists, err := ask(g, indexes, func(i int) []string { return []string{"XINFO", "GROUPS", names[i]} })
	if err != nil {
		return err
	}
	var groups []*group
	for n, i := range indexes {
		for _, item := range lists[n].Items {
			groups = append(groups, &group{stream: names[i], name: string(item.Field("name").Text), onTarget: keys[i], from: "-"})
		}
	}
	consumers, err := ask(g, groups, func(of *group) []string { return []string{"XINFO", "CONSUMERS", of.stream, of.name} })
	for i, list := range consumers {
		for _, item := range list.Items {
			if of := groups[i]; item.Field("pending").Number == 0 {
				g.fixes = append(g.fixes, keyCommand{of.onTarget, []string{"XGROUP", "CREATECONSUMER", of.onTarget.name, of.name, string(item.Field("name").Text)}})
			}
		}
	}
	for err == nil && len(groups) > 0 {
		if err = g.comparePage(groups); err == nil {
			_, err = g.target.runEach(g.fixes)
		}
		g.fixes, groups = nil, slices.DeleteFunc(groups, func(of *group) bool { return of.from == "" })
	}
	return err
}

// compareLengths finds the streams in which a trim by ID has removed other entries on the source than on the target.
func (g *groupCopier) compareLengths(indexes []int, names []string, keys []key) error {
	var asks []keyCommand
	for _, i := range indexes {
		asks = append(asks, keyCommand{keys[i], []string{"XINFO", "STREAM", keys[i].name}})
	}
	got, err := g.target.runEach(asks)
	if err != nil {
		return err
	}
	want, err := ask(g, indexes, func(i int) []string { return []string{"XINFO", "STREAM", names[i]} })
	for n, reply := range want {
		if i := indexes[n]; reply.Field("length").Number != got[n].Field("length").Number {
			g.whole[names[i]] = keys[i]
		}
	}
	return err
}

func (of *group) pending(stream string) []string {
	return []string{"XPENDING", stream, of.name, of.from, "+", strconv.Itoa(pendingPage)}
}

// comparePage takes the next pending entries of each group. Each is an ID, a consumer, an idle time and a count of deliveries.
func (g *groupCopier) comparePage(groups []*group) error {
	var asks []keyCommand
	for _, of := range groups {
		asks = append(asks, keyCommand{of.onTarget, of.pending(of.onTarget.name)})
	}
	// The target comes first: a stream that it has lost by then is gone from the source too.
	got, err := g.target.runEach(asks)
	if err != nil {
		return err
	}
	want, err := ask(g, groups, func(of *group) []string { return of.pending(of.stream) })
	if err != nil {
		return err
	}
	for i, of := range groups {
		of.from = ""
		if want[i].Failed() {
			continue
		}
		if !slices.EqualFunc(want[i].Items, got[i].Items, func(a, b live.Reply) bool { return slices.Equal(texts(a)[:2], texts(b)[:2]) }) {
			g.whole[of.stream] = of.onTarget
			continue
		}
		for j, entry := range want[i].Items {
			id := string(entry.Item(0).Text)
			if j == pendingPage-1 {
				of.from = "(" + id
			}
			if entry.Item(3).Number != got[i].Items[j].Item(3).Number {
				if err := g.copyDelivery(of, id); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// copyDelivery cannot claim an entry that has been deleted, since that would end its wait.
func (g *groupCopier) copyDelivery(of *group, id string) error {
	replies, clocks, err := g.source.timed(g.db, [][]string{{"XPENDING", of.stream, of.name, id, id, "1"}, {"XRANGE", of.stream, id, id}})
	if err != nil || len(replies[0].Items) == 0 || len(replies[1].Items) == 0 {
		g.whole[of.stream] = of.onTarget
		return err
	}
	entry := replies[0].Items[0]
	g.fixes = append(g.fixes, keyCommand{of.onTarget, []string{
		"XCLAIM", of.onTarget.name, of.name, string(entry.Item(1).Text), "0", id,
		"TIME", strconv.FormatInt(clocks[0]-entry.Item(2).Number, 10), "RETRYCOUNT", strconv.FormatInt(entry.Item(3).Number, 10), "JUSTID",
	}})
	return nil
}
