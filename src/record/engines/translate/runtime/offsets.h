/* Offsets for entry.S. runtime.h checks them against the structs. */
#pragma once

#define SLOT_SAVED 80
#define SLOT_TARGET 136
#define SLOT_THREAD 152
#define SLOT_SELF 160
#define SLOT_MASK 168
#define SLOT_ENTERED_AT 176
#define SLOT_PAUSE_END 184

#define REGS_RFLAGS 136
#define THREAD_STACK_TOP 32768
#define SETTINGS_SIZE 48
