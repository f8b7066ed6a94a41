package restore

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/release"
	"github.com/rdbtool/rdbtool/internal/server/live"
	"github.com/rdbtool/rdbtool/rdb"
)

// A proxy such as twemproxy hangs up on INFO, RENAME and much else, but passes
// a script on to the server of its first key. The script can then run any command there.
const (
	runCommand = "return redis.pcall(unpack(ARGV))"
	identify   = "return string.match(redis.call('INFO', 'server'), 'run_id:(%w+)')"
	// mostScriptArgs is even, and well under what Lua's unpack takes.
	mostScriptArgs = 4000
	// samples is the number of names with which the servers behind a proxy are found.
	samples = 4096
)

// A proxy stands before servers that share the keys.
type proxy struct {
	// keys holds a name that leads to each of the servers. It is empty if they run no scripts.
	keys []string
	// oldest is the release line of the oldest of them.
	oldest rdb.Target
}

func (p *proxy) takesScripts() bool { return len(p.keys) > 0 }

func (sh *shard) hidesEvictions() bool { return sh.proxy != nil && !sh.proxy.takesScripts() }

// countMissing asks for every key again, where that is the only sign of an eviction.
func (p *Plan) countMissing(ctx context.Context) (int64, error) {
	if !slices.ContainsFunc(p.server.shards, (*shard).hidesEvictions) {
		return 0, nil
	}
	found, err := p.server.survey(ctx, p.data, Options{OnConflict: Skip})
	if early, ok := errors.AsType[beforeWriteError](err); ok {
		err = early.cause // by now, keys have been written
	}
	if ctx.Err() != nil {
		return 0, ctx.Err()
	} else if err != nil {
		return 0, fmt.Errorf("looking for the keys that were written: %v", err) //nolint:errorlint // the advice for a refusal would not fit
	}
	return found.forecast.Keys, nil
}

// confirmProxy returns nil if a node that has given no INFO, for a cause, is a proxy.
func confirmProxy(ctx context.Context, node live.Node, cause error) error {
	if _, err := node.AsProxy().Do(ctx, "PING"); err == nil || errors.Is(err, live.ErrLogin) {
		return err
	}
	return cause
}

func appendScript[T string | []byte](wire []byte, key T, args ...T) []byte {
	return aof.AppendCommand(wire, append([]T{T("EVAL"), T(runCommand), T("1"), key}, args...)...)
}

// splitForScript cuts a command that adds elements into several that a script can pass on. It returns nil for another that is too long.
func splitForScript(args [][]byte) (commands [][][]byte) {
	if len(args) <= mostScriptArgs {
		return [][][]byte{args}
	}
	if slices.Contains([]string{"RPUSH", "SADD", "ZADD", "HSET", "ARMSET", "XDEL"}, string(args[0])) {
		for elements := range slices.Chunk(args[2:], mostScriptArgs) {
			commands = append(commands, slices.Concat(args[:2], elements))
		}
	}
	return commands
}

// askAbout runs a command on the server that holds key.
func (l *link) askAbout(key []byte, args ...string) (live.Reply, error) {
	if !l.isProxy {
		return l.Ask(args...)
	}
	answers, err := l.AskRaw(appendScript(nil, string(key), args...), 1)
	return answers[0], err
}

// sendPiece is askAbout for a command that adds to a huge key. It returns the first reply that is an error.
func (l *link) sendPiece(key []byte, c *aof.Command) (live.Reply, error) {
	wire, count := c.Raw, 1
	if l.isProxy {
		commands := splitForScript(c.Args)
		wire, count = nil, len(commands)
		for _, args := range commands {
			wire = appendScript(wire, key, args...)
		}
	}
	answers, err := l.AskRaw(wire, count)
	if i := slices.IndexFunc(answers, live.Reply.Failed); i >= 0 {
		return answers[i], err
	}
	return live.Reply{}, err
}

// lookBehindProxy finds the servers behind the shard, and sums them up in its info.
func (sh *shard) lookBehindProxy() error {
	if err := sh.findServers(); err != nil {
		return err
	}
	infos, err := sh.infos()
	if err != nil {
		return err
	}
	sh.info, sh.proxy.oldest = live.Info{}, rdb.Targets()[0]
	var limit, free int64
	for i, info := range infos {
		if err := sh.needWritable(info, "has a server that "); err != nil {
			return err
		}
		target, err := info.Target()
		if err != nil {
			return sh.refusal(Other, "cannot be written for: %v", err)
		}
		if i == 0 || release.Of(target) < release.Of(sh.proxy.oldest) {
			sh.info, sh.proxy.oldest = maps.Clone(info), target
		}
		room, _ := info.Room()
		limit, free = limit+info.Int("maxmemory"), free+room
	}
	if slices.ContainsFunc(infos, func(info live.Info) bool { return info.Int("maxmemory") == 0 }) {
		limit, free = 0, 0
	}
	sh.info["maxmemory"], sh.info["used_memory"] = strconv.FormatInt(limit, 10), strconv.FormatInt(limit-free, 10)
	// The proxy's database 0 may be any of theirs, and it has no slots.
	for _, field := range []string{"mem_not_counted_for_evict", "# Keyspace", "cluster_enabled"} {
		delete(sh.info, field)
	}
	sh.noteProxyLimits(infos)
	return nil
}

func (sh *shard) noteProxyLimits(infos []live.Info) {
	if len(infos) == 0 {
		sh.unchecked = append(sh.unchecked, fmt.Sprintf("the servers' release (the data is written for %v)", sh.proxy.oldest), "room under maxmemory", "evictions")
	} else if slices.ContainsFunc(infos, func(info live.Info) bool { return info.Int("maxmemory") > 0 }) {
		sh.unchecked = append(sh.unchecked, "each server's own room under maxmemory")
	}
	sh.unchecked = append(sh.unchecked, "proto-max-bulk-len and client-query-buffer-limit (their defaults are assumed)", "that every server takes writes")
}

func (sh *shard) findServers() error {
	name := func(i int) string { return strconv.Itoa(i*7919) + ":rdbtool:" + strconv.Itoa(i) }
	var wire []byte
	for i := range samples {
		wire = aof.AppendCommand(wire, "EVAL", identify, "1", name(i))
	}
	answers, err := sh.questions.AskRaw(wire, samples)
	if err != nil {
		return err
	}
	seen := map[string]bool{}
	for i, r := range answers {
		if id := string(r.Text); id != "" && !seen[id] {
			seen[id], sh.proxy.keys = true, append(sh.proxy.keys, name(i))
		}
	}
	if i := slices.IndexFunc(answers, live.Reply.Failed); i >= 0 && sh.proxy.takesScripts() {
		return sh.refusal(Other, "has a server that does not answer as the others do: %s", answers[i].Failure)
	}
	return nil
}

// infos asks the shard, or each known server behind it, for INFO.
func (sh *shard) infos() ([]live.Info, error) {
	if sh.proxy == nil {
		info, err := sh.questions.Info()
		return []live.Info{info}, err
	}
	var infos []live.Info
	for _, key := range sh.proxy.keys {
		r, err := sh.questions.askAbout([]byte(key), "INFO")
		if err != nil {
			return nil, err
		} else if r.Failed() {
			return nil, fmt.Errorf("a server behind %v answers INFO with: %w", sh.node, r.Err())
		}
		infos = append(infos, live.ParseInfo(string(r.Text)))
	}
	return infos, nil
}
