package get

import (
	"cmp"
	"io"

	"github.com/rdbtool/rdbtool/internal/codec/jsonl"
	"github.com/rdbtool/rdbtool/rdb"
)

// Print writes keys with an empty line between them, or as JSON lines if asJSON or options.Decode is set.
func Print(out io.Writer, entries []rdb.Entry, asJSON bool, options jsonl.Options) (err error) {
	enc := jsonl.NewEncoder(out, options)
	for i := 0; err == nil && i < len(entries); i++ {
		if asJSON || options.Decode {
			err = enc.Encode(&entries[i])
			continue
		}
		if i > 0 {
			_, err = io.WriteString(out, "\n")
		}
		err = cmp.Or(err, Key(out, &entries[i], options.Now))
	}
	if err != nil {
		return err
	}
	return enc.Flush()
}
