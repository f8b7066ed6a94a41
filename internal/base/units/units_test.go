package units

import (
	"strings"
	"testing"
	"time"
	_ "time/tzdata"
)

func TestTime(t *testing.T) {
	want := time.Unix(1798761600, 0) // 2027-01-01T00:00:00Z
	now := want.Add(10 * time.Minute).In(time.FixedZone("CET", 3600))
	for text, wantZone := range map[string]bool{
		"2027-01-01T00:00:00Z": true, "2027-01-01t00:00:00.000z": true, "2027-01-01 00:00 UTC": true, "2027-01-01Z": true,
		"2027-01-01 02:00:00+02:00": true, "2026-12-31 19:00:00 -0500": true, "2027-01-01T01:00+01": true,
		"@1798761600": true, " @1798761600.0 ": true, "10m ago": true, "10 minutes ago": true, "Fri Jan  1 00:00:00 UTC 2027": true,
		"Fri Jan  1 12:00:00 AM UTC 2027": true, "Thu Dec 31 07:00:00 PM -05 2026": true,
		"2027-01-01 01:00:00": false, "2027-01-01T01:00": false, "01 Jan 2027 01:00:00.000": false, "2027/01/01  1:00": false,
	} {
		if got, hasZone, err := Time(text, now); err != nil || !got.Equal(want) || hasZone != wantZone {
			t.Errorf("%q: %v, zone %v, %v", text, got, hasZone, err)
		}
	}
	for text, cause := range map[string]string{
		"1798761600": "@1798761600", "@1798761600000": "milliseconds", "@nan": "seconds", "01/02/2027": "such as", "2027-01-01 00:00 EST": "such as",
	} {
		if _, _, err := Time(text, now); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q: %v", text, err)
		}
	}
}

func TestDuration(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"0": 0, "90s": 90 * time.Second, "1h30m": 90 * time.Minute, "1.5H": 90 * time.Minute, "+7d": 168 * time.Hour,
		"-2 weeks": -336 * time.Hour, "250ms": 250 * time.Millisecond, "1 day 2 hours": 26 * time.Hour,
	} {
		if got, err := Duration(text); err != nil || got != want {
			t.Errorf("%q: %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "60", "1x", "h", "1h30", "300y"} {
		if got, err := Duration(text); err == nil {
			t.Errorf("%q: %v", text, got)
		}
	}
}

func TestSize(t *testing.T) {
	for text, want := range map[string]int64{"12": 12, "1,000": 1000, "1k": 1000, "1kb": 1024, "64MB": 64 << 20, "1.5 GiB": 3 << 29, "10B": 10} {
		if got, err := Size(text); err != nil || got != want {
			t.Errorf("%q: %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "-1", "ten", "1xb"} {
		if got, err := Size(text); err == nil {
			t.Errorf("%q: %v", text, got)
		}
	}
}

func TestTimeInAZoneWithSummerTime(t *testing.T) {
	zone, err := time.LoadLocation("America/New_York")
	if err != nil {
		t.Fatal(err)
	}
	now := time.Date(2027, 1, 1, 0, 0, 0, 0, zone)
	if got, _, err := Time(now.Format(time.UnixDate), now); err != nil || !got.Equal(now) {
		t.Errorf("the output of date: %v, %v", got, err)
	}
	if got, _, err := Time("2026-03-08 02:30", now); err == nil {
		t.Errorf("a time that was skipped reads as %v", got)
	}
}
