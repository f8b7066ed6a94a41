package aof

import "io"

// OnRead has report called with the size of each read from the AOF, to show
// progress. Call it before any pass starts.
func (l *Log) OnRead(report func(bytes int)) {
	for i := range l.Parts {
		l.Parts[i].data = reportingReader{l.Parts[i].data, report}
	}
}

type reportingReader struct {
	data   io.ReaderAt
	report func(int)
}

func (r reportingReader) ReadAt(p []byte, offset int64) (int, error) {
	n, err := r.data.ReadAt(p, offset)
	r.report(n)
	return n, err
}
