package testserver

import (
	"errors"
	"os"
	"strings"
	"testing"
)

// Server is a server that belongs to a test. It is stopped when the test ends,
// and its methods fail the test instead of returning errors.
type Server struct {
	*Process
	t testing.TB
}

// Each runs test once for every release, as subtests named after them. With -short it takes
// only Redis 8.8, which has the most commands and types.
func Each(t *testing.T, test func(t *testing.T, kind Kind)) {
	t.Helper()
	kinds := Kinds
	if testing.Short() {
		kinds = []Kind{Redis88}
	}
	for _, kind := range kinds {
		t.Run(string(kind), func(t *testing.T) {
			Require(t, kind)
			test(t, kind)
		})
	}
}

// Require skips the test if the release is not installed, or fails it if
// RDBTOOL_REQUIRE_SERVERS is set.
func Require(t testing.TB, kind Kind) {
	t.Helper()
	_, err := kind.Program("server")
	if errors.Is(err, ErrNotInstalled) && os.Getenv("RDBTOOL_REQUIRE_SERVERS") == "" {
		t.Skip(err)
	}
	if err != nil {
		t.Fatal(err)
	}
}

// Corpus returns the folder of public sample files that RDBTOOL_CORPUS names,
// and skips the test if there is none.
func Corpus(t testing.TB) string {
	t.Helper()
	return namedFolder(t, "RDBTOOL_CORPUS")
}

// ModuleCorpus is Corpus for RDBTOOL_CORPUS_MODULES: files that real modules wrote, with their answers.
func ModuleCorpus(t testing.TB) string {
	t.Helper()
	return namedFolder(t, "RDBTOOL_CORPUS_MODULES")
}

func namedFolder(t testing.TB, variable string) string {
	t.Helper()
	dir := os.Getenv(variable)
	if dir == "" {
		t.Skip(variable + " is not set")
	}
	return dir
}

// Start starts a server and fails the test if it refuses its data.
func Start(t testing.TB, kind Kind, opts Options) *Server {
	t.Helper()
	server, refused := TryStart(t, kind, opts)
	if refused != nil {
		t.Fatal(refused)
	}
	return server
}

// TryStart returns either a running server or its refusal.
func TryStart(t testing.TB, kind Kind, opts Options) (*Server, *RefusedError) {
	t.Helper()
	Require(t, kind)
	process, err := Launch(kind, opts)
	if refused, ok := errors.AsType[*RefusedError](err); ok {
		return nil, refused
	}
	if err != nil {
		t.Fatal(err)
	}
	server := &Server{Process: process, t: t}
	t.Cleanup(server.Stop)
	return server, nil
}

// StateOf returns the state that a server loads from an RDB or AOF, named as in Options.Load.
func StateOf(t testing.TB, kind Kind, path string, config ...string) *State {
	t.Helper()
	server := Start(t, kind, Options{Load: path, Config: config})
	defer server.Stop()
	return server.State()
}

// Do runs one command, which must succeed.
func (s *Server) Do(args ...string) Reply {
	s.t.Helper()
	return s.DoAll([][]string{args})[0]
}

// DoAll runs commands, which must all succeed.
func (s *Server) DoAll(commands [][]string) []Reply {
	s.t.Helper()
	replies, err := s.Client.DoAll(commands)
	s.check(err)
	return replies
}

// Pipeline runs commands that the server may reject: see Reply.Err.
func (s *Server) Pipeline(commands [][]string) []Reply {
	s.t.Helper()
	replies, err := s.Client.Pipeline(commands)
	s.check(err)
	return replies
}

// AOFPath is that of the process, once the AOF holds all that has been answered. A server with a
// backlog of replies can send some before it writes.
func (s *Server) AOFPath() string {
	_, _ = s.Client.Do("PING") // A server that has stopped has written all that it will.
	return s.Process.AOFPath()
}

// Save has the server write an RDB and returns its path, which is valid until Stop.
func (s *Server) Save() string {
	s.t.Helper()
	path, err := s.Process.Save()
	s.check(err)
	return path
}

// Rewrite has the server rewrite its AOF and waits for the end.
func (s *Server) Rewrite() {
	s.t.Helper()
	s.check(s.Process.Rewrite())
}

// Digest returns the answer to DEBUG DIGEST.
func (s *Server) Digest() string {
	s.t.Helper()
	digest, err := s.Process.Digest()
	s.check(err)
	return digest
}

// State returns all that the server holds.
func (s *Server) State() *State {
	s.t.Helper()
	state, err := s.Process.State()
	s.check(err)
	return state
}

// Stop ends the server before the test does.
func (s *Server) Stop() {
	s.t.Helper()
	s.check(s.Process.Stop())
}

func (s *Server) check(err error) {
	s.t.Helper()
	if err == nil {
		return
	}
	if _, report, crashed := strings.Cut(s.Output(), "BUG REPORT START"); crashed {
		s.t.Fatalf("%s crashed: %v\n%.2000s", s.Kind, err, report)
	}
	s.t.Fatalf("%s: %v", s.Kind, err)
}
