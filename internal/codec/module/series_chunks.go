package module

import (
	"encoding/binary"
	"math"
	"math/bits"
)

// sampleSize is that of a time and a value in an uncompressed chunk.
const sampleSize = 16

// The sizes of chunk that RedisTimeSeries accepts, in steps of 8 bytes.
const (
	SmallestChunk = 48
	LargestChunk  = 1 << 20
)

func decodePlainChunk(r *reader, add func(time uint64, value float64)) {
	r.uint() // the first time
	count := r.uint()
	r.uint() // the size
	data := r.text()
	for i := uint64(0); i < count && r.require(len(data) >= sampleSize); i, data = i+1, data[sampleSize:] {
		add(binary.LittleEndian.Uint64(data), math.Float64frombits(binary.LittleEndian.Uint64(data[8:])))
	}
}

// chunk is a compressed chunk. After the first sample, each is the change in the step between times,
// and the bits in which the value differs from the one before.
type chunk struct {
	count, firstTime, firstValue uint64
	chunkState
	data []byte
}

// chunkState is what the next sample is relative to.
type chunkState struct {
	usedBits, time, step, value uint64
	// lead and trail count the bits on either side of those that last changed.
	lead, trail uint64
}

const noWindow = 32

// stepWidths has the width of a change in step, by the number of 1 bits before it.
var stepWidths = [...]uint64{0, 5, 8, 11, 15, 32, 64}

const leadBits, widthBits = 5, 6

func decodeCompressedChunk(r *reader, add func(time uint64, value float64)) {
	r.uint() // the size
	count, usedBits, firstValue, firstTime := r.uint(), r.uint(), r.uint(), r.uint()
	last := chunkState{usedBits, r.uint(), r.uint(), r.uint(), r.uint(), r.uint()}
	c := chunk{chunkState: chunkState{time: firstTime, value: firstValue, lead: noWindow, trail: noWindow}, data: r.text()}
	if count == 0 || !r.require(usedBits <= 8*uint64(len(c.data))) {
		return
	}
	add(c.time, math.Float64frombits(c.value))
	for i := uint64(1); i < count && r.require(c.readSample() && c.usedBits <= usedBits); i++ {
		add(c.time, math.Float64frombits(c.value))
	}
	r.require(c.usedBits == usedBits && c.time == last.time && c.value == last.value)
}

// read takes a field, lowest bit first. Past the end it gives zeros.
func (c *chunk) read(width uint64) (field uint64) {
	for got := uint64(0); got < width && (c.usedBits+got)/8 < uint64(len(c.data)); {
		at := c.usedBits + got
		field |= uint64(c.data[at/8]>>(at%8)) << got
		got += 8 - at%8
	}
	c.usedBits += width
	return field & (1<<width - 1)
}

func (c *chunk) readSample() bool {
	class := 0
	for class < len(stepWidths)-1 && c.read(1) == 1 {
		class++
	}
	unused := 64 - stepWidths[class]
	c.step += uint64(int64(c.read(stepWidths[class])<<unused) >> unused)
	c.time += c.step
	if c.read(1) == 0 {
		return true
	}
	if c.read(1) == 1 {
		c.lead = c.read(leadBits)
		width := c.read(widthBits) + 1
		if c.lead+width > 64 {
			return false
		}
		c.trail = 64 - c.lead - width
	}
	c.value ^= c.read(64-c.lead-c.trail) << c.trail
	return true
}

// field is a number that is written in so many bits.
type field struct{ bits, width uint64 }

// add reports false, having changed nothing, if the sample does not fit.
func (c *chunk) add(time, value uint64) bool {
	if c.count == 0 {
		c.count, c.firstTime, c.firstValue, c.time, c.value = 1, time, value, time, value
		return true
	}
	next := c.chunkState
	next.time, next.step, next.value = time, time-c.time, value
	fields := next.appendValue(appendStep(make([]field, 0, 6), int64(next.step-c.step)), value^c.value)
	for _, f := range fields {
		next.usedBits += f.width
	}
	if next.usedBits > 8*uint64(len(c.data)) {
		return false
	}
	for _, f := range fields {
		c.write(f)
	}
	c.count, c.chunkState = c.count+1, next
	return true
}

func (c *chunk) write(f field) {
	f.bits &= 1<<f.width - 1
	for put := uint64(0); put < f.width; {
		at := c.usedBits + put
		c.data[at/8] |= byte(f.bits >> put << (at % 8))
		put += 8 - at%8
	}
	c.usedBits += f.width
}

func appendStep(dst []field, change int64) []field {
	const widest = uint64(len(stepWidths) - 1)
	class := uint64(0)
	for unused := 64 - stepWidths[0]; change<<unused>>unused != change; unused = 64 - stepWidths[class] {
		class++
	}
	return append(dst, field{1<<class - 1, min(class+1, widest)}, field{uint64(change), stepWidths[class]})
}

// appendValue keeps the window of the last change, unless the new one does not fit it or would be shorter with its own.
func (s *chunkState) appendValue(dst []field, changed uint64) []field {
	if changed == 0 {
		return append(dst, field{0, 1})
	}
	lead, trail := min(uint64(bits.LeadingZeros64(changed)), 1<<leadBits-1), uint64(bits.TrailingZeros64(changed))
	width, oldWidth := 64-lead-trail, 64-s.lead-s.trail
	if lead >= s.lead && trail >= s.trail && leadBits+widthBits+width > oldWidth {
		return append(dst, field{0b01, 2}, field{changed >> s.trail, oldWidth})
	}
	s.lead, s.trail = lead, trail
	return append(dst, field{0b11, 2}, field{lead, leadBits}, field{width - 1, widthBits}, field{changed >> trail, width})
}

// encodeChunks writes at least one chunk, since the module adds to the last.
func (s *Series) encodeChunks(w *writer) {
	size := min(max(s.ChunkSize, SmallestChunk), LargestChunk) &^ 7
	newChunk := func() *chunk {
		return &chunk{chunkState: chunkState{lead: noWindow, trail: noWindow}, data: make([]byte, size)}
	}
	add := (*chunk).add
	if s.Uncompressed {
		add = (*chunk).addPlain
	}
	chunks := []*chunk{newChunk()}
	s.Samples.Scan(func(time uint64, value float64) bool {
		for !add(chunks[len(chunks)-1], time, math.Float64bits(value)) {
			chunks = append(chunks, newChunk())
		}
		return true
	})
	w.uint(uint64(len(chunks)))
	for _, c := range chunks {
		if s.Uncompressed {
			w.uint(c.firstTime, c.count, size)
		} else {
			w.uint(size, c.count, c.usedBits, c.firstValue, c.firstTime, c.time, c.step, c.value, c.lead, c.trail)
		}
		w.text(c.data)
	}
}

func (c *chunk) addPlain(time, value uint64) bool {
	free := c.data[c.count*sampleSize:]
	if len(free) < sampleSize {
		return false
	}
	binary.LittleEndian.PutUint64(free, time)
	binary.LittleEndian.PutUint64(free[8:], value)
	if c.count++; c.count == 1 {
		c.firstTime = time
	}
	return true
}
