package rewrite

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

// mergeCase is one key, called K, that was written on both sides of a flush. Commands are separated by
// semicolons. A server that is sent want has the expected result.
type mergeCase struct {
	before, after, want string
	outcome             Outcome
	// doubt is a word of the reason for which the key is uncertain.
	doubt string
	needs func(testserver.Kind) bool
}

// The expiry time Soon has not come for the servers, and has passed at undoNow. Late has not.
var mergeCases = []mergeCase{
	{before: "RPUSH K a b", after: "RPUSH K c d; LPOP K", want: "RPUSH K a b d", outcome: Merged},
	{before: "LPUSH K a b", after: "LPUSH K c; RPOP K", want: "RPUSH K b a", outcome: Merged},
	{before: "RPUSH K a b", after: "RPUSH K a b", want: "RPUSH K a b", outcome: Rebuilt},
	{before: "ZADD K 1 a", after: "ZADD K 5 b 6 c; ZPOPMIN K", want: "ZADD K 1 a 6 c", outcome: Merged},
	{before: "HSET K x 1 y 2", after: "HSET K y 3 z 4", want: "HSET K x 1 y 3 z 4", outcome: Merged},
	{before: "SADD K a b", after: "SADD K b c; SREM K b", want: "SADD K a c", outcome: Merged},
	{before: "SET K 100", after: "INCR K", want: "SET K 101", outcome: Merged},
	{before: "SET K 7; PEXPIREAT K Soon", after: "INCR K", want: "SET K 1", outcome: Expired},
	{before: "SET K ann", after: "SET K bob NX", want: "SET K bob", outcome: Replaced},
	{before: "SET K text", after: "SADD K m", want: "SADD K m", outcome: Retyped},

	// Whole keys and expiry times.
	{before: "SET K text", after: "SADD K m; SREM K m", outcome: Deleted},
	{before: "RPUSH K a", after: "RPUSH K b; DEL K", outcome: Deleted},
	{before: "RPUSH K a", after: "RPUSH K b; UNLINK K; RPUSH K c", want: "RPUSH K c", outcome: Replaced},
	{before: "SET K a", after: "DEL K", want: "SET K a"},
	{before: "SET K a", after: "SET K' b; DEL K K'", want: "SET K a", doubt: "tried to remove"},
	{before: "SET K 5; PEXPIREAT K Late", after: "INCR K", want: "SET K 6", outcome: Merged},
	{before: "SADD K a", after: "SADD K b; PEXPIREAT K Late", want: "SADD K a b; PEXPIREAT K Late", outcome: Merged},
	{before: "RPUSH K a; PEXPIREAT K Late", after: "RPUSH K b; LPOP K", want: "RPUSH K a; PEXPIREAT K Late", outcome: Merged},
	{before: "SADD K a", after: "SADD K' b; RENAME K' K", want: "SADD K b", outcome: Replaced},
	{before: "SADD K a", after: "SADD K b; RENAME K K'", want: "SADD K' b", outcome: Deleted},
	{before: "SADD K a", after: "SADD K b; COPY K K'", want: "SADD K a b; SADD K' b", outcome: Merged},
	{before: "SADD K a", after: "SELECT 1; SADD K b; MOVE K 0; SELECT 0", want: "SADD K b", outcome: Replaced},
	{before: "SADD K a", after: "SELECT 1; SADD K' b; COPY K' K DB 0; DEL K'; SELECT 0", want: "SADD K b", outcome: Replaced},
	{before: "SADD K a", after: "SADD K b; MOVE K 1", want: "SELECT 1; SADD K b; SELECT 0", outcome: Deleted},
	{before: "SADD K a", after: "SADD K' b; SUNIONSTORE K K K'", want: "SADD K b; SADD K' b", outcome: Replaced},
	{before: "SADD K a", after: "SADD K'' b; SUNIONSTORE K' K K''", want: "SADD K a; SADD K' b; SADD K'' b"},
	{before: "RPUSH K 9", after: "RPUSH K 2 1; SORT K STORE K", want: "RPUSH K 1 2", outcome: Replaced},

	// Strings.
	{before: "SET K old", after: "SET K new", want: "SET K new", outcome: Replaced},
	{before: "SET K 10", after: "INCRBY K 5; DECR K; DECRBY K 20", want: "SET K -6", outcome: Merged},
	{before: "SET K 10", after: "INCR K; SET K 1; INCR K", want: "SET K 2", outcome: Replaced},
	{before: "SET K 10", after: "INCR K; MSET K' 1 K 1", want: "MSET K 1 K' 1", outcome: Replaced},
	{before: "SET K 10", after: "INCR K; GETSET K 1", want: "SET K 1", outcome: Replaced},
	{before: "SET K 10", after: "SETNX K 0; INCR K", want: "SET K 1", outcome: Replaced},
	{before: "SET K text", after: "INCR K", want: "SET K 1", outcome: KeptNew},
	{before: "SET K 9223372036854775807", after: "INCR K", want: "SET K 1", outcome: KeptNew},
	{before: "SET K 10.5", after: "INCRBYFLOAT K 1.25", want: "SET K 1.25", outcome: Replaced, doubt: "float"},
	{before: "SET K ab", after: "APPEND K c; APPEND K d", want: "SET K abcd", outcome: Merged},
	{before: "SET K ab", after: "APPEND K a; APPEND K b", want: "SET K ab", outcome: Rebuilt},
	{before: "SET K 10", after: "INCR K; APPEND K 0", want: "SET K 10", outcome: KeptNew},
	{before: "SET K hello-world", after: "SETRANGE K 6 there!", want: "SET K hello-there!", outcome: Merged},
	{before: "SETBIT K 1 1; SETBIT K 9 1", after: "SETBIT K 9 1; SETBIT K 30 1; SETBIT K 9 0", want: "SETBIT K 1 1; SETBIT K 30 1", outcome: Merged},
	{before: "BITFIELD K SET u8 0 40 SET u8 8 7", after: "BITFIELD K INCRBY u8 0 2", want: "BITFIELD K SET u8 0 42 SET u8 8 7", outcome: Merged},
	{before: "SETBIT K 1 1", after: "SET K' x; BITOP OR K K K'", want: "MSET K x K' x", outcome: Replaced},
	{before: "PFADD K a b c", after: "PFADD K c d", want: "PFADD K a b c d", outcome: Merged},
	{before: "PFADD K a", after: "PFADD K' b; PFMERGE K K'", want: "PFADD K a b; PFADD K' b", outcome: Merged},

	// Lists.
	{before: "RPUSH K a b", after: "LPUSH K x y; RPUSH K z", want: "RPUSH K y x a b z", outcome: Merged},
	{before: "RPUSH K a", after: "LPUSH K x; RPUSH K y z; LPOP K 2; LPUSHX K w", want: "RPUSH K w a z", outcome: Merged},
	{before: "RPUSH K a", after: "LPUSH K x y; RPUSH K z; RPOP K 2; RPUSHX K w", want: "RPUSH K y a w", outcome: Merged},
	{before: "RPUSH K a", after: "RPUSH K a; BLPOP K 1", want: "RPUSH K a", outcome: Merged},
	{before: "RPUSH K a", after: "LPUSH K x y z; LTRIM K 0 1", want: "RPUSH K z y a", outcome: Merged},
	{before: "RPUSH K a", after: "LPUSH K x y; RPUSH K z; LTRIM K 1 -1", want: "RPUSH K x a z", outcome: Merged},
	{before: "RPUSH K x a", after: "LPUSH K x y x; RPUSH K x z; LREM K -2 x", want: "RPUSH K x y x a z", outcome: Merged},
	{before: "RPUSH K a", after: "LPUSH K x; RPUSH K y; LINSERT K AFTER x p; LINSERT K BEFORE y q", want: "RPUSH K x p a q y", outcome: Merged},
	{before: "RPUSH K a", after: "RPUSH K x y; LSET K 0 z", want: "RPUSH K a z y", outcome: Merged},
	{before: "RPUSH K a", after: "RPUSH K' x y; RPOPLPUSH K' K; LMOVE K' K LEFT RIGHT", want: "RPUSH K y a x", outcome: Merged},
	{before: "RPUSH K a", after: "LPUSH K x y; LMOVE K K' LEFT LEFT", want: "RPUSH K x a; RPUSH K' y", outcome: Merged},
	{before: "RPUSH K a", after: "RPUSH K x y; RPOPLPUSH K K", want: "RPUSH K y a x", outcome: Merged},
	{before: "RPUSH K a b", after: "RPUSH K a b c", want: "RPUSH K a b a b c", outcome: Merged, doubt: "twice"},

	// Sets, sorted sets and hashes.
	{before: "SADD K a", after: "SADD K b; SPOP K", want: "SADD K a", outcome: Merged},
	{before: "SADD K a", after: "SADD K a; SPOP K", outcome: Deleted},
	{before: "HSET K a 1 b 2", after: "HSET K a 3 b 2 c 4", want: "HSET K a 3 b 2 c 4", outcome: Replaced},
	{before: "SADD K a", after: "SADD K a b", want: "SADD K a b", outcome: Rebuilt},
	{before: "SET K ab", after: "SETRANGE K 0 cd", want: "SET K cd", outcome: Replaced},
	{before: "SADD K a", after: "SADD K b; SPOP K 5", outcome: Deleted, doubt: "SPOP"},
	{before: "SADD K a b", after: "SADD K c d; SREM K a c", want: "SADD K a b d", outcome: Merged, doubt: "tried to remove"},
	{before: "SADD K a b", after: "SADD K' a; SMOVE K' K a; SMOVE K K'' a", want: "SADD K b; SADD K'' a", outcome: Merged},
	{before: "ZADD K 10 a 20 b", after: "ZINCRBY K 1.5 a; ZADD K INCR 1 a; ZINCRBY K 3 c", want: "ZADD K 12.5 a 20 b 3 c", outcome: Merged},
	{before: "ZADD K 10 a 20 b", after: "ZINCRBY K 1 a; ZADD K 1 a 2 b; ZINCRBY K 1 b", want: "ZADD K 1 a 3 b", outcome: Replaced},
	{before: "ZADD K 10 a", after: "ZINCRBY K 1 a; ZADD K NX 5 a 6 b", want: "ZADD K 11 a 6 b", outcome: Merged},
	{before: "ZADD K 10 a", after: "ZINCRBY K 1 a; ZREM K a; ZINCRBY K 2 a", want: "ZADD K 2 a", outcome: Replaced},
	{before: "ZADD K 10 a 1 b", after: "ZADD K 2 a 9 c; ZREMRANGEBYSCORE K 0 5", want: "ZADD K 1 b 9 c", outcome: Merged},
	{before: "ZADD K 10 a", after: "ZADD K 1 b; ZADD K XX 3 a 3 b", want: "ZADD K 10 a 3 b", outcome: Merged},
	{before: "ZADD K inf a", after: "ZINCRBY K -inf a", want: "ZADD K -inf a", outcome: Replaced},
	{before: "GEOADD K 1 2 a 3 4 b", after: "GEOADD K 5 6 b", want: "GEOADD K 1 2 a 5 6 b", outcome: Merged},
	{before: "HSET K n 10 m 20 t x", after: "HINCRBY K n 1; HINCRBY K m 1; HSET K m 1; HINCRBY K t 1", want: "HSET K n 11 m 1 t 1", outcome: Merged},
	{before: "HSET K n 10 m 1", after: "HINCRBY K n 1; HDEL K n; HINCRBY K n 2", want: "HSET K n 2 m 1", outcome: Merged},
	{before: "HSET K a 1 b 2", after: "HSETNX K a x; HDEL K a", want: "HSET K b 2", outcome: Merged},
	{before: "HSET K n 10.5", after: "HINCRBYFLOAT K n 1", want: "HSET K n 1", outcome: Replaced, doubt: "float"},
	{
		before: "HSET K a 1 b 2 c 3 n 5; HPEXPIREAT K Late FIELDS 2 a b; HPEXPIREAT K Soon FIELDS 1 n",
		after:  "HSET K b x c y; HPEXPIREAT K Late FIELDS 1 c; HINCRBY K n 1",
		want:   "HSET K a 1 b x c y n 1; HPEXPIREAT K Late FIELDS 2 a c", outcome: Merged, needs: testserver.Kind.HasFieldTTLs,
	},

	// Streams and arrays.
	{before: "XADD K 1-1 f a; XADD K 2-1 f b", after: "XADD K 3-1 f c; XADD K MAXLEN 1 4-1 f d", want: "XADD K 1-1 f a; XADD K 2-1 f b; XADD K 4-1 f d", outcome: Merged},
	{
		before: "XADD K 1-1 f a; XADD K 2-1 f b; XADD K 5-1 f c", after: "XADD K 1-1 f x; XADD K 2-1 f y; XDEL K 2-1; XADD K 3-1 f z",
		want: "XADD K 1-1 f x; XADD K 3-1 f z; XADD K 5-1 f c", outcome: Merged,
	},
	{
		before: "XADD K 1-1 f a; XADD K 2-1 f b; XGROUP CREATE K g 1-1; XGROUP CREATE K idle 0; XGROUP CREATE K gone 0; " + pending("old", "1-1"),
		after:  "XGROUP CREATE K g $ MKSTREAM; XGROUP CREATE K gone 0; XGROUP DESTROY K gone; XADD K 3-1 f c",
		want:   "XADD K 1-1 f a; XADD K 2-1 f b; XADD K 3-1 f c; XGROUP CREATE K g 1-1; XGROUP CREATE K idle 0; " + pending("old", "1-1"), outcome: Merged,
	},
	{
		before: "XADD K 1-1 f a; XADD K 2-1 f b; XGROUP CREATE K g 1-1; " + pending("old", "1-1"),
		after:  "XADD K 3-1 f c; XGROUP CREATE K g 3-1; " + pending("new", "3-1"),
		want:   "XADD K 1-1 f a; XADD K 3-1 f c; XADD K 3-2 f b; XGROUP CREATE K g 3-1; " + pending("old", "1-1") + "; " + pending("new", "3-1"), outcome: Merged,
	},
	{
		before: "XADD K 1-1 f a; XADD K 2-1 f b; XGROUP CREATE K g 0; XGROUP CREATE K fast 1-1",
		after:  "XADD K 3-1 f c; XGROUP CREATE K g 3-1; XGROUP CREATE K fast 3-1",
		want:   "XADD K 3-1 f c; XADD K 3-2 f a; XADD K 3-3 f b; XGROUP CREATE K g 3-1; XGROUP CREATE K fast 3-2", outcome: Merged,
	},
	{
		before: "XADD K 1-1 f a; XGROUP CREATE K g 0; XGROUP CREATE K slow 1-1", after: "XADD K 3-1 f c; XGROUP CREATE K g 3-1",
		want: "XADD K 3-1 f c; XADD K 3-2 f a; XGROUP CREATE K g 3-1; XGROUP CREATE K slow 1-1", outcome: Merged, doubt: "again",
	},
	{before: "XADD K 1-1 f a", after: "XADD K 3-1 f c; XGROUP CREATE K g 3-1", want: "XADD K 3-1 f c; XADD K 3-2 f a; XGROUP CREATE K g 3-1", outcome: Merged},
	{
		before: "XADD K 1-1 f a; XGROUP CREATE K g 0", after: "XADD K 1-1 f x; XGROUP CREATE K g 0",
		want: "XADD K 1-1 f x; XADD K 1-2 f a; XGROUP CREATE K g 0", outcome: Merged,
	},
	{before: "ARSET K 0 a b c d", after: "ARMSET K 1 x 2 y 9 z; ARDELRANGE K 2 5", want: "ARMSET K 0 a 1 x 3 d 9 z", outcome: Merged, needs: testserver.Kind.HasArrays},
	{before: "ARINSERT K a b c", after: "ARINSERT K x y; ARDEL K 1", want: "ARMSET K 0 x 2 c; ARSEEK K 2", outcome: Merged, needs: testserver.Kind.HasArrays},
	{before: "ARRING K 3 a b", after: "ARRING K 3 x", want: "ARRING K 3 x", outcome: KeptNew, needs: testserver.Kind.HasArrays},
}

func pending(consumer, id string) string {
	return "XCLAIM K g " + consumer + " 0 " + id + " TIME 1000 RETRYCOUNT 1 FORCE JUSTID"
}

func TestUndoMergesEachKeyByWhatLaterCommandsDid(t *testing.T) {
	eachUndoKind(t, func(t *testing.T, kind testserver.Kind) {
		var before, after, want, saved [][]string
		cases := map[string]mergeCase{}
		for i, c := range mergeCases {
			if c.needs != nil && !c.needs(kind) {
				continue
			}
			key := "case" + strconv.Itoa(i)
			named := func(text string) [][]string {
				commands := commandsOf(text)
				for _, args := range commands {
					for i, arg := range args {
						if strings.TrimRight(arg, "'") == "K" {
							args[i] = key + arg[1:]
						}
					}
				}
				return commands
			}
			before, after, want = append(before, named(c.before)...), append(after, named(c.after)...), append(want, named(c.want)...)
			cases[key] = c
			if c.outcome != "" {
				saved = append(saved, named(c.before)...)
			}
		}
		for _, inBase := range []bool{false, true} {
			server := testserver.Start(t, kind, testserver.Options{AppendOnly: true})
			server.DoAll(before)
			if inBase {
				server.Rewrite()
			}
			server.Do("FLUSHALL")
			server.DoAll(after)
			rescue := noError(undoEachWay(t, aofAt(t, server.AOFPath()), UndoOptions{Flush: OnlyFlush, Now: undoNow, Redeliver: true}))(t)
			requireData(t, "the result", stateAfter(server, want), rescuedState(t, kind, rescue))
			requireData(t, "the saved conflicts", stateAfter(server, saved), testserver.StateOf(t, kind, rdbFor(t, kind, rescue.Saved())))
			for key, c := range cases {
				c.checkReport(t, key, rescue)
			}
		}
	})
}

func (c mergeCase) checkReport(t *testing.T, key string, rescue *Rescue) {
	t.Helper()
	var outcome Outcome
	if i := slices.IndexFunc(rescue.Conflicts, func(c Conflict) bool { return string(c.Name) == key }); i >= 0 {
		outcome = rescue.Conflicts[i].Outcome
	}
	var doubt string
	if i := slices.IndexFunc(rescue.Uncertain, func(d Doubt) bool { return string(d.Name) == key }); i >= 0 {
		doubt = rescue.Uncertain[i].Reason
	}
	if outcome != c.outcome || !strings.Contains(doubt, c.doubt) || (doubt == "") != (c.doubt == "") {
		t.Errorf("%q then %q: outcome %q and doubt %q, want %q and %q", c.before, c.after, outcome, doubt, c.outcome, c.doubt)
	}
}
