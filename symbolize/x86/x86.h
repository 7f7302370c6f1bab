/* What takes a disassembler to know about an x86 instruction. */
#pragma once

#include "symbolize/x86/encoding.h"

#include <pttrace/pttrace.h>

/* For one thread at a time. */
struct x86_decoder;

/* Returns 0, or -1 if the disassembler is not installed. */
int x86_decoder_check(struct pttrace_error *error);

/* Returns NULL in that case too, and if memory ran out. */
struct x86_decoder *x86_decoder_new(void);
void x86_decoder_free(struct x86_decoder *decoder);

/* As x86_parse(), but also false for an undefined instruction, which helps to tell data from
 * code. */
bool x86_decode(struct x86_decoder *decoder, enum x86_mode mode, const uint8_t *bytes, size_t size,
		struct x86_instruction *insn);
