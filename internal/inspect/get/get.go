// Package get lays out one key for a person to read. Text stands in double quotes,
// with escapes for all that is not printable. What is known to be inside a string is shown instead of its bytes.
package get

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/rdbtool/rdbtool/internal/codec/forkmeta"
	"github.com/rdbtool/rdbtool/internal/codec/score"
	"github.com/rdbtool/rdbtool/internal/codec/unwrap"
	"github.com/rdbtool/rdbtool/rdb"
)

// Options say how a value is shown.
type Options struct {
	// Now is the Unix millisecond before which a key or a field is marked as expired.
	Now int64
	// Width is the columns of a row, and Limit the most rows of a value to write, or 0 for all.
	Width, Limit int
	// WholeBinary shows all of binary data, and not only its start.
	WholeBinary bool
}

// Key writes a key and its value, and reports whether it left out any of that.
func Key(out io.Writer, e *rdb.Entry, options Options) (isCut bool, err error) {
	buffered := bufio.NewWriter(out)
	p := &printer{out: buffered, Options: options}
	if err := p.heading(e); err != nil {
		return false, err
	}
	p.printf("\n")
	if options.Limit > 0 {
		p.out = limitRows(buffered, options.Width, options.Limit)
	}
	if err = p.value(&e.Value); errors.Is(err, errEnough) {
		p.isCut, err = true, nil
	}
	return p.isCut, cmp.Or(err, buffered.Flush())
}

type printer struct {
	Options
	out      io.Writer
	err      error // from out
	expander unwrap.Expander
	// inPart is set if only some rows are wanted, so that they should come soon.
	inPart, isCut bool
}

func (p *printer) printf(format string, args ...any) {
	if p.err == nil {
		_, p.err = fmt.Fprintf(p.out, format, args...)
	}
}

// line is printf for loops, which a failure must end.
func (p *printer) line(format string, args ...any) error {
	p.printf(format+"\n", args...)
	return p.err
}

func (p *printer) row(label, format string, args ...any) {
	p.printf("%-9s%s\n", label, fmt.Sprintf(format, args...))
}

var units = [...][2]string{
	rdb.TypeString: {"byte", "bytes"}, rdb.TypeList: {"item", "items"}, rdb.TypeSet: {"member", "members"},
	rdb.TypeSortedSet: {"member", "members"}, rdb.TypeHash: {"field", "fields"}, rdb.TypeStream: {"entry", "entries"},
	rdb.TypeArray: {"item", "items"}, rdb.TypeModule: {"byte", "bytes"},
}

// Describe gives the type and the length of a value, as in "hash, 3 fields".
func Describe(v *rdb.Value) (string, error) {
	t := v.Type()
	n, err := v.Len()
	name := t.String()
	if t == rdb.TypeModule {
		name, _, err = v.Module()
		name, n = "module "+name, v.Size()
	}
	return fmt.Sprintf("%s, %d %s", name, n, units[t][min(uint64(n-1), 1)]), err
}

func (p *printer) heading(e *rdb.Entry) error {
	description, err := Describe(&e.Value)
	p.row("key", "%q", e.Key)
	p.row("db", "%d", e.DB)
	p.row("type", "%s", description)
	if e.HasExpiry {
		p.row(p.tense(e.ExpiresAt), "%s", moment(e.ExpiresAt))
	} else {
		p.row("expires", "never")
	}
	if e.HasIdle {
		p.row("idle", "%d s", e.Idle)
	}
	if e.HasFreq {
		p.row("freq", "%d", e.Freq)
	}
	if forkmeta.Is(e.Meta) {
		p.forkMeta(forkmeta.Parse(e.Meta))
	} else if len(e.Meta) > 0 {
		p.row("meta", "%q", e.Meta)
	}
	return err
}

func (p *printer) tense(expiresAt int64) string {
	if expiresAt < p.Now {
		return "expired"
	}
	return "expires"
}

func moment(unixMilli int64) string {
	return time.UnixMilli(unixMilli).UTC().Format("2006-01-02 15:04:05.999 MST")
}

func (p *printer) value(v *rdb.Value) error {
	switch v.Type() {
	case rdb.TypeString:
		return v.Elements(func(el *rdb.Element) error { return p.text(el.Data) })
	case rdb.TypeSet:
		return v.Elements(func(el *rdb.Element) error { return p.line("%s", p.cell(el.Data)) })
	case rdb.TypeList:
		return p.list(v)
	case rdb.TypeSortedSet:
		return p.sortedSet(v)
	case rdb.TypeHash:
		return p.hash(v)
	case rdb.TypeStream:
		return p.stream(v)
	case rdb.TypeArray:
		return p.array(v)
	default:
		return p.module(v)
	}
}

// columnWidth measures the start of a first column. One long cell does not push all the rows apart.
func columnWidth(v *rdb.Value, cell func(*rdb.Element) string) (width int, err error) {
	const widest = 40
	left := 1000
	err = v.Elements(func(el *rdb.Element) error {
		if n := utf8.RuneCountInString(cell(el)); n <= widest {
			width = max(width, n)
		}
		if left--; left == 0 {
			return errEnough
		}
		return nil
	})
	if errors.Is(err, errEnough) {
		return width, nil
	}
	return width, err
}

// table writes two columns.
func (p *printer) table(v *rdb.Value, left, right func(*rdb.Element) string) error {
	width, err := columnWidth(v, left)
	if err != nil {
		return err
	}
	return v.Elements(func(el *rdb.Element) error { return p.line("%-*s  %s", width, left(el), right(el)) })
}

func (p *printer) dataCell(el *rdb.Element) string { return p.cell(el.Data) }

func (p *printer) list(v *rdb.Value) error {
	n, err := v.Len()
	if err != nil {
		return err
	}
	index, width := -1, len(strconv.FormatInt(n-1, 10))
	return v.Elements(func(el *rdb.Element) error {
		index++
		return p.line("%-*d  %s", width, index, p.cell(el.Data))
	})
}

// sortedSet ranks the members as ZRANGE does, since a large set is stored in another order.
func (p *printer) sortedSet(v *rdb.Value) error {
	const mostSortedInPart = 50_000
	if n, err := v.Len(); err != nil {
		return err
	} else if p.inPart && n > mostSortedInPart {
		p.printf("In the order of the file:\n")
		return p.table(v, func(el *rdb.Element) string { return scoreText(el.Score) }, p.dataCell)
	}
	type member struct {
		name  string
		score float64
	}
	var members []member
	width := 0
	err := v.Elements(func(el *rdb.Element) error {
		members, width = append(members, member{string(el.Data), el.Score}), max(width, len(scoreText(el.Score)))
		return nil
	})
	slices.SortFunc(members, func(a, b member) int { return cmp.Or(cmp.Compare(a.score, b.score), cmp.Compare(a.name, b.name)) })
	for i := 0; err == nil && i < len(members); i++ {
		err = p.line("%-*s  %s", width, scoreText(members[i].score), p.cell([]byte(members[i].name)))
	}
	return err
}

// scoreText keeps times and counts in plain digits, where a server would write 1.7e+12.
func scoreText(f float64) string {
	if size := math.Abs(f); size >= 1 && size < 1<<53 {
		return strconv.FormatFloat(f, 'f', -1, 64)
	}
	return string(score.Append(nil, f))
}

func (p *printer) hash(v *rdb.Value) error {
	return p.table(v, func(el *rdb.Element) string { return strconv.Quote(string(el.Field)) }, func(el *rdb.Element) string {
		if !el.HasExpiry {
			return p.cell(el.Data)
		}
		return fmt.Sprintf("%s  (%s %s)", p.cell(el.Data), p.tense(el.ExpiresAt), moment(el.ExpiresAt))
	})
}

func (p *printer) array(v *rdb.Value) error {
	if err := p.table(v, func(el *rdb.Element) string { return strconv.FormatUint(el.Index, 10) }, p.dataCell); err != nil {
		return err
	}
	cursor, hasCursor, err := v.ArrayCursor()
	if hasCursor {
		p.printf("\nlast inserted at %d\n", cursor)
	}
	return cmp.Or(err, p.err)
}

func (p *printer) stream(v *rdb.Value) error {
	info, err := v.Stream(func(e *rdb.StreamEntry) error {
		p.printf("%v", e.ID)
		for pair := range slices.Chunk(e.Fields, 2) {
			p.printf("  %q %s", pair[0], p.cell(pair[1]))
		}
		return p.line("")
	})
	if err != nil {
		return err
	}
	p.printf("\nlast ID %v\n", info.LastID)
	for i := range info.Groups {
		p.group(&info.Groups[i])
	}
	if state := info.Idempotency; state.InUse() {
		p.printf("idempotency: duration %d s, size %d\n", state.Duration, state.MaxSize)
		for _, producer := range state.Producers {
			p.printf("  producer %q, records %d\n", producer.Name, len(producer.Records))
		}
	}
	return p.err
}

func (p *printer) group(g *rdb.StreamGroup) {
	pending := func(ids []rdb.StreamID) {
		for _, id := range ids {
			// Decoding has checked that every ID is in the list.
			i, _ := slices.BinarySearchFunc(g.Pending, id, func(e rdb.PendingEntry, id rdb.StreamID) int { return e.ID.Compare(id) })
			p.printf("    %v  deliveries %d, last at %s\n", id, g.Pending[i].Deliveries, moment(g.Pending[i].DeliveredAt))
		}
	}
	p.printf("group %q, last delivered %v, pending %d\n", g.Name, g.LastID, len(g.Pending))
	for _, consumer := range g.Consumers {
		p.printf("  consumer %q, seen %s\n", consumer.Name, moment(consumer.SeenAt))
		pending(consumer.Pending)
	}
	for _, id := range g.Released {
		p.printf("  released %v\n", id)
	}
}

func (p *printer) forkMeta(meta forkmeta.Meta) {
	if meta.Flags != 0 {
		p.row("flags", "%d, memcached %d", meta.Flags, meta.MemcachedFlags)
	}
	for _, member := range meta.Members() {
		p.row("member", "%q %s %s", member, p.tense(meta.Expiry[member]), moment(meta.Expiry[member]))
	}
}
