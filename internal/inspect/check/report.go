package check

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/dataset/source"
	"github.com/rdbtool/rdbtool/rdb"
	"github.com/rdbtool/rdbtool/rewrite"
)

// A Report is the verdict on one source.
type Report struct {
	Source string `json:"source"`
	Whole  bool   `json:"whole"`
	Error  string `json:"error,omitempty"`
	// Unsupported names the format or limit that kept the source from being checked. It may be sound.
	Unsupported string         `json:"unsupported,omitempty"`
	Kind        display.Format `json:"kind,omitempty"`
	// Format, Writer and Keys describe the RDB, or that at the start of an AOF.
	Format string `json:"format,omitempty"`
	Writer string `json:"writer,omitempty"`
	Keys   int64  `json:"keys"`

	Parts          int              `json:"parts,omitempty"`
	Commands       int64            `json:"commands,omitempty"`
	ModuleCommands map[string]int64 `json:"module_commands,omitempty"`

	// AsOf and Stale are set with Options.MaxAge, and FinalKeys and TooFewKeys with Options.MinKeys.
	AsOf       time.Time `json:"as_of,omitzero"`
	Stale      bool      `json:"stale,omitempty"`
	FinalKeys  *int64    `json:"final_keys,omitempty"`
	TooFewKeys bool      `json:"too_few_keys,omitempty"`

	// Shards has the report on each, if many files are one source.
	Shards []*Report `json:"shards,omitempty"`

	LoadsOn   []string          `json:"loads_on"`
	RefusedBy map[string]string `json:"refused_by,omitempty"`
	Notes     display.Notes     `json:"notes,omitempty"`
}

// SetError records why the source did not pass.
func (r *Report) SetError(err error) {
	r.Error = err.Error()
	switch unknown, isUnknown := errors.AsType[*rdb.UnknownRecordError](err); {
	case r.Whole, fault.Has[*rdb.FormatError](err), fault.Has[*aof.FormatError](err), fault.Has[*aof.TornError](err):
	case isUnknown:
		r.Unsupported = fmt.Sprintf("a newer or foreign format (%s)", cmp.Or(unknown.Format, fmt.Sprint("record type ", unknown.Record)))
	case fault.Has[*source.HiddenRDBError](err):
		r.Unsupported = "its AOF and its RDB differ"
	case fault.IsLimit(err):
		r.Unsupported = "past a limit, or not supported"
	}
}

func (r *Report) describe(header rdb.Header, traits rdb.Traits, readToEnd bool) {
	r.Format = header.Version.String()
	if header.Release != "" {
		r.Writer = header.Fork.String() + " " + display.Escape(header.Release)
	}
	r.Notes.If(readToEnd && !traits.Checksummed, "It has no checksum, so a changed byte inside a value cannot be found.")
	r.Notes.Count(traits.TrailingBytes, "Servers ignore the %s after the checksum.", "byte")
	r.Notes.Count(traits.EmptyKeys, "Servers pass over its %s.", "empty collection")
	r.Notes.If(traits.SlotImport, "Its server was importing slots, which may be incomplete.")
}

func (r *Report) describeCommands(summary *rewrite.Summary) {
	r.Commands = summary.Commands
	var names []string
	for _, f := range summary.Modules {
		if r.ModuleCommands == nil {
			r.ModuleCommands = map[string]int64{}
		}
		r.ModuleCommands[f.Name] = f.Count
		names = append(names, fmt.Sprintf("%s (%s)", display.Escape(f.Name), display.Number(f.Count)))
	}
	r.Notes.If(len(names) > 0, "It needs the modules that have these commands: %s.", strings.Join(names, ", "))
	flushes := int64(len(summary.Flushes))
	r.Notes.If(flushes > 0, "It holds %s. To see what can be undone: rdbtool aof repair %s", display.Count(flushes, "flush"), display.Path(r.Source))
}

func (r *Report) listServers(refusal func(rdb.Target) string) {
	r.LoadsOn, r.RefusedBy = []string{}, map[string]string{}
	for _, t := range rdb.Targets() {
		if reason := refusal(t); reason != "" {
			r.RefusedBy[t.String()] = reason
		} else {
			r.LoadsOn = append(r.LoadsOn, t.String())
		}
	}
}

// Lines returns the report as text. It does not repeat the error.
func (r *Report) Lines() []string {
	if r.Shards != nil {
		return r.shardLines()
	}
	name := display.Escape(r.Source)
	if r.Unsupported != "" {
		return []string{name + ": NOT CHECKED: " + r.Unsupported}
	}
	if !r.Whole {
		return []string{name + ": DAMAGED"}
	}
	facts := []string{r.Kind.String()}
	if r.Parts > 0 {
		facts = append(facts, display.Count(int64(r.Parts), "file"), display.Count(r.Commands, "command"))
	}
	if keys := display.Count(r.Keys, "key"); r.Parts == 0 {
		facts = append(facts, r.Format, keys)
	} else if r.Format != "" {
		facts = append(facts, fmt.Sprintf("a %s base of %s", r.Format, keys))
	}
	if r.Writer != "" {
		facts = append(facts, "written by "+r.Writer)
	}
	facts = slices.DeleteFunc(facts, func(fact string) bool { return fact == "" })
	lines := []string{fmt.Sprintf("%s: %s (%s)", name, r.verdict(), strings.Join(facts, ", "))}
	if len(r.LoadsOn) == 0 {
		lines = append(lines, "  No known server loads it as it is.")
	} else {
		lines = append(lines, "  Loads on: "+strings.Join(r.LoadsOn, ", "))
	}
	for _, line := range slices.Concat(r.refusals(), r.Notes) {
		lines = append(lines, "  "+line)
	}
	return lines
}

// refusals has a line for each reason, with the servers that share it.
func (r *Report) refusals() (lines []string) {
	var reasons []string
	servers := map[string][]string{}
	for _, t := range rdb.Targets() {
		if reason, refused := r.RefusedBy[t.String()]; refused {
			if servers[reason] == nil {
				reasons = append(reasons, reason)
			}
			servers[reason] = append(servers[reason], t.String())
		}
	}
	for _, reason := range reasons {
		lines = append(lines, fmt.Sprintf("Refused by %s: %s", strings.Join(servers[reason], ", "), reason))
	}
	return lines
}
