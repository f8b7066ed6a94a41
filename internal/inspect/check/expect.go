package check

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/internal/dataset/generation"
	"github.com/rdbtool/rdbtool/internal/dataset/source"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/rewrite"
)

// mostSkew is how far ahead of ours a server's clock may be. A later date would hide that backups have stopped.
const mostSkew = time.Hour

// asOf returns the last moment at which the source is known to have had all of its server's data, and what says so.
func (c *checker) asOf(src *source.Source) (time.Time, string) {
	at, by := c.writtenAt, "the time in the RDB"
	if c.commands != nil && c.commands.Commands > 0 {
		at, by = c.commands.LastTime, "its last timestamp"
	}
	if src.AOF != nil && src.AOF.ManifestPath != "" {
		// A follower notes this every second, also while its server is idle.
		if seen := generation.ReadSeen(src.Tree, fsys.Dir(src.AOF.ManifestPath)).Time; !seen.IsZero() && !seen.Before(at) {
			return seen, "its follower's record"
		}
	}
	if at.IsZero() {
		return src.ModTime, "the file's date, which a copy may have renewed"
	}
	return at, by
}

// judgeAge fails if the source is older than the options allow, or undated.
func (c *checker) judgeAge(src *source.Source) error {
	if c.options.MaxAge == 0 {
		return nil
	}
	at, by := c.asOf(src)
	// The times count in whole seconds.
	age := c.options.Now.Truncate(time.Second).Sub(at).Truncate(time.Second)
	var err error
	c.report.AsOf = at.UTC()
	switch {
	case at.IsZero():
		err = errors.New("nothing says when it was written, so its age is unknown")
	case age < -mostSkew:
		err = fmt.Errorf("it is dated %s, by %s, which lies in the future; check the clocks", display.Time(at), by)
	case age > c.options.MaxAge:
		err = fmt.Errorf("its data is %v old, above the limit of %v: it is from %s, by %s", age, c.options.MaxAge, display.Time(at), by)
	default:
		c.report.Notes = append(c.report.Notes, fmt.Sprintf("Its data is from %s, by %s.", display.Time(at), by))
		return nil
	}
	c.report.Stale = true
	return &source.Error{Path: src.Path, Err: err}
}

// countKeys finds how many keys a server has once it has loaded the source. For an AOF that takes a replay.
func (c *checker) countKeys(ctx context.Context, src *source.Source) error {
	if c.options.MinKeys == 0 {
		return nil
	}
	if c.commands == nil || c.commands.Commands == 0 {
		c.report.FinalKeys = new(c.report.Keys)
		return nil
	}
	data, err := src.Load(ctx, rewrite.Options{Renames: c.options.Renames})
	if err != nil {
		return err
	}
	var keys int64
	if err := data.WithoutModuleWork().Run(ctx, pipeline.TotalKeys(&keys)); err != nil {
		return err
	}
	c.report.FinalKeys = &keys
	if work := data.ModuleWork(); work != nil {
		c.report.Notes.Count(int64(len(work.Keys)), "The count of keys leaves out %s that only a module can replay.", "key")
	}
	return nil
}

// judgeKeys fails if the keys have been counted, and are too few.
func (r *Report) judgeKeys(least int64) error {
	if r.FinalKeys == nil {
		return nil
	}
	if r.TooFewKeys = *r.FinalKeys < least; r.TooFewKeys {
		return &source.Error{Path: r.Source, Err: fmt.Errorf("it holds %s, under the minimum of %s", display.Count(*r.FinalKeys, "key"), display.Number(least))}
	}
	r.Notes.If(r.Commands > 0, "It holds %s after its last command.", display.Count(*r.FinalKeys, "key"))
	return nil
}

// verdict is the word for a source with no damage.
func (r *Report) verdict() string {
	switch {
	case r.Stale && r.TooFewKeys:
		return "STALE, TOO FEW KEYS"
	case r.Stale:
		return "STALE"
	case r.TooFewKeys:
		return "TOO FEW KEYS"
	}
	return "OK"
}
