package private

// Chunks lets several cores read the commands of one aof.Log.
//
// A chunk is a reader of about so many bytes of one file. Where it starts is a guess, since a value can look like
// commands. What it has read counts only if the reader of the whole AOF meets it, and may then skip it. A chunk numbers
// its commands from 1, and gives their database and time as [NotYetKnown] until it has read them itself.
type Chunks[Log, Reader any] interface {
	// Split returns a function that makes chunk the next one, or reports that none is left.
	Split(log *Log, size int64) func(chunk *Reader) bool
	// EndAt makes whole return io.EOF, for now, once it has reached the start of chunk outside a transaction. Nil ends that.
	EndAt(whole, chunk *Reader)
	// Meets reports whether whole has stopped right at the start of chunk, and its timestamp there.
	Meets(whole, chunk *Reader) (time int64, ok bool)
	// Skip moves whole to the end of a chunk that it meets, and that has been read up to io.EOF.
	Skip(whole, chunk *Reader) error
}

// NotYetKnown stands for a database or time that was set before a chunk.
const NotYetKnown = -1
