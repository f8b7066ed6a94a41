package get

import (
	"cmp"
	"io"

	"github.com/rdbtool/rdbtool/internal/codec/jsonl"
	"github.com/rdbtool/rdbtool/rdb"
)

// Print writes keys with an empty line between them, and reports whether it left out a part of any.
func Print(out io.Writer, entries []rdb.Entry, options Options) (anyIsCut bool, err error) {
	for i := 0; err == nil && i < len(entries); i++ {
		if i > 0 {
			_, err = io.WriteString(out, "\n")
		}
		isCut, keyErr := Key(out, &entries[i], options)
		anyIsCut, err = anyIsCut || isCut, cmp.Or(err, keyErr)
	}
	return anyIsCut, err
}

// PrintJSON writes keys as JSON lines.
func PrintJSON(out io.Writer, entries []rdb.Entry, options jsonl.Options) error {
	enc := jsonl.NewEncoder(out, options)
	for i := range entries {
		if err := enc.Encode(&entries[i]); err != nil {
			return err
		}
	}
	return enc.Flush()
}
