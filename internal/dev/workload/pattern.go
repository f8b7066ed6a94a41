package workload

import (
	"regexp"
	"strconv"
	"strings"
)

// A pattern makes random commands. It is a list of these:
//
//	WORD      itself
//	<name>    a random argument: see argument
//	(a|b c)   one of the alternatives
//	[a|b c]   one of the alternatives, or half of the time nothing
//	{a b}     one to four times
//	#{a b}    the same, after their number
//	={a b}    as many times as the last #{}
//	*{a b}    often enough to outgrow a compact encoding
//	;         the end of a command
type pattern []term

type term struct {
	token        string
	alternatives []pattern // of a bracket
}

var tokens = regexp.MustCompile(`[#=*]?\{|[}()\[\]|;]|[^\s{}()\[\]|;]+`)

func compile(text string) pattern {
	rest := tokens.FindAllString(text, -1)
	return parseAlternatives(&rest)[0]
}

// parseAlternatives consumes tokens through the next unmatched closing bracket.
func parseAlternatives(rest *[]string) []pattern {
	alternatives := []pattern{nil}
	for len(*rest) > 0 {
		next := term{token: (*rest)[0]}
		*rest = (*rest)[1:]
		switch next.token {
		case ")", "]", "}":
			return alternatives
		case "|":
			alternatives = append(alternatives, nil)
			continue
		case "(", "[", "{", "#{", "={", "*{":
			next.alternatives = parseAlternatives(rest)
		}
		last := &alternatives[len(alternatives)-1]
		*last = append(*last, next)
	}
	return alternatives
}

func (g *generator) play(p pattern) {
	g.lowerCase = g.IntN(16) == 0 // an AOF keeps the client's case
	g.write(p)
	g.endCommand()
}

func (g *generator) endCommand() {
	if len(g.command) > 0 {
		g.commands, g.command = append(g.commands, g.command), nil
	}
}

func (g *generator) write(p pattern) {
	for _, t := range p {
		if t.alternatives == nil {
			g.formatToken(t.token)
			continue
		}
		for range g.repetitions(t.token) {
			g.write(pick(g, t.alternatives...))
		}
	}
}

func (g *generator) repetitions(bracket string) int {
	switch bracket {
	case "[":
		return g.IntN(2)
	case "{":
		return 1 + g.IntN(4)
	case "#{":
		g.count = 1 + g.IntN(4)
		g.command = append(g.command, strconv.Itoa(g.count))
		return g.count
	case "={":
		return g.count
	case "*{":
		return 110 + g.IntN(60)
	}
	return 1
}

func (g *generator) formatToken(token string) {
	switch {
	case token == ";":
		g.endCommand()
	case token == "<transaction>":
		if inner := g.inner(); inner != nil {
			g.commands = append(append(append(g.commands, []string{"MULTI"}), inner...), []string{"EXEC"})
		}
	case token == "<script-arguments>":
		db := g.db // a script's SELECT ends with the script
		for _, command := range g.inner() {
			g.command = append(append(g.command, strconv.Itoa(len(command))), command...)
		}
		g.db = db
	case len(token) > 2 && token[0] == '<':
		g.command = append(g.command, g.argument(token[1:len(token)-1]))
	case g.lowerCase:
		g.command = append(g.command, strings.ToLower(token))
	default:
		g.command = append(g.command, token)
	}
}
