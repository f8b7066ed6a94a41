package split

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/dataset/convert"
)

// Summary says what Write has put in a directory, and how to put that into service.
func (l *Layout) Summary(stream *convert.Stream, dir string) []string {
	wrote := fmt.Sprintf("Wrote %s to %s in %q: %v.",
		display.Count(stream.Tally.Keys, "key"), display.Count(int64(len(l.Shards)), "RDB"), dir, stream.Header.Version)
	if l.pool != nil {
		return slices.Concat([]string{wrote}, stream.Tally.Notes(), []string{
			"To put them into service, stop every server, and move each file to its data directory as dump.rdb (the dbfilename setting).",
			"Start them with appendonly no: with it on, a server ignores the RDB. Turn it on again with CONFIG SET.",
		})
	}
	return slices.Concat([]string{wrote}, stream.Tally.Notes(), []string{
		"To put them into service, create the cluster empty, stop every node, then:",
		"  Move each file to the data directory of the primary with its slots, as dump.rdb (the dbfilename setting).",
		"  Start the primaries with appendonly no: with it on, a server ignores the RDB. Turn it on again with CONFIG SET.",
		"  Check each DBSIZE against the list. Start the replicas last, so that an empty one cannot take over.",
	})
}

// WriteTable lists the shards, a line for each.
func (l *Layout) WriteTable(out io.Writer) error {
	rows := []string{"FILE\tKEYS\tNODE\tSLOTS"}
	if l.pool != nil {
		rows[0] = "FILE\tKEYS\tNAME\tADDRESS"
	} else if l.Shards[0].Node == "" {
		rows[0] = "FILE\tKEYS\t\tSLOTS"
	}
	for _, shard := range l.Shards {
		place := strings.Trim(fmt.Sprint(shard.Slots), "[]")
		if l.pool != nil {
			place = display.Escape(shard.Address)
		}
		rows = append(rows, fmt.Sprintf("%s\t%s\t%s\t%s", shard.File, display.Number(shard.Keys), display.Escape(shard.Node), place))
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	if _, err := fmt.Fprintln(table, strings.Join(rows, "\n")); err != nil {
		return err
	}
	return table.Flush()
}
