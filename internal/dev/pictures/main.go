// Command pictures makes the README's pictures of the browser and of the HTML page. It needs tmux and Chromium.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/rdbtool/rdbtool/internal/dev/terminal"
)

func main() {
	log.SetFlags(0)
	tool := flag.String("tool", "bin/rdbtool", "the `program` to show")
	out := flag.String("o", "docs/pictures", "the `folder` for the pictures")
	flag.Parse()
	if err := drawAll(*tool, *out); err != nil {
		log.Fatal("pictures: ", err)
	}
}

func drawAll(tool, out string) (err error) {
	if tool, err = filepath.Abs(tool); err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "pictures")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	if err := errors.Join(writeShop(filepath.Join(dir, "dump.rdb")), os.MkdirAll(out, 0o755)); err != nil {
		return err
	}
	return errors.Join(drawBrowser(tool, dir, filepath.Join(out, "browse.svg")), drawPage(tool, dir, filepath.Join(out, "page.png")))
}

func drawBrowser(tool, dir, path string) (err error) {
	const columns, rows = 110, 22
	t, err := terminal.Start(columns, rows, nil, "env", "-C", dir, tool, "browse", "dump.rdb", "--now", "source")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, t.Close()) }()
	if _, err := t.Await("Indexed"); err != nil {
		return err
	}
	if err := t.Press("G"); err != nil {
		return err
	}
	if _, err := t.Await("Opened gzip", "currency"); err != nil {
		return err
	}
	screen, err := t.Colored()
	if err != nil {
		return err
	}
	return os.WriteFile(path, []byte(terminal.SVG(screen, columns, terminal.Dark)), 0o644)
}

func drawPage(tool, dir, path string) error {
	browser := []string{
		"chromium", "--headless", "--user-data-dir=profile", "--disable-gpu", "--hide-scrollbars", "--disable-lcd-text", "--window-size=1100,900",
		"--no-first-run", "--disable-background-networking", "--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND",
		"--screenshot=page.png", "file://" + filepath.Join(dir, "page.html"),
	}
	if os.Geteuid() == 0 {
		browser = append(browser, "--no-sandbox") // it does not start as root otherwise
	}
	for _, args := range [][]string{{tool, "inspect", "dump.rdb", "--now", "source", "--html", "page.html"}, browser} {
		cmd := exec.Command(args[0], args[1:]...)
		cmd.Dir = dir
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w\n%s", cmd, err, out)
		}
	}
	return shrink(filepath.Join(dir, "page.png"), path)
}
