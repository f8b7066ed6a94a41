// Command rdbtool reads, checks, converts, compacts and repairs the RDB and
// AOF files of Redis and Valkey, with no server running.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/internal/cli/console"
	"github.com/rdbtool/rdbtool/internal/storage"
)

// gcPercent is lower than Go's, since the machine may be short of memory and a replay leaves a core idle.
const gcPercent = 40

func main() {
	// A closed pipe must be an error like any other, so that temporary files are removed.
	signal.Ignore(syscall.SIGPIPE)
	fsys.WidenStandardPipes()
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	endings := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		endings = append(endings, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), endings...)
	context.AfterFunc(ctx, stop) // a second signal ends the program at once
	os.Exit(run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

// app is what every command is given.
type app struct {
	args    []string
	session *storage.Session
	stdin   io.Reader
	stdout  io.Writer
	// console is standard error.
	console *console.Console
	// serverFlags has those of each command that can read a URL.
	serverFlags []*serverFlags
}

// run is the whole program, and returns its exit code.
func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	ctx, session := storage.NewSession(ctx)
	a := &app{args: args, session: session, stdin: stdin, stdout: stdout, console: console.New(stderr)}
	root := a.rootCommand()
	root.SetArgs(append([]string{}, args...)) // nil would mean os.Args
	root.SetOut(stdout)
	root.SetErr(stderr)
	cmd, err := root.ExecuteContextC(ctx)
	if err != nil && cmd == root && !fault.Has[usageError](err) && len(args) > 0 {
		err = withSuggestions(root, args[0], err)
	}
	return a.report(ctx, cmd, err)
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "rdbtool",
		Short: "Read, check, convert and repair Redis and Valkey files",
		Long: `rdbtool works on the RDB and AOF files of Redis and Valkey, with no
server running, and copies live servers. It never changes a source file unless
you say --in-place.

SOURCE is an RDB, an AOF file, an AOF directory or its manifest, a data
directory, a tar archive, JSON lines, any of those files in gzip or zstd, a
server's URL, or - for standard input.
DEST is x.rdb (an RDB), x.aof (commands) or x/ (an AOF directory).
Both can be s3://BUCKET/KEY, and a SOURCE an https:// link.

Exit codes: 0 done; 1 damaged, different or unsupported data, or a choice is
needed; 2 wrong usage or an I/O failure; 130 interrupted.`,
		Example: `  rdbtool inspect /var/lib/redis
  rdbtool aof repair /var/lib/redis --undo-flush -o rescued
  rdbtool dump dump.rdb --match 'user:*'
  rdbtool convert dump.rdb --target redis-7.2 -o older.rdb`,
		Version:       buildVersion(),
		SilenceErrors: true,
		SilenceUsage:  true,
		// Cobra knows only one level, and indents its list with tabs.
		DisableSuggestions:         true,
		SuggestionsMinimumDistance: 2,
	}
	root.SetFlagErrorFunc(flagError)
	a.addCommands(root)
	a.addServerFlags(root)
	// Cobra would print an unknown topic itself, and that may be a URL with a password.
	root.InitDefaultHelpCmd()
	if help, _, err := root.Find([]string{"help"}); err == nil {
		help.Example = "  rdbtool help aof repair"
		help.Args = func(_ *cobra.Command, topic []string) error {
			_, _, err := root.Find(topic)
			return err
		}
	}
	return root
}

// version is set by the linker for a release.
var version string

func buildVersion() string {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return version
	}
	text := cmp.Or(version, info.Main.Version)
	for _, setting := range info.Settings {
		if setting.Key == "vcs.revision" || setting.Key == "GOARCH" || setting.Key == "GOOS" {
			text += " " + setting.Value
		}
	}
	return text + " " + info.GoVersion
}

// commandLine formats the command that is running, with more words, for a shell.
func (a *app) commandLine(more ...string) string {
	end := slices.Index(a.args, "--")
	if end < 0 {
		end = len(a.args)
	}
	line := "rdbtool"
	for _, word := range slices.Concat(a.args[:end], more, a.args[end:]) {
		line += " " + display.Shell(a.session.Hide(word))
	}
	return line
}

// say prints lines on standard error.
func (a *app) say(lines ...string) {
	for _, line := range lines {
		a.console.Say(line)
	}
}

// streamResults is called by commands that print as they read, where a bar would mix with their lines.
func (a *app) streamResults() {
	if console.IsTerminal(a.stdout) {
		a.console.HideBars()
	}
}

// printReport writes a report as JSON, or else its lines.
func printReport[T any](w io.Writer, asJSON bool, report T, lines func() []string) error {
	if asJSON {
		return printJSON(w, report)
	}
	_, err := io.WriteString(w, display.Message(strings.Join(lines(), "\n"))+"\n")
	return err
}

// printJSON writes a report on one line.
func printJSON[T any](w io.Writer, report T) error {
	line, err := json.Marshal(report)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(w, "%s\n", display.JSON(line))
	return err
}
