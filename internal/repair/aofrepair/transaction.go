package aofrepair

import "github.com/rdbtool/rdbtool/internal/codec/resp"

// A transaction is a MULTI whose EXEC has not come yet.
type transaction struct {
	open  bool
	start position
	// restart is the SELECT at which a restarted server most likely wrote on,
	// should the EXEC never come. Its offset is 0 if there is none.
	restart position
	certain bool
}

// noteSelect weighs a SELECT as the first write after a restart. A running
// server never selects the database that it is in, and often selects another
// one directly after MULTI.
func (t *transaction) noteSelect(at position, db int) {
	switch {
	case !t.open || t.certain:
	case at.selected && !at.unsure && at.db == db:
		t.restart, t.certain = at, true
	case !t.likelyRestart():
		t.restart = at
	}
}

func (t *transaction) likelyRestart() bool {
	return t.certain || t.restart.commands > t.start.commands+1
}

// A recentDamage is the latest, while it is unknown whether the commands after
// it end in the EXEC of a transaction that it broke.
type recentDamage struct {
	finding int
	from    position
	content
	wasOpen bool // it began in a transaction
	earlier int  // the finding before it, if no MULTI or EXEC lies between
}

var noDamage = recentDamage{finding: none, earlier: none}

// stillOpen reports whether the commands after the damage are surely in a transaction.
func (d *recentDamage) stillOpen() bool { return d.wasOpen && !d.mayHoldExec }

func (w *walk) multi(at position) error {
	if !w.tx.open {
		w.closeDamage()
		w.tx = transaction{open: true, start: at}
		return nil
	}
	if !w.tx.likelyRestart() {
		w.tx.restart, w.tx.certain = at, true
	}
	return w.dropUntilRestart()
}

// exec closes the transaction, or drops the rest of one that damage broke.
func (w *walk) exec() {
	if d := &w.recent; d.finding != none {
		w.extendDamage()
		if d.earlier != none {
			w.plan.Findings[d.earlier].MaySplitTransaction = true
		}
	}
	w.tx, w.recent = transaction{}, noDamage
}

// dropUntilRestart drops the unfinished transaction, and walks again what the
// restarted server wrote after it.
func (w *walk) dropUntilRestart() error {
	tx := w.tx
	w.at, w.previous.offset, w.tx = tx.restart, -1, transaction{}
	w.dropThrough(w.add(Finding{
		Kind: OpenTransaction, Cause: resp.ErrOpenTransaction.Error(),
		NeedsChoice: true, MaySplitTransaction: !tx.certain,
	}, tx.start), tx.start)
	return w.cursor.scan.MoveTo(w.at.offset)
}

// openDamage records damage that reaches from from to the present position.
func (w *walk) openDamage(f Finding, from position, g gap) {
	d := &w.recent
	if d.stillOpen() {
		d.mayHoldSelect, d.mayHoldExec = d.mayHoldSelect || g.mayHoldSelect, g.mayHoldExec
	} else {
		if d.wasOpen {
			// Its EXEC may be lost in this damage and not in that.
			w.plan.Findings[d.finding].MaySplitTransaction = true
		}
		*d = recentDamage{finding: w.add(f, from), from: from, content: g.content, wasOpen: w.tx.open, earlier: d.finding}
	}
	w.plan.Findings[d.finding].Unproven += g.unproven
	w.tx, w.at.unsure = transaction{}, w.at.unsure || g.mayHoldSelect
	w.extendDamage()
}

// extendDamage drops everything from the damage up to the present position.
func (w *walk) extendDamage() {
	d := &w.recent
	w.dropThrough(d.finding, d.from)
	w.plan.Findings[d.finding].DatabaseUnknown = false
	if d.mayHoldSelect && w.at.unsure {
		w.doubted = d.finding
	}
}

// closeDamage notes that no EXEC came after the damage.
func (w *walk) closeDamage() {
	if d := &w.recent; d.stillOpen() {
		f := &w.plan.Findings[d.finding]
		f.MaySplitTransaction = w.at.offset > f.End
	}
	w.recent = noDamage
}
