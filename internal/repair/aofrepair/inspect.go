package aofrepair

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/events"
	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/internal/codec/resp"
	"github.com/rdbtool/rdbtool/internal/command"
	"github.com/rdbtool/rdbtool/rdb"
)

// ErrNoAOF is returned for a directory that holds neither a manifest nor files
// named like the files of an AOF.
var ErrNoAOF = errors.New("the directory holds no AOF")

const lostHeader = "the RDB has lost its header"

// An Input is an AOF to inspect.
type Input struct {
	// Path is an AOF directory in Tree or a manifest there, which may be missing, unless File is set.
	Tree fsys.Tree
	Path string
	// File is an AOF of one file, which the caller keeps open. CutShort says that its end could not be decompressed.
	File     *aof.Part
	CutShort bool

	Table  *command.Table
	Events *events.Sink
}

// Inspect plans the repair of an AOF. Damage goes into the plan and is no error, unless it is in more than [MaxFindings] places.
func Inspect(ctx context.Context, in Input) (*Plan, error) {
	p := &Plan{table: in.Table, events: in.Events, tree: in.Tree}
	err := p.open(in)
	if err == nil {
		err = p.survey(ctx)
	}
	if err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

func (p *Plan) open(in Input) error {
	if f := in.File; f != nil {
		p.Parts = []Part{{Name: f.Name, Path: f.Path, Size: f.Size, modTime: f.ModTime, data: f.Data}}
		if in.CutShort {
			p.Findings = append(p.Findings, Finding{
				Kind: Damage, Range: Range{f.Name, f.Size, f.Size}, NeedsChoice: true,
				Cause: "damage to the compression hides the rest of the AOF",
			})
		}
		return nil
	}
	if prefix, ok := strings.CutSuffix(filepath.Base(in.Path), aof.ManifestSuffix); ok {
		return p.openDirectory(fsys.Dir(in.Path), prefix)
	}
	prefix, err := onlyPrefix(p.tree, in.Path)
	if err != nil {
		return err
	}
	return p.openDirectory(in.Path, prefix)
}

// survey reads every file. Findings about whole files are there already.
func (p *Plan) survey(ctx context.Context) error {
	defer p.events.Begin("Reading", p.size())()
	p.databases = map[int]bool{}
	for i := range p.Parts {
		for j := range p.Findings {
			if f := &p.Findings[j]; f.part == i {
				f.CommandsBefore = p.Commands
			}
		}
		readable, err := p.findCommands(ctx, i)
		if err != nil {
			return err
		}
		if readable {
			if err := newWalk(p, i).run(ctx); err != nil {
				return err
			}
		}
	}
	for i := range p.Findings {
		if f := &p.Findings[i]; f.drops {
			f.LostByCut = p.Commands - f.CommandsBefore
			f.DatabaseLikely = f.DatabaseUnknown && !f.returned && len(p.databases) == 1
		}
	}
	slices.SortStableFunc(p.Findings, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(a.part, b.part), cmp.Compare(a.Start, b.Start))
	})
	// Empty lists stay lists in JSON.
	p.Parts = append([]Part{}, p.Parts...)
	p.Findings = append([]Finding{}, p.Findings...)
	p.Flushes = append([]Flush{}, p.Flushes...)
	p.Databases = append([]int{}, slices.Sorted(maps.Keys(p.databases))...)
	return nil
}

// findCommands sets the bounds of the commands of a file. It returns false if
// a damaged RDB hides where they start.
func (p *Plan) findCommands(ctx context.Context, i int) (bool, error) {
	part := &p.Parts[i]
	file := resp.Section(part.data, part.Size)
	if i == 0 {
		if whole, err := p.checkRDB(ctx, file); !whole || err != nil {
			return false, err
		}
	}
	end, err := resp.SizeWithoutNULs(file)
	part.end = max(end, part.preamble.End)
	return err == nil, err
}

// checkRDB reads the RDB at the start of the first file, if there is one.
func (p *Plan) checkRDB(ctx context.Context, file *io.SectionReader) (whole bool, err error) {
	part := &p.Parts[0]
	head, err := resp.Bytes(file, 0, len(resp.ByteOrderMark)+resp.MagicSize)
	if err != nil {
		return false, err
	}
	damaged := func(offset int64, cause string) (bool, error) {
		p.Findings = append(p.Findings, Finding{
			Kind: DamagedRDB, Range: Range{part.Name, offset, part.Size}, Cause: cause, Unrepairable: true,
		})
		return false, nil
	}
	text := bytes.TrimPrefix(head, []byte(resp.ByteOrderMark))
	if !resp.IsRDB(text) {
		// Skipping ahead to the first command would drop the whole base.
		if len(text) > 0 && text[0] != '*' && text[0] != '#' && strings.HasSuffix(part.Name, ".rdb") {
			return damaged(0, lostHeader)
		}
		return true, nil
	}
	start := int64(len(head) - len(text))
	size, err := p.readRDB(ctx, io.NewSectionReader(file, start, part.Size-start))
	if damage, ok := errors.AsType[*rdb.FormatError](err); ok {
		return damaged(start+damage.Offset, "the RDB is damaged: "+damage.Err.Error())
	} else if err != nil {
		return false, err
	}
	p.events.Advance(int(size))
	part.preamble = Range{part.Name, start, start + size}
	if start > 0 {
		part.edited = true
		p.Findings = append(p.Findings, Finding{
			Kind: ByteOrderMark, Range: Range{part.Name, 0, start}, Count: 1, Cause: editCauses[ByteOrderMark],
		})
	}
	return true, nil
}

// readRDB verifies the RDB at the start of r, and returns its size.
func (p *Plan) readRDB(ctx context.Context, r io.Reader) (int64, error) {
	base, err := rdb.NewPreambleReader(r)
	if err != nil {
		return 0, err
	}
	db := rdb.NoDB
	for e, err := range rdb.Entries(ctx, base) {
		if err != nil {
			return 0, err
		} else if e.Kind == rdb.KindKey && e.DB != db {
			db, p.databases[e.DB] = e.DB, true
		}
	}
	return base.Offset(), nil
}
