// Package units reads times, durations and sizes as people type them.
package units

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

var (
	// The second date is that of a server's own logfile.
	dateLayouts  = []string{"2006-01-02", "2 Jan 2006", "2006/01/02"}
	clockLayouts = []string{" 15:04:05", "T15:04:05", " 15:04", "T15:04", " 3:04:05 PM", " 3:04 PM", ""}
	zoneLayouts  = []string{"Z07:00", "Z0700", "Z07", " Z07:00", " Z0700", " Z07"}

	// dateOutput is what date(1) prints. Of zones by name, only UTC and the present one can be told.
	dateOutput = regexp.MustCompile(`^[A-Z]{3} ([A-Z]{3}) (\d+) ([\d:]+(?: [AP]M)?) (\S+) (\d{4})$`)
)

// Time reads a date with an optional time and zone, a Unix time such as
// @1798761600, "now", or a time before now such as "10m ago". Without a zone it takes now's.
func Time(text string, now time.Time) (t time.Time, hasZone bool, err error) {
	text = strings.ToUpper(strings.Join(strings.Fields(text), " "))
	if digits, ok := strings.CutPrefix(text, "@"); ok {
		t, err = unixTime(digits)
		return t, true, err
	}
	if span, ok := strings.CutSuffix(text, " AGO"); ok {
		d, err := Duration(span)
		return now.Add(-d), true, err
	}
	if text == "NOW" {
		return now, true, nil
	}
	if _, err := strconv.ParseInt(text, 10, 64); err == nil {
		return t, false, fmt.Errorf("a bare integer is a command's number; write a Unix time as @%s", text)
	}
	if part := dateOutput.FindStringSubmatch(text); part != nil {
		zone := part[4]
		if local, _ := now.Zone(); zone == strings.ToUpper(local) {
			zone = now.Format("-0700")
		}
		text = fmt.Sprintf("%s %s %s %s %s", part[2], part[1], part[5], part[3], zone)
	}
	for _, name := range []string{"UTC", "GMT"} {
		text = strings.Replace(text, name, "Z", 1)
	}
	for _, date := range dateLayouts {
		for _, clock := range clockLayouts {
			if t, err := time.ParseInLocation(date+clock, text, now.Location()); err == nil {
				if typed, _ := time.Parse(date+clock, text); typed.Format(time.DateTime) != t.Format(time.DateTime) {
					return t, false, errors.New("the clocks of this machine's zone skipped that time; add the zone that you mean")
				}
				return t, false, nil
			}
			for _, zone := range zoneLayouts {
				if t, err := time.Parse(date+clock+zone, text); err == nil {
					return t, true, nil
				}
			}
		}
	}
	return t, false, errors.New(`give a time such as 2026-12-30T03:00:00Z, "2026-12-30 04:00 +01:00", @1798761600 or "10m ago"`)
}

func unixTime(digits string) (time.Time, error) {
	const year5138 = 1e11
	seconds, err := strconv.ParseFloat(digits, 64)
	switch {
	case err != nil || !(seconds >= 0):
		return time.Time{}, errors.New("give a Unix time in seconds, such as @1798761600")
	case seconds >= year5138:
		return time.Time{}, fmt.Errorf("that looks like milliseconds; give seconds, such as @%.3f", seconds/1000)
	}
	return time.UnixMilli(int64(math.Round(seconds * 1000))), nil
}

var (
	durationPart  = regexp.MustCompile(`^\s*(\d+\.?\d*|\.\d+)\s*([a-z]+)\s*`)
	durationUnits = map[string]time.Duration{
		"ms": time.Millisecond, "millisecond": time.Millisecond,
		"s": time.Second, "sec": time.Second, "second": time.Second,
		"m": time.Minute, "min": time.Minute, "minute": time.Minute,
		"h": time.Hour, "hr": time.Hour, "hour": time.Hour,
		"d": 24 * time.Hour, "day": 24 * time.Hour,
		"w": 7 * 24 * time.Hour, "week": 7 * 24 * time.Hour,
		"y": 365 * 24 * time.Hour, "year": 365 * 24 * time.Hour,
	}
)

// Duration reads a span such as "90s", "1h30m", "7d" or "-2 weeks".
func Duration(text string) (time.Duration, error) {
	rest, negative := strings.CutPrefix(strings.ToLower(strings.TrimSpace(text)), "-")
	if rest = strings.TrimPrefix(rest, "+"); rest == "0" {
		return 0, nil
	}
	var total float64
	for first := true; first || rest != ""; first = false {
		part := durationPart.FindStringSubmatch(rest)
		if part == nil {
			return 0, errors.New("give a duration with a unit, such as 90s, 1h30m or 7d")
		}
		unit, known := durationUnits[part[2]]
		if !known && len(part[2]) > 2 {
			unit, known = durationUnits[strings.TrimSuffix(part[2], "s")]
		}
		count, err := strconv.ParseFloat(part[1], 64)
		if !known || err != nil {
			return 0, fmt.Errorf("%q is no unit of time: use ms, s, m, h, d, w or y", part[2])
		}
		total, rest = total+count*float64(unit), rest[len(part[0]):]
	}
	if total >= math.MaxInt64 {
		return 0, errors.New("the longest duration is 292 years")
	}
	if negative {
		total = -total
	}
	return time.Duration(math.Round(total)), nil
}

var serverUnit = regexp.MustCompile(`(?i)([kmgt])b\s*$`)

// Size reads a number of bytes with the units of redis.conf, in any case: 1k is
// 1000 bytes, and 1kb, like 1KiB, is 1024.
func Size(text string) (int64, error) {
	size, err := humanize.ParseBytes(serverUnit.ReplaceAllString(strings.TrimSpace(text), "${1}iB"))
	if err != nil || size > math.MaxInt64 {
		return 0, errors.New("give a size such as 4096, 10KB or 1.5GiB")
	}
	return int64(size), nil
}
