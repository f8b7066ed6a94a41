package source

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/pipeline/selection"
	"github.com/rdbtool/rdbtool/rdb"
	"github.com/rdbtool/rdbtool/rewrite"
)

// Replayed returns the source with the entries of a replay, and says what that left out.
func (s *Source) Replayed(result *rewrite.Result) *Data {
	d := s.With(result.Header(), func(context.Context) (rdb.Source, error) { return result.Source() })
	d.Target, d.Replay = result.Target, result

	if result.Torn != nil {
		s.events.Say(fmt.Sprintf("%v. Reading up to there, as a server does.", result.Torn))
	}
	if cut := result.Cut; cut != nil {
		moment := "the AOF does not say when that was"
		if !result.Reached.IsZero() {
			moment = "the data is that of " + display.Time(result.Reached)
		}
		s.events.Say(fmt.Sprintf("Stopped before command %d of %q; %s.", cut.Number, s.Path, moment))
	}
	for _, failed := range result.Failed {
		s.events.Say(fmt.Sprintf("%s %q raised an error after writing, the first at %v. Those writes stay, as on a server.",
			display.Count(failed.Count, "command"), failed.Name, failed.First))
	}
	if n := result.ModuleDefaults; n > 0 {
		s.events.Say(fmt.Sprintf("Created %s with the module's standard settings, since an AOF does not hold them. Every item and sample is there, "+
			"but a filter's size or a series' duplicate policy may differ. If the server had other settings, add --no-module-defaults.",
			display.Count(n, "key")))
	}
	s.saySkipped(result.Skipped)
	return d
}

func (s *Source) saySkipped(skipped []rewrite.Skip) {
	const mostListed = 20
	var total int64
	for i, skip := range skipped {
		total += skip.Count
		if i < mostListed {
			s.events.Say(fmt.Sprintf("Skipped %s %q, the first at %v.", display.Count(skip.Count, "command"), skip.Name, skip.Cause))
		}
	}
	if total > 0 {
		s.events.Say(fmt.Sprintf("The data lacks the effect of %s of %q.", display.Count(total, "command"), s.Path))
	}
}

// ForShowing returns the data without the module commands that replay has left, unless those decide a selected key.
// With no selection the entries include the search indexes, and unreplayed names the commands whose effect those lack.
func (d *Data) ForShowing(picks *selection.Selection, allowLoss bool) (rest *Data, unreplayed []string, err error) {
	picked := func(key rewrite.Key) bool { return picks.PicksName(key.DB, key.Name) }
	rest, err = d.Map(func(d *Data) (*Data, error) {
		switch work := d.ModuleWork(); {
		case work == nil:
			return d, nil
		// A server's compaction policy makes keys that outlive their series.
		case len(work.Keys) == 0 && !errors.Is(work.Cause, rewrite.ErrModuleSettings):
			d.events.Say(fmt.Sprintf("Passed over the commands %s of %q, which change no key. Any search indexes are those of its base file.",
				strings.Join(work.Commands, ", "), d.Path))
			if picks.IsZero() && !allowLoss {
				unreplayed = append(unreplayed, work.Keyless...)
			}
			return d.WithoutModuleWork(), nil
		case !picks.IsZero() && !slices.ContainsFunc(work.Keys, picked):
			return d.WithoutModuleWork(), nil
		case allowLoss:
			return d.DropModuleWork(), nil
		default:
			return nil, fault.InFile(d.Path, &rewrite.ModuleError{Work: work})
		}
	})
	slices.Sort(unreplayed)
	return rest, slices.Compact(unreplayed), err
}
