package rewrite

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/internal/codec/filekind"
	"github.com/rdbtool/rdbtool/internal/codec/resp"
	"github.com/rdbtool/rdbtool/internal/command"
	"github.com/rdbtool/rdbtool/internal/repair/aofrepair"
)

// A DamagePolicy says what [Repair] does at damage that has commands after it.
type DamagePolicy string

// The policies. A torn end, an editor's changes and a broken manifest need neither.
const (
	CutAtDamage DamagePolicy = "cut"  // stop at the first damage
	SkipDamage  DamagePolicy = "skip" // drop the damaged bytes, with any transaction that they are in
)

// RepairOptions answer what a damaged AOF leaves open.
type RepairOptions struct {
	OnDamage DamagePolicy
	// AssumeDB names the database of the commands after damage that may have held a SELECT:
	// one number for all, or one for each fault that has DatabaseUnknown set.
	AssumeDB []int
	// Renames is as in [Options].
	Renames map[string]string
	// Dropped, if set, gets the bytes that are left out.
	Dropped io.Writer
}

// A Fault is one thing that is wrong with an AOF.
type Fault struct {
	File string
	ByteRange
	Cause string
	// LostByCut and LostBySkip count the readable commands that each policy drops here.
	LostByCut, LostBySkip int64
	// DatabaseUnknown is set if the bytes may have held a SELECT, and MaySplitTransaction if they may have held a MULTI.
	DatabaseUnknown, MaySplitTransaction bool
}

// Repaired describes what [Repair] wrote.
type Repaired struct {
	// Faults is empty if the AOF needed no repair.
	Faults []Fault
	// Kept and Lost count the readable commands.
	Kept, Lost int64
}

// A RepairError says that an AOF needs a choice of [RepairOptions], or cannot be repaired, as when its RDB is damaged.
type RepairError struct {
	Faults []Fault
	Err    error
}

func (e *RepairError) Error() string { return e.Err.Error() }

// Is makes it an error about the data.
func (*RepairError) Is(target error) bool { return target == fault.ErrData }

// Repair writes the AOF at path to w as one file, without what keeps a server from loading it. The path is
// a single file, an AOF directory or a manifest, which may be missing. Good commands are copied as they
// are. The result goes to a temporary file first, and to w only once it has been read back.
func Repair(ctx context.Context, w io.Writer, path string, options RepairOptions) (*Repaired, error) {
	table, err := command.NewTable(options.Renames)
	if err != nil {
		return nil, err
	}
	in := aofrepair.Input{Tree: fsys.Disk{}, Path: path, Table: table}
	if !fsys.IsDir(in.Tree, path) && !strings.HasSuffix(path, aof.ManifestSuffix) {
		log, err := aof.Open(path)
		if err != nil {
			return nil, err
		}
		defer func() { _ = log.Close() }()
		in.File = &log.Parts[0]
		if err := refuseOtherKinds(in.File); err != nil {
			return nil, err
		}
	}
	plan, err := aofrepair.Inspect(ctx, in)
	if err != nil {
		return nil, err
	}
	defer plan.Close()
	var faults []Fault
	for _, f := range plan.Findings {
		faults = append(faults, Fault{f.File, ByteRange{f.Start, f.End}, f.Cause, f.LostByCut, f.LostBySkip, f.DatabaseUnknown, f.MaySplitTransaction})
	}
	repair, err := plan.Decide(aofrepair.Choice{OnDamage: aofrepair.Policy(options.OnDamage), Databases: options.AssumeDB})
	if err == nil && len(plan.Databases) == 0 && plan.Commands == 0 && plan.NeedsChoice() {
		err = fmt.Errorf("%q holds no key or command that can be read, and may be no AOF", path)
	}
	if err != nil {
		return nil, &RepairError{faults, err}
	}
	result, err := repair.Verified(ctx)
	if err == nil && options.Dropped != nil {
		err = repair.WriteDropped(ctx, options.Dropped)
	}
	if err == nil {
		_, err = io.Copy(w, result)
	}
	if err != nil {
		return nil, err
	}
	return &Repaired{faults, repair.Kept, repair.Lost}, nil
}

// refuseOtherKinds keeps the commands that show through an archive from passing for all of its AOF.
func refuseOtherKinds(file *aof.Part) error {
	head, err := resp.Bytes(resp.Section(file.Data, file.Size), 0, filekind.HeadSize)
	if err != nil || resp.IsRDB(head) || bytes.HasPrefix(head, []byte("*")) {
		return err
	}
	if what := filekind.Of(head); what != "" {
		return &RepairError{Err: fmt.Errorf("%q is no AOF: it looks like %s", file.Path, what)}
	}
	return nil
}
