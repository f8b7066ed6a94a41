package diff

import (
	"context"
	"errors"
	"testing"

	"github.com/rdbtool/rdbtool/internal/pipeline"
)

func TestSourceThatChangesBetweenPassesIsAnError(t *testing.T) {
	const a, b = `{"key":"a","type":"string","value":1}` + "\n", `{"key":"b","type":"string","value":1}` + "\n"
	passes := []Source{lines(a + b), lines(b + a)}
	shifting := Source{Run: func(ctx context.Context, sink pipeline.Sink) error {
		pass := passes[0]
		passes = passes[1:]
		return pass.Run(ctx, sink)
	}}
	_, err := Compare(t.Context(), lines(a+`{"key":"b","type":"string","value":2}`), shifting, Options{}, nil)
	if !errors.Is(err, pipeline.ErrChanged) {
		t.Errorf("got %v", err)
	}
}
