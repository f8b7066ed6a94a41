//go:build unix

package main

import (
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

// Redis 6.2.6 keeps only 32 bits of the distance between two IDs when it trims by MINID.
func TestSyncTrimsByIDExactlyOnRedis62(t *testing.T) {
	t.Parallel()
	source, target := startSource(t, testserver.Redis72), startSource(t, testserver.Redis62)
	for _, name := range strings.Fields("a b c d e f g") {
		source.DoAll(lines(strings.ReplaceAll("XADD @ 1000 f v; 1..250 XADD @ 4294968296-# f v; XADD @ 4294968297 f v", "@", name)))
	}
	p := startSync(t, urlOf(source), urlOf(target)).await(inSync)
	source.DoAll(lines("XTRIM a MINID 2000; XADD b MINID 2000 4294968298 f v; XTRIM c MINID 4294968296-99; XTRIM d MINID 04294968297; " +
		"XADD e MINID 0 4294968298 f v; XTRIM f MINID 18446744073709551615-18446744073709551615; XTRIM g MINID ~ 4294968296-220; SET last 1"))
	p.awaitValue(target, "last", "1").stop()
	startSync(t, urlOf(source), urlOf(target), "--cutover").exits(0)
	wantHeld(t, source.State(), target.State())
	wantFullSyncs(t, source, "1")
}

func TestCutOverRepeatsWhatRedis62HasTrimmedByID(t *testing.T) {
	t.Parallel()
	source, target := startSource(t, testserver.Redis62), startEmpty(t)
	source.DoAll(lines("XADD more 1000 f v; XADD more 4294968296 f v; EXPIRE more 5000; XADD less 1000 f v; XADD less 3000000000 f v"))
	startSync(t, urlOf(source), urlOf(target)).await(inSync).stop()
	source.DoAll(lines("XTRIM more MINID 2000; XADD less MINID 3000000001 3000000002 f v"))
	startSync(t, urlOf(source), urlOf(target), "--cutover").exits(0)
	wantHeld(t, source.State(), target.State())
}
