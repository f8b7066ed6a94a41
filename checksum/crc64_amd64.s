//go:build !purego

#include "textflag.h"

// FOLD moves lane forward by the multipliers in X0 and adds next to it.
#define FOLD(lane, next, scratch) \
	MOVO      lane, scratch      \
	PCLMULQDQ $0x00, X0, lane    \
	PCLMULQDQ $0x11, X0, scratch \
	PXOR      next, lane         \
	PXOR      scratch, lane

// func fold(crc uint64, p []byte, multipliers *[4]uint64, folded *[16]byte)
TEXT ·fold(SB), NOSPLIT, $0-48
	MOVQ  crc+0(FP), X0
	MOVQ  p_base+8(FP), SI
	MOVQ  p_len+16(FP), CX
	MOVQ  multipliers+32(FP), AX
	MOVQ  folded+40(FP), DI
	MOVOU (SI), X1
	MOVOU 16(SI), X2
	MOVOU 32(SI), X3
	MOVOU 48(SI), X4
	PXOR  X0, X1
	MOVOU (AX), X0
	JMP   advance

fourLanes:
	PREFETCHT0 1024(SI)
	MOVOU      (SI), X5
	MOVOU      16(SI), X6
	MOVOU      32(SI), X7
	MOVOU      48(SI), X8
	FOLD(X1, X5, X9)
	FOLD(X2, X6, X10)
	FOLD(X3, X7, X11)
	FOLD(X4, X8, X12)

advance:
	ADDQ $64, SI
	SUBQ $64, CX
	CMPQ CX, $64
	JAE  fourLanes

	MOVOU 16(AX), X0
	FOLD(X1, X2, X9)
	FOLD(X1, X3, X9)
	FOLD(X1, X4, X9)

oneLane:
	TESTQ CX, CX
	JZ    done
	MOVOU (SI), X5
	FOLD(X1, X5, X9)
	ADDQ  $16, SI
	SUBQ  $16, CX
	JMP   oneLane

done:
	MOVOU X1, (DI)
	RET
