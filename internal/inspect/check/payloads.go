package check

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/codec/loadability"
	"github.com/rdbtool/rdbtool/internal/command"
	"github.com/rdbtool/rdbtool/internal/dataset/source"
	"github.com/rdbtool/rdbtool/rdb"
	"github.com/rdbtool/rdbtool/rewrite"
)

// payloadCommands carry values or libraries. A server that cannot read one starts without it.
var payloadCommands = []string{"RESTORE", "RESTORE-ASKING", "FUNCTION RESTORE", "FUNCTION LOAD"}

// payloads works out which servers read all the payloads of an AOF's commands.
type payloads struct {
	loadability loadability.Survey
	versions    map[rdb.Version]bool
}

func (p *payloads) refusal(t rdb.Target) string {
	if reason := p.loadability.Refusal(t); reason != "" {
		return "it cannot use the payload of a RESTORE or FUNCTION command: " + reason
	}
	return ""
}

// read makes a pass over the commands of a summary if any has a payload. It stops at one that is damaged.
func (p *payloads) read(ctx context.Context, log *aof.Log, summary *rewrite.Summary, renames map[string]string) error {
	if !slices.ContainsFunc(payloadCommands, func(name string) bool { return summary.ByName[name] > 0 }) {
		return nil
	}
	table, err := command.NewTable(renames)
	if err != nil {
		return err
	}
	p.versions = map[rdb.Version]bool{}
	reader := log.Commands()
	for range summary.Commands {
		logged, err := reader.Next()
		if err := errors.Join(err, ctx.Err()); err != nil {
			return err
		}
		spec := table.Lookup(logged.Args)
		if spec == nil || !spec.Accepts(len(logged.Args)) {
			continue
		}
		if err := p.observe(spec.Name, logged); err != nil {
			return unreadable(log.Parts[logged.Part].Path, logged, spec.Name, err)
		}
	}
	return nil
}

// unreadable hides that the cause is damage in RDB format, for which the advice would be a repair that cannot help.
func unreadable(path string, logged *aof.Command, name string, cause error) error {
	if _, damaged := errors.AsType[*rdb.FormatError](cause); damaged {
		cause = fmt.Errorf("%s\nA server would start without it. To see the data that way, use rdbtool convert with --allow-loss", cause.Error())
	}
	return &source.Error{Path: path, Err: fmt.Errorf("offset %d: command %d: the payload of %s: %w", logged.Offset, logged.Number, name, cause)}
}

func (p *payloads) observe(name string, logged *aof.Command) error {
	switch args := logged.Args; name {
	case "RESTORE", "RESTORE-ASKING":
		e, version, err := rdb.ParseDump(args[3])
		if err != nil {
			return err
		}
		if !p.versions[version] {
			p.versions[version] = true
			p.loadability.ObserveFile(version, rdb.Traits{})
		}
		e.Key, e.Offset = args[1], logged.Number
		if err := e.Value.Check(); err != nil {
			return err
		}
		return p.loadability.Observe(&e)
	case "FUNCTION RESTORE":
		sources, err := rdb.ParseFunctionDump(args[2])
		if err != nil {
			return err
		}
		return p.observeLibraries(sources, logged.Number)
	case "FUNCTION LOAD":
		return p.observeLibraries(args[len(args)-1:], logged.Number)
	}
	return nil
}

func (p *payloads) observeLibraries(sources [][]byte, number int64) error {
	for _, source := range sources {
		if err := p.loadability.Observe(&rdb.Entry{Kind: rdb.KindFunction, Offset: number, Value: rdb.StringValue(source)}); err != nil {
			return err
		}
	}
	return nil
}
