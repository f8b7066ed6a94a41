package browse

import (
	"context"
	"fmt"
	"time"

	tea "charm.land/bubbletea/v2"

	"github.com/rdbtool/rdbtool/internal/base/crash"
	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/dataset/explore"
	"github.com/rdbtool/rdbtool/internal/inspect/index"
)

type model struct {
	name     string
	session  *explore.Session
	jobs     *jobs
	progress *progress
	styles   *styles

	width, height int
	// times has the present, and then each earlier state of the data that was opened.
	times    []*state
	order    index.Order
	reversed bool
	detail   detail
	// zoomed is set while the value has the whole screen.
	zoomed, showsHelp bool
	prompt            *prompt
	// message stays until the next key press.
	message string
	saving  slot
	failure error
	quits   bool
	// isSlow is set once a job has outlasted a redraw.
	isRedrawing, isSlow bool
}

// A state is the data at one moment, and where the user is in it.
type state struct {
	// before is the command that it stops short of, or nil for the present.
	before   *explore.Command
	view     *explore.View
	snapshot *index.Snapshot
	reading  slot
	// took is set once the reading is over, and err if that was not at the end.
	took time.Duration
	err  error
	// lists leads from the top prefixes to the list on the screen.
	lists []list
}

func (m *model) state() *state { return m.times[len(m.times)-1] }

func (m *model) list() list { return m.state().lists[len(m.state().lists)-1] }

// Init implements tea.Model.
func (m *model) Init() tea.Cmd {
	m.read(nil)
	return nil
}

// read opens the data as it was before a command, or as it is.
func (m *model) read(before *explore.Command) {
	s := &state{before: before, snapshot: &index.Snapshot{}, lists: []list{&groupList{}}}
	m.times = append(m.times, s)
	m.list().refresh(m)
	start := time.Now()
	m.jobs.start(&s.reading, func(ctx context.Context) change {
		// The source stays tied to the context that opens it, so that must outlast this job.
		err := m.session.Open(m.jobs.ctx)
		if err == nil {
			err = m.session.Read(ctx, before, func(view *explore.View) { m.jobs.send(change(func() { s.view = view })) })
		}
		return func() {
			s.took, s.err = time.Since(start), err
			m.takeSnapshot(s)
			if before == nil {
				m.failure, m.quits = err, err != nil && s.snapshot.Root.Keys == 0
			}
		}
	})
}

func (m *model) takeSnapshot(s *state) {
	if s.view != nil {
		s.snapshot = s.view.Snapshot()
	}
	if s == m.state() {
		m.list().refresh(m)
	}
}

// redraw is the message that keeps the screen moving while jobs run.
type redraw struct{}

// Update implements tea.Model.
func (m *model) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	switch msg := msg.(type) {
	case tea.WindowSizeMsg:
		m.width, m.height = msg.Width, msg.Height
	case tea.KeyPressMsg:
		if msg.String() == "ctrl+z" {
			return m, tea.Suspend
		}
		m.message = ""
		m.press(msg)
	case tea.PasteMsg:
		if m.prompt != nil {
			m.prompt.add(msg.Content)
		}
	case change:
		msg()
	case *crash.Panic:
		m.failure, m.quits = fmt.Errorf("a bug in rdbtool: %w", msg), true
	case redraw:
		m.isRedrawing, m.isSlow = false, m.isBusy()
		if m.state().reading.busy() && !m.list().base().loading.busy() {
			m.takeSnapshot(m.state())
		}
	}
	if m.quits {
		return m, tea.Quit
	}
	m.list().base().keepInSight(m.listRows())
	m.detail.fetch(m)
	m.isSlow = m.isSlow && m.isBusy()
	if m.isRedrawing || !m.isBusy() {
		return m, nil
	}
	m.isRedrawing = true
	return m, tea.Tick(150*time.Millisecond, func(time.Time) tea.Msg { return redraw{} })
}

func (m *model) isBusy() bool {
	return m.state().reading.busy() || m.saving.busy() || m.list().base().loading.busy() || m.detail.loading.busy() || m.detail.paging.busy()
}

func (m *model) push(l list) {
	m.state().lists = append(m.state().lists, l)
	l.refresh(m)
}

// back leaves the list on the screen, or at the top of an earlier state leaves that.
func (m *model) back() {
	switch s := m.state(); {
	case len(s.lists) > 1:
		m.list().base().loading.stop()
		s.lists = s.lists[:len(s.lists)-1]
	case len(m.times) > 1:
		s.reading.stop()
		m.times = m.times[:len(m.times)-1]
		if s.view != nil && !m.saving.busy() {
			s.view.Close()
		}
	default:
		return
	}
	m.list().refresh(m)
}

func (m *model) sortBy(order index.Order) {
	m.order, m.reversed = order, m.order == order && !m.reversed
	m.list().refresh(m)
}

// fail shows an error, and reports whether there is one.
func (m *model) fail(err error) bool {
	if err != nil {
		m.message = m.styles.warning.Render(oneLine(err.Error()))
	}
	return err != nil
}

func (m *model) askFilter() {
	l, isFilter := m.list().(*keyList)
	if isFilter = isFilter && l.isFilter; !isFilter {
		l = &keyList{isFilter: true}
		m.push(l)
	}
	m.zoomed = false
	m.prompt = &prompt{label: "/", text: l.filter, cancel: m.back, edit: func(text string) {
		l.filter, l.page = text, nil
		l.refresh(m)
	}}
}

func (m *model) askSave(all bool) {
	s := m.state()
	selection, what := m.list().selection(m, all)
	switch {
	case s.reading.busy():
		m.message = "Keys can be saved once the whole source has been read."
	case s.err != nil:
		m.message = "Nothing is saved from a source that could not be read to its end. To see what can be done, quit."
	case m.saving.busy():
		m.message = "The last file is still being written."
	case selection == nil:
		m.message = "There is nothing to save here."
	default:
		view := s.view
		m.prompt = &prompt{label: fmt.Sprintf("Save %s as (.rdb, .aof, .jsonl): ", what), accept: func(path string) {
			m.jobs.start(&m.saving, func(ctx context.Context) change {
				keys, err := view.Save(ctx, path, selection)
				return func() {
					if !m.fail(err) {
						m.message = fmt.Sprintf("Wrote %s to %q.", display.Count(keys, "key"), path)
					}
				}
			})
		}}
	}
}
