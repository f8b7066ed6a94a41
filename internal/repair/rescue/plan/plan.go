// Package plan describes an undo, or its refusal, as text and as JSON.
package plan

import (
	"encoding/json"
	"errors"
	"iter"
	"path/filepath"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/base/fsys/publish"
	"github.com/rdbtool/rdbtool/internal/codec/jsonl"
	"github.com/rdbtool/rdbtool/internal/dataset/source"
	"github.com/rdbtool/rdbtool/internal/repair/repairjob"
	"github.com/rdbtool/rdbtool/internal/repair/rescue"
	"github.com/rdbtool/rdbtool/internal/server/apply"
	"github.com/rdbtool/rdbtool/rewrite"
)

// A Plan is the report of an undo, before or after it is written.
type Plan struct {
	Source        string      `json:"source"`
	From          string      `json:"from,omitempty"`
	Commands      int64       `json:"commands"`
	Flushes       []flushJSON `json:"flushes"`
	DeletesUndone int64       `json:"deletes_undone"`
	WritesUndone  int64       `json:"writes_undone"`

	Restored       int64          `json:"restored"`
	Moved          int64          `json:"moved"`
	AlreadyApplied int64          `json:"already_applied"`
	Expired        int64          `json:"expired"`
	Unselected     int64          `json:"unselected"`
	Keys           int64          `json:"keys"`
	Databases      []databaseJSON `json:"databases"`
	Conflicts      conflictsJSON  `json:"conflicts"`
	Uncertain      []keyNoteJSON  `json:"uncertain"`
	Undecided      []keyNoteJSON  `json:"undecided"`
	Reused         []reuseJSON    `json:"reused_ids"`
	Unread         []keyNoteJSON  `json:"unread"`
	// ObjectsLost counts those that share their ID with another, and the stream entries that no group will get.
	ObjectsLost int64 `json:"objects_lost"`
	// Skipped counts the commands that replay could not run.
	Skipped int64    `json:"commands_skipped"`
	Notes   []string `json:"notes"`
	// Repair is set if the AOF was damaged too.
	Repair *repairjob.Report `json:"mending,omitempty"`
	// Server describes one that has the AOF open.
	Server string `json:"server,omitempty"`

	// Shards is set if several were rescued together.
	Shards []shardJSON `json:"shards,omitempty"`

	// Next and Apply are set if nothing was written, and the others if something was.
	Next          string       `json:"next,omitempty"`
	Apply         string       `json:"next_apply,omitempty"`
	Output        string       `json:"output,omitempty"`
	Applied       *appliedJSON `json:"applied,omitempty"`
	ConflictsFile string       `json:"conflicts_file,omitempty"`
	IDFile        string       `json:"ids_file,omitempty"`
	Original      string       `json:"original,omitempty"`

	outcome *rescue.Outcome
}

type appliedJSON struct {
	Server      string `json:"server"`
	Restored    int64  `json:"restored"`
	Merged      int64  `json:"merged"`
	Redelivered int64  `json:"redelivered"`
	// Kept has the keys that the application wrote after the AOF ends, and KeptFile their old versions.
	Kept     []keyNoteJSON `json:"kept_newer"`
	KeptFile string        `json:"kept_file,omitempty"`
	Beside   []keyNoteJSON `json:"streams_beside"`
}

type reuseJSON struct {
	DB         int             `json:"db"`
	Counter    json.RawMessage `json:"counter"`
	Field      json.RawMessage `json:"field,omitempty"`
	Old        int64           `json:"old"`
	New        int64           `json:"new"`
	Globs      []string        `json:"patterns"`
	Objects    int64           `json:"objects"`
	Renumbered bool            `json:"renumbered"`
}

type flushJSON struct {
	Shard   string `json:"shard,omitempty"`
	Number  int64  `json:"number"`
	Command string `json:"command"`
	DB      *int   `json:"db,omitempty"`
	Time    string `json:"time,omitempty"`
	// KeysDestroyed is nil where it is not known for one shard.
	KeysDestroyed *int64 `json:"keys_destroyed,omitempty"`
	Undone        bool   `json:"undone"`
}

type databaseJSON struct {
	DB       int   `json:"db"`
	Restored int64 `json:"restored"`
	Keys     int64 `json:"keys"`
}

type keyNoteJSON struct {
	DB      int             `json:"db"`
	Key     json.RawMessage `json:"key"`
	Outcome rewrite.Outcome `json:"outcome,omitempty"`
	Reason  string          `json:"reason,omitempty"`
	Entries int64           `json:"entries,omitempty"`
}

func flushesJSON(losses []rewrite.Loss) []flushJSON {
	flushes := make([]flushJSON, len(losses))
	for i, loss := range losses {
		flushes[i] = flushJSON{Number: loss.Number, Command: "FLUSHALL", KeysDestroyed: &loss.Keys, Undone: loss.Undone}
		if !loss.All {
			flushes[i].Command, flushes[i].DB = "FLUSHDB", &loss.DB
		}
		if !loss.Time.IsZero() {
			flushes[i].Time = display.Time(loss.Time)
		}
	}
	return flushes
}

// mapped never returns nil, which JSON would show as null.
func mapped[T, U any](items []T, convert func(T) U) []U {
	all := make([]U, len(items))
	for i, item := range items {
		all[i] = convert(item)
	}
	return all
}

// eachMapped is mapped for a list that may be too long to copy.
func eachMapped[T, U any](items []T, convert func(T) U) iter.Seq[U] {
	return func(yield func(U) bool) {
		for _, item := range items {
			if !yield(convert(item)) {
				return
			}
		}
	}
}

// conflictsJSON takes no memory unless it is printed. It may have most keys of the AOF.
type conflictsJSON []rewrite.Conflict

func (c conflictsJSON) MarshalJSON() ([]byte, error) {
	text := []byte{'['}
	for i, conflict := range c {
		one, err := json.Marshal(conflictJSON(conflict))
		if err != nil {
			return nil, err
		}
		if i > 0 {
			text = append(text, ',')
		}
		text = append(text, one...)
	}
	return append(text, ']'), nil
}

func keyJSON(key rewrite.Key) keyNoteJSON {
	return keyNoteJSON{DB: key.DB, Key: jsonl.AppendString(nil, key.Name)}
}

func conflictJSON(c rewrite.Conflict) keyNoteJSON {
	return keyNoteJSON{DB: c.DB, Key: jsonl.AppendString(nil, c.Name), Outcome: c.Outcome}
}

func doubtJSON(d rewrite.Doubt) keyNoteJSON {
	return keyNoteJSON{DB: d.DB, Key: jsonl.AppendString(nil, d.Name), Reason: d.Reason}
}

func unreadJSON(u rewrite.Unread) keyNoteJSON {
	return keyNoteJSON{DB: u.DB, Key: jsonl.AppendString(nil, u.Name), Entries: u.Entries}
}

func reusedJSON(reused []rewrite.Reuse) []reuseJSON {
	return mapped(reused, func(r rewrite.Reuse) reuseJSON {
		c := r.Counter
		ids := reuseJSON{DB: c.DB, Counter: jsonl.AppendString(nil, c.Name), Old: c.Old, New: c.New, Globs: r.Globs, Objects: r.Objects, Renumbered: r.NewIDs != nil}
		if c.Field != nil {
			ids.Field = jsonl.AppendString(nil, c.Field)
		}
		return ids
	})
}

// New describes an outcome.
func New(o *rescue.Outcome) *Plan {
	p := &Plan{
		Source: o.Source.Path, Commands: o.Commands, Flushes: flushesJSON(o.Losses), DeletesUndone: o.Deleted, WritesUndone: o.Reverted,
		Restored: o.Restored(), Moved: o.Moved, AlreadyApplied: o.Rescue.Applied, Expired: o.Expired, Unselected: o.Unselected,
		Databases: mapped(o.Databases, func(db rewrite.RescuedDatabase) databaseJSON { return databaseJSON(db) }),
		Conflicts: o.Conflicts, Uncertain: mapped(o.Uncertain, doubtJSON), Undecided: mapped(o.Undecided, doubtJSON),
		Reused: reusedJSON(o.Reused), Unread: mapped(o.Unread, unreadJSON), Notes: undoNotes(o), Repair: o.Repair, IDFile: o.IDFile, outcome: o,
	}
	for _, db := range o.Databases {
		p.Keys += db.Keys
	}
	for _, skip := range o.Skipped {
		p.Skipped += skip.Count
	}
	for _, ids := range o.Reused {
		if ids.NewIDs == nil {
			p.ObjectsLost += ids.Objects
		}
	}
	for i := 0; i < len(o.Unread) && !o.Undo.Redeliver; i++ {
		p.ObjectsLost += o.Unread[i].Entries
	}
	if o.Backup != nil {
		p.From = o.Backup.Path
	}
	if o.Dest != nil {
		p.Output, p.Original = o.Dest.Path(), o.Dest.Written().Original
	}
	p.ConflictsFile = o.ConflictsFile
	if o.Shards != nil {
		p.addShards()
	}
	if a := o.Applied; a != nil {
		p.Applied = &appliedJSON{
			Server: o.Server, Restored: a.Restored, Merged: a.Patched, Redelivered: a.Redelivered, KeptFile: o.KeptFile, Beside: mapped(a.Beside, keyJSON),
			Kept: mapped(a.Kept, func(c apply.Change) keyNoteJSON { return keyJSON(c.Key) }),
		}
		for _, left := range a.Unread {
			p.Unread, p.ObjectsLost = append(p.Unread, unreadJSON(left)), p.ObjectsLost+left.Entries
		}
	} else if o.Source.Path != source.Stdin && o.Shards == nil {
		// Not being able to look is no reason to stop a rescue.
		p.Server, _ = publish.FindServer(filepath.Dir(o.Source.AOF.Parts[0].Path))
	}
	return p
}

// A Refusal is what --json prints when there is no plan.
type Refusal struct {
	Error     string             `json:"error"`
	Flushes   []flushJSON        `json:"flushes,omitempty"`
	Conflicts []keyNoteJSON      `json:"conflicts,omitempty"`
	Undecided []keyNoteJSON      `json:"undecided,omitempty"`
	Reused    []reuseJSON        `json:"reused_ids,omitempty"`
	Unread    []keyNoteJSON      `json:"unread,omitempty"`
	Nearby    []source.Neighbour `json:"nearby,omitempty"`
	// Next has the commands to choose from.
	Next []string `json:"next,omitempty"`
}

// NewRefusal lists what the error of an undo names.
func NewRefusal(err error) *Refusal {
	r := &Refusal{Error: err.Error()}
	if e, ok := errors.AsType[*rewrite.UndoError](err); ok {
		r.Flushes = flushesJSON(e.Losses)
	} else if e, ok := errors.AsType[*rewrite.ChoiceError](err); ok {
		r.Reused, r.Unread, r.Conflicts = reusedJSON(e.Reused), mapped(e.Unread, unreadJSON), mapped(e.LeftOut, conflictJSON)
	} else if e, ok := errors.AsType[*rewrite.ConflictError](err); ok {
		r.Conflicts = mapped(e.Conflicts, conflictJSON)
	} else if e, ok := errors.AsType[*rewrite.UndecidedError](err); ok {
		r.Undecided = mapped(e.Keys, doubtJSON)
	}
	return r
}
