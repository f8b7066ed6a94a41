package restore

import (
	"fmt"

	"github.com/rdbtool/rdbtool/rdb"
)

// A library is a library of functions. Every shard of a cluster needs its own copy.
type library struct{ name, code string }

// findLibraries counts the wanted libraries for which the shard has other code.
func (sh *shard) findLibraries(wanted []library, options Options, conflicts *ConflictError) error {
	if len(wanted) == 0 {
		return nil
	}
	held, err := sh.questions.Ask("FUNCTION", "LIST", "WITHCODE")
	if err != nil {
		return err
	} else if held.Failed() {
		return sh.refusal(Other, "will not list its function libraries: %s", held.Failure)
	}
	sh.libraries = held.Libraries()
	for _, l := range wanted {
		if code, has := sh.libraries[l.name]; has && code != l.code && !options.KeepLibraries {
			conflicts.Libraries++
			conflicts.examples.add(func() string { return fmt.Sprintf("library %q on %v", l.name, sh.node) })
		}
	}
	return nil
}

// keepsOther reports whether the shard has other code under the library's name, which must stay.
func (sh *shard) keepsOther(l library, options Options) bool {
	code, has := sh.libraries[l.name]
	return has && code != l.code && (options.OnConflict == Skip || options.KeepLibraries)
}

// dropLibrariesForProxy fails unless they may be lost: a proxy has no way to load one on its servers.
func (p *Plan) dropLibrariesForProxy() error {
	if !p.server.isProxy || len(p.libraries) == 0 {
		return nil
	}
	if !p.options.AllowLoss {
		return p.server.shards[0].refusal(NoFunctions, "is a proxy, which cannot load the function library %q", p.libraries[0].name)
	}
	for _, l := range p.libraries {
		p.losses.Merge(rdb.Losses{{Kind: rdb.LossFunctions, Count: 1, Examples: []rdb.Example{{DB: rdb.NoDB, Name: []byte(l.name)}}}})
	}
	p.libraries = nil
	return nil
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
		case sh.keepsOther(l, w.options):
			skipped = true
		default:
			if r, err := sh.link.Ask(load...); err != nil {
				return err
			} else if r.Failed() {
				w.tally.refuse(func() string { return fmt.Sprintf("library %q: %s", l.name, r.Failure) })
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
