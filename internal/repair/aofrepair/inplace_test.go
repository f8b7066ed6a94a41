package aofrepair_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/base/fsys/publish"
	"github.com/rdbtool/rdbtool/internal/dev/simdisk"
	"github.com/rdbtool/rdbtool/internal/dev/testserver"
	"github.com/rdbtool/rdbtool/internal/repair/aofrepair"
	"github.com/rdbtool/rdbtool/internal/repair/repairjob"
	"github.com/rdbtool/rdbtool/internal/storage"
)

// logIn returns the files of an image that a server would load as the AOF called name.
func logIn(image simdisk.Image, name string) string {
	log := simdisk.Image{}
	for path, content := range image {
		if path == name || strings.HasPrefix(path, name+"/") {
			log[path] = content
		}
	}
	return log.String()
}

func TestInPlaceStoppedAtAnyStep(t *testing.T) {
	eachServer(t, func(t *testing.T, kind testserver.Kind) {
		server := testserver.Start(t, kind, testserver.Options{AppendOnly: true})
		server.DoAll(words("SET a 1", "SET b 2"))
		log, last := copyAOF(t, server.AOFPath())
		write(t, last, read(t, last)+"*3\r\n$3\r\nSE")
		name, before := filepath.Base(log), simdisk.Capture(t, filepath.Dir(log))

		disk := simdisk.New(t, before)
		var crashes []simdisk.Image
		disk.Before = func(simdisk.Call) error {
			crashes = append(crashes, disk.Crashes()...)
			return nil
		}
		path := filepath.Join(disk.Root, name)
		plan := inspect(t, path)
		m, err := plan.Decide(aofrepair.Choice{})
		check(t, err)
		saveDropped := func() error {
			_, err := repairjob.SaveDropped(background, m, path, publish.Options{FS: disk})
			return err
		}
		if kind.HasAOFDir() {
			out, err := storage.InPlace(path, disk)
			check(t, err)
			check(t, plan.WriteDir(background, m, out, plan.Prefix(), saveDropped))
		} else {
			out, err := storage.InPlace(path, disk)
			check(t, err)
			check(t, plan.WriteFile(background, m, out, saveDropped))
		}

		old, repaired := logIn(before, name), logIn(simdisk.Capture(t, disk.Root), name)
		examples := map[string]simdisk.Image{}
		for _, image := range append(crashes, disk.Crashes()...) {
			left := logIn(image, name)
			examples[left] = image
			if left != old && left != repaired {
				t.Fatalf("a crash can leave\n%v", image)
			}
		}
		if len(examples) != 2 {
			t.Fatalf("%d different AOFs were left", len(examples))
		}
		for _, image := range examples {
			restarted := testserver.Start(t, kind, testserver.Options{Dir: image.Restore(t), AppendOnly: true})
			if diff := testserver.Diff(server.State(), restarted.State()); diff != "" {
				t.Error(diff)
			}
		}
	})
}
