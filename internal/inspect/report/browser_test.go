//go:build unix

package report_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"
)

// browser drives one tab of headless Chromium through the DevTools protocol, over pipes.
type browser struct {
	t       *testing.T
	out     *os.File
	in      *bufio.Reader
	session string
	calls   int
	events  []message
}

type message struct {
	ID                    int
	Method                string
	Params, Result, Error json.RawMessage
}

func startBrowser(t *testing.T) *browser {
	t.Helper()
	program, err := exec.LookPath("chromium")
	if err != nil && os.Getenv("RDBTOOL_REQUIRE_SERVERS") == "" {
		t.Skip("chromium is not on PATH")
	}
	check(t, err)
	profile, err := os.MkdirTemp("", "rdbtool-browser")
	check(t, err)
	args := []string{
		"--headless", "--remote-debugging-pipe", "--user-data-dir=" + profile, "--window-size=1200,900", "--disable-gpu", "--disable-quic",
		"--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync",
		"--host-resolver-rules=MAP * ~NOTFOUND",
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // it does not start as root otherwise
	}
	itsIn, out, err := os.Pipe()
	check(t, err)
	in, itsOut, err := os.Pipe()
	check(t, err)
	cmd := exec.Command(program, args...)
	cmd.ExtraFiles, cmd.SysProcAttr = []*os.File{itsIn, itsOut}, &syscall.SysProcAttr{Setpgid: true}
	check(t, cmd.Start())
	_, _ = itsIn.Close(), itsOut.Close()
	t.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		_, _, _, _ = cmd.Wait(), in.Close(), out.Close(), os.RemoveAll(profile)
	})
	check(t, in.SetDeadline(time.Now().Add(3*time.Minute)))

	b := &browser{t: t, out: out, in: bufio.NewReader(in)}
	var tab struct{ TargetID, SessionID string }
	b.call("Target.createTarget", `{"url":"about:blank"}`, &tab)
	b.call("Target.attachToTarget", fmt.Sprintf(`{"targetId":%q,"flatten":true}`, tab.TargetID), &tab)
	b.session = fmt.Sprintf(`"sessionId":%q,`, tab.SessionID)
	for _, domain := range []string{"Page", "Runtime", "Log", "Network"} {
		b.call(domain+".enable", "{}", nil)
	}
	return b
}

func (b *browser) read() (m message) {
	b.t.Helper()
	text, err := b.in.ReadBytes(0)
	check(b.t, err)
	check(b.t, json.Unmarshal(text[:len(text)-1], &m))
	if m.ID == 0 {
		b.events = append(b.events, m)
	}
	return m
}

func (b *browser) call(method, params string, result any) {
	b.t.Helper()
	b.calls++
	_, err := fmt.Fprintf(b.out, `{"id":%d,%s"method":%q,"params":%s}`+"\x00", b.calls, b.session, method, params)
	check(b.t, err)
	m := b.read()
	for m.ID != b.calls {
		m = b.read()
	}
	if m.Error != nil {
		b.t.Fatalf("%s: %s", method, m.Error)
	}
	if result != nil {
		check(b.t, json.Unmarshal(m.Result, result))
	}
}

func (b *browser) open(url string) {
	b.t.Helper()
	b.call("Page.navigate", fmt.Sprintf(`{"url":%q}`, url), nil)
	b.eval(`new Promise(done => document.readyState == "complete" ? done("") : onload = () => done(""))`)
}

// eval returns the string that an expression gives.
func (b *browser) eval(expression string) string {
	b.t.Helper()
	var reply struct {
		Result           struct{ Value string }
		ExceptionDetails json.RawMessage
	}
	b.call("Runtime.evaluate", fmt.Sprintf(`{"expression":%q,"awaitPromise":true}`, expression), &reply)
	if reply.ExceptionDetails != nil {
		b.t.Fatalf("%s: %s", expression, reply.ExceptionDetails)
	}
	return reply.Result.Value
}

func (b *browser) texts(selector string) []string {
	b.t.Helper()
	return strings.Split(b.eval(fmt.Sprintf(`[...document.querySelectorAll(%q)].map(e => e.textContent).join("\n")`, selector)), "\n")
}

// click puts the mouse on the element that starts with the text, and presses it.
func (b *browser) click(selector, text string) {
	b.t.Helper()
	point := b.eval(fmt.Sprintf(`{
		const element = [...document.querySelectorAll(%q)].find(e => e.textContent.startsWith(%q));
		element.scrollIntoView({block: "center"});
		const box = element.getBoundingClientRect();
		'"x":' + (box.x + box.width/2) + ',"y":' + (box.y + box.height/2);
	}`, selector, text))
	for _, event := range []string{"mousePressed", "mouseReleased"} {
		b.call("Input.dispatchMouseEvent", fmt.Sprintf(`{"type":%q,"button":"left","clickCount":1,%s}`, event, point), nil)
	}
}
