package module

import (
	"bytes"
	"fmt"
	"math"
	"slices"

	"github.com/tidwall/btree"

	"github.com/rdbtool/rdbtool/rdb"
)

const seriesName = "TSDB-TYPE"

// The versions of a time series that brought something new.
const (
	seriesWithOptions   = 1
	seriesWithChunks    = 2
	seriesWithPolicy    = 3
	seriesWithAlignment = 6
	seriesWithIgnore    = 8
	newestSeries        = 9
)

// Policy says what becomes of a second sample at one time.
type Policy uint8

// The policies, by their stored numbers.
const (
	PolicyOfServer Policy = iota
	PolicyBlock
	PolicyLast
	PolicyFirst
	PolicyMin
	PolicyMax
	PolicySum
)

// PolicyNames has the name of each policy.
var PolicyNames = []string{"default", "block", "last", "first", "min", "max", "sum"}

// SeriesSettings are the options of TS.CREATE.
type SeriesSettings struct {
	// Retention is in milliseconds, and 0 for ever. ChunkSize is in bytes.
	Retention, ChunkSize uint64
	Uncompressed         bool
	Policy               Policy
	IgnoreTime           uint64
	IgnoreValue          float64
	// Labels is replaced and never changed.
	Labels []Label
}

// Label is a name and a value by which series are found.
type Label struct{ Name, Value []byte }

// Series is a value of RedisTimeSeries.
type Series struct {
	SeriesSettings
	// Samples has those within the retention, by their time.
	Samples btree.Map[uint64, float64]
	// Trimmed is set once a sample has passed the retention. A server hides it, and keeps it for a while.
	Trimmed bool

	version int
	// name is the key's, which the value repeats.
	name []byte
	// source is the key whose rule feeds the series, or nil.
	source []byte
	rules  []rule
	// irregular is set if the last sample, which the value also repeats, is not the one in its chunks.
	irregular bool
}

type rule struct {
	destination       []byte
	bucket, alignment uint64
	aggregator        string
}

// NewSeries returns an empty series for a key.
func NewSeries(key []byte, settings SeriesSettings) *Series {
	return &Series{SeriesSettings: settings, name: bytes.Clone(key), version: seriesWithChunks}
}

// decodeSeriesHead reads all that comes before the samples, and returns the time of the last.
func decodeSeriesHead(r *reader) (s *Series, lastTime uint64) {
	s = &Series{version: r.version, name: r.text()}
	s.Retention, s.ChunkSize, s.Uncompressed = r.uint(), r.uint(), r.uintSince(seriesWithOptions, 1)&1 != 0
	if r.version < seriesWithChunks {
		s.ChunkSize *= sampleSize
	} else {
		lastTime, _, _ = r.uint(), r.float(), r.uint() // with its value, and how many there are
		policy := r.uintSince(seriesWithPolicy, 0)
		r.require(policy < uint64(len(PolicyNames)))
		s.Policy = Policy(policy)
		if r.uint() != 0 {
			s.source = r.linkedKey()
		}
	}
	if r.version >= seriesWithIgnore {
		s.IgnoreTime, s.IgnoreValue = r.uint(), r.float()
	}
	for range r.count() {
		s.Labels = append(s.Labels, Label{r.text(), r.text()})
	}
	for range r.count() {
		s.rules = append(s.rules, decodeRule(r))
	}
	return s, lastTime
}

func decodeSeries(r *reader) Content {
	s, lastTime := decodeSeriesHead(r)
	var newest uint64
	add := func(time uint64, value float64) {
		if r.require(time > newest || s.Samples.Len() == 0) {
			s.Samples.Load(time, value)
			newest = time
		}
	}
	for range r.count() {
		switch {
		case r.version < seriesWithChunks:
			add(r.uint(), r.float())
			lastTime = newest
		case s.Uncompressed:
			decodePlainChunk(r, add)
		default:
			decodeCompressedChunk(r, add)
		}
	}
	s.irregular = lastTime != newest
	s.trim(lastTime)
	return s
}

var aggregators = []string{
	1: "min", "max", "sum", "avg", "count", "first", "last", "range", "std.p", "std.s", "var.p", "var.s", "twa", "countnan", "countall",
}

// decodeRule passes over the state of the rule's open bucket, which is numbers up to the next rule or the samples.
func decodeRule(r *reader) rule {
	u := rule{destination: r.linkedKey(), bucket: r.uint(), alignment: r.uintSince(seriesWithAlignment, 0)}
	if number := r.uint(); r.require(number > 0 && number < uint64(len(aggregators))) {
		u.aggregator = aggregators[number]
	}
	r.uint()
	r.uintSince(newestSeries, 0)
	r.float()
	switch u.aggregator {
	case "min", "max", "range":
		r.float()
		if r.version < seriesWithAlignment {
			r.text()
		}
	case "avg":
		r.float()
		r.uintSince(4, 0)
	case "first":
		r.uintSince(3, 0)
	case "std.p", "std.s", "var.p", "var.s":
		r.float()
		r.uint()
	case "twa":
		r.uint()
		r.float()
		for range 7 {
			r.uint()
		}
	default:
		if r.version >= 3 && r.version <= 6 {
			r.uint()
		}
	}
	return u
}

// Trim drops the samples that have passed the retention.
func (s *Series) Trim() {
	last, _, _ := s.Samples.Max()
	s.trim(last)
}

func (s *Series) trim(lastTime uint64) {
	if s.Retention == 0 || lastTime <= s.Retention {
		return
	}
	for first, _, found := s.Samples.Min(); found && first < lastTime-s.Retention; first, _, found = s.Samples.Min() {
		s.Samples.Delete(first)
		s.Trimmed = true
	}
}

// HasRules reports whether the series feeds another, or is fed by one.
func (s *Series) HasRules() bool { return len(s.rules) > 0 || s.source != nil }

// IsCurrent reports whether the series is stored as RedisTimeSeries has done since 1.4. Only that may be changed.
func (s *Series) IsCurrent() bool { return s.version >= seriesWithChunks && !s.irregular }

// View implements Content.
func (s *Series) View() View {
	encoding, source := "compressed", nullCell
	if s.Uncompressed {
		encoding = "uncompressed"
	}
	if s.source != nil {
		source = textCell(s.source)
	}
	return View{
		Title: "time series",
		Facts: append(s.settings(), Fact{"source_key", source}, Fact{"encoding", textCell(encoding)}, Fact{"chunk_size", uintCell(s.ChunkSize)}),
		Tables: []Table{
			tableOf("labels", []string{"name", "value"}, s.Labels, func(l Label) []Cell { return []Cell{textCell(l.Name), textCell(l.Value)} }),
			tableOf("rules", []string{"destination_key", "aggregator", "bucket_ms", "alignment_ms"}, s.rules, func(u rule) []Cell {
				return []Cell{textCell(u.destination), textCell(u.aggregator), uintCell(u.bucket), uintCell(u.alignment)}
			}),
			{"samples", []string{"time", "value"}, func(yield func(...Cell) error) (err error) {
				s.Samples.Scan(func(time uint64, value float64) bool {
					err = yield(uintCell(time), floatCell(value))
					return err == nil
				})
				return err
			}},
		},
	}
}

// settings are those that decide which samples the series takes and keeps.
func (s *Series) settings() []Fact {
	return []Fact{
		{"retention_ms", uintCell(s.Retention)}, {"duplicate_policy", textCell(PolicyNames[s.Policy])},
		{"ignore_time_ms", uintCell(s.IgnoreTime)}, {"ignore_value", floatCell(s.IgnoreValue)},
	}
}

func (s *Series) parts(yield PartFunc) error {
	for _, fact := range s.settings() {
		yield(PartSetting, []byte(fact.Name), fact.Value.Bytes)
	}
	if s.source != nil {
		yield(PartSetting, []byte("source_key"), s.source)
	}
	for _, l := range s.Labels {
		yield(PartLabel, l.Name, l.Value)
	}
	for _, u := range s.rules {
		yield(PartRule, u.destination, fmt.Appendf(nil, "%s of %d ms, aligned to %d", u.aggregator, u.bucket, u.alignment))
	}
	s.Samples.Scan(func(time uint64, value float64) bool {
		yield(PartSample, uintCell(time).Bytes, floatCell(value).Bytes)
		return true
	})
	return nil
}

// Encode implements Editable, for a series without rules. It keeps the version that the series was read in,
// unless a setting needs a newer one, so that the module that wrote the AOF loads the result.
func (s *Series) Encode() (rdb.Value, error) {
	version := max(s.version, seriesWithChunks)
	if s.IgnoreTime != 0 || s.IgnoreValue != 0 {
		version = max(version, seriesWithIgnore)
	} else if s.Policy != PolicyOfServer {
		version = max(version, seriesWithPolicy)
	}
	const uncompressed, compressed = 1, 2
	var w writer
	w.text(s.name)
	w.uint(s.Retention, s.ChunkSize)
	if s.Uncompressed {
		w.uint(uncompressed)
	} else {
		w.uint(compressed)
	}
	lastTime, lastValue, _ := s.Samples.Max()
	w.uint(lastTime)
	w.float(lastValue)
	w.uint(uint64(s.Samples.Len()))
	if version >= seriesWithPolicy {
		w.uint(uint64(s.Policy))
	}
	w.uint(0) // no source
	if version >= seriesWithIgnore {
		w.uint(s.IgnoreTime)
		w.float(s.IgnoreValue)
	}
	w.uint(uint64(len(s.Labels)))
	for _, l := range s.Labels {
		w.text(l.Name)
		w.text(l.Value)
	}
	w.uint(0) // no rules
	s.encodeChunks(&w)
	return rdb.NewModuleValue(seriesName, version, w)
}

// Clone implements Editable.
func (s *Series) Clone() Editable {
	return &Series{s.SeriesSettings, *s.Samples.Copy(), s.Trimmed, s.version, s.name, s.source, slices.Clip(s.rules), s.irregular}
}

// Size implements Editable.
func (s *Series) Size() int64 { return int64(s.Samples.Len()) * sampleSize }

// NaN is the one that the module stores, which is not math.NaN.
var NaN = math.Float64frombits(0x7FF8000000000000)
