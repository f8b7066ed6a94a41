package keyspace

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/rdbtool/rdbtool/internal/base/release"
	"github.com/rdbtool/rdbtool/internal/command"
	"github.com/rdbtool/rdbtool/internal/keyspace/script"
)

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
	if !command.IsFlushMode(c.args[2:]) {
		return errSyntax
	}
	c.ks.scripts = scripts{}
	return nil
}

func eval(c *call) error { return evalSource(c, c.ks.LoadScript(c.args[1])) }

func evalsha(c *call) error {
	source, known := c.ks.scripts.byDigest[strings.ToLower(string(c.args[1]))]
	if !known { // The server that logged this had the script, so its writes would be lost.
		return Unsupported("the AOF does not hold the script with this digest")
	}
	return evalSource(c, source)
}

// errNeverLogged refuses a script that someone added to the AOF of a later server, whose Lua differs.
const errNeverLogged Unsupported = "only Redis before 7.0 writes scripts to an AOF, and a later server wrote this one"

// evalSource returns a Failure for a script that raised an error. As on a server, its writes until then stay.
func evalSource(c *call, source string) error {
	if c.ks.Writer.Has(release.ScriptEffectsOnly) {
		return errNeverLogged
	}
	if c.ks.Writer == release.Unknown { // The script itself shows an old server.
		c.ks.Writer = release.Redis62
		defer func() { c.ks.Writer = release.Unknown }()
	}
	n, err := parseIntIn(c.args[2], 0, int64(len(c.args)-3))
	if err != nil {
		return err
	}
	if c.ks.scripts.machine == nil {
		c.ks.scripts.machine = script.New()
	}
	h := &scriptHost{call: c.nested(), verbatim: true}
	err = c.ks.scripts.machine.Eval(source, script.Invocation{
		Keys: c.args[3 : 3+n], Args: c.args[3+n:], Limit: c.ks.ScriptLimit,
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
	call *call
	// verbatim is set while the script is under the rules of a server that logs scripts themselves.
	verbatim, wrote bool
	// changed is set once a write has worked.
	changed bool
	// unrepeatable names a command after which such a server refuses writes.
	unrepeatable string
	keys         [][]byte
}

func (h *scriptHost) replicateCommands() bool {
	h.verbatim = h.verbatim && h.wrote
	return !h.verbatim
}

func (h *scriptHost) command(args [][]byte) (script.Reply, error) {
	table := h.call.ks.table
	row := table.Lookup(args)
	switch {
	case row == nil:
		return script.Reply{}, fmt.Errorf("the script calls %q: %w", table.Name(args), ErrUnknown)
	case row.Is(command.NoScript):
		return script.Reply{Kind: script.ErrorReply, Text: "ERR this command is not allowed from scripts"}, nil
	case release.Redis62.Lacks(row.Need(args).Feature):
		return script.Reply{}, Unsupported("the script calls " + row.Name + " in a form that no server which logs scripts has")
	case h.verbatim && h.unrepeatable != "" && !row.Is(ReadOnly):
		return script.Reply{}, Unsupported("the script writes after " + h.unrepeatable + ", which a server allows or refuses by a setting that the AOF does not show")
	}
	h.call.ks.scratch.clear() // A script may go through every key.
	h.keys = row.AppendKeys(h.keys[:0], args)
	if err := h.call.ks.share.confine(row, args, h.keys); err != nil {
		return script.Reply{}, err
	}
	steps, decodes := h.weight(), slices.ContainsFunc(h.keys, h.isEncoded)
	replies, err := h.call.ask(row, args)
	h.wrote = h.wrote || !row.Is(ReadOnly)
	h.changed = h.changed || err == nil && !row.Is(ReadOnly)
	if row.Is(command.Random) || row.Name == "HGETALL" && h.call.ks.RandomHashOrder {
		h.unrepeatable = row.Name
	}
	switch {
	case row.Is(command.ScansKeys):
		steps = max(steps, h.weight())
	case decodes: // The growth is then the base's doing.
		steps = 0
	default:
		steps = max(h.weight()-steps, 0)
	}
	if row.Name == "KEYS" {
		steps += h.call.db.keys.len()
	}
	if failure, ok := errors.AsType[Failure](err); ok {
		return script.Reply{Kind: script.ErrorReply, Text: string(failure), Steps: steps}, nil
	} else if err != nil {
		return script.Reply{}, fmt.Errorf("the script calls %q: %w", table.Name(args), err)
	}
	answer, _ := toScript(replies)
	answer.Steps = steps
	if h.verbatim && row.Is(command.SortedInScripts) {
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

// toScript converts the first reply among tokens, and returns the tokens after it.
func toScript(tokens []reply) (answer script.Reply, rest []reply) {
	if len(tokens) == 0 {
		return answer, nil
	}
	first, rest := tokens[0], tokens[1:]
	answer = script.Reply{Kind: first.kind, Int: first.n, Text: string(first.text)}
	if first.kind == script.ArrayReply {
		answer.Items = make([]script.Reply, first.n)
		for i := range answer.Items {
			answer.Items[i], rest = toScript(rest)
		}
	}
	return answer, rest
}
