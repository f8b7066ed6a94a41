package aofrepair

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sort"
	"strconv"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/codec/resp"
	"github.com/rdbtool/rdbtool/rdb"
)

// A Policy says what to do at damage.
type Policy string

// The policies. With neither, only what needs no choice can be repaired.
const (
	Cut  Policy = "cut"  // stop at the first damage; later files become empty
	Skip Policy = "skip" // drop each damaged range and keep the rest
)

// A Choice is what the operator has decided.
type Choice struct {
	OnDamage Policy
	// Databases gives, for each of [Plan.Doubts] in order, the database of the
	// commands that follow, or one for all of them. Only Skip uses it.
	Databases []int
}

// The errors of [Plan.Decide]. Each is about damaged data.
var (
	ErrUnrepairable  = fault.Data(errors.New("the AOF cannot be repaired"))
	ErrNeedsPolicy   = errors.New("the damage needs a choice between cutting and skipping")
	ErrNeedsDatabase = errors.New("a SELECT may have been lost, so the database of the commands after the damage has to be named")
)

// A Repair writes the repaired AOF. It is valid until its Plan is closed.
type Repair struct {
	// Dropped lists the bytes that are left out, apart from what an editor has added.
	Dropped []Range `json:"dropped"`
	// Kept and Lost count the readable commands. SELECTs that repair adds are in neither.
	Kept int64 `json:"commands_kept"`
	Lost int64 `json:"commands_lost"`
	// Databases holds the database that Skip goes on in after each of [Plan.Doubts].
	Databases []int `json:"assumed_databases,omitempty"`

	added  int64 // SELECTs
	plan   *Plan
	drops  [][]drop // by file
	shifts []shift
}

// A shift says that the commands of the repaired AOF, from one on, have numbers that are higher by so much in the plan.
type shift struct{ from, by int64 }

// PlanNumber returns the number that the plan gives to a command of the repaired AOF.
func (m *Repair) PlanNumber(n int64) int64 {
	i := sort.Search(len(m.shifts), func(i int) bool { return m.shifts[i].from > n })
	if i == 0 {
		return m.plan.skipped + n
	}
	return m.plan.skipped + n + m.shifts[i-1].by
}

// A drop is a range to leave out, and what to write in its place.
type drop struct {
	start, end  int64
	replacement []byte
}

// Decide settles the plan. It reads and writes nothing, so it also serves to
// show the cost of a choice.
func (p *Plan) Decide(choice Choice) (*Repair, error) {
	if err := p.admit(choice); err != nil {
		return nil, err
	}
	m := &Repair{Dropped: []Range{}, plan: p, drops: make([][]drop, len(p.Parts))}
	databases := choice.Databases
	for _, f := range p.Findings {
		if !f.drops {
			continue
		}
		if f.NeedsChoice && choice.OnDamage == Cut {
			m.Lost += f.LostByCut
			for i, start := f.part, f.Start; i < len(p.Parts); i, start = i+1, 0 {
				m.add(i, drop{start: start, end: p.Parts[i].Size})
			}
			break
		}
		d, from := drop{start: f.Start, end: f.End}, f.CommandsBefore-m.Lost+m.added+1
		if f.DatabaseUnknown && len(databases) > 0 {
			f.Database = databases[0]
			if len(databases) > 1 {
				databases = databases[1:]
			}
		}
		if f.DatabaseUnknown {
			m.Databases = append(m.Databases, f.Database)
		}
		if (f.DatabaseUnknown || f.reselect) && f.End < p.Parts[f.part].end {
			d.replacement = aof.AppendCommand(nil, "SELECT", strconv.Itoa(f.Database))
			m.added++
		}
		m.Lost += f.LostBySkip
		m.shifts = append(m.shifts, shift{from, m.Lost - m.added})
		m.add(f.part, d)
	}
	m.Kept = p.Commands - m.Lost
	return m, nil
}

func (p *Plan) admit(choice Choice) error {
	for _, f := range p.Findings {
		if f.Unrepairable {
			return fmt.Errorf("%w: %q: %s", ErrUnrepairable, f.File, f.Cause)
		}
	}
	if p.NeedsChoice() && choice.OnDamage != Cut && choice.OnDamage != Skip {
		return ErrNeedsPolicy
	}
	if doubts := len(p.Doubts()); choice.OnDamage == Skip && doubts > 0 {
		valid := !slices.ContainsFunc(choice.Databases, func(db int) bool { return db < 0 || db > rdb.MaxDB })
		if n := len(choice.Databases); !valid || n == 0 || n > 1 && n != doubts {
			return fmt.Errorf("%w, in %d of the damaged places", ErrNeedsDatabase, doubts)
		}
	}
	return nil
}

func (m *Repair) add(part int, d drop) {
	m.drops[part] = append(m.drops[part], d)
	if d.end > d.start {
		m.Dropped = append(m.Dropped, Range{m.plan.Parts[part].Name, d.start, d.end})
	}
}

func (m *Repair) changesPart(i int) bool {
	return m.plan.Parts[i].edited || len(m.drops[i]) > 0
}

// writeAOFFile writes file i of the plan as repaired. A missing file comes out empty.
func (m *Repair) writeAOFFile(ctx context.Context, i int, w io.Writer) error {
	part := &m.plan.Parts[i]
	out := bufio.NewWriterSize(w, copyBuffer)
	c := newCursor(part, m.plan.table)
	from := part.preamble.Start
	for _, d := range append(slices.Clip(m.drops[i]), drop{start: part.Size, end: part.Size}) {
		plain := d.start
		if part.edited {
			plain = min(plain, max(from, part.preamble.End))
		}
		if err := copyRange(ctx, out, part, from, plain); err != nil {
			return err
		}
		if err := c.copyRecords(ctx, out, plain, d.start); err != nil {
			return err
		}
		if _, err := out.Write(d.replacement); err != nil {
			return err
		}
		m.plan.events.Advance(int(d.end - from))
		from = d.end
	}
	return out.Flush()
}

// WriteDropped writes the ranges of Dropped, one after another.
func (m *Repair) WriteDropped(ctx context.Context, w io.Writer) error {
	for i, drops := range m.drops {
		for _, d := range drops {
			if err := copyRange(ctx, w, &m.plan.Parts[i], d.start, d.end); err != nil {
				return err
			}
		}
	}
	return nil
}

const copyBuffer = 256 << 10

func copyRange(ctx context.Context, w io.Writer, part *Part, from, to int64) error {
	file := resp.Section(part.data, part.Size)
	buf := make([]byte, min(max(to-from, 0), copyBuffer))
	for ; from < to; from += copyBuffer {
		if err := ctx.Err(); err != nil {
			return err
		}
		chunk := buf[:min(to-from, copyBuffer)]
		if n, err := file.ReadAt(chunk, from); n < len(chunk) {
			return err
		}
		if _, err := w.Write(chunk); err != nil {
			return err
		}
	}
	return nil
}

// copyRecords writes the records of a range as they were before an editor changed them.
func (c *cursor) copyRecords(ctx context.Context, w io.Writer, from, to int64) error {
	if err := c.scan.MoveTo(from); err != nil {
		return err
	}
	for n := 0; c.offset() < to; n++ {
		if n%pollEvery == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		if err := c.next(); err != nil {
			return fmt.Errorf("reading offset %d again: %w", c.start, err)
		}
		if _, err := w.Write(c.raw); err != nil {
			return err
		}
	}
	return nil
}
