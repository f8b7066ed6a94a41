package checksum_test

import (
	"fmt"

	"github.com/rdbtool/rdbtool/checksum"
)

func ExampleUpdate() {
	crc := checksum.Update(0, []byte("12345"))
	crc = checksum.Update(crc, []byte("6789"))
	fmt.Printf("%016x\n", crc)
	// Output: e9c6d914c4b8d9ca
}

func ExampleSlot() {
	fmt.Println(checksum.Slot([]byte("foo")))
	fmt.Println(checksum.Slot([]byte("{foo}:followers")))
	// Output:
	// 12182
	// 12182
}
