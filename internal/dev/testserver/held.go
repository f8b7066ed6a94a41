package testserver

import "slices"

// Lacks counts the keys, or libraries, with something that a server cannot hold.
type Lacks struct {
	FieldTTLs, Arrays, Functions, Released, Idempotency, VectorSets int64
}

// HeldBy returns the part of the state that a server of another kind can hold, and what it cannot.
func (s *State) HeldBy(kind Kind) (*State, Lacks) {
	held, lacks := &State{Functions: s.Functions}, Lacks{}
	if !kind.HasFunctions() {
		held.Functions, lacks.Functions = nil, int64(len(s.Functions))
	}
	for _, key := range s.Keys {
		switch {
		case key.Array != nil && !kind.HasArrays():
			lacks.Arrays++
			continue
		case key.Vectors != nil && !kind.HasVectorSets():
			lacks.VectorSets++
			continue
		case key.Stream != nil:
			key.Stream = key.Stream.heldBy(kind, &lacks)
		case !kind.HasFieldTTLs() && slices.ContainsFunc(key.Hash, func(f Field) bool { return f.ExpiresAt != 0 }):
			lacks.FieldTTLs++
			key.Hash = slices.Clone(key.Hash)
			for i := range key.Hash {
				key.Hash[i].ExpiresAt = 0
			}
		}
		held.Keys = append(held.Keys, key)
	}
	return held, lacks
}

func (s Stream) heldBy(kind Kind, lacks *Lacks) *Stream {
	// Idempotency came with vector sets, and XNACK with arrays, among the servers at hand.
	if !kind.HasVectorSets() && s.Idempotency != (Idempotency{}) {
		lacks.Idempotency++
		s.Idempotency = Idempotency{}
	}
	if kind.HasArrays() {
		return &s
	}
	released := false
	s.Groups = slices.Clone(s.Groups)
	for i, group := range s.Groups {
		s.Groups[i].Pending = slices.DeleteFunc(slices.Clone(group.Pending), func(p Pending) bool { return p.Consumer == "" && p.DeliveredAt == 0 })
		released = released || len(s.Groups[i].Pending) < len(group.Pending)
	}
	if released {
		lacks.Released++
	}
	return &s
}
