package restore

import (
	"context"
	"errors"
	"fmt"

	"github.com/redis/go-redis/v9"
)

// A library is a library of functions. Every shard of a cluster needs its own copy.
type library struct{ name, code string }

// findLibraries counts the wanted libraries for which the shard has other code.
func (sh *shard) findLibraries(ctx context.Context, wanted []library, options Options, conflicts *ConflictError) error {
	if len(wanted) == 0 {
		return nil
	}
	held, err := sh.client.FunctionList(ctx, redis.FunctionListQuery{WithCode: true}).Result()
	if isReply(err) {
		return sh.refusal(Other, "will not list its function libraries: %v", err)
	} else if err != nil {
		return fmt.Errorf("%v: %w", sh.node, err)
	}
	sh.libraries = map[string]string{}
	for _, l := range held {
		sh.libraries[l.Name] = l.Code
	}
	for _, l := range wanted {
		if code, has := sh.libraries[l.name]; has && code != l.code && !options.KeepLibraries {
			conflicts.Libraries++
			conflicts.examples.add(func() string { return fmt.Sprintf("library %q on %v", l.name, sh.node) })
		}
	}
	return nil
}

func isReply(err error) bool {
	_, ok := errors.AsType[redis.Error](err)
	return ok
}

func (w *writing) loadLibrary(l library) error {
	load := []string{"FUNCTION", "LOAD", l.code}
	if w.options.OnConflict == Replace {
		load = []string{"FUNCTION", "LOAD", "REPLACE", l.code}
	}
	skipped := false
	for _, sh := range w.server.shards {
		switch code, has := sh.libraries[l.name]; {
		case has && code == l.code:
		case has && (w.options.OnConflict == Skip || w.options.KeepLibraries):
			skipped = true
		default:
			if r, err := sh.link.ask(load...); err != nil {
				return err
			} else if r.failed() {
				w.tally.refuse(func() string { return fmt.Sprintf("library %q: %s", l.name, r.failure) })
				return nil
			}
		}
	}
	if skipped {
		w.result.SkippedLibraries++
	} else {
		w.result.Libraries++
	}
	return nil
}
