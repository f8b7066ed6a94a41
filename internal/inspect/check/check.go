// Package check decodes all of a source, to say whether it is undamaged and which servers load it.
package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/base/events"
	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/codec/loadability"
	"github.com/rdbtool/rdbtool/internal/dataset/dest"
	"github.com/rdbtool/rdbtool/internal/dataset/source"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/internal/pipeline/duplicate"
	"github.com/rdbtool/rdbtool/internal/pipeline/prepare"
	"github.com/rdbtool/rdbtool/rdb"
	"github.com/rdbtool/rdbtool/rewrite"
)

// Options say what to check against.
type Options struct {
	// Renames is as in rewrite.Options.
	Renames map[string]string
	// Target, if it is set, must load the source.
	Target rdb.Target
	// Databases is how many the target is set to have, if not prepare.DefaultDatabases.
	Databases int
	// MaxAge, if it is set, is how old the data may be at Now.
	MaxAge time.Duration
	Now    time.Time
	// MinKeys is how many keys a server must have once it has loaded the source.
	MinKeys int64
	Events  *events.Sink
}

// Source checks a source. It returns a report of what it read, also together with an error.
func Source(ctx context.Context, src *source.Source, options Options) (*Report, error) {
	check := oneFile
	if src.Shards != nil {
		check = shards
	}
	report, err := check(ctx, src, options)
	if tooFew := report.judgeKeys(options.MinKeys); tooFew != nil {
		err = errors.Join(err, tooFew)
	}
	return report, err
}

// oneFile checks an RDB, an AOF or JSON lines.
func oneFile(ctx context.Context, src *source.Source, options Options) (*Report, error) {
	c := &checker{report: &Report{Source: src.Path, Kind: src.Kind.Format()}, options: options}
	var err error
	if src.Kind == source.AOF {
		err = cmp.Or(src.WithLine(c.aof(ctx, src)), src.Unlisted)
	} else {
		err = c.file(ctx, src)
	}
	if err == nil {
		err = c.countKeys(ctx, src)
	}
	if err != nil {
		return c.report, err
	}
	c.report.Whole = true
	if c.commands != nil {
		c.highestDB = max(c.highestDB, c.commands.HighestDB)
	}
	c.report.Notes = append(c.report.Notes, dest.DatabasesAdvice(c.highestDB)...)
	refusal := c.refusal
	if src.Kind == source.JSONLines {
		refusal = func(rdb.Target) string { return "it is JSON lines, which convert makes an RDB of" }
	}
	c.report.listServers(refusal)
	return c.report, cmp.Or(c.judgeTarget(src, refusal), c.judgeAge(src))
}

func (c *checker) judgeTarget(src *source.Source, refusal func(rdb.Target) string) error {
	switch target, databases := c.options.Target, cmp.Or(c.options.Databases, prepare.DefaultDatabases); {
	case target == rdb.Target{}:
	case refusal(target) != "":
		return &source.Error{Path: src.Path, Err: fmt.Errorf(
			"%v would not load it: %s\nTo write a file that it loads: rdbtool convert %s --target %v -o converted.rdb",
			target, refusal(target), display.Path(src.Path), target)}
	case c.highestDB >= databases:
		return &source.Error{Path: src.Path, Err: fmt.Errorf(
			"it uses database %d, and the server is taken to have %d\nIf its databases setting is higher, add --databases and that number",
			c.highestDB, databases)}
	}
	return nil
}

type checker struct {
	report      *Report
	options     Options
	loadability loadability.Survey
	commands    *rewrite.Summary
	payloads    payloads
	highestDB   int
	writtenAt   time.Time
}

func (c *checker) refusal(t rdb.Target) string {
	if reason := c.loadability.Refusal(t); reason != "" || c.commands == nil {
		return reason
	}
	for _, f := range c.commands.Modules {
		// As for an RDB, a target has no module but vector sets, whose commands alone have no dot.
		if strings.Contains(f.Name, ".") {
			return fmt.Sprintf("it needs a module for %.100q (command %d)", f.Name, f.First.Number)
		}
	}
	return cmp.Or(source.Replays.Refusal(c.commands, t), c.payloads.refusal(t))
}

func (c *checker) file(ctx context.Context, src *source.Source) error {
	data, err := src.Load(ctx, rewrite.Options{})
	if err != nil {
		return err
	}
	return c.entries(ctx, data)
}

func (c *checker) entries(ctx context.Context, data *source.Data) error {
	finder := duplicate.NewFinder(!data.Rereadable())
	defer finder.Close()
	c.writtenAt = data.Header.WrittenAt
	var workers []*worker
	err := data.Run(ctx, pipeline.SinkFunc(func(turn *pipeline.Turn) pipeline.Worker {
		workers = append(workers, &worker{Worker: finder.NewWorker(turn)})
		return workers[len(workers)-1]
	}))
	if data.Kind != source.JSONLines {
		c.report.describe(data.Header, data.Traits, err == nil)
	}
	if err != nil {
		return err
	}
	for _, w := range workers {
		c.report.Keys += w.keys
		c.highestDB = max(c.highestDB, w.highestDB)
		c.loadability.Merge(&w.loadability)
	}
	c.loadability.ObserveFile(data.Header.Version, data.Traits)
	repeats, err := finder.Repeats(ctx, func(sink pipeline.Sink) error { return data.Run(ctx, sink) })
	if repeats != nil {
		return fault.InFile(data.Path, repeats)
	}
	return err
}

type worker struct {
	pipeline.Worker
	keys        int64
	highestDB   int
	loadability loadability.Survey
}

func (w *worker) Put(e *rdb.Entry) error {
	if e.Kind == rdb.KindKey {
		w.keys++
		w.highestDB = max(w.highestDB, e.DB)
	}
	if err := e.Value.Check(); err != nil {
		return err
	}
	if err := w.loadability.Observe(e); err != nil {
		return err
	}
	return w.Worker.Put(e)
}

func (c *checker) aof(ctx context.Context, src *source.Source) error {
	log := src.AOF
	c.report.Parts = len(log.Parts)
	base, err := log.RDB()
	if err != nil {
		return err
	}
	if base != nil {
		data := src.With(base.Header(), func(context.Context) (rdb.Source, error) { return log.RDB() })
		if err := c.entries(ctx, data); err != nil {
			return err
		}
	}
	end := c.options.Events.Begin("Reading commands", log.Size())
	c.commands, err = rewrite.Scan(ctx, log, rewrite.Options{Renames: c.options.Renames})
	end()
	if c.commands != nil {
		c.report.describeCommands(c.commands)
	}
	if err != nil {
		return err
	}
	var faults []error
	for _, f := range c.commands.Unknown {
		faults = append(faults, atCommand(f, "no server has the command %.100q, and so none loads the AOF; if it was renamed, add --rename-command NEW=OLD"))
	}
	for _, f := range c.commands.WrongArity {
		faults = append(faults, atCommand(f, "%.100q has the wrong number of arguments, which Valkey refuses and Redis may crash on"))
	}
	if err := c.payloads.read(ctx, log, c.commands, c.options.Renames); err != nil {
		faults = append(faults, err)
	}
	const mostListed = 20
	faults = faults[:min(len(faults), mostListed)]
	if c.commands.Torn != nil {
		faults = append(faults, c.commands.Torn)
	}
	return errors.Join(faults...)
}

func atCommand(f rewrite.Finding, format string) error {
	return &aof.FormatError{File: f.First.File, Offset: f.First.Offset, Number: f.First.Number, Err: fmt.Errorf(format, f.Name)}
}
