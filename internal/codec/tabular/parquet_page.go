package tabular

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"slices"

	"github.com/klauspost/compress/s2"
	"github.com/parquet-go/parquet-go/encoding/rle"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// A column is a field of the schema.
type column struct {
	name     string
	kind     format.Type // a ByteArray is UTF-8
	optional bool
	// unbounded leaves out the least and greatest cell.
	unbounded bool
	// dictionary, if there is one, has every text that a cell may hold. It only grows.
	dictionary [][]byte
}

// cells is a run of one column's cells.
type cells struct {
	// present has a 1 or 0 for each cell of an optional column. The others hold only those that are present.
	present []byte
	// numbers has integers or booleans, and indexes has places in a dictionary.
	numbers []int64
	indexes []int32
	// texts has each text after its length, as a page does.
	texts []byte
}

const lengthSize = 4

func (c *cells) addNumber(n int64) { c.numbers = append(c.numbers, n) }
func (c *cells) addIndex(i int)    { c.indexes = append(c.indexes, int32(i)) }

// addPresence comes before each cell of an optional column, and stands alone for a null.
func (c *cells) addPresence(isPresent bool) { c.present = append(c.present, byte(oneIf(isPresent))) }

func (c *cells) addNumberIf(isPresent bool, n int64) {
	c.addPresence(isPresent)
	if isPresent {
		c.addNumber(n)
	}
}

func oneIf(b bool) int64 {
	if b {
		return 1
	}
	return 0
}

// openText starts a cell, whose text is what is appended to c.texts until closeText.
func (c *cells) openText() (start int) {
	c.texts = append(c.texts, make([]byte, lengthSize)...)
	return len(c.texts)
}

func (c *cells) closeText(start int) {
	binary.LittleEndian.PutUint32(c.texts[start-lengthSize:], uint32(len(c.texts)-start))
}

// rows is a run of rows, by column.
type rows struct {
	count   int
	columns []cells
}

func (r *rows) size() (size int) {
	for i := range r.columns {
		c := &r.columns[i]
		size += len(c.present) + 8*len(c.numbers) + 4*len(c.indexes) + len(c.texts)
	}
	return size
}

// take moves the rows of other to the end of r.
func (r *rows) take(other *rows) {
	if r.count == 0 {
		*r, *other = *other, *r
		return
	}
	for i := range r.columns {
		to, from := &r.columns[i], &other.columns[i]
		to.present, to.numbers = append(to.present, from.present...), append(to.numbers, from.numbers...)
		to.indexes, to.texts = append(to.indexes, from.indexes...), append(to.texts, from.texts...)
	}
	r.count += other.count
	other.reset()
}

func (r *rows) reset() {
	r.count = 0
	for i := range r.columns {
		c := &r.columns[i]
		c.present, c.numbers, c.indexes, c.texts = c.present[:0], c.numbers[:0], c.indexes[:0], withoutHugeRoom(c.texts)
	}
}

// withoutHugeRoom empties a buffer, and lets go of one that a huge cell has stretched.
func withoutHugeRoom(buffer []byte) []byte {
	if cap(buffer) > hugePages {
		return nil
	}
	return buffer[:0]
}

// bounds has the least and the greatest of some cells, as numbers or as text.
type bounds struct {
	isSet                   bool
	least, greatest         int64
	leastText, greatestText []byte
}

func (b *bounds) addNumbers(least, greatest int64) {
	if b.isSet {
		least, greatest = min(least, b.least), max(greatest, b.greatest)
	}
	b.isSet, b.least, b.greatest = true, least, greatest
}

func (b *bounds) addText(text []byte) {
	if !b.isSet || bytes.Compare(text, b.leastText) < 0 {
		b.leastText = append(b.leastText[:0], text...)
	}
	if !b.isSet || bytes.Compare(text, b.greatestText) > 0 {
		b.greatestText = append(b.greatestText[:0], text...)
	}
	b.isSet = true
}

// pages is one or more finished pages of a column.
type pages struct {
	stored []byte
	// plainSize is what they would take with no compression.
	plainSize, nulls int64
	bounds
}

func (p *pages) reset() { *p = pages{stored: withoutHugeRoom(p.stored)} }

// take moves the pages of other to the end of p.
func (p *pages) take(other *pages, of *column) {
	p.stored, p.plainSize, p.nulls = append(p.stored, other.stored...), p.plainSize+other.plainSize, p.nulls+other.nulls
	if other.isSet && of.kind == format.ByteArray {
		p.addText(other.leastText)
		p.addText(other.greatestText)
	} else if other.isSet {
		p.addNumbers(other.least, other.greatest)
	}
	other.reset()
}

// A pageEncoder has the buffers for making pages.
type pageEncoder struct{ plain, runs, compressed []byte }

// addData adds to p a page of count cells.
func (enc *pageEncoder) addData(p *pages, of *column, c *cells, count int) (err error) {
	header := format.DataPageHeader{NumValues: int32(count), DefinitionLevelEncoding: format.RLE, RepetitionLevelEncoding: format.RLE}
	plain := enc.plain[:0]
	if of.optional {
		header.Statistics.NullCount = int64(bytes.Count(c.present, []byte{0}))
		p.nulls += header.Statistics.NullCount
		enc.runs, err = (&rle.Encoding{BitWidth: 1}).EncodeLevels(enc.runs[:0], c.present)
		plain = append(binary.LittleEndian.AppendUint32(plain, uint32(len(enc.runs))), enc.runs...)
	}
	if of.dictionary != nil {
		var indexErr error
		enc.runs, indexErr = new(rle.DictionaryEncoding).EncodeInt32(enc.runs[:0], c.indexes)
		header.Encoding, plain, err = format.RLEDictionary, append(plain, enc.runs...), errors.Join(err, indexErr)
	}
	plain = appendNumbers(plain, of.kind, c.numbers)
	if len(plain) == 0 {
		enc.plain, plain = plain, c.texts // which spares a copy of most of the data
	} else {
		plain = append(plain, c.texts...)
		enc.plain = withoutHugeRoom(plain)
	}
	if !of.unbounded {
		p.addBounds(of, c)
	}
	return errors.Join(err, enc.add(p, format.PageHeader{Type: format.DataPage, DataPageHeader: thrift.New(header)}, plain))
}

// addDictionary adds to p the page that the indexes of a column refer to.
func (enc *pageEncoder) addDictionary(p *pages, of *column) error {
	var c cells
	for _, text := range of.dictionary {
		start := c.openText()
		c.texts = append(c.texts, text...)
		c.closeText(start)
	}
	header := format.DictionaryPageHeader{NumValues: int32(len(of.dictionary)), Encoding: format.Plain}
	return enc.add(p, format.PageHeader{Type: format.DictionaryPage, DictionaryPageHeader: thrift.New(header)}, c.texts)
}

func (enc *pageEncoder) add(p *pages, header format.PageHeader, plain []byte) error {
	compressed := s2.EncodeSnappy(slices.Grow(enc.compressed, s2.MaxEncodedLen(len(plain))), plain)
	enc.compressed = withoutHugeRoom(compressed)
	header.UncompressedPageSize, header.CompressedPageSize = int32(len(plain)), int32(len(compressed))
	header.CRC = int32(crc32.ChecksumIEEE(compressed))
	head, err := thrift.Marshal(new(thrift.CompactProtocol), &header)
	p.stored = append(append(p.stored, head...), compressed...)
	p.plainSize += int64(len(head) + len(plain))
	return err
}

func appendNumbers(dst []byte, kind format.Type, numbers []int64) []byte {
	for i, n := range numbers {
		switch {
		case kind == format.Int64:
			dst = binary.LittleEndian.AppendUint64(dst, uint64(n))
		case kind == format.Int32:
			dst = binary.LittleEndian.AppendUint32(dst, uint32(n))
		case i%8 == 0:
			dst = append(dst, byte(n))
		default:
			dst[len(dst)-1] |= byte(n) << (i % 8)
		}
	}
	return dst
}

func (b *bounds) addBounds(of *column, c *cells) {
	if len(c.numbers) > 0 {
		b.addNumbers(slices.Min(c.numbers), slices.Max(c.numbers))
	}
	seen := make([]bool, len(of.dictionary))
	for _, i := range c.indexes {
		if !seen[i] {
			seen[i] = true
			b.addText(of.dictionary[i])
		}
	}
	for rest := c.texts; len(rest) > 0; {
		end := lengthSize + binary.LittleEndian.Uint32(rest)
		b.addText(rest[lengthSize:end])
		rest = rest[end:]
	}
}
