#include "textflag.h"

TEXT ·spin(SB), NOSPLIT, $0-0
	MOVQ $1000, AX
again:
	DECQ AX
	JNZ  again
	RET
