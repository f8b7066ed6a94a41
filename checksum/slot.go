package checksum

import "bytes"

// Slots is the number of hash slots in a cluster.
const Slots = 16384

// crc16Table is for CRC-16/XMODEM.
var crc16Table = func() (t [256]uint16) {
	for b := range t {
		crc := uint16(b) << 8
		for range 8 {
			crc = crc<<1 ^ 0x1021&-(crc>>15)
		}
		t[b] = crc
	}
	return t
}()

// Slot returns the cluster hash slot of key, from 0 to Slots-1. If there is
// text between the first "{" and the next "}", only that hash tag counts.
func Slot(key []byte) int {
	if open := bytes.IndexByte(key, '{'); open >= 0 {
		if n := bytes.IndexByte(key[open+1:], '}'); n > 0 {
			key = key[open+1:][:n]
		}
	}
	var crc uint16
	for _, b := range key {
		crc = crc<<8 ^ crc16Table[byte(crc>>8)^b]
	}
	return int(crc % Slots)
}
