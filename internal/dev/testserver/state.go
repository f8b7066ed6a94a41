package testserver

import (
	"encoding/base64"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// State is what a server holds, in a form that does not depend on its version
// or encodings. It survives a round trip through JSON. Times are Unix milliseconds.
type State struct {
	Keys      []Key  `json:"keys,omitempty"`      // by database, then name
	Functions []Text `json:"functions,omitempty"` // the source of each library, sorted
}

// Key is one key. Only the value field that belongs to its type is set.
type Key struct {
	DB        int    `json:"db"`
	Name      Text   `json:"name"`
	Type      string `json:"type"`               // the answer to TYPE
	Encoding  string `json:"encoding,omitempty"` // the answer to OBJECT ENCODING; Diff ignores it
	ExpiresAt int64  `json:"expires_at,omitempty"`

	String  Text       `json:"string,omitempty"`
	List    []Text     `json:"list,omitempty"`
	Set     []Text     `json:"set,omitempty"`  // sorted
	Hash    []Field    `json:"hash,omitempty"` // sorted by name
	ZSet    []Member   `json:"zset,omitempty"` // by score, then name
	Stream  *Stream    `json:"stream,omitempty"`
	Array   *Array     `json:"array,omitempty"`
	Vectors *VectorSet `json:"vectors,omitempty"`
}

// Field is one field of a hash.
type Field struct {
	Name      Text  `json:"name"`
	Value     Text  `json:"value"`
	ExpiresAt int64 `json:"expires_at,omitempty"`
}

// Member is one member of a sorted set.
type Member struct {
	Name  Text  `json:"name"`
	Score Score `json:"score"`
}

// Stream is a stream with its consumer groups.
type Stream struct {
	Entries     []StreamEntry  `json:"entries,omitempty"`
	LastID      string         `json:"last_id"`
	Groups      []Group        `json:"groups,omitempty"`     // sorted by name
	Idempotency Idempotency    `json:"idempotency,omitzero"` // zero with the default settings and no records
	Counters    StreamCounters `json:"counters,omitzero"`    // bookkeeping; zero on Redis 6.2
}

// StreamEntry is one entry of a stream.
type StreamEntry struct {
	ID     string `json:"id"`
	Fields []Text `json:"fields"` // names and values, alternating
}

// Idempotency is what a server tells of a stream's protection against
// duplicates. No command lists the records themselves.
type Idempotency struct {
	Seconds   int64 `json:"seconds"`
	MaxSize   int64 `json:"max_size"`
	Producers int64 `json:"producers"`
	Records   int64 `json:"records"`
}

// StreamCounters is the bookkeeping of a stream.
type StreamCounters struct {
	EntriesAdded   int64  `json:"entries_added"`
	MaxDeletedID   string `json:"max_deleted_id"`
	IdempotentAdds int64  `json:"idempotent_adds,omitempty"`
	Duplicates     int64  `json:"duplicates,omitempty"`
}

// Group is a consumer group.
type Group struct {
	Name        Text       `json:"name"`
	LastID      string     `json:"last_id"`
	Consumers   []Consumer `json:"consumers,omitempty"` // sorted by name
	Pending     []Pending  `json:"pending,omitempty"`   // by ID
	EntriesRead int64      `json:"entries_read"`        // bookkeeping; -1 if unknown
}

// Consumer is a member of a group. Its clocks are bookkeeping.
type Consumer struct {
	Name     Text  `json:"name"`
	SeenAt   int64 `json:"seen_at,omitempty"`
	ActiveAt int64 `json:"active_at,omitempty"`
}

// Pending is an entry that was delivered and not acknowledged. One that XNACK
// released has no consumer; no command shows the order of release.
type Pending struct {
	ID          string `json:"id"`
	Consumer    Text   `json:"consumer"`
	DeliveredAt int64  `json:"delivered_at"`
	Deliveries  int64  `json:"deliveries"`
}

// Array is a sparse array.
type Array struct {
	Items []ArrayItem `json:"items"` // by index
	Next  string      `json:"next"`  // the answer to ARNEXT: "0" without a cursor, empty if it is exhausted
}

// ArrayItem is one value of an array.
type ArrayItem struct {
	Index uint64 `json:"index"`
	Value Text   `json:"value"`
}

// VectorSet is a vector set, without its search graph.
type VectorSet struct {
	Quantization string   `json:"quantization"`
	Vectors      []Vector `json:"vectors"` // sorted by name
}

// Vector is one element of a vector set.
type Vector struct {
	Name       Text     `json:"name"`
	Values     []string `json:"values"`
	Attributes Text     `json:"attributes,omitempty"`
}

// Find returns the key of that name, or nil.
func (s *State) Find(db int, name string) *Key {
	for i := range s.Keys {
		if key := &s.Keys[i]; key.DB == db && key.Name == Text(name) {
			return key
		}
	}
	return nil
}

// WithoutBookkeeping returns the state without what older formats and commands
// cannot carry: stream counters, read counts and consumer clocks.
func (s *State) WithoutBookkeeping() *State {
	bare := &State{Keys: slices.Clone(s.Keys), Functions: s.Functions}
	for i, key := range bare.Keys {
		if key.Stream == nil {
			continue
		}
		stream := *key.Stream
		stream.Counters, stream.Groups = StreamCounters{}, slices.Clone(stream.Groups)
		for j := range stream.Groups {
			group := &stream.Groups[j]
			group.EntriesRead, group.Consumers = -1, slices.Clone(group.Consumers)
			for k, consumer := range group.Consumers {
				group.Consumers[k] = Consumer{Name: consumer.Name}
			}
		}
		bare.Keys[i].Stream = &stream
	}
	return bare
}

// Text is a string of any bytes. In JSON, one that is not UTF-8 is written in base64.
type Text string

const base64Prefix = "base64:"

// MarshalText implements encoding.TextMarshaler.
func (t Text) MarshalText() ([]byte, error) {
	if utf8.ValidString(string(t)) && !strings.HasPrefix(string(t), base64Prefix) {
		return []byte(t), nil
	}
	return base64.StdEncoding.AppendEncode([]byte(base64Prefix), []byte(t)), nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (t *Text) UnmarshalText(text []byte) (err error) {
	if encoded, ok := strings.CutPrefix(string(text), base64Prefix); ok {
		text, err = base64.StdEncoding.DecodeString(encoded)
	}
	*t = Text(text)
	return err
}

// Score is a float that JSON can hold even when it is infinite.
type Score float64

// MarshalText implements encoding.TextMarshaler.
func (s Score) MarshalText() ([]byte, error) {
	return strconv.AppendFloat(nil, float64(s), 'g', -1, 64), nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Score) UnmarshalText(text []byte) error {
	score, err := strconv.ParseFloat(string(text), 64)
	*s = Score(score)
	return err
}
