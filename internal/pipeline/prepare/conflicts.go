package prepare

import (
	"context"
	"encoding/binary"

	"github.com/rdbtool/rdbtool/internal/base/spill"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/rdb"
)

// findConflicts makes the pass that tells the later ones which keys and shared things to leave out.
func (s *Stream) findConflicts(ctx context.Context) error {
	var names spill.Grouper
	defer names.Close()
	ends := make([]int64, len(s.inputs)+len(s.unchanged))
	survey := s.newMerger()
	_, err := s.pass(ctx, survey, func(input int, from *worker) pipeline.Worker {
		unordered := input < len(s.inputs) && s.inputs[input].Unordered
		var (
			batch             spill.Batch
			identity, payload []byte
			end               int64
		)
		return pipeline.Funcs{
			OnPut: func(e *rdb.Entry) error {
				if e.Kind == rdb.KindKey {
					identity, end = pipeline.AppendIdentity(identity[:0], e.Kind, e.DB, e.Key), from.turn.Position()+1
					payload = binary.AppendUvarint(binary.AppendUvarint(payload[:0], uint64(input)), uint64(end-1))
					if unordered {
						payload = binary.AppendUvarint(payload, from.adjuster.origin)
					}
					batch.Add(identity, payload)
				}
				return nil
			},
			OnCommit: func() error {
				names.Take(&batch)
				ends[input] = max(ends[input], end)
				return nil
			},
		}
	}, nil)
	if err != nil {
		return err
	}
	j := &judge{choice: s.options.OnConflict}
	for _, end := range ends {
		j.overruled = append(j.overruled, pipeline.NewMarks(end))
	}
	if err := spill.Reduce(ctx, &names, func() spill.Reducer[occurrence] { return j }); err != nil {
		return err
	}
	s.overruled, s.copies = j.overruled, survey.seenShared
	return nil
}

// An occurrence is where a key stands, if it has been seen.
type occurrence struct {
	seen            bool
	input, position uint64
	// origin orders those of an unordered input, and is zero in any other.
	origin uint64
}

// A judge marks all occurrences of a key but the one that is kept.
type judge struct {
	choice    OnConflict
	overruled []*pipeline.Marks
}

func (j *judge) Add(kept *occurrence, identity, payload []byte) {
	input, size := binary.Uvarint(payload)
	position, more := binary.Uvarint(payload[size:])
	origin, _ := binary.Uvarint(payload[size+more:])
	other := occurrence{true, input, position, origin}
	isLater := input != kept.input || origin >= kept.origin
	if !kept.seen || isLater == (j.choice == KeepLast) {
		*kept, other = other, *kept
	}
	if other.seen {
		j.overruled[other.input].Set(int64(other.position), identity)
	}
}

func (*judge) End(*occurrence, []byte) error { return nil }
