package prepare

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strconv"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/rdb"
)

// DefaultDatabases is how many databases a server has with default settings.
const DefaultDatabases = 16

// A DatabasesError refuses commands for a database that the server lacks. It
// would reject the SELECT, and run them in the database that it was in.
type DatabasesError struct{ Highest, Databases int }

func (e *DatabasesError) Error() string {
	return fmt.Sprintf("the data uses database %d: a server with %d databases would run those commands in another one, and overwrite its keys",
		e.Highest, e.Databases)
}

// CheckDatabase refuses a database that a server with so many databases lacks. Zero means the default.
func CheckDatabase(highest, databases int) error {
	if databases = cmp.Or(databases, DefaultDatabases); highest >= databases {
		return fault.Data(&DatabasesError{highest, databases})
	}
	return nil
}

// FailedCommand ends an output of commands that failed and cannot be taken back, where they
// would pass for all of the data. No server has it, so whatever reads them fails too.
const FailedCommand = "RDBTOOL-FAILED-AND-KEYS-ARE-MISSING"

// A CommandEncoder writes entries as commands, with no SELECT.
type CommandEncoder interface {
	pipeline.Encoder
	Commands() int64
	Losses() rdb.Losses
}

// A CommandFile writes commands, and adds a SELECT wherever the database changes.
type CommandFile struct {
	out         io.Writer
	databases   int
	db, highest int
	commands    *int64
	buf         []byte
}

// NewCommandFile returns a file for a server with so many databases. It adds to *commands what it writes.
func NewCommandFile(out io.Writer, databases int, commands *int64) *CommandFile {
	return &CommandFile{out: out, databases: databases, db: rdb.NoDB, commands: commands}
}

func (f *CommandFile) write(db int, commands []byte) error {
	// The refusal waits for the end, so that it can name the highest database.
	f.highest = max(f.highest, db)
	if f.checkDatabases() != nil {
		return nil
	}
	if db != f.db && db != rdb.NoDB {
		f.db = db
		*f.commands++
		if _, err := f.out.Write(aof.AppendCommand(nil, "SELECT", strconv.Itoa(db))); err != nil {
			return err
		}
	}
	_, err := f.out.Write(commands)
	return err
}

func (f *CommandFile) checkDatabases() error { return CheckDatabase(f.highest, f.databases) }

// WriteEntries writes the stream, with one encoder for each worker.
func (f *CommandFile) WriteEntries(ctx context.Context, stream *Stream, newEncoder func(io.Writer) CommandEncoder) error {
	var encoders []CommandEncoder
	err := stream.Run(ctx, pipeline.Encode(func(w io.Writer) CommandEncoder {
		encoders = append(encoders, newEncoder(w))
		return encoders[len(encoders)-1]
	}, f.write))
	for _, encoder := range encoders {
		*f.commands += encoder.Commands()
		stream.Tally.Losses.Merge(encoder.Losses())
	}
	return cmp.Or(err, f.checkDatabases())
}

// WriteCommands writes the commands that each yields, as they are.
func (f *CommandFile) WriteCommands(ctx context.Context, each func(context.Context, func(db int, args [][]byte) error) error) error {
	err := each(ctx, func(db int, args [][]byte) error {
		*f.commands++
		f.buf = aof.AppendCommand(f.buf[:0], args...)
		return f.write(db, f.buf)
	})
	return cmp.Or(err, f.checkDatabases())
}
