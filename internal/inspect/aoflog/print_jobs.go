package aoflog

import (
	"context"
	"errors"
	"io"
	"iter"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/rewrite"
)

const batchRows, batchBytes = 1024, 128 << 10

var errNotWanted = errors.New("no more rows are wanted")

// Print writes the rows that list yields, and formats them on every core. It returns list's error once the rows before that are written.
func (p *Printer) Print(ctx context.Context, list func(yield func(*Row) error) error) error {
	var (
		taker   *printJob
		rows    int64
		listErr error
	)
	fill, stop := iter.Pull(func(pause func(struct{}) bool) {
		listErr = list(func(row *Row) error {
			rows++
			if rows == 1 && p.style != JSON {
				taker.text = p.appendHeading(taker.text)
			}
			if taker.add(row) && !pause(struct{}{}) {
				return errNotWanted
			}
			return nil
		})
		pause(struct{}{}) // for the last batch
	})
	defer stop()
	err := pipeline.RunJobs(ctx, func(*pipeline.Turn) pipeline.Job {
		job := &printJob{formatter: formatter{Printer: p}}
		job.fill = func() bool {
			taker = job
			_, filled := fill()
			return filled
		}
		return job
	})
	p.Rows = rows
	if err != nil {
		return err
	}
	return listErr
}

// A printJob formats copies of some rows.
type printJob struct {
	formatter
	fill func() bool
	rows []heldRow
	// words has the arguments and then the keys of each row, and sizes their lengths.
	words []byte
	sizes []int32
}

type heldRow struct {
	number, offset, time, notBefore int64
	db, args, keys                  int32
	file, name                      string
	flushes                         []rewrite.Flush
}

func (j *printJob) Take() error {
	if !j.fill() {
		return io.EOF
	}
	return nil
}

// add reports whether the batch is full.
func (j *printJob) add(row *Row) bool {
	if len(row.Raw) > batchBytes { // too large to copy
		j.formatHeld()
		j.format(row)
		return true
	}
	j.rows = append(j.rows, heldRow{
		row.Number, row.Offset, row.Time, row.NotBefore, int32(row.DB), int32(len(row.Args)), int32(len(row.Keys)), row.File, row.Name, row.Flushes,
	})
	for _, words := range [...][][]byte{row.Args, row.Keys} {
		for _, word := range words {
			j.words, j.sizes = append(j.words, word...), append(j.sizes, int32(len(word)))
		}
	}
	return len(j.rows) == batchRows || len(j.words)+len(j.sizes) >= batchBytes
}

func (j *printJob) Work() error {
	j.formatHeld()
	return nil
}

func (j *printJob) formatHeld() {
	row, words, sizes := Row{Command: new(aof.Command)}, j.words, j.sizes
	var all [][]byte
	for i := range j.rows {
		held := &j.rows[i]
		all = all[:0]
		for _, size := range sizes[:held.args+held.keys] {
			all, words = append(all, words[:size]), words[size:]
		}
		row.Args, row.Keys, sizes = all[:held.args], all[held.args:], sizes[len(all):]
		row.Number, row.Offset, row.Time, row.NotBefore, row.DB = held.number, held.offset, held.time, held.notBefore, int(held.db)
		row.File, row.Name, row.Flushes = held.file, held.name, held.flushes
		j.format(&row)
	}
	j.rows, j.words, j.sizes = j.rows[:0], j.words[:0], j.sizes[:0]
}

func (j *printJob) Commit() (err error) {
	if len(j.text) > 0 {
		_, err = j.out.Write(j.text)
	}
	j.text = j.text[:0]
	if cap(j.text) > 64*batchBytes {
		j.text = nil
	}
	return err
}
