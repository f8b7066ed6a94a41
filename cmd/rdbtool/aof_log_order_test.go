package main

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

func TestLogKeepsTheOrderOfManyAndHugeCommands(t *testing.T) {
	commands := make([]string, 5000)
	for i := range commands {
		commands[i] = fmt.Sprintf("MSET k%d é%d other v", i, i)
		if i%1500 == 0 {
			commands[i] += strings.Repeat("v", 200_000)
		}
	}
	listed := strings.Split(strings.TrimSpace(rdbtool(t, "aof", "log", writeAOF(t, commands...), "--json").exits(0).stdout), "\n")
	if len(listed) != len(commands) {
		t.Fatalf("%d lines for %d commands", len(listed), len(commands))
	}
	for i, line := range listed {
		var row struct {
			Number     int
			Keys, Args []string
		}
		succeed(t, json.Unmarshal([]byte(line), &row))
		if row.Number != i+1 || strings.Join(row.Args, " ") != commands[i] || strings.Join(row.Keys, " ") != fmt.Sprintf("k%d other", i) {
			t.Fatalf("line %d: %.200s", i+1, line)
		}
	}
}
