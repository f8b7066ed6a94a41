package convert

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/rdbtool/rdbtool/internal/dataset/source"
	"github.com/rdbtool/rdbtool/rdb"
	"github.com/rdbtool/rdbtool/rewrite"
)

// moduleWork is the part of an AOF that goes to the output unreplayed.
type moduleWork struct {
	*rewrite.ModuleWork
	start *source.Data
}

// KeepsModuleCommands reports whether a conversion of so many sources could keep any module command as it is.
func KeepsModuleCommands(o Options, shape Shape, sources int) bool {
	return shape.AOF && sources == 1 && o.ChangesNothing() && o.Selection.IsZero() && !o.StripModules && (o.Target == rdb.Target{} || o.KeepModules)
}

// planModuleWork keeps the module commands of an AOF, drops them by leave, or refuses.
func (s *Stream) planModuleWork(shape Shape) error {
	for i, d := range s.data {
		work := d.ModuleWork()
		if work == nil {
			continue
		}
		obstacle := s.obstacle(work, shape)
		switch {
		case len(work.Keys) > 0 && len(work.Keyless) == 0 && !slices.ContainsFunc(work.Keys, s.picksName):
			s.data[i] = d.WithoutModuleWork()
		case obstacle == "" && !s.options.StripModules:
			start := d.With(d.Header, func(context.Context) (rdb.Source, error) { return work.Start(), nil })
			s.data[i], s.modules = d.WithoutModuleWork(), &moduleWork{work, start}
		case s.options.AllowLoss || s.options.StripModules:
			s.data[i] = d.DropModuleWork()
		default:
			return fmt.Errorf("%q: %w; %s", d.Path, &rewrite.ModuleError{Work: work}, obstacle)
		}
	}
	return nil
}

func (s *Stream) picksName(key rewrite.Key) bool {
	return s.options.Selection.PicksName(key.DB, key.Name)
}

// obstacle says why the commands cannot be carried over as they are, or returns "".
func (s *Stream) obstacle(work *rewrite.ModuleWork, shape Shape) string {
	o := &s.options
	onlyVectors := !slices.ContainsFunc(work.Commands, func(name string) bool { return !strings.HasPrefix(name, "V") })
	switch {
	case !shape.AOF:
		return "only an AOF, such as x.aof or a directory, can keep them"
	case len(s.data) > 1 || !o.ChangesNothing() || !o.Selection.ByNameOnly() ||
		slices.ContainsFunc(work.Keys, func(key rewrite.Key) bool { return !s.picksName(key) }):
		return "they can be kept only as they are: not merged, adjusted or partly selected"
	case work.StartIsAssumed:
		return "they would start from a filter whose size is only assumed"
	case o.Target != rdb.Target{} && !o.KeepModules && (!onlyVectors || !o.Target.Has(rdb.FeatureVectorSets)):
		return fmt.Sprintf("a plain %v has no such module", o.Target)
	}
	return ""
}

// ModuleCommands calls yield for each command that must follow the entries in an AOF.
func (s *Stream) ModuleCommands(ctx context.Context, yield func(db int, args [][]byte) error) error {
	if s.modules == nil {
		return nil
	}
	return s.modules.Each(ctx, func(db int, args [][]byte) error {
		s.Tally.ModuleCommands++
		return yield(db, args)
	})
}
