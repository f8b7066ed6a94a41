package restore

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/server/live"
	"github.com/rdbtool/rdbtool/rdb"
	"github.com/rdbtool/rdbtool/rewrite"
)

// lacksCommand reports whether a reply says that the server, or this user, has no such command.
func lacksCommand(r live.Reply) bool { return r.IsUnknownCommand() || r.LacksRight() }

// findTransactions asks whether the shard takes MULTI, and can discard one.
func (sh *shard) findTransactions() error {
	for _, command := range []string{"EXEC", "DISCARD", "MULTI"} {
		if r, err := sh.link.Ask(command); err != nil || lacksCommand(r) || command == "MULTI" && r.Failed() {
			return err
		}
	}
	sh.takesTransactions = true
	_, err := sh.link.Ask("DISCARD")
	return err
}

// A plainWriter turns small keys into plain commands. Use one for each goroutine.
type plainWriter struct {
	target  rdb.Target
	speller *rewrite.Speller
	wire    bytes.Buffer
	losses  rdb.Losses
}

// commands returns those that make e under a name. They are lent until the next call.
func (p *plainWriter) commands(e *rdb.Entry, name []byte) (wire []byte, count int, err error) {
	if p.speller == nil {
		p.speller = rewrite.NewSpeller(&p.wire, rewrite.SpellOptions{Target: p.target, NoSelect: true, NoRestore: true})
	}
	p.wire.Reset()
	renamed, before := *e, p.speller.Commands()
	renamed.Key = name
	if err = p.speller.Encode(&renamed); err == nil {
		err = p.speller.Flush()
	}
	count = int(p.speller.Commands() - before)
	for _, loss := range p.speller.Losses() {
		p.losses.Add(loss.Kind, e) // under its own name
		p.speller = nil
	}
	return p.wire.Bytes(), count, err
}

// noteCommands keeps a sample of each kind of command in wire, to try the server with.
func (n *need) noteCommands(wire []byte) {
	for c := range live.Commands(wire) {
		if _, known := n.samples[string(c.Name)]; !known && string(c.Name) != "MULTI" && string(c.Name) != "EXEC" {
			n.addSamples(map[string][]byte{string(c.Name): bytes.Clone(c.Raw)})
		}
	}
}

func (n *need) addSamples(samples map[string][]byte) {
	if n.samples == nil {
		n.samples = map[string][]byte{}
	}
	maps.Copy(n.samples, samples)
}

// needsRestore words the failure to write e with plain commands.
func (sh *shard) needsRestore(e *rdb.Entry, err error) error {
	if unsupported, ok := errors.AsType[*rdb.UnsupportedError](err); ok && sh.noRestore != "" {
		return sh.refusal(NoRestore, "does not take RESTORE (%s), and plain commands cannot write %s: %s", sh.noRestore, describeKey(e.DB, e.Key), unsupported.What)
	}
	return err
}

// tryPlainCommands queues each kind in a transaction that it discards: a server checks names and rights as it queues.
func (sh *shard) tryPlainCommands(n *need) error {
	if !sh.takesTransactions && len(n.samples) > 0 {
		sh.unchecked = append(sh.unchecked, "that the server takes "+strings.Join(slices.Sorted(maps.Keys(n.samples)), ", "))
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(n.samples)) {
		// Alone, since the command behind a MULTI that failed would run.
		if r, err := sh.link.Ask("MULTI"); err != nil {
			return err
		} else if r.Failed() {
			return sh.refusal(Other, "does not take MULTI: %s", r.Failure)
		}
		answers, err := sh.link.AskRaw(aof.AppendCommand(slices.Clone(n.samples[name]), "DISCARD"), 2)
		if err != nil {
			return err
		} else if answers[0].Failed() {
			return sh.refusal(Other, "takes neither RESTORE nor %s: %.200s", name, answers[0].Failure)
		}
	}
	return nil
}

// transaction returns MULTI, the commands that make e whole, and EXEC. Unless it may
// replace a key, it builds the value under another name, which is gone again by the end.
func (p *plainWriter) transaction(wire []byte, e *rdb.Entry, sh *shard, options Options) (_ []byte, count int, err error) {
	wire, name := aof.AppendCommand(wire, "MULTI"), e.Key
	if options.OnConflict == Replace {
		wire = aof.AppendCommand(wire, []byte("DEL"), name)
	} else {
		name = sh.partialName(e.Key)
	}
	commands, count, err := p.commands(e, name)
	wire, count = append(wire, commands...), count+len([]string{"MULTI", "DEL", "EXEC"})
	if options.OnConflict != Replace {
		wire, count = aof.AppendCommand(aof.AppendCommand(wire, []byte("RENAMENX"), name, e.Key), []byte("DEL"), name), count+1
	}
	return aof.AppendCommand(wire, "EXEC"), count, err
}

func (w *writer) sendTransaction(shard int, e *rdb.Entry) (err error) {
	b, err := w.outbox.batchFor(shard, e.DB)
	if err != nil {
		return err
	}
	var count int
	if w.scratch, count, err = w.plain.transaction(w.scratch[:0], e, w.server.shards[shard], w.options); err != nil {
		return err
	}
	b.wire = append(b.wire, w.scratch...)
	for range count - 1 {
		b.commands = append(b.commands, command{role: queued})
	}
	b.commands, b.keys = append(b.commands, command{role: commits, key: bytes.Clone(e.Key)}), b.keys+1
	return nil
}

// countTransaction counts the reply to EXEC. refusal is the first error reply since its MULTI.
func (w *writing) countTransaction(sh *shard, db int, key []byte, r live.Reply, refusal string) {
	steps, renamed := r.Items, live.Reply{Number: 1}
	if w.options.OnConflict != Replace && len(steps) > 2 {
		steps, renamed = steps[:len(steps)-2], steps[len(steps)-2]
	}
	switch failed := slices.IndexFunc(steps, live.Reply.Failed); {
	case r.Failed() || r.IsNull:
		w.tally.refuse(func() string { return fmt.Sprintf("%s: %s", describeKey(db, key), cmp.Or(refusal, r.Failure)) })
	case failed >= 0:
		w.tally.refuse(func() string { return describeKey(db, key) + ": " + steps[failed].Failure })
		if renamed.Number == 1 { // a transaction goes on after an error, so a part of the key is there
			b := newBatch()
			b.begin(2, key, "DEL").role = queued
			w.sendLater(resend{sh, db, b})
		}
	case renamed.FailedWith("ERR no such key"): // it, or all its fields, expired on the way
		w.tally.expired.Add(1)
	case renamed.Failed():
		w.tally.refuse(func() string { return describeKey(db, key) + ": " + renamed.Failure })
	case renamed.Number == 0:
		w.metExisting(db, key)
	default:
		w.tally.written.Add(1)
	}
}
