package partition

import (
	"bytes"
	"maps"
	"math/bits"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/rdbtool/rdbtool/internal/command"
)

// A Plan gives each name a partition. Names are hashed to a fixed number of slots, and commands tie slots,
// so a plan takes the same memory for any AOF. It may tie more keys than it must, and never fewer.
//
// Some ties show only in a replay. That claims the keys for the lead, and is then made again.
type Plan struct {
	// Count is the number of partitions, from 2 to 65,535. Commands must be noted again after a change.
	Count int

	slots int
	// parent is nil but from the first tie until Settle. It has 0 for an untied slot, and otherwise 1 more than a slot of
	// the same group. The lowest slot of a group stands for it. Slot 0 is the lead's, and no name is hashed to it.
	parent []uint32
	// homes is nil, or what Settle keeps of that in half the room: 1 more than the partition of each tied slot.
	homes []uint16
	// claimed is nil, or has a bit for each slot that a replay has claimed for the lead.
	claimed []uint64
	// prefixes has the starts of names that belong to the lead, and lengths their lengths.
	prefixes map[string]bool
	lengths  []int
	// scriptsInLead and keepsSetAside are set once a replay has shown the need.
	scriptsInLead, keepsSetAside bool

	claims claims
	// guesses counts the replays after which the lead got prefixes for the sake of scripts.
	guesses int
}

// claims is what the next replay must do differently.
type claims struct {
	any               bool
	prefixes          map[string]bool
	scripts, setAside bool
}

// NewPlan returns a plan without ties. With them it takes about so many bytes, and three times that until Settle.
// Unrelated keys start to clump once there are half as many ties as slots.
func NewPlan(count int, memory int64) *Plan {
	return &Plan{Count: count, slots: int(min(max(memory/2, 64), 1<<30)), prefixes: map[string]bool{}}
}

func (p *Plan) slot(name []byte) uint32 {
	if p.LeadHas(name) {
		return Lead
	}
	slot, _ := bits.Mul64(xxh3.Hash(name), uint64(p.slots-1))
	return uint32(slot) + 1
}

func (p *Plan) group(slot uint32) uint32 {
	for p.parent != nil && p.parent[slot] != 0 && p.parent[slot] != slot+1 {
		above := p.parent[slot] - 1
		if p.parent[above] != above+1 {
			p.parent[slot] = p.parent[above]
		}
		slot = p.parent[slot] - 1
	}
	return slot
}

func (p *Plan) tie(a, b uint32) {
	a, b = p.group(a), p.group(b)
	if a == b {
		return
	}
	if p.parent == nil {
		p.parent = make([]uint32, p.slots)
	}
	p.parent[a], p.parent[b] = min(a, b)+1, min(a, b)+1
}

// Of returns the partition of a name, after Settle. It is safe for concurrent use.
func (p *Plan) Of(name []byte) int {
	slot := p.slot(name)
	if p.homes != nil && p.homes[slot] != 0 {
		return int(p.homes[slot] - 1)
	}
	return p.home(slot)
}

func (p *Plan) home(group uint32) int {
	if group == Lead {
		return Lead
	}
	return 1 + int(group%uint32(p.Count-1))
}

// IsTied reports whether other keys must share the partition of a name.
func (p *Plan) IsTied(name []byte) bool {
	slot := p.slot(name)
	return slot == Lead || p.homes != nil && p.homes[slot] != 0
}

// LeadHasAll reports whether all keys are tied.
func (p *Plan) LeadHasAll() bool { return p.prefixes[""] }

// LeadHas reports whether all the names that start with a prefix belong to the lead.
func (p *Plan) LeadHas(prefix []byte) bool {
	for _, length := range p.lengths {
		if length <= len(prefix) && p.prefixes[string(prefix[:length])] {
			return true
		}
	}
	return false
}

// TiePrefix gives the lead all the names that start with a prefix. Commands must be noted afterwards.
func (p *Plan) TiePrefix(prefix []byte) {
	if p.LeadHas(prefix) {
		return
	}
	p.prefixes[string(prefix)] = true
	if !slices.Contains(p.lengths, len(prefix)) {
		p.lengths = append(p.lengths, len(prefix))
	}
}

// Note ties the keys of a command, with what [ReachOf] returns for it.
func (p *Plan) Note(reach Reach, keys [][]byte, row *command.Spec, args [][]byte) {
	switch {
	case reach == KeysInLead || p.scriptsInLead && row != nil && row.Is(command.RunsScript):
		for _, key := range keys {
			p.tie(Lead, p.slot(key))
		}
		for _, prefix := range SortPrefixes(row, args) {
			if !p.LeadHas(prefix) {
				p.claimPrefix(prefix)
			}
		}
	case reach == EveryKey && p.keepsSetAside && row.ReachesUnnamed(args) && !p.LeadHasAll():
		p.claimPrefix(nil) // The lead may refuse it, and then no other partition may apply it.
	case len(keys) < 2:
	case reach != KeysApart || p.keepsSetAside && !row.Deletes(): // An MSET is set aside whole.
		first := p.slot(keys[0])
		for _, key := range keys[1:] {
			p.tie(first, p.slot(key))
		}
	}
}

// SortPrefixes returns the starts of the names that a command reaches through the patterns of SORT.
func SortPrefixes(row *command.Spec, args [][]byte) (prefixes [][]byte) {
	if row.Name != "SORT" && row.Name != "SORT_RO" || len(args) < 2 {
		return nil
	}
	q, _ := command.ParseSort(args[2:]) // The command itself reports a fault.
	for _, pattern := range append(q.Gets, q.By) {
		if prefix, _, found := bytes.Cut(pattern, []byte("*")); found {
			prefixes = append(prefixes, prefix)
		}
	}
	return prefixes
}

// Settle ends the noting of commands.
func (p *Plan) Settle() {
	for i, word := range p.claimed {
		for ; word != 0; word &= word - 1 {
			p.tie(Lead, uint32(64*i+bits.TrailingZeros64(word)))
		}
	}
	clear(p.homes)
	if p.homes == nil && p.parent != nil {
		p.homes = make([]uint16, p.slots)
	}
	for slot, above := range p.parent {
		if above != 0 {
			p.homes[slot] = uint16(p.home(p.group(uint32(slot))) + 1)
		}
	}
	p.parent = nil
}

// Claim asks for a name to be the lead's, unless it is.
func (p *Plan) Claim(name []byte) {
	if p.Of(name) == Lead {
		return
	}
	if p.claimed == nil {
		p.claimed = make([]uint64, p.slots/64+1)
	}
	slot := p.slot(name)
	p.claims.any = true
	p.claimed[slot/64] |= 1 << (slot % 64)
}

// ClaimSetAside is Claim for a key whose commands are left to a server with modules.
func (p *Plan) ClaimSetAside(name []byte) {
	p.Claim(name)
	if !p.keepsSetAside {
		p.claims.any, p.claims.setAside = true, true
	}
}

// ClaimForScripts asks for the lead to run all scripts, and to have the names that start with a prefix.
func (p *Plan) ClaimForScripts(prefix []byte) {
	const mostGuesses = 8
	if p.guesses == mostGuesses {
		prefix = nil
	}
	p.claims.scripts = true
	p.claimPrefix(prefix)
}

func (p *Plan) claimPrefix(prefix []byte) {
	if p.claims.prefixes == nil {
		p.claims.prefixes = map[string]bool{}
	}
	p.claims.any, p.claims.prefixes[string(prefix)] = true, true
}

// Family returns the start that a name is likely to share with the others that its script makes up,
// such as "queue:" for "queue:17:lock".
func Family(name []byte) []byte {
	if digit := bytes.IndexAny(name, "0123456789"); digit > 0 {
		name = name[:digit]
	}
	if colon := bytes.LastIndexByte(name, ':'); colon >= 0 {
		return name[:colon+1]
	}
	return name
}

// HasClaims reports whether a replay under this plan would be wrong.
func (p *Plan) HasClaims() bool { return p.claims.any }

// Grant gives the lead what was claimed. Commands must be noted again afterwards.
func (p *Plan) Grant() {
	c := p.claims
	for _, prefix := range slices.Sorted(maps.Keys(c.prefixes)) {
		p.TiePrefix([]byte(prefix))
	}
	if c.scripts {
		p.guesses++
	}
	p.keepsSetAside = p.keepsSetAside || c.setAside
	p.scriptsInLead, p.claims = p.scriptsInLead || c.scripts || c.setAside, claims{}
}
