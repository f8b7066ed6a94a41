package rewrite

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
	"github.com/rdbtool/rdbtool/rdb"
)

// A revertCase is "before | span | afterwards | result", each as commandsOf reads it. A result that starts
// with a word in brackets is undecided, for a reason with that word, and is the one that KeepOld gives.
type revertCase string

// revertGroup is cases that share an AOF, each in a database of its own.
type revertGroup struct {
	name             string
	commands, fields string
	selects          func(*rdb.Entry) (bool, error)
	on               func(testserver.Kind) bool
	config           []string
	// reverted is the number of chosen commands, if that is checked.
	reverted int64
	cases    []revertCase
}

func only(kinds ...testserver.Kind) func(testserver.Kind) bool {
	return func(kind testserver.Kind) bool { return slices.Contains(kinds, kind) }
}

const (
	twoEntries = "XADD s 1-1 f a; XADD s 2-1 f b; "
	// Deliveries are written as claims, which fix their time.
	claimFirst  = "XCLAIM s g c 0 1-1 TIME 5 RETRYCOUNT 1 FORCE JUSTID LASTID 1-1"
	claimSecond = "XCLAIM s g c 0 2-1 TIME 5 RETRYCOUNT 1 FORCE JUSTID LASTID 2-1"
)

var revertGroups = []revertGroup{
	{name: "the documented rules", reverted: 6, cases: []revertCase{
		"HSET u mail a credit 10 | HSET u mail X | HINCRBY u credit 5 | HSET u mail a credit 15",
		"HSET u mail a | HSET u mail X | HSET u mail b | HSET u mail b",
		"SET n 10 | SET n 0 | INCR n | SET n 11",
		" | SET k X | | ",
		"RPUSH q a | LPUSH q X | LPOP q; RPUSH q b | RPUSH q a b",
		"ZADD z 5 a | ZINCRBY z 100 a | ZINCRBY z 1 a | ZADD z 6 a",
	}},
	{name: "every type", cases: []revertCase{
		"SET k ab | APPEND k X | APPEND k c; SETRANGE k 0 z | SET k zbc",
		"SETBIT b 1 1 | SETBIT b 100 1; SETBIT b 1 0 | SETBIT b 2 1; BITFIELD b INCRBY u8 8 3 | SETBIT b 1 1; SETBIT b 2 1; BITFIELD b SET u8 8 3",
		"PFADD p a | PFADD p X | PFADD p b; PFMERGE m p | PFADD p a b; PFMERGE m p",
		"SET n 10 PXAT Late | DEL n | INCR n | SET n 11 PXAT Late",
		"SET k a PXAT Late | SET k X | SET k b KEEPTTL | SET k b PXAT Late",
		"SET k a | DEL k | SET k b NX | SET k b",
		" | INCR n | PEXPIREAT n Late; INCR n | SET n 1 PXAT Late",
		"SET k a | PEXPIREAT k Late | APPEND k b | SET k ab",
		"SET k a | PEXPIREAT k Late | del k | ",
		"SET k a | SET k X | DEL k | ",
		"SET n a | SET n 1 | INCR n | [work] SET n a",
		"SET k a | DEL k | SADD k m | [work] SET k a",
		"SET n 10 | SET n 0 | INCRBYFLOAT n 1.5 | [increment] SET n 10",
		"SET n 10 | SET n 0 | INCRBYFLOAT n 1.5; SET n 3 | SET n 3",
		"SET n 10 | PEXPIREAT n Late | INCRBYFLOAT n 1.5 | SET n 11.5",
		"MSET k a j b | DEL k | DEL k j | [tried] SET k a",
		"SET k a PXAT Soon | DEL k other | APPEND k b | [old_TTL] SET k ab PXAT Soon",

		"HSET h n 10 | HSET h n 0 | HINCRBYFLOAT h n 2; HSET h m x | [increment] HSET h n 10 m x",
		"HSET h n 10 | HSET h n 0 | HINCRBYFLOAT h n 2; HSET h n 5 m x | HSET h n 5 m x",
		"HSET h n 10 | HSET h n 0 | hset h n 5 | HSET h n 5",
		"HSET h n 10 m a | HSET h m X | HINCRBYFLOAT h n 2.5 | HSET h n 12.5 m a",
		"HSET h a 1 b 2 | DEL h | HSET h c x; HINCRBY h a 5; HSETNX h b y | HSET h a 6 b y c x",
		"HSET h a 1 | HSET h b X | HDEL h a | ",
		"HSET h a 1 b 2 c 3 | HDEL h a | HDEL h a b | [tried] HSET h a 1 c 3",
		"SADD s a b | SREM s a; SADD s X Y | SADD s X c; SREM s b | SADD s a c X",
		"SADD s a b | SREM s a | SPOP s 5 | [SPOP] SADD s a",
		"SADD s a | SADD s X | SMOVE s d a | SADD d a",
		"SADD s a | SADD s X | SMOVE s d X | [filled] SADD s a",
		"ZADD z 5 a 6 b | ZADD z 1 X | ZPOPMIN z 2 | ZADD z 6 b",
		"ZADD z 5 a 6 b 7 c | ZPOPMIN z | ZREMRANGEBYRANK z 0 0; ZADD z INCR 2 a | ZADD z 7 a 7 c",
		"ZADD z 5 a | ZADD z 9 a | ZADD z GT 7 a 1 b; ZADD z NX 3 a 2 c | ZADD z 5 a 1 b 2 c",
		"GEOADD g 13 38 a | GEOADD g 0 0 a 13 38 X | GEOSEARCHSTORE d g FROMLONLAT 13 38 BYRADIUS 5 km | GEOADD g 13 38 a; GEOADD d 13 38 a",

		"RPUSH q a b c | LPOP q | LPOP q; LPUSH q d | RPUSH q d a c",
		"RPUSH q a b a c | LREM q -1 a; LSET q 0 X | LINSERT q AFTER b d; LSET q -1 e | RPUSH q a b d a e",
		"RPUSH q a b | LPUSH q X Y | LPUSH q c; LTRIM q 0 3 | RPUSH q c a",
		"RPUSH q a b c d | LTRIM q 1 2 | RPOP q 2; RPUSH q e | RPUSH q a d e",
		"RPUSH q a | LINSERT q BEFORE a a | LREM q 1 a | RPUSH q a",
		"RPUSH q a b | DEL q; RPUSH q X | RPUSH q c; LPOP q | RPUSH q a b c",
		"RPUSH q a b | RPOPLPUSH q w | RPUSH w c | RPUSH q a b; RPUSH w c",
		"RPUSH q a b | LSET q 0 X | LMOVE q w LEFT LEFT; LMOVE w w LEFT RIGHT | RPUSH q b; RPUSH w a",
		"RPUSH q a | RPUSH q X | RPOPLPUSH q w | [filled] RPUSH q a",
		"RPUSH q a | RPUSH q X | RPOPLPUSH q w; LREM w 1 X | RPUSH q a",

		twoEntries + "| XADD s 3-1 f X | XADD s MAXLEN 3 4-1 f c | XADD s 2-1 f b; XADD s 4-1 f c",
		twoEntries + "| XTRIM s MAXLEN 1 | XADD s 3-1 f c; XDEL s 2-1 | XADD s 1-1 f a; XADD s 3-1 f c",
		twoEntries + "XGROUP CREATE s g 0;" + claimFirst + "| XACK s g 1-1 |" + claimSecond + "|" + twoEntries + "XGROUP CREATE s g 0;" + claimFirst + ";" + claimSecond,
		twoEntries + "XGROUP CREATE s g 0 | XGROUP DESTROY s g | XADD s 3-1 f c |" + twoEntries + "XGROUP CREATE s g 0; XADD s 3-1 f c",
		twoEntries + "XGROUP CREATE s g 0 | XGROUP SETID s g 1-1 |" + claimSecond + "| [group]" + twoEntries + "XGROUP CREATE s g 0;" + claimSecond + "; XGROUP SETID s g 0",

		"MSET a 1 b 2 | MSET a X b Y c Z | SET b 3 | MSET a 1 b 3",
		"SET a 1; SADD b m | RENAME a b | INCR a | SET a 2; SADD b m",
		"HSET a f 1 | HSET a f X | RENAME a b; HSET b g y | HSET b f 1 g y",
		"RPUSH a x y | LPUSH a X | COPY a b; LPOP b; RPOP a | RPUSH a x; RPUSH b x y",
		"SET b old | SET a X | RENAME a b | [filled] SET b old",
		"SET a 1; SET b 2 | COPY a b REPLACE | INCR b | MSET a 1 b 3",
		"SADD a 1; SADD d old | SUNIONSTORE d a | SADD d new | SADD a 1; SADD d old new",
		"SADD a 1; SADD b 2 | SADD a X | SUNIONSTORE d a b | SADD a 1; SADD b 2; SADD d 1 2",
		"RPUSH a 2 1 | RPUSH a 0 | SORT a STORE d | [filled] RPUSH a 2 1; RPUSH d 1 2",
		"SET a 1; SET b 2 | EVAL redis.call('RESTORE','b',0,redis.call('DUMP','a'),'REPLACE') 0 | INCR b | MSET a 1 b 3",
	}},
	{name: "field TTLs", on: testserver.Kind.HasFieldTTLs, cases: []revertCase{
		"HSET h f 1; HPEXPIREAT h Late FIELDS 1 f | HSET h f X | HSET h g y | HSET h f 1 g y; HPEXPIREAT h Late FIELDS 1 f",
		"HSET h f 1 | HPEXPIREAT h Late FIELDS 1 f | HINCRBY h f 1; HINCRBYFLOAT h f 0.5 | HSET h f 2.5",
		"HSET h f 1 g 2 | HSET h f X | HPEXPIREAT h Late FIELDS 1 f | HSET h f 1 g 2; HPEXPIREAT h Late FIELDS 1 f",
		"HSET h f 1 g 2 | HPEXPIREAT h Late FIELDS 1 f | HDEL h f | [expired] HSET h f 1 g 2",
	}},
	{name: "arrays", on: testserver.Kind.HasArrays, cases: []revertCase{
		"ARSET r 0 a b c | ARSET r 0 X; ARDEL r 1 | ARDELRANGE r 1 2; ARSET r 5 d | ARMSET r 0 a 1 b 5 d",
		"ARINSERT r a | ARINSERT r X | ARINSERT r b | ARINSERT r a X b; ARDEL r 1",
		"ARINSERT r a | DEL r | ARINSERT r b | [work] ARINSERT r a b",
		"ARRING r 2 a b | ARRING r 2 X | ARRING r 2 c | [work] ARRING r 2 a b c",
	}},
	{name: "fields", fields: "mail m", reverted: 6, cases: []revertCase{
		"HSET u mail a name b | HSET u mail X name c; HSET u name d; SET k v | | HSET u mail a name d; SET k v",
		"HSET u mail a name b; PEXPIREAT u Late | DEL u | HSET u age x | HSET u mail a age x; PEXPIREAT u Late",
		"SADD s m n | SREM s m n | SADD s o | SADD s m o",
		"ZADD z 1 m 2 n | ZPOPMIN z 2 | | ZADD z 1 m",
		"SADD a m n | SUNIONSTORE d a | | SADD a m n; SADD d n",
		"HSET a mail x name y | RENAME a b | | HSET a mail x; HSET b name y",
	}},
	{name: "selected keys", selects: keysStarting("u"), reverted: 4, cases: []revertCase{
		"MSET u1 a x1 a | MSET u1 X x1 b u2 X; SET x2 c | | MSET u1 a x1 b x2 c",
		"MSET u1 a x1 a | DEL x1 u2; DEL u1 | | SET u1 a",
		"RPUSH u a b | LPUSH u X; RENAME u x | LPOP x 2 | RPUSH u a b; RPUSH x b",
	}},
	{name: "one command of a transaction", commands: "HSET", reverted: 1, cases: []revertCase{
		"HSET u f a | MULTI; HSET u f X; HINCRBY u n 1; INCR n; EXEC | | HSET u f a n 1; SET n 1",
	}},
	{name: "a script that is logged itself", commands: "set lpop", on: only(testserver.Redis62), config: []string{"lua-replicate-commands no"}, reverted: 2, cases: []revertCase{
		"SET n 10; RPUSH q a | EVAL redis.call('SET','n',0)_redis.call('SET','n',7,'NX')_redis.call('INCR','m')_redis.call('LPOP','q')_redis.call('LPOP','q') 0 |" +
			"EVAL redis.call('RPUSH','q',redis.call('INCRBYFLOAT','n',1.5))_redis.call('SETNX','n',1) 0 | MSET n 11.5 m 1; RPUSH q a 1.5",
	}},
	{name: "later moves between databases", cases: []revertCase{
		"MSET a 1 b 2 c 3 | MSET a X b Y c Z | MOVE a 1; COPY b d DB 2; SWAPDB 0 3; SELECT 3; DEL c | SELECT 1; SET a 1; SELECT 2; SET d 2; SELECT 3; SET b 2",
	}},
	{name: "a chosen move", cases: []revertCase{"SET a 1 | MOVE a 1 | SELECT 1; SET b 2 | SET a 1; SELECT 1; SET b 2"}},
	{name: "a later flush", cases: []revertCase{
		"MSET a 1 b 2 unnamed 3; SELECT 1; SET a 1 | SET a X; DEL b; SELECT 1; SET a X | FLUSHDB; INCR a | [tried] MSET a 1 b 2; SELECT 1; SET a 1",
	}},
}

// nextNumber returns the number that the server's next logged command will have.
func nextNumber(t *testing.T, server *testserver.Server) int64 {
	t.Helper()
	last := int64(0)
	for commands := aofAt(t, server.AOFPath()).Commands(); ; {
		command, err := commands.Next()
		if errors.Is(err, io.EOF) {
			return last + 1
		}
		last = noError(command, err)(t).Number
	}
}

// part returns one part of each case, and the word that each undecided database is known by.
func (g *revertGroup) part(n int) (commands [][]string, undecided map[int]string) {
	undecided = map[int]string{}
	for db, c := range g.cases {
		text := strings.TrimSpace(strings.Split(string(c), "|")[n])
		if word, rest, found := strings.Cut(text, "]"); found {
			undecided[db], text = strings.ReplaceAll(word[1:], "_", " "), rest
		}
		commands = append(append(commands, []string{"SELECT", strconv.Itoa(db)}), commandsOf(text)...)
	}
	return commands, undecided
}

func (g *revertGroup) check(t *testing.T, kind testserver.Kind) {
	config := append([]string{"databases 64"}, g.config...)
	server := testserver.Start(t, kind, testserver.Options{AppendOnly: true, Config: config})
	play := func(n int) int64 {
		commands, _ := g.part(n)
		server.DoAll(commands)
		if n == 0 {
			server.Rewrite()
		}
		return nextNumber(t, server)
	}
	writes := &Writes{Span: Span{First: play(0), Before: play(1)}, Commands: strings.Fields(g.commands)}
	for field := range strings.FieldsSeq(g.fields) {
		writes.Fields = append(writes.Fields, []byte(field))
	}
	play(2)
	log := aofAt(t, server.AOFPath())
	undo := func(policy ConflictPolicy) (*Rescue, error) {
		return undoEachWay(t, log, UndoOptions{Writes: writes, Select: g.selects, OnConflict: policy, Now: undoNow})
	}
	stateOf := func(rescue *Rescue) *testserver.State {
		return testserver.StateOf(t, kind, rdbFor(t, kind, noError(rescue.Source())(t)), config...)
	}
	rescue := noError(undo(KeepOld))(t)
	got := stateOf(rescue)
	requireCounts(t, rescue, got, undoNow)
	if g.reverted != 0 && rescue.Reverted != g.reverted {
		t.Errorf("%d commands were taken back, want %d", rescue.Reverted, g.reverted)
	}

	want, undecided := g.part(3)
	if _, err := undo(Merge); errors.As(err, new(*UndecidedError)) != (len(undecided) > 0) {
		t.Errorf("with no policy: %v", err)
	}
	if len(undecided) > 0 {
		actual, kept := server.State(), stateOf(noError(undo(KeepNew))(t))
		for _, d := range rescue.Undecided {
			requireData(t, fmt.Sprint("KeepNew for ", d), stateOfKey(actual, d.Key), stateOfKey(kept, d.Key))
		}
	}
	for _, d := range rescue.Undecided {
		if word, found := undecided[d.DB]; !found || !strings.Contains(d.Reason, word) {
			t.Errorf("%s: %v", g.cases[d.DB], d)
		}
		delete(undecided, d.DB)
	}
	for db := range undecided {
		t.Errorf("%s: nothing is undecided", g.cases[db])
	}
	requireData(t, "the result, with a database for each case", stateAfter(server, want), got)
}

func stateOfKey(state *testserver.State, key Key) *testserver.State {
	if found := state.Find(key.DB, string(key.Name)); found != nil {
		return &testserver.State{Keys: []testserver.Key{*found}}
	}
	return &testserver.State{}
}

func TestUndoWrites(t *testing.T) {
	testserver.Each(t, func(t *testing.T, kind testserver.Kind) {
		for i, g := range revertGroups {
			// The first three depend on what a server logs.
			if g.on != nil && !g.on(kind) || i > 2 && (kind == testserver.Redis72 || kind == testserver.Redis74) {
				continue
			}
			t.Run(g.name, func(t *testing.T) {
				t.Parallel()
				g.check(t, kind)
			})
		}
	})
}
