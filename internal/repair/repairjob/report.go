package repairjob

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/repair/aofrepair"
)

// mostListed keeps a report readable however much is wrong. JSON has it all.
const mostListed = 20

// A Cost is what one kind of repair keeps and loses.
type Cost struct {
	// OnDamage is empty if there is no choice to make.
	OnDamage     aofrepair.Policy `json:"on_damage,omitempty"`
	Kept         int64            `json:"commands_kept"`
	Lost         int64            `json:"commands_lost"`
	BytesDropped int64            `json:"bytes_dropped"`
	// NeedsDatabase says that the database after some damage has to be named.
	NeedsDatabase bool `json:"needs_database,omitempty"`
}

// A Report is the plan of a repair and, once that is done, its result.
type Report struct {
	Source  string `json:"source"`
	Healthy bool   `json:"healthy"`
	*aofrepair.Plan
	// Costs has each way to repair the AOF. It is empty if there is none, or no need.
	Costs  []Cost  `json:"costs"`
	Result *Result `json:"result,omitempty"`
}

// Report returns the plan, with the cost of each choice.
func (j *Job) Report() *Report {
	r := &Report{Source: j.Path, Healthy: j.Healthy(), Plan: j.Plan, Costs: []Cost{}}
	policies := []aofrepair.Policy{""}
	if j.NeedsChoice() {
		policies = []aofrepair.Policy{aofrepair.Cut, aofrepair.Skip}
	}
	for _, policy := range policies {
		// The database does not change the cost.
		if m, err := j.Decide(aofrepair.Choice{OnDamage: policy, Databases: []int{0}}); err == nil && !r.Healthy {
			r.Costs = append(r.Costs, Cost{policy, m.Kept, m.Lost, droppedBytes(m), policy == aofrepair.Skip && len(j.Doubts()) > 0})
		}
	}
	return r
}

func droppedBytes(m *aofrepair.Repair) (n int64) {
	for _, r := range m.Dropped {
		n += r.End - r.Start
	}
	return n
}

// Lines formats the plan. Command is the start of those that it suggests.
func (r *Report) Lines(command string) []string {
	if r.Plan == nil {
		return []string{fmt.Sprintf("%q holds no AOF yet, so there is nothing to repair.", r.Source)}
	}
	lines := display.Notes(r.FindingLines())
	if r.Result == nil {
		lines = append(lines, r.choiceLines(command)...)
	}
	if len(r.Flushes) > 0 {
		lines = append(lines, "The AOF holds "+flushCount(len(r.Flushes))+", which a repair keeps:")
		lines = append(lines, listed(r.Flushes, func(f aofrepair.Flush) []string {
			return []string{fmt.Sprintf("  %s, command %d, in %q at offset %d", f.Name, f.Number, f.File, f.Offset)}
		})...)
	}
	lines.If(r.FlushingScript > 0, "The script in command %d may flush.", r.FlushingScript)
	lines.If(len(r.Flushes) > 0 || r.FlushingScript > 0, "To see what undoing would bring back: %s --undo-flush", command)
	return lines
}

func flushCount(n int) string {
	if n == 1 {
		return "a flush"
	}
	return display.Number(int64(n)) + " flushes"
}

func listed[T any](items []T, write func(T) []string) (lines display.Notes) {
	for _, item := range items[:min(len(items), mostListed)] {
		lines = append(lines, write(item)...)
	}
	lines.If(len(items) > mostListed, "  and %s more, which --json lists", display.Number(int64(len(items)-mostListed)))
	return lines
}

// FindingLines says what is wrong with the AOF.
func (r *Report) FindingLines() []string {
	if r.Healthy {
		return []string{fmt.Sprintf("%q is healthy: %s, and nothing to repair.", r.Source, display.Count(r.Commands, "command"))}
	}
	return slices.Concat([]string{fmt.Sprintf("%q needs repair:", r.Source)}, listed(r.Findings, describeFinding))
}

func describeFinding(f aofrepair.Finding) []string {
	where := fmt.Sprintf(", bytes %d to %d", f.Start, f.End)
	switch {
	case f.Count > 0:
		where = fmt.Sprintf(", %s from offset %d", display.Count(f.Count, "place"), f.Start)
	case f.Start == f.End, f.Kind == aofrepair.RebuiltManifest, f.Kind == aofrepair.UncertainOrder:
		where = ""
	}
	lines := display.Notes{fmt.Sprintf("  %q%s: %s.", f.File, where, f.Cause)}
	lines.If(f.Kind == aofrepair.RebuiltManifest, "    It can be rebuilt from the files.")
	lines.If(f.Kind == aofrepair.UnknownCommand, "    If the server had renamed that command, add --rename-command NEW=OLD and nothing is lost.")
	lines.If(f.LostBySkip > 0, "    The range includes %s, which cannot be kept without the rest of it.", display.Count(f.LostBySkip, "readable command"))
	lines.If(f.Unproven > 0, "    It also has %s that may lie inside a value, and will not be taken.", display.Count(f.Unproven, "command"))
	lines.If(f.MaySplitTransaction, "    The commands after it may be the rest of a transaction; skip keeps them.")
	lines.If(f.DatabaseLikely, "    A SELECT may have been lost there. The rest of the AOF shows only database %d.", f.Database)
	lines.If(f.DatabaseUnknown && !f.DatabaseLikely, "    A SELECT may have been lost there. The database before it was %d.", f.Database)
	return lines
}

func (r *Report) choiceLines(command string) (lines []string) {
	output := []string{"-o", "repaired.aof"}
	if r.ManifestPath != "" {
		output[1] = "repaired/"
	}
	for _, c := range r.Costs {
		cost := fmt.Sprintf("keeps %s, and drops %s that include %s",
			display.Count(c.Kept, "command"), display.Count(c.BytesDropped, "byte"), display.Count(c.Lost, "readable command"))
		if c.BytesDropped == 0 && c.Lost == 0 {
			cost = "keeps every command that is there"
		}
		words := []string{"--on-damage", string(c.OnDamage)}
		switch c.OnDamage {
		case aofrepair.Cut:
			lines = append(lines, "Stopping at the first damage "+cost+":")
		case aofrepair.Skip:
			lines = append(lines, "Going on after the damage "+cost+":")
		default:
			lines, words = append(lines, "A repair "+cost+":"), nil
		}
		isLikely := !slices.ContainsFunc(r.Doubts(), func(f aofrepair.Finding) bool { return !f.DatabaseLikely })
		if c.NeedsDatabase && isLikely {
			words = append(words, "--assume-db", strconv.Itoa(r.Databases[0]))
		} else if c.NeedsDatabase {
			words = append(words, "--assume-db", "N")
		}
		lines = append(lines, "  "+strings.Join(slices.Concat([]string{command}, words, output), " "))
		if c.NeedsDatabase && isLikely {
			lines = append(lines, "  That is right unless a client began to use another database just there.")
		} else if c.NeedsDatabase {
			lines = append(lines, fmt.Sprintf("  N is the database of the commands after the damage; the AOF uses %v. Give one, or a list of %d.",
				r.Databases[:min(len(r.Databases), mostListed)], len(r.Doubts())))
		}
	}
	for _, f := range r.Findings {
		switch f.Kind {
		case aofrepair.DamagedRDB:
			lines = append(lines, fmt.Sprintf("An RDB cannot be repaired. To save the keys that can still be read: rdbtool salvage %s -o salvaged.rdb", display.Path(r.Parts[0].Path)))
		case aofrepair.UncertainOrder:
			lines = append(lines, "In a copy of the directory, remove the obsolete files or restore the manifest, and try again.")
		}
	}
	return lines
}

// Summary says what was written and dropped, and what to do with it.
func (r *Result) Summary() []string {
	lines := display.Notes{fmt.Sprintf("Repaired into %q: %s kept, %s lost.", r.Path, display.Count(r.Kept, "command"), display.Count(r.Lost, "readable command"))}
	lines = append(lines, r.Losses()...)
	lines.If(r.Original != "", "The original is kept as %q. Remove it once the server has started well.", r.Original)
	return append(lines, r.advice...)
}

// Losses says what repair dropped and assumed.
func (r *Result) Losses() []string {
	lines := listed(r.Dropped, func(d aofrepair.Range) []string {
		return []string{fmt.Sprintf("Dropped bytes %d to %d of %q.", d.Start, d.End, d.File)}
	})
	lines.If(r.DroppedTo != "", "The dropped bytes are saved in %q.", r.DroppedTo)
	databases := slices.Compact(slices.Clone(r.Databases))
	lines.If(len(databases) > 0, "The commands after the damage were put in database %v.", databases[:min(len(databases), mostListed)])
	return lines
}
