package testserver

import (
	"errors"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
	"testing"
)

// The system gives outgoing connections only ports above these.
const firstPort, portCount = 20000, 12000

// claims holds the UDP twin of each port that this process has handed out, so
// that the tests of other packages pass it over even while no server is on it.
var claims sync.Map

func claimPort() (string, error) {
	for range portCount {
		port := strconv.Itoa(firstPort + rand.IntN(portCount))
		claim, err := net.ListenPacket("udp", "127.0.0.1:"+port)
		if err != nil {
			continue
		}
		claims.Store(port, claim)
		if probe, err := net.Listen("tcp", "127.0.0.1:"+port); err == nil {
			return port, probe.Close()
		}
	}
	return "", errors.New("no free port on 127.0.0.1")
}

// FreePort returns a loopback port that nothing listens on and no other test will take.
func FreePort(t testing.TB) string {
	t.Helper()
	port, err := claimPort()
	if err != nil {
		t.Fatal(err)
	}
	return port
}
