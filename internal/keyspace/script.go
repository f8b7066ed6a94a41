package keyspace

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/rdbtool/rdbtool/internal/keyspace/script"
)

var scriptCommands = []Command{
	{Name: "EVAL", Arity: -3, Flags: NoScript, keys: countedKeys(2, 1), unnamed: always, apply: eval},
	{Name: "EVALSHA", Arity: -3, Flags: NoScript, keys: countedKeys(2, 1), unnamed: always, apply: evalsha},
	{Name: "FCALL", Arity: -3, Flags: NoScript, keys: countedKeys(2, 1), unnamed: always, apply: fcall},
	{Name: "SCRIPT LOAD", Arity: 3, Flags: NoScript, apply: scriptLoad},
	{Name: "SCRIPT FLUSH", Arity: -2, Flags: NoScript, apply: scriptFlush},
	{Name: "EVAL_RO", Arity: -3, Flags: ReadOnly | NoScript, keys: countedKeys(2, 1)},
	{Name: "EVALSHA_RO", Arity: -3, Flags: ReadOnly | NoScript, keys: countedKeys(2, 1)},
	{Name: "FCALL_RO", Arity: -3, Flags: ReadOnly | NoScript, keys: countedKeys(2, 1)},
	{Name: "SCRIPT DEBUG", Arity: -3, Flags: ReadOnly | NoScript},
	{Name: "SCRIPT EXISTS", Arity: -3, Flags: ReadOnly | NoScript},
	{Name: "SCRIPT HELP", Arity: 2, Flags: ReadOnly | NoScript},
	{Name: "SCRIPT KILL", Arity: 2, Flags: ReadOnly | NoScript},
	{Name: "SCRIPT SHOW", Arity: 3, Flags: ReadOnly | NoScript},
}

// scripts is what a server keeps between scripts.
type scripts struct {
	machine  *script.Machine
	byDigest map[string]string
}

// LoadScript makes a script known to EVALSHA, and returns its source.
func (ks *Keyspace) LoadScript(source []byte) string {
	if ks.scripts.byDigest == nil {
		ks.scripts.byDigest = map[string]string{}
	}
	digest := script.Digest(source)
	if _, known := ks.scripts.byDigest[digest]; !known {
		ks.scripts.byDigest[digest] = string(source)
	}
	return ks.scripts.byDigest[digest]
}

func scriptLoad(c *call) error {
	c.ks.LoadScript(c.args[2])
	return nil
}

func scriptFlush(c *call) error {
	if !isFlushMode(c.args[2:]) {
		return errSyntax
	}
	c.ks.scripts = scripts{}
	return nil
}

func eval(c *call) error { return evalSource(c, c.ks.LoadScript(c.args[1])) }

func evalsha(c *call) error {
	source, known := c.ks.scripts.byDigest[strings.ToLower(string(c.args[1]))]
	if !known { // The server that logged this had the script, so its writes would be lost.
		return Unsupported("the log does not hold the script with this digest")
	}
	return evalSource(c, source)
}

func evalSource(c *call, source string) error {
	// Only old servers log scripts, so one is assumed unless the base says otherwise.
	legacy := c.ks.Release < 700 && !c.ks.Valkey
	return runScript(c, legacy, func(m *script.Machine, run script.Invocation) error { return m.Eval(source, run) })
}

func fcall(c *call) error {
	return runScript(c, false, func(m *script.Machine, run script.Invocation) error {
		return m.CallFunction(c.ks.librarySources(), string(c.args[1]), run)
	})
}

// runScript returns a Failure for a script that raised an error. As on a server, its writes until then stay.
func runScript(c *call, legacy bool, start func(*script.Machine, script.Invocation) error) error {
	n, err := parseIntIn(c.args[2], 0, int64(len(c.args)-3))
	if err != nil {
		return err
	}
	if c.ks.scripts.machine == nil {
		c.ks.scripts.machine = script.New()
	}
	h := &scriptHost{call: c.nested(), legacy: legacy, verbatim: legacy}
	err = start(c.ks.scripts.machine, script.Invocation{
		Keys: c.args[3 : 3+n], Args: c.args[3+n:], Limit: c.ks.ScriptLimit, Legacy: legacy, Valkey: c.ks.Valkey,
		Host: h.command, ReplicateCommands: h.replicateCommands,
	})
	switch failure, failed := errors.AsType[script.Error](err); {
	case !failed:
		return err
	case h.verbatim && h.changed:
		return LateScriptError{Failure(failure)}
	default:
		return Failure(failure)
	}
}

// scriptHost runs the commands of one script.
type scriptHost struct {
	call   *call
	legacy bool
	// verbatim is set while the script is under the rules of a server that logs scripts themselves.
	verbatim, wrote bool
	// changed is set once a write has worked.
	changed bool
	// unrepeatable names a command after which such a server refuses writes.
	unrepeatable string
	keys         [][]byte
}

func nameSet(names string) map[string]bool {
	set := map[string]bool{}
	for name := range strings.FieldsSeq(names) {
		set[name] = true
	}
	return set
}

var (
	// sortedForScripts have their replies sorted by a server that logs scripts.
	sortedForScripts = nameSet("SMEMBERS SINTER SUNION SDIFF HKEYS HVALS KEYS")
	// unrepeatable are those that every such server takes for random, and that replay can still run.
	unrepeatable = nameSet("XADD XTRIM XACK XCLAIM XAUTOCLAIM SPOP SRANDMEMBER HRANDFIELD ZRANDMEMBER")
	// blocksClients are refused in scripts before Redis 7.
	blocksClients = nameSet("BLPOP BRPOP BRPOPLPUSH BLMOVE BZPOPMIN BZPOPMAX")
	// scansKeys take time in proportion to their keys, even with a short reply.
	scansKeys = nameSet(`COPY SORT SORT_RO BITOP BITCOUNT BITPOS LREM LINSERT LPOS PFCOUNT PFMERGE SINTER SINTERCARD SDIFF
		SINTERSTORE SUNIONSTORE SDIFFSTORE ZINTER ZINTERCARD ZDIFF ZINTERSTORE ZUNIONSTORE ZDIFFSTORE ZRANGESTORE
		GEORADIUS GEORADIUS_RO GEORADIUSBYMEMBER GEORADIUSBYMEMBER_RO GEOSEARCH GEOSEARCHSTORE`)
)

func (h *scriptHost) replicateCommands() bool {
	h.verbatim = h.verbatim && h.wrote
	return !h.verbatim
}

func (h *scriptHost) command(args [][]byte) (script.Reply, error) {
	table := h.call.ks.table
	command := table.Lookup(args)
	switch {
	case command == nil:
		return script.Reply{}, fmt.Errorf("the script calls %q: %w", table.Name(args), ErrUnknown)
	case command.Is(NoScript), h.legacy && blocksClients[command.Name]:
		return script.Reply{Kind: script.ErrorReply, Text: "ERR this command is not allowed from scripts"}, nil
	case h.verbatim && h.unrepeatable != "" && !command.Is(ReadOnly):
		return script.Reply{}, Unsupported("the script writes after " + h.unrepeatable + ", which a server allows or refuses by a setting that the log does not show")
	}
	h.call.ks.desk.clear() // A script may go through every key.
	h.keys = command.AppendKeys(h.keys[:0], args)
	steps, decodes := h.weight(), slices.ContainsFunc(h.keys, h.isEncoded)
	replies, err := h.call.ask(command, args)
	h.wrote = h.wrote || !command.Is(ReadOnly)
	h.changed = h.changed || err == nil && !command.Is(ReadOnly)
	if unrepeatable[command.Name] {
		h.unrepeatable = command.Name
	}
	switch {
	case scansKeys[command.Name]:
		steps = max(steps, h.weight())
	case decodes: // The growth is then the base's doing.
		steps = 0
	default:
		steps = max(h.weight()-steps, 0)
	}
	if command.Name == "KEYS" {
		steps += h.call.db.keys.len()
	}
	if failure, ok := errors.AsType[Failure](err); ok {
		return script.Reply{Kind: script.ErrorReply, Text: string(failure), Steps: steps}, nil
	} else if err != nil {
		return script.Reply{}, fmt.Errorf("the script calls %q: %w", table.Name(args), err)
	}
	answer, _ := toScript(replies)
	if answer.Steps = steps; h.verbatim && sortedForScripts[command.Name] {
		slices.SortFunc(answer.Items, func(a, b script.Reply) int { return strings.Compare(a.Text, b.Text) })
	}
	return answer, nil
}

func (h *scriptHost) isEncoded(key []byte) bool {
	r := h.call.db.find(key)
	if r == nil {
		return false
	}
	_, stored := r.value.(*encoded)
	return stored
}

// weight is the size of the current command's keys, in steps.
func (h *scriptHost) weight() (steps int) {
	const bytesPerStep = script.BytesPerStep
	for _, key := range h.keys {
		r := h.call.db.find(key)
		if r == nil {
			continue
		}
		switch value := r.value.(type) {
		case *stream:
			steps += value.entries.len() * elementOverhead / bytesPerStep
		case *array:
			steps += value.len() * elementOverhead / bytesPerStep
		default:
			steps += int(sizeOf(value) / bytesPerStep)
		}
	}
	return steps
}

var scriptReplyKinds = [...]script.ReplyKind{
	nilReply: script.NilReply, intReply: script.IntReply, bulkReply: script.BulkReply,
	statusReply: script.StatusReply, arrayReply: script.ArrayReply,
}

// toScript converts the first reply among tokens, and returns the tokens after it.
func toScript(tokens []reply) (answer script.Reply, rest []reply) {
	if len(tokens) == 0 {
		return answer, nil
	}
	first, rest := tokens[0], tokens[1:]
	answer = script.Reply{Kind: scriptReplyKinds[first.kind], Int: first.n, Text: string(first.text)}
	if first.kind == arrayReply {
		answer.Items = make([]script.Reply, first.n)
		for i := range answer.Items {
			answer.Items[i], rest = toScript(rest)
		}
	}
	return answer, rest
}
