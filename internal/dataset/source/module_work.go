package source

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/rdbtool/rdbtool/internal/pipeline/selection"
	"github.com/rdbtool/rdbtool/rewrite"
)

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
			return nil, fmt.Errorf("%q: %w", d.Path, &rewrite.ModuleError{Work: work})
		}
	})
	slices.Sort(unreplayed)
	return rest, slices.Compact(unreplayed), err
}
