package workload

import (
	"slices"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

// A rule is a pattern with the conditions under which it is used.
type rule struct {
	needs   Group
	on      func(testserver.Kind) bool
	weight  int
	text    string
	pattern pattern
}

// A line is a rule's weight and the text of its pattern.
type line struct {
	weight int
	text   string
}

func section(needs Group, on func(testserver.Kind) bool, lines []line) []rule {
	made := make([]rule, len(lines))
	for i, l := range lines {
		made[i] = rule{needs: needs, on: on, weight: l.weight, text: l.text, pattern: compile(l.text)}
	}
	return made
}

func every(testserver.Kind) bool       { return true }
func since7(k testserver.Kind) bool    { return k != testserver.Redis62 }
func redis8(k testserver.Kind) bool    { return k == testserver.Redis88 }
func valkey(k testserver.Kind) bool    { return k.IsValkey() }
func newest(k testserver.Kind) bool    { return redis8(k) || valkey(k) }
func fieldTTLs(k testserver.Kind) bool { return k.HasFieldTTLs() }

const (
	ttl       = "EX <seconds>|PX <milliseconds>|EXAT <at-seconds>|PXAT <at-milliseconds>"
	condition = "(IFEQ (a|b)|IFNE (a|b)|IFDEQ <digest-of-a>|IFDNE <digest-of-a>)"
	side      = "(LEFT|RIGHT)"
	brief     = "0.001"           // a timeout that a push just before keeps from mattering
	unit      = "(km|KM|mi|m|ft)" // Redis 6.2 takes only small letters
	nearest   = "[ASC|DESC] [COUNT <positive> [ANY]]"
	area      = "(FROMMEMBER <member>|FROMLONLAT <longitude> <latitude>) (BYRADIUS <distance>|BYBOX <distance> <distance>) "
	polygon   = "BYPOLYGON (3 13 38 14 38.2 13.4 39|4 13.1 38.1 13.9 38.2 13.8 38.9 13.2 38.7) "
	trim      = "(MAXLEN (= <small>|20|150)|MINID [=] <id>|MAXLEN ~ (3|50) [LIMIT (0|2|100)]|MINID ~ <id> [LIMIT (0|2|100)])"
	refs      = "[KEEPREF|DELREF|ACKED]"
	entry     = "(f <value>|f <value> g <value>|{<member> <value>})"
)

var flush = compile("(FLUSHDB|FLUSHALL) [SYNC|ASYNC]")

var rules = slices.Concat(
	section(Strings, every, []line{
		{8, "SET <str> <value> [NX|XX|GET|XX GET] [" + ttl + "|KEEPTTL]"},
		{2, "SET <num> (<step>|<decimal>) [KEEPTTL]"},
		{2, "(SETNX|GETSET) <str> <value>"},
		{2, "(SETEX <str> <seconds>|PSETEX <str> <milliseconds>) <value>"},
		{2, "(MSET|MSETNX) {<str> <value>}"},
		{2, "APPEND (<str> <value>|<num> <small>)"},
		{2, "SETRANGE (<str>|<num>) <offset> <value>"},
		{2, "GETDEL (<str>|<num>)"},
		{2, "GETEX <str> [" + ttl + "|PERSIST]"},
		{4, "((INCR|DECR) <num>|(INCRBY|DECRBY) <num> <step>)"},
		{1, "INCRBYFLOAT <num> <decimal>"},
		{1, "DEL <num>; INCRBY <same> <step>"},
	}),
	section(Strings, since7, []line{{1, "SET <str> <value> NX GET [" + ttl + "]"}}),
	section(Strings, newest, []line{{3, "MSETEX #{<str> <value>} [NX|XX] [" + ttl + "|KEEPTTL]"}}),
	section(Strings, redis8, []line{
		{3, "(SET <str> a; SET <same>|SET <str>) <value> " + condition + " [GET] [" + ttl + "|KEEPTTL]"},
		{2, "SET <str> a; DELEX <same> [" + condition + "]"},
		{3, "INCREX <num> [BYINT <step>|BYFLOAT <decimal>] [SATURATE] [LBOUND -50] [UBOUND 50] [(" + ttl + ") [ENX]|PERSIST]"},
	}),
	section(Strings, valkey, []line{
		{2, "SET <str> a; SET <same> <value> IFEQ (a|b) [GET] [" + ttl + "|KEEPTTL]"},
		{2, "SET <str> a; DELIFEQ <same> (a|b)"},
	}),

	section(Bitmaps, every, []line{
		{4, "SETBIT (<bits>|<bits>|<num>) <offset> (0|1|1)"},
		// It ends in a change, since a BITFIELD whose writes all fail creates its key and is not logged.
		{5, "BITFIELD <bits> {[OVERFLOW (WRAP|SAT|FAIL)] (GET <bit-type> <bit-offset>|(SET|INCRBY|INCRBY) <bit-type> <bit-offset> <step>)} " +
			"OVERFLOW WRAP INCRBY u1 0 1"},
		{3, "BITOP ((AND|OR|XOR) <bits> {<bits>|<bits>|<str>}|NOT <bits> <bits>)"},
	}),
	section(Bitmaps, redis8, []line{{3, "BITOP (DIFF|DIFF1|ANDOR|ONE) <bits> <bits> {<bits>|<str>}"}}),

	section(HyperLogLogs, every, []line{
		{5, "PFADD <hll> [{<member>|<unique>}]"},
		{1, "PFADD <hll> (*{<unique>}|*{<unique> <unique> <unique> <unique> <unique> <unique>})"},
		{2, "PFMERGE <hll> [{<hll>}]"},
		{2, "PFCOUNT <hll> [<hll>]"},
		{1, "(PFDEBUG (TODENSE|TODENSE|GETREG)|DEL) <hll>"},
	}),

	section(Lists, every, []line{
		{10, "(LPUSH|RPUSH|LPUSH|RPUSH|LPUSHX|RPUSHX) <list> {<value>}"},
		{1, "RPUSH <list> (*{<value>}|{<value>})"},
		{2, "LINSERT <list> (BEFORE|AFTER) <member> <value>"},
		{2, "LSET <list> <signed> <value>"},
		{2, "LREM <list> <signed> <member>"},
		{1, "LTRIM <list> (<small> (-1|-2|-3)|<signed> <signed>)"},
		{2, "(LPOP|RPOP) <list> [<small>]"},
		{2, "(RPOPLPUSH <list> <list>|LMOVE <list> <list> " + side + side + ")"},
		{1, "RPUSH <list> <value>; (BLPOP|BRPOP) <same> [<list>] " + brief},
		{2, "RPUSH <list> <value>; (BRPOPLPUSH <same> <list>|BLMOVE <same> <list> " + side + side + ") " + brief},
	}),
	section(Lists, since7, []line{
		{1, "LMPOP #{<list>} " + side + " [COUNT <positive>]"},
		{1, "RPUSH <list> <value>; BLMPOP " + brief + " 1 <same> " + side + " [COUNT <positive>]"},
	}),

	section(Sets, every, []line{
		{10, "SADD <set> ({<member>}|{<member>}|{<signed>})"},
		{1, "SADD <set> (*{<unique>}|*{<step>}|{<integer>})"},
		{2, "SREM <set> {<member>}"},
		{2, "SMOVE <set> <set> <member>"},
		{2, "SPOP <set> [<small>|<small>|100]"},
		{3, "(SINTERSTORE|SUNIONSTORE|SDIFFSTORE) <set> {<set>}"},
	}),

	section(SortedSets, every, []line{
		{10, "ZADD <zset> [NX|XX|GT|LT|XX GT|XX LT] [CH] {<score> <member>}"},
		{1, "ZADD <zset> (*{<score> <unique>}|<score> <integer>)"},
		{2, "ZADD <zset> [NX|XX|GT|LT] INCR <score> <member>"},
		{2, "ZINCRBY <zset> <score> <member>"},
		{2, "ZREM <zset> {<member>}"},
		{2, "(ZPOPMIN|ZPOPMAX) <zset> [<small>]"},
		{1, "ZADD <zset> <score> <member>; (BZPOPMIN|BZPOPMAX) <same> [<zset>] " + brief},
		{1, "ZREMRANGEBYRANK <zset> <signed> <signed>"},
		{1, "ZREMRANGEBYSCORE <zset> <score-bound> <score-bound>"},
		{3, "(ZUNIONSTORE|ZINTERSTORE) <zset> #{<zset>|<zset>|<set>} [WEIGHTS ={<signed>|<score>}] [AGGREGATE (SUM|MIN|MAX)]"},
		{1, "ZDIFFSTORE <zset> #{<zset>|<zset>|<set>}"},
		{2, "ZRANGESTORE <zset> <zset> (<signed> <signed> [REV]|<score-bound> <score-bound> BYSCORE [REV] [LIMIT <small> <signed>])"},
		// Ranges by name are defined only where all scores are equal.
		{3, "DEL <lex>; ZADD <same> {0 <member> 0 <member>}; (ZREMRANGEBYLEX <same> <lex-bound> <lex-bound>|" +
			"ZRANGESTORE lex:out <same> <lex-bound> <lex-bound> BYLEX [REV] [LIMIT <small> <signed>])"},
	}),
	section(SortedSets, since7, []line{
		{1, "ZMPOP #{<zset>} (MIN|MAX) [COUNT <positive>]"},
		{1, "ZADD <zset> <score> <member>; BZMPOP " + brief + " 1 <same> (MIN|MAX) [COUNT <positive>]"},
	}),
	section(SortedSets, redis8, []line{{1, "(ZUNIONSTORE|ZINTERSTORE) <zset> #{<zset>|<set>} [WEIGHTS ={<signed>}] AGGREGATE COUNT"}}),

	section(Geo, every, []line{
		{8, "GEOADD <geo> [NX|XX] [CH] {<longitude> <latitude> <member> <longitude> <latitude> <unique>}"},
		{4, "(GEORADIUS <geo> <longitude> <latitude>|GEORADIUSBYMEMBER <geo> <member>) <distance> " + unit + nearest +
			" (STORE (<geo>|geo:near)|STOREDIST " + testserver.Distances + ")"},
		{2, "GEOSEARCHSTORE (geo:found|geo:near) <geo> " + area + unit + nearest},
		{2, "GEOSEARCHSTORE " + testserver.Distances + " <geo> " + area + unit + nearest + " STOREDIST"},
	}),
	section(Geo, valkey, []line{
		{1, "GEOSEARCHSTORE geo:inside <geo> " + polygon + nearest},
		{1, "GEOSEARCHSTORE " + testserver.Distances + " <geo> " + polygon + nearest + " STOREDIST"},
	}),

	section(Hashes, every, []line{
		{8, "(HSET|HSET|HMSET) <hash> {<member> <value>}"},
		{1, "HSET <hash> (*{<unique> <member>}|<value> <value>)"},
		{2, "HSETNX <hash> <member> <value>"},
		{3, "HDEL <hash> {<member>}"},
		{3, "HINCRBY <hash> <member> <step>"},
		{2, "HINCRBYFLOAT <hash> <member> <decimal>"},
	}),
	section(Hashes, newest, []line{{2, "HGETDEL <hash> FIELDS #{<member>}"}}),
	section(FieldTTLs, fieldTTLs, []line{
		{3, "HSET <hash> {<member> <signed>}"},
		{8, "(HEXPIRE <hash> <seconds>|HPEXPIRE <hash> <milliseconds>|HEXPIREAT <hash> <at-seconds>|HPEXPIREAT <hash> <at-milliseconds>) " +
			"[NX|XX|GT|LT] FIELDS #{<member>}"},
		{2, "HPERSIST <hash> FIELDS #{<member>}"},
	}),
	section(FieldTTLs, newest, []line{
		{4, "HSETEX <hash> [FNX|FXX] [" + ttl + "|KEEPTTL] FIELDS #{<member> <value>}"},
		{3, "HGETEX <hash> [" + ttl + "|PERSIST] FIELDS #{<member>}"},
	}),
	section(FieldTTLs, valkey, []line{{2, "HSETEX <hash> (NX|XX) [FNX|FXX] [" + ttl + "|KEEPTTL] FIELDS #{<member> <value>}"}}),

	section(Streams, every, []line{
		{11, "XADD <stream> [NOMKSTREAM] (<new-id>|<new-id>|<new-ms>) " + entry},
		{2, "XADD <stream> " + trim + " <new-id> " + entry},
		// The first entry keeps the second from taking today's date. Redis before 6.2.7 trims too much
		// with MINID where neighbouring IDs lie over 2^31 ms apart, and replay does not copy that fault.
		{3, "XADD <stream> <new-id> f 0; XADD <same> [[" + trim + "]] * " + entry},
		{1, "XADD <stream> <new-id> " + entry + "; [[[*{XADD <same> <new-id> f <small>;}]]]"},
		{2, "XTRIM <stream> " + trim},
		{3, "XDEL <stream> {<id>}"},
		{1, "XSETID <stream> (<new-id>|<id>)"},
		{5, "XGROUP CREATE <stream> <group> (0|$|<id>) [MKSTREAM]"},
		{1, "XGROUP SETID <stream> <group> (0|$|<id>)"},
		{1, "XGROUP DESTROY <stream> <group>"},
		{2, "XGROUP (CREATECONSUMER|DELCONSUMER) <stream> <group> <consumer>"},
		{8, "XREADGROUP GROUP <group> <consumer> [COUNT <positive>] [[NOACK]] STREAMS <stream> >"},
		{1, "XREADGROUP GROUP <group> <consumer> COUNT 2 STREAMS (<stream> 0|<stream> <stream> > >)"},
		{2, "XACK <stream> <group> {<id>}"},
		{4, "XCLAIM <stream> <group> <consumer> (0|0|0|999999999999999) {<id>} [IDLE 5000|TIME 1700000000000] [RETRYCOUNT <small>] [FORCE] [JUSTID] [LASTID <id>]"},
		{2, "XAUTOCLAIM <stream> <group> <consumer> 0 (0|<id>) [COUNT <positive>] [JUSTID]"},
	}),
	section(Streams, since7, []line{
		{4, "XADD <stream> (<new-ms-*>|*) " + entry},
		{1, "XSETID <stream> <new-id> [ENTRIESADDED (300|1000)] [MAXDELETEDID <id>]"},
		{2, "XGROUP (CREATE|SETID) <stream> <group> (0|$|<id>) ENTRIESREAD (-1|<small>)"},
	}),
	section(Streams, redis8, []line{
		{2, "XDELEX <stream> " + refs + " IDS #{<id>}"},
		{2, "XACKDEL <stream> <group> " + refs + " IDS #{<id>}"},
		{2, "(XTRIM <stream> " + trim + refs + "|XADD <stream> " + refs + trim + " <new-id> " + entry + ")"},
		// The first entry dates the second one's record, which then cannot age out during a test.
		{4, "XADD <stream> <new-id> f 0; XADD <same> " + refs + " (IDMP (p|q) <small>|IDMPAUTO (p|q)) [[" + trim + "]] * f <small> [g 1]"},
		{1, "XCFGSET <stream> (IDMP-DURATION (5000|86400) [IDMP-MAXSIZE <positive>]|IDMP-MAXSIZE (2|100))"},
		{1, "XIDMPRECORD <stream> (p|q) <small> <id>"},
		{4, "XNACK <stream> <group> (SILENT|FAIL|FATAL) IDS #{<id>} [RETRYCOUNT <small>] [FORCE]"},
		{2, "XREADGROUP GROUP <group> <consumer> [COUNT <positive>] CLAIM (0|999999999999) STREAMS <stream> >"},
	}),

	section(Arrays, redis8, []line{
		{4, "ARSET <arr> <index> {<value>}"},
		{3, "ARMSET <arr> {<index> <value>}"},
		{3, "ARINSERT <arr> {<value>}"},
		{1, "ARINSERT <arr> (*{<value>}|<decimal>)"},
		{3, "ARRING <arr> (<positive>|8|50) {<value>}"},
		{2, "ARSEEK <arr> (0|<index>)"},
		{2, "ARDEL <arr> {<index>}"},
		{2, "ARDELRANGE <arr> <index> <index> [<index> <index>]"},
	}),
	section(VectorSets, redis8, []line{
		{6, "VADD <vec> VALUES 3 <decimal> <decimal> 1 <member> [EF 50] [SETATTR <attributes>]"},
		{2, "VREM <vec> <member>"},
		{2, "VSETATTR <vec> <member> <attributes>"},
	}),

	section(Keys, every, []line{
		{3, "(DEL|UNLINK) (<key> [<key>]|<any>)"},
		{3, "(RENAME|RENAMENX) <key> <peer>"},
		{3, "COPY <key> <peer> [REPLACE]"},
		{5, "(EXPIRE <key> <seconds>|PEXPIRE <key> <milliseconds>|EXPIREAT <key> <at-seconds>|PEXPIREAT <key> <at-milliseconds>)"},
		{2, "PERSIST <key>"},
	}),
	section(Keys, since7, []line{
		{4, "(EXPIRE <key> <seconds>|PEXPIRE <key> <milliseconds>|EXPIREAT <key> <at-seconds>|PEXPIREAT <key> <at-milliseconds>) (NX|XX|GT|LT|XX GT|XX LT)"},
	}),
	section(Databases, every, []line{
		{2, "SELECT <select>"},
		{2, "MOVE <key> <db>"},
		{2, "COPY <key> (<same>|<peer>) DB <db> [REPLACE]"},
		{1, "SWAPDB <db> <db>"},
	}),

	// The order of equal weights under BY with ALPHA is undefined, so there the weights differ.
	section(Sort, every, []line{
		{3, "SORT (<list>|<set>|<zset>) (ALPHA|ALPHA|BY nosort|BY weight:*|BY object:*->weight|) [LIMIT <signed> <signed>] " +
			"[{GET (#|weight:*|object:*->name)}] [ASC|DESC] STORE (<list>|sorted)"},
		{2, "MSET {(weight:a|weight:b|weight:c|weight:1|weight:2) (<signed>|<decimal>)}; HSET (object:a|object:b|object:1) weight <signed> name <value>"},
		{1, "DEL numbers; (RPUSH|SADD) numbers {<signed> <decimal>}; SORT numbers [LIMIT <small> <signed>] [DESC] STORE sorted"},
		{1, "DEL names; (RPUSH|SADD) names {a|b|c}; MSET rank:a z rank:b 10 rank:c 9; SORT names BY rank:* ALPHA [DESC] [GET # GET rank:*] STORE sorted"},
	}),

	section(Restore, every, []line{
		{2, "(RESTORE|RESTORE-ASKING) (<str>|<list>|<set>|<hash>|<zset>) (0 <dump>|<at-milliseconds> <dump> ABSTTL) [REPLACE] [IDLETIME 1000|FREQ 5]"},
		{3, "EVAL <copy-by-dump> 2 <key> <peer> (0|<at-milliseconds> ABSTTL) [REPLACE|REPLACE IDLETIME 9]"},
	}),
	// Redis 6.2 logs a relative time as it is, so what it loads depends on when.
	section(Restore, since7, []line{{1, "RESTORE (<str>|<list>) <milliseconds> <dump> [REPLACE]"}}),

	section(Functions, since7, []line{
		{2, "FUNCTION LOAD [REPLACE] <library>"},
		{1, "FUNCTION (DELETE <library-name>|DELETE <library-name>|FLUSH [SYNC|ASYNC])"},
		{1, "FUNCTION RESTORE <function-dump> [APPEND|REPLACE|FLUSH]"},
	}),
	section(Transactions, every, []line{{4, "<transaction>"}}),
	section(Scripts, every, []line{
		{2, "EVAL <script> 0 <script-arguments>"},
		{1, "[[SCRIPT FLUSH;]] SCRIPT LOAD <script>; EVALSHA <script-sha> 0 <script-arguments>"},
	}),
	section(Scripts|Functions, since7, []line{{1, "FUNCTION LOAD REPLACE <runner-library>; FCALL run 0 <script-arguments>"}}),
)
