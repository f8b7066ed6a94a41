package tabular

import (
	"cmp"
	"encoding/binary"
	"io"
	"runtime"
	"slices"

	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/rdbtool/rdbtool/internal/base/crash"
)

// The writer of parquet-go works on one core, and links megabytes of code for other schemas and
// codecs. So only its encodings and its types for the format's structures are used.

const (
	parquetMagic = "PAR1"
	// pagesBytes is the size of the rows that make one page of each column. Above hugePages, they have a huge cell.
	pagesBytes = 256 << 10
	hugePages  = 4 << 20
	// A row group stays in memory until it is complete.
	rowGroupBytes = 32 << 20
	rowGroupRows  = 1 << 18
	// longestBound keeps huge keys out of the footer.
	longestBound = 256
)

// A parquetFile turns rows into pages on all cores, and writes those in order. The first error sticks.
type parquetFile struct {
	out     io.Writer
	columns []column
	offset  int64
	err     error

	open            *pageJob
	encoding, spare []*pageJob

	group                 []pages
	groupRows, groupBytes int
	footer                format.FileMetaData
}

// A pageJob makes a page of each column.
type pageJob struct {
	rows
	pageEncoder
	pages []pages
	err   error
	done  chan *crash.Panic
}

func newParquetFile(out io.Writer, columns []column) *parquetFile {
	f := &parquetFile{out: out, columns: columns, group: make([]pages, len(columns))}
	f.open = f.newJob()
	return f
}

func (f *parquetFile) newRows() rows { return rows{columns: make([]cells, len(f.columns))} }

func (f *parquetFile) newJob() *pageJob {
	if last := len(f.spare) - 1; last >= 0 {
		job := f.spare[last]
		f.spare = f.spare[:last]
		return job
	}
	return &pageJob{rows: f.newRows(), pages: make([]pages, len(f.columns)), done: make(chan *crash.Panic, 1)}
}

// take moves rows to the file.
func (f *parquetFile) take(r *rows) error {
	f.open.take(r)
	switch size := f.open.size(); {
	case size > hugePages:
		f.encodeOpen(0)
	case size >= pagesBytes:
		const mostJobs = 8
		f.encodeOpen(min(runtime.GOMAXPROCS(0), mostJobs))
	}
	return f.err
}

// encodeOpen starts on the open rows, and waits until at most so many jobs are unfinished.
func (f *parquetFile) encodeOpen(unfinished int) {
	if job, columns := f.open, slices.Clone(f.columns); job.count > 0 {
		f.encoding = append(f.encoding, job)
		go func() {
			job.done <- crash.Catch(func() {
				for i := range columns {
					job.err = cmp.Or(job.err, job.addData(&job.pages[i], &columns[i], &job.columns[i], job.count))
				}
			})
		}()
		f.open = f.newJob()
	}
	f.awaitJobs(unfinished)
}

func (f *parquetFile) awaitJobs(unfinished int) {
	for len(f.encoding) > unfinished {
		job := f.encoding[0]
		if caught := <-job.done; caught != nil {
			panic(caught)
		}
		f.addToGroup(job)
		f.encoding, f.spare = slices.Delete(f.encoding, 0, 1), append(f.spare, job)
	}
}

func (f *parquetFile) addToGroup(job *pageJob) {
	for i := range f.group {
		f.group[i].take(&job.pages[i], &f.columns[i])
	}
	f.groupRows, f.groupBytes, f.err = f.groupRows+job.count, f.groupBytes+job.size(), cmp.Or(f.err, job.err)
	job.reset()
	if f.groupRows >= rowGroupRows || f.groupBytes >= rowGroupBytes {
		f.writeGroup()
	}
}

func (f *parquetFile) writeGroup() {
	f.writeStart()
	group := format.RowGroup{NumRows: int64(f.groupRows), FileOffset: f.offset, Ordinal: int16(len(f.footer.RowGroups))}
	for i := range f.columns {
		chunk := f.writeChunk(&f.columns[i], &f.group[i])
		group.Columns = append(group.Columns, format.ColumnChunk{MetaData: chunk})
		group.TotalByteSize += chunk.TotalUncompressedSize
	}
	group.TotalCompressedSize = f.offset - group.FileOffset
	f.footer.RowGroups, f.footer.NumRows = append(f.footer.RowGroups, group), f.footer.NumRows+group.NumRows
	f.groupRows, f.groupBytes = 0, 0
}

func (f *parquetFile) writeChunk(of *column, data *pages) format.ColumnMetaData {
	chunk := format.ColumnMetaData{
		Type: of.kind, Encoding: []format.Encoding{format.Plain, format.RLE}, PathInSchema: []string{of.name},
		Codec: format.Snappy, NumValues: int64(f.groupRows), Statistics: data.statistics(of),
	}
	var dictionary pages
	if of.dictionary != nil {
		f.err = cmp.Or(f.err, new(pageEncoder).addDictionary(&dictionary, of))
		chunk.Encoding, chunk.DictionaryPageOffset = append(chunk.Encoding, format.RLEDictionary), f.offset
		f.write(dictionary.stored)
	}
	chunk.DataPageOffset = f.offset
	chunk.TotalUncompressedSize, chunk.TotalCompressedSize = dictionary.plainSize+data.plainSize, int64(len(dictionary.stored)+len(data.stored))
	f.write(data.stored)
	*data = pages{stored: data.stored[:0]}
	return chunk
}

func (p *pages) statistics(of *column) format.Statistics {
	s := format.Statistics{NullCount: p.nulls}
	switch {
	case !p.isSet:
	case of.kind != format.ByteArray:
		s.MinValue, s.MaxValue = appendNumbers(nil, of.kind, []int64{p.least}), appendNumbers(nil, of.kind, []int64{p.greatest})
	case len(p.leastText) > 0 && max(len(p.leastText), len(p.greatestText)) <= longestBound: // an empty one would be left out
		s.MinValue, s.MaxValue = slices.Clone(p.leastText), slices.Clone(p.greatestText)
	}
	return s
}

func (f *parquetFile) close() error {
	f.encodeOpen(0)
	f.writeStart()
	if f.groupRows > 0 {
		f.writeGroup()
	}
	f.footer.Version, f.footer.CreatedBy = 1, "rdbtool version 1" // readers distrust the bounds of a writer that gives no version
	f.footer.Schema = []format.SchemaElement{{Name: "keys", NumChildren: thrift.New(int32(len(f.columns)))}}
	for i := range f.columns {
		f.footer.Schema = append(f.footer.Schema, f.columns[i].schemaElement())
		f.footer.ColumnOrders = append(f.footer.ColumnOrders, format.ColumnOrder{Value: new(format.TypeDefinedOrder)})
	}
	footer, err := thrift.Marshal(new(thrift.CompactProtocol), &f.footer)
	f.err = cmp.Or(f.err, err)
	f.write(append(binary.LittleEndian.AppendUint32(footer, uint32(len(footer))), parquetMagic...))
	return f.err
}

func (c *column) schemaElement() format.SchemaElement {
	element := format.SchemaElement{Name: c.name, Type: thrift.New(c.kind), RepetitionType: thrift.New(format.Required)}
	if c.optional {
		element.RepetitionType.Set(format.Optional)
	}
	if c.kind == format.ByteArray {
		element.ConvertedType, element.LogicalType.Value = thrift.New(deprecated.UTF8), new(format.StringType)
	}
	return element
}

func (f *parquetFile) writeStart() {
	if f.offset == 0 {
		f.write([]byte(parquetMagic))
	}
}

func (f *parquetFile) write(p []byte) {
	if f.err == nil {
		_, f.err = f.out.Write(p)
	}
	f.offset += int64(len(p))
}
