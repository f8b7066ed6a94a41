//go:build unix

package main

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/rdbtool/rdbtool/internal/dev/fixtures"
	"github.com/rdbtool/rdbtool/internal/dev/terminal"
	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

// A session is a shell script in tmux, in which "$0" is the program. After it, the screen says how it ended.
type session struct {
	t *testing.T
	*terminal.Terminal
	dir string
}

func inTerminal(t *testing.T, columns int, script string, args ...string) session {
	t.Helper()
	if _, err := exec.LookPath("tmux"); err != nil && os.Getenv("RDBTOOL_REQUIRE_SERVERS") == "" {
		t.Skip("tmux is not on PATH")
	}
	self, err := os.Executable()
	succeed(t, err)
	dir := t.TempDir()
	script = fmt.Sprintf(`cd %q; was=$(stty -g); echo shell; %s; code=$?; [ "$(stty -g)" = "$was" ] && echo "exit $code, settings kept"; read`, dir, script)
	term, err := terminal.Start(columns, 24, []string{asProgram + "=1"}, append([]string{"bash", "-c", script, self}, args...)...)
	succeed(t, err)
	t.Cleanup(func() { succeed(t, term.Close()) })
	return session{t, term, dir}
}

// after presses keys, and returns the screen once it shows the texts.
func (s session) after(keys string, texts ...string) string {
	s.t.Helper()
	if keys != "" {
		succeed(s.t, s.Press(strings.Fields(keys)...))
	}
	screen, err := s.Await(texts...)
	succeed(s.t, err)
	return screen
}

// ends requires the exit code, and a terminal that is as it was.
func (s session) ends(keys string, code int, texts ...string) {
	s.t.Helper()
	s.after(keys, append(texts, "shell\n", fmt.Sprintf("exit %d, settings kept", code))...)
	if modes, err := s.Do("display", "-p", "#{alternate_on} #{cursor_flag} #{pane_title}"); err != nil || !strings.HasPrefix(modes, "0 1 ") || strings.Contains(modes, "owned") {
		s.t.Errorf("alternate screen, cursor and title: %q (%v)", modes, err)
	}
}

const hostile = "\x1b]2;owned\a\x1b[2J\u009b31m"

func shopServer(t *testing.T) *testserver.Server {
	server := testserver.Start(t, testserver.Redis88, testserver.Options{})
	commands := [][]string{
		{"SET", "settings", `{"currency":"EUR","open":[9,17]}`, "PXAT", "4102444800000"}, {"SET", "evil" + hostile, hostile},
		{"EVAL", "for i = 1, 30000 do redis.call('RPUSH', 'queue:mail', 'job-' .. i) end", "0"},
	}
	for i := range 3000 {
		commands = append(commands, []string{"HSET", fmt.Sprintf("user:%04d:profile", i), "city", "Town " + strconv.Itoa(i), "about", strings.Repeat("x", 60)})
	}
	server.DoAll(append(commands, []string{"SADD", "user:0007:cart", "teapot"}))
	return server
}

func TestBrowseAnRDB(t *testing.T) {
	t.Parallel()
	server := shopServer(t)
	path := server.Save()
	before := readFile(t, path)
	s := inTerminal(t, 80, `"$0" browse "$1"`, path)
	s.after("", "Indexed", "3,004 keys", "redis 8.8.0", "user:*:", "queue:mail")
	s.after("Enter", "user:*:profile", "user:*:cart", "3,000 keys")
	s.after("l", "1 of 3,000", `"city"`)
	s.after("n", "KEY↑", `"Town 0"`)
	s.after("G", "3,000 of 3,000", `"Town 2999"`)
	s.after("k PPage", "2,980 of 3,000", `"Town 2979"`)
	s.after("n j j", "KEY↓", " 3 of 3,000", `"Town 2997"`)

	s.after("/ settings", "1 of 1", `"currency": "EUR",`, "TTL 7", "2100-01-01")
	s.after("C-u queue:*", "/queue:*  ", "list, 30000 items", `"job-1"`)
	s.after("Enter Enter G", `29999  "job-30000"`, "of 30,000")
	s.after("g", `"job-2"`, "rows 1-")
	s.after("Left / C-u evil", `evil\x1b]2;owned\a`, `1b 5d 32 3b`)

	s.after("C-u user:00[0-4]?:p* Enter", "1 of 50", "/user:00[0-4]?:p* ")
	s.after("S some.rdb Enter", `Wrote 50 keys to "some.rdb"`)
	s.after("S some.rdb Enter", "exists")
	s.after("s one.jsonl Enter", "Wrote 1 key")
	rdbtool(t, "diff", path, filepath.Join(s.dir, "some.rdb"), "--match", "user:00[0-4]?:p*").exits(0)
	if line := string(readFile(t, filepath.Join(s.dir, "one.jsonl"))); !strings.Contains(line, `"city":"Town 49"`) {
		t.Errorf("the saved key is %s", line)
	}

	_, err := s.Do("resize-window", "-x", "160", "-y", "40")
	succeed(t, err)
	if screen := s.after("", "TYPE", "user:0020:profile"); len([]rune(strings.SplitN(screen, "\n", 2)[0])) < 150 {
		t.Errorf("the title bar has not grown:\n%s", screen)
	}
	s.after("?", "sort by name, memory or TTL")
	s.ends("x q", 0)
	if string(readFile(t, path)) != string(before) {
		t.Error("the source has changed")
	}
}

func TestBrowseAnAOF(t *testing.T) {
	t.Parallel()
	s := inTerminal(t, 120, `"$0" browse "$1"`, fixtures.Demo.Path(t))
	s.after("", "2 keys", "1 flush")
	s.after("/ stock Enter", "There are none.")
	s.after("H", "Commands on stock", "HINCRBY stock kettle -1", "FLUSHALL", `"kettle"  "3"`)
	s.after("k", `"kettle"  "4"`)
	s.after("s stock.rdb Enter", "Wrote 1 key")
	rdbtool(t, "get", filepath.Join(s.dir, "stock.rdb"), "stock").exits(0).prints(`"kettle"  "4"`)
	s.after("g", "The key did not exist.")
	s.after("F", "Flushes", "1 of 1")
	s.after("Enter", "before command", "9 keys", "bestsellers")
	s.after("/ order:1042", `"1 kettle for user:1"`)
	s.after("Enter h h", "2 keys", "Flushes")
	s.ends("C-c", 0)
}

func TestBrowseAFollowersGenerations(t *testing.T) {
	t.Parallel()
	f := newFollowed(t)
	f.DoAll([][]string{{"RPUSH", "list", "first"}, {"RPUSH", "list", "second"}})
	f.rewrite()
	f.DoAll([][]string{{"SET", "lost", "v"}, {"FLUSHALL"}, {"RPUSH", "list", "third"}})
	f.rewrite()
	f.Do("RPUSH", "list", "fourth")
	f.awaitSeen(time.Now().Add(time.Second))
	f.kill()

	s := inTerminal(t, 120, `"$0" browse "$1"`, f.dir)
	s.after("", "Indexed", "1 key", `1  "fourth"`)
	s.after("H", "5 of 5", "RPUSH list first", "list, 1 item", `0  "third"`)
	s.after("k k", "3 of 5", "list, 2 items", `1  "second"`)
	s.after("k", "2 of 5", "list, 1 item", `0  "first"`)
	s.after("G", "5 of 5", `0  "third"`)
	s.after("F", "Flushes", "1 of 1")
	s.after("Enter", "The data before FLUSHALL", "2 keys", "lost")
	s.ends("q", 0)
}

func TestBrowseAClustersFollower(t *testing.T) {
	t.Parallel()
	c, dir := startCluster(t, testserver.Valkey9), scratch(t, "backup")
	stop := startFollower(t, c.url(), "-o", dir)
	c.awaitFollower(dir)
	c.do("SET {b}old one; SET {a}old three; SET {a}more three; FLUSHALL; SET {c}new two")
	c.awaitFollower(dir)
	stop(os.Interrupt)

	s := inTerminal(t, 120, `"$0" browse "$1"`, dir)
	s.after("", "3 flushes", "1 key")
	s.after("/ {b}old Enter", "There are none.")
	s.after("H", "2 of 2", "shard-1  FLUSHALL", "of shard-1", `"one"`)
	s.after("F", "Flushes", "3 of 3", "shard-2  FLUSHALL")
	s.after("Enter", "The data of shard-3 before FLUSHALL", "2 keys")
	s.ends("q", 0)
}

// The pipe stays open, so the screen must fill before the source has ended.
func TestBrowseAPipeUntilASignal(t *testing.T) {
	t.Parallel()
	commands := make([]string, 6000)
	for i := range commands {
		commands[i] = "SET k:" + strconv.Itoa(i) + " " + strings.Repeat("v", 1000)
	}
	path := converted(t, "x.rdb", writeAOF(t, commands...), "--no-compression")
	s := inTerminal(t, 80, `mkfifo pipe; exec 3<>pipe; head -c 5000000 "$1" >&3 & bash -c 'echo $$ >pid; exec "$0" browse - <pipe' "$0"`, path)
	s.after("", "Reading", "k:*")
	s.after("Enter", `"vvvv`)
	s.after("s", "once the whole source has been read")
	pid, err := strconv.Atoi(strings.TrimSpace(string(readFile(t, filepath.Join(s.dir, "pid")))))
	succeed(t, err)
	succeed(t, syscall.Kill(pid, syscall.SIGTERM))
	s.ends("", exitInterrupted)
}

func TestBrowseWhatCannotBeRead(t *testing.T) {
	t.Parallel()
	rdbtool(t, "browse", "dump.rdb").exits(exitTrouble).says("needs a terminal", "rdbtool inspect dump.rdb")
	inTerminal(t, 80, `"$0" browse absent.rdb`).ends("", exitTrouble, "no such file")

	whole := readFile(t, bulkyRDB(t))
	s := inTerminal(t, 100, `"$0" browse "$1"`, writeFile(t, scratch(t, "cut.rdb"), whole[:len(whole)-100]))
	s.after("", "INCOMPLETE", "k*")
	s.after("s", "Nothing is saved")
	s.ends("q", exitData, "rdbtool salvage")
}

// onTerminal returns all the bytes that the program writes to a terminal, which never answers.
func onTerminal(t *testing.T, columns uint16, args ...string) string {
	t.Helper()
	cmd := shell(t, `exec "$0" "$@"`, args...)
	cmd.Env = append(cmd.Env, "TERM=xterm-256color", "CI=", "NO_COLOR=")
	file, err := pty.StartWithSize(cmd, &pty.Winsize{Cols: columns, Rows: 24})
	succeed(t, err)
	out, _ := io.ReadAll(file) // Linux ends it with an error
	_, _ = cmd.Wait(), file.Close()
	return progressBar.ReplaceAllString(strings.ReplaceAll(string(out), "\r\n", "\n"), "")
}

// A progressBar is drawn only if the machine is slow enough.
var progressBar = regexp.MustCompile(`\r[^\r\n]*\x1b\[K`)

var colours = regexp.MustCompile(`\x1b\[[0-9;]*m`)

func TestOtherCommandsAskTheTerminalNothing(t *testing.T) {
	t.Parallel()
	demo := fixtures.Demo.Path(t)
	for _, args := range [][]string{{"--version"}, {"browse", "--help"}, {"inspect", demo}, {"grep", "mug", demo}, {"get", demo, "cart:guest"}} {
		out := colours.ReplaceAllString(onTerminal(t, 80, args...), "")
		if out == "" || strings.Contains(out, "\x1b") {
			t.Errorf("%q writes %q", args, out)
		}
	}
}

// What a package allocates as it is loaded says, without a clock, whether it builds large tables.
func TestTheBrowsersLibrariesLoadQuickly(t *testing.T) {
	t.Parallel()
	out, err := shell(t, `GODEBUG=inittrace=1 exec "$0" --version`).CombinedOutput()
	succeed(t, err)
	loads := regexp.MustCompile(`init (\S*(?:charm|runewidth|clipperhouse|muesli|msgpack|/browse)\S*) .* (\d+) bytes`).FindAllStringSubmatch(string(out), -1)
	total := 0
	for _, load := range loads {
		bytes, _ := strconv.Atoi(load[2])
		total += bytes
	}
	if len(loads) == 0 || total > 200<<10 {
		t.Errorf("they allocate %d bytes: %q", total, loads)
	}
}

func TestScreensUseTheTerminalsWidth(t *testing.T) {
	t.Parallel()
	key := "report:" + strings.Repeat("long-name-", 9)
	path := writeAOF(t, "SET "+key+" "+strings.Repeat("v", 50_000), "HSET user:1 city Leeds street Briggate")
	widest := func(text string) (width int) {
		for line := range strings.Lines(colours.ReplaceAllString(text, "")) {
			width = max(width, len([]rune(strings.TrimSuffix(line, "\n"))))
		}
		return width
	}
	if out := onTerminal(t, 160, "inspect", path); !strings.Contains(out, key+" ") {
		t.Errorf("inspect cuts the name:\n%s", out)
	}
	if out := onTerminal(t, 80, "aof", "log", path); widest(out) > 80 || !strings.Contains(out, "HSET user:1 city Leeds street Briggate\n") {
		t.Errorf("aof log at 80 columns:\n%s", out)
	}
	if out := onTerminal(t, 160, "aof", "log", path); widest(out) != 160 || !strings.Contains(out, "OFFSET") {
		t.Errorf("aof log at 160 columns:\n%s", out)
	}
	if out := onTerminal(t, 80, "get", path, key); strings.Count(out, "v") > 100*80+10 || !strings.Contains(out, "--limit 0") {
		t.Errorf("get writes %d bytes, ending in %q", len(out), out[len(out)-100:])
	}
	image := writeAOF(t, "SET k \x89PNG"+strings.Repeat("\xfe", 100_000))
	if out := onTerminal(t, 80, "get", image, "k"); len(out) > 2000 || !strings.Contains(out, "(99748 more bytes)") || !strings.Contains(out, "--raw") {
		t.Errorf("get writes %d bytes of an image, ending in %q", len(out), out[len(out)-100:])
	}
	if out := onTerminal(t, 80, "get", writeAOF(t, "SET k "+hostile), "k", "--raw"); !strings.Contains(out, "redirect it") || strings.Contains(out, "owned") {
		t.Errorf("get --raw writes %q", out)
	}
}

func TestBrowseAServer(t *testing.T) {
	t.Parallel()
	server := testserver.Start(t, testserver.Redis88, testserver.Options{Config: []string{"repl-diskless-sync-delay 0"}})
	server.DoAll([][]string{{"SET", "greeting", "from db 0"}, {"SELECT", "3"}, {"SET", "greeting", "from db 3"}})
	s := inTerminal(t, 80, `"$0" browse "$1"`, "unix://"+server.Socket)
	s.after("", "2 keys", "greeting")
	s.after("Enter", "DB", `"from db 0"`)
	s.after("j", `"from db 3"`)
	s.after("H", "Only an AOF")
	s.ends("q", 0)
}
