package modulecmd

import (
	"bytes"
	"cmp"
	"errors"
	"math"
	"slices"
	"strings"

	"github.com/rdbtool/rdbtool/internal/codec/module"
	"github.com/rdbtool/rdbtool/internal/command"
)

const (
	// ErrRules is for a command on a series that feeds another or is fed by one.
	ErrRules Unsure = "its series has a compaction rule"

	errOldSeries   Unsure = "its series is of an old kind"
	errOptionWord  Unsure = "a key or a label in it is named like an option, and the module takes it for one"
	errRejected    Unsure = "the series would reject or ignore its sample"
	errHidden      Unsure = "it could bring back samples that a server keeps past the retention"
	errTimeAsLabel Unsure = "a server that loads it takes its TIMESTAMP for a label"
)

// seriesOptions are the options of a command, as changes to some settings.
type seriesOptions struct {
	module.SeriesSettings
	onDuplicate module.Policy
	time        uint64
	given       map[string]bool
}

var optionWords = []string{"RETENTION", "ENCODING", "COMPRESSED", "UNCOMPRESSED", "CHUNK_SIZE", "DUPLICATE_POLICY", "ON_DUPLICATE", "IGNORE", "LABELS"}

func countWord(args [][]byte, word string) (n int) {
	for _, arg := range args {
		if command.IsWord(arg, word) {
			n++
		}
	}
	return n
}

func readPolicy(a *arguments) module.Policy {
	i := slices.Index(module.PolicyNames, strings.ToLower(string(a.next())))
	a.require(i > 0)
	return module.Policy(i)
}

// read takes the rest of a command. The options that only some commands have are named in extra.
func (o *seriesOptions) read(c *Call, a *arguments, extra string) error {
	if !a.more() && countWord(c.Args[1:2], extra) == 0 && !slices.ContainsFunc(optionWords, func(word string) bool { return command.IsWord(c.Args[1], word) }) {
		return a.end() // as for nearly every sample
	}
	words := map[string]int{}
	encoding := func() {
		if o.Uncompressed = a.accept("UNCOMPRESSED"); o.Uncompressed {
			words["UNCOMPRESSED"]++
		} else {
			a.require(a.accept("COMPRESSED"))
			words["COMPRESSED"]++
		}
	}
	o.given = a.options(
		option{"RETENTION", func() { o.Retention = a.uint(0, math.MaxInt64) }},
		option{"ENCODING", encoding}, option{"UNCOMPRESSED", func() { o.Uncompressed = true }},
		option{"CHUNK_SIZE", func() { o.ChunkSize = a.uint(module.SmallestChunk, module.LargestChunk); a.require(o.ChunkSize%8 == 0) }},
		option{"DUPLICATE_POLICY", func() { o.Policy = readPolicy(a) }},
		option{"IGNORE", func() {
			o.IgnoreTime, o.IgnoreValue = a.uint(0, math.MaxInt64), a.float()
			a.require(o.IgnoreValue >= 0)
		}},
		option{"ON_DUPLICATE", func() { o.onDuplicate = readPolicy(a); a.require(extra == "ON_DUPLICATE") }},
		option{"TIMESTAMP", func() { o.time = a.uint(0, math.MaxInt64); a.require(extra == "TIMESTAMP") }},
		option{"LABELS", func() {
			for o.Labels = nil; a.more(); {
				o.Labels = append(o.Labels, module.Label{Name: bytes.Clone(a.next()), Value: bytes.Clone(a.next())})
			}
		}},
	)
	for word := range o.given {
		words[word]++
	}
	// The module looks for each word anywhere in the command.
	for _, word := range append(slices.Clip(optionWords), extra) {
		if word != "" && countWord(c.Args[1:], word) > words[word] {
			return errOptionWord
		}
	}
	return a.end()
}

func (c *Call) standardSeries() seriesOptions {
	const standardChunk = 4096
	o := seriesOptions{SeriesSettings: module.SeriesSettings{ChunkSize: standardChunk, Policy: module.PolicyBlock}}
	if c.IsBeforeRedis8 || c.IsValkey {
		o.Policy = module.PolicyOfServer // Those releases look the setting up for each sample.
	}
	return o
}

func (c *Call) findSeries(key []byte) (*module.Series, error) {
	s, err := existing[*module.Series](c, key)
	switch {
	case err != nil:
		return nil, err
	case s.HasRules():
		return nil, ErrRules
	case !s.IsCurrent():
		return nil, errOldSeries
	}
	return s, nil
}

func (c *Call) createSeries(o *seriesOptions, r reliance) (*module.Series, error) {
	if err := c.useDefaults(r); err != nil {
		return nil, err
	}
	return create(c, func() (*module.Series, error) { return module.NewSeries(c.Args[1], o.SeriesSettings), nil })
}

// seriesToAddTo finds the command's series or creates it. A server's compaction policy applies to one that is made so.
func (c *Call) seriesToAddTo(o *seriesOptions) (*module.Series, error) {
	s, err := c.findSeries(c.Args[1])
	if errors.Is(err, errMissing) {
		return c.createSeries(o, forData)
	}
	return s, err
}

func seriesCreate(c *Call) error {
	o := c.standardSeries()
	if err := o.read(c, c.arguments(), ""); err != nil {
		return err
	}
	// Only accepted samples are logged, and a repeated time that the assumed policy would block is left to a server.
	r := forLayout
	switch {
	case !o.given["RETENTION"]:
		r = forData
	case o.given["DUPLICATE_POLICY"] && (o.Policy != module.PolicyLast || o.given["IGNORE"]):
		r = onNothing
	}
	_, err := c.createSeries(&o, r)
	return err
}

func seriesAlter(c *Call) error {
	s, err := c.findSeries(c.Args[1])
	if err != nil {
		return err
	}
	o := seriesOptions{SeriesSettings: s.SeriesSettings}
	switch err := o.read(c, c.arguments(), ""); {
	case err != nil:
		return err
	case o.Uncompressed != s.Uncompressed:
		return errArguments
	case s.Trimmed && (o.Retention == 0 || o.Retention > s.Retention):
		return errHidden
	}
	c.Changed(c.Args[1])
	s.SeriesSettings = o.SeriesSettings
	s.Trim()
	return nil
}

func readSample(a *arguments) (time uint64, value float64) {
	time = a.uint(0, math.MaxInt64)
	if a.accept("NAN") {
		return time, module.NaN
	}
	return time, a.float()
}

// resolve returns the value that a series holds at a time once it has taken a sample.
func resolve(s *module.Series, time uint64, value float64, override module.Policy) (float64, error) {
	lastTime, lastValue, found := s.Samples.Max()
	policy := cmp.Or(override, s.Policy)
	switch filters := s.IgnoreTime != 0 || s.IgnoreValue != 0; {
	case !found:
		return value, nil
	case time < lastTime && s.Retention != 0 && lastTime-time > s.Retention,
		filters && (policy == module.PolicyLast || s.Policy == module.PolicyLast) &&
			time >= lastTime && time-lastTime <= s.IgnoreTime && math.Abs(value-lastValue) <= s.IgnoreValue:
		return 0, errRejected
	case time > lastTime:
		return value, nil
	}
	switch old, repeated := s.Samples.Get(time); {
	case !repeated || policy == module.PolicyLast && !math.IsNaN(value):
		return value, nil
	case math.IsNaN(old) || math.IsNaN(value):
	case policy == module.PolicyFirst, policy == module.PolicyMin && old < value, policy == module.PolicyMax && old > value:
		return old, nil
	case policy == module.PolicyMin, policy == module.PolicyMax:
		return value, nil
	case policy == module.PolicySum:
		return old + value, nil
	}
	return 0, errRejected
}

func (c *Call) store(s *module.Series, time uint64, value float64, override module.Policy) error {
	value, err := resolve(s, time, value, override)
	if err == nil {
		c.Changed(c.Args[1])
		s.Samples.Load(time, value)
		s.Trim()
	}
	return err
}

func seriesAdd(c *Call) error {
	a, o := c.arguments(), c.standardSeries()
	time, value := readSample(a)
	if err := o.read(c, a, "ON_DUPLICATE"); err != nil {
		return err
	}
	s, err := c.seriesToAddTo(&o)
	if err != nil {
		return err
	}
	return c.store(s, time, value, o.onDuplicate)
}

// seriesMultiAdd stores one sample after another, since each may meet the one before, and takes them back if one is in doubt.
func seriesMultiAdd(c *Call) (err error) {
	type change struct {
		series *module.Series
		time   uint64
		old    float64
		had    bool
	}
	changes := make([]change, 0, len(c.Args)/3)
	for a := (arguments{rest: c.Args[1:]}); a.more() && err == nil; {
		var s *module.Series
		s, err = c.findSeries(a.next())
		time, value := readSample(&a)
		if a.failed {
			err = errArguments
		} else if err == nil {
			value, err = resolve(s, time, value, module.PolicyOfServer)
		}
		if err == nil {
			old, had := s.Samples.Load(time, value)
			changes = append(changes, change{s, time, old, had})
		}
	}
	for i, done := range slices.Backward(changes) {
		switch {
		case err == nil:
			c.Changed(c.Args[1+3*i])
			done.series.Trim()
		case done.had:
			done.series.Samples.Set(done.time, done.old)
		default:
			done.series.Samples.Delete(done.time)
		}
	}
	return err
}

func seriesIncrease(sign float64) func(*Call) error {
	return func(c *Call) error {
		a, o := c.arguments(), c.standardSeries()
		amount := sign * a.float()
		// The module appends the time that it chose, even to labels, which only a new series takes.
		if n := len(a.rest); n > 2 && countWord(a.rest, "LABELS") > 0 && command.IsWord(a.rest[n-2], "TIMESTAMP") {
			if _, err := c.findSeries(c.Args[1]); errors.Is(err, errMissing) {
				return errTimeAsLabel
			}
			a.rest = slices.Concat(a.rest[n-2:], a.rest[:n-2])
		}
		if err := o.read(c, a, "TIMESTAMP"); err != nil {
			return err
		} else if !o.given["TIMESTAMP"] {
			return errArguments
		}
		s, err := c.seriesToAddTo(&o)
		if err != nil {
			return err
		}
		lastTime, lastValue, _ := s.Samples.Max()
		if o.time < lastTime || math.IsNaN(lastValue) {
			return errRejected
		}
		return c.store(s, o.time, lastValue+amount, module.PolicyLast)
	}
}

func seriesDelete(c *Call) error {
	a := c.arguments()
	from, to := uint64(0), uint64(math.MaxInt64)
	if !a.accept("-") {
		from = a.uint(0, math.MaxInt64)
	}
	if !a.accept("+") {
		to = a.uint(0, math.MaxInt64)
	}
	if err := a.end(); err != nil {
		return err
	}
	s, err := c.findSeries(c.Args[1])
	if err != nil {
		return err
	}
	if last, _, _ := s.Samples.Max(); s.Trimmed && from <= last && last <= to {
		return errHidden
	}
	var times []uint64
	s.Samples.Ascend(from, func(time uint64, _ float64) bool {
		if time <= to {
			times = append(times, time)
		}
		return time < to
	})
	c.Changed(c.Args[1])
	for _, time := range times {
		s.Samples.Delete(time)
	}
	return nil
}
