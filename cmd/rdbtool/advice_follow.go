package main

import (
	"errors"
	"fmt"

	"github.com/rdbtool/rdbtool/internal/server/replica"
	"github.com/rdbtool/rdbtool/rewrite"
)

func (f failure) followAdvice() string {
	if errors.Is(f.err, replica.ErrWouldCount) {
		return "Follow one of its replicas instead, or accept that with --count-as-replica."
	}
	return ""
}

func (f failure) cutAdvice() string {
	if is[*rewrite.CutError](f.err) {
		return fmt.Sprintf("For the numbers of the commands, which --before takes: rdbtool aof log %s", f.path)
	}
	return ""
}
