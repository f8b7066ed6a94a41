// Command dist builds the release archives and their checksums. It runs in the
// module, as "make dist" does.
package main

import (
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

const program = "github.com/rdbtool/rdbtool/cmd/rdbtool"

// A platform is a GOOS and a GOARCH.
type platform struct{ os, arch string }

var platforms = []platform{
	{"linux", "amd64"}, {"linux", "arm64"}, {"darwin", "amd64"}, {"darwin", "arm64"}, {"windows", "amd64"}, {"windows", "arm64"},
}

// completions maps each shell to the name under which it looks for its script.
var completions = map[string]string{"bash": "rdbtool.bash", "zsh": "_rdbtool", "fish": "rdbtool.fish", "powershell": "rdbtool.ps1"}

// A release is one run of the program.
type release struct {
	root, out, version string
}

func main() {
	log.SetFlags(0)
	r := release{root: "."}
	flag.StringVar(&r.out, "o", "dist", "the `folder` for the archives")
	flag.StringVar(&r.version, "version", "dev", "the `version` that the program reports")
	flag.Parse()
	if err := r.build(platforms); err != nil {
		log.Fatal("dist: ", err)
	}
}

func (r release) build(platforms []platform) (err error) {
	stage, err := os.MkdirTemp("", "rdbtool-dist")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(stage)) }()
	common := filepath.Join(stage, "common")
	if err := errors.Join(os.MkdirAll(r.out, 0o755), r.writeManual(common, filepath.Join(stage, "native.exe"))); err != nil {
		return err
	}
	var sums []byte
	for _, p := range platforms {
		path, err := r.buildArchive(p, common, filepath.Join(stage, p.os+"-"+p.arch))
		if err != nil {
			return err
		}
		archive, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(archive), filepath.Base(path))
	}
	return os.WriteFile(filepath.Join(r.out, "SHA256SUMS"), sums, 0o644)
}

// writeManual fills dir with what every archive holds. The program itself writes its man pages and completions.
func (r release) writeManual(dir, native string) error {
	errs := []error{
		os.CopyFS(filepath.Join(dir, "docs"), os.DirFS(filepath.Join(r.root, "docs"))),
		os.Mkdir(filepath.Join(dir, "completions"), 0o755),
		r.compile(platform{}, native),
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	write := func(name string, data []byte, err error) {
		errs = append(errs, err, os.WriteFile(filepath.Join(dir, name), data, 0o644))
	}
	for _, name := range []string{"README.md", "CHANGELOG.md", "LICENSE"} {
		data, err := os.ReadFile(filepath.Join(r.root, name))
		write(name, data, err)
	}
	for shell, name := range completions {
		script, err := output(exec.Command(native, "completion", shell))
		write(filepath.Join("completions", name), script, err)
	}
	_, err := output(exec.Command(native, "man", filepath.Join(dir, "man")))
	return errors.Join(append(errs, err)...)
}

// compile builds the program for p, or for this machine if p is zero.
func (r release) compile(p platform, path string) error {
	cmd := exec.Command("go", "build", "-trimpath", "-ldflags", "-s -w -X main.version="+r.version, "-o", path, program)
	cmd.Dir, cmd.Env = r.root, append(os.Environ(), "CGO_ENABLED=0", "GOOS="+p.os, "GOARCH="+p.arch)
	_, err := output(cmd)
	return err
}

func (r release) buildArchive(p platform, common, stage string) (path string, err error) {
	name := strings.Join([]string{"rdbtool", r.version, p.os, p.arch}, "-")
	binary, extension, pack := "rdbtool", ".tar.gz", packTar
	if p.os == "windows" {
		binary, extension, pack = "rdbtool.exe", ".zip", packZip
	}
	if err := errors.Join(os.CopyFS(filepath.Join(stage, name), os.DirFS(common)), r.compile(p, filepath.Join(stage, name, binary))); err != nil {
		return "", err
	}
	file, err := os.Create(filepath.Join(r.out, name+extension))
	if err != nil {
		return "", err
	}
	return file.Name(), errors.Join(pack(file, os.DirFS(stage)), file.Close())
}

func output(cmd *exec.Cmd) ([]byte, error) {
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", cmd, err)
	}
	return out, nil
}
