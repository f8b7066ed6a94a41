// Package browse is the full-screen browser: a list of prefixes, keys or commands, and beside it what is selected.
//
// All state belongs to the goroutine that handles key presses. Whatever reads a file runs as a job beside it.
package browse

import (
	"cmp"
	"context"
	"io"
	"sync"

	tea "charm.land/bubbletea/v2"

	"github.com/rdbtool/rdbtool/internal/base/crash"
	"github.com/rdbtool/rdbtool/internal/dataset/explore"
)

// Run shows the browser on a terminal until the user leaves. Then it returns the notes on the source, and
// whatever kept that from being read to its end. Keys come from the terminal, even if the source is standard input.
func Run(ctx context.Context, terminal io.Writer, name string, options explore.Options) (notes []string, err error) {
	m := &model{name: name, progress: new(progress), styles: newStyles()}
	m.session = explore.NewSession(options, m.progress.events())
	defer m.session.Close()

	program := tea.NewProgram(m, tea.WithContext(ctx), tea.WithOutput(terminal), tea.WithoutSignalHandler())
	jobsCtx, stopJobs := context.WithCancel(ctx)
	m.jobs = &jobs{ctx: jobsCtx, send: program.Send}
	_, err = program.Run()
	stopJobs()
	m.jobs.running.Wait()
	return m.session.Notes(), cmp.Or(ctx.Err(), err, m.failure)
}

// jobs runs work beside the screen.
type jobs struct {
	ctx     context.Context
	send    func(tea.Msg)
	running sync.WaitGroup
}

// A slot holds the latest job of a kind.
type slot struct{ cancel context.CancelFunc }

func (s *slot) busy() bool { return s.cancel != nil }

func (s *slot) stop() {
	if s.busy() {
		s.cancel()
		s.cancel = nil
	}
}

// A change is a message that alters the model.
type change func()

// start ends the job in a slot, and runs work there. What that returns is applied unless the job was ended meanwhile.
func (j *jobs) start(s *slot, work func(ctx context.Context) change) {
	s.stop()
	ctx, cancel := context.WithCancel(j.ctx)
	s.cancel = cancel
	j.running.Go(func() {
		var apply change
		if caught := crash.Catch(func() { apply = work(ctx) }); caught != nil {
			j.send(caught)
			return
		}
		j.send(change(func() {
			if ctx.Err() == nil {
				s.stop()
				apply()
			}
		}))
	})
}
