package aofrepair

import (
	"context"
	"io"
	"strings"

	"github.com/rdbtool/rdbtool/internal/command"
)

// InspectText spares the property tests a file for each trial.
func InspectText(log string, table *command.Table) (*Plan, error) {
	const name = "appendonly.aof"
	p := &Plan{table: table, Parts: []Part{{Name: name, Path: name, Size: int64(len(log)), data: strings.NewReader(log)}}}
	return p, p.survey(context.Background())
}

func (m *Repair) Concatenate(w io.Writer) error { return m.concatenate(context.Background(), w) }
