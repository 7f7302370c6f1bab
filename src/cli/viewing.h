/* What the commands that show a recording share: their options, and one way to run. */
#pragma once

#include "src/cli/cli.h"
#include "src/view/views.h"

/* Keys of options that have no letter. */
enum {
	OPTION_ALL = 0x1000,
	OPTION_MODULE,
	OPTION_ONLY_MODULE,
	OPTION_TID,
	OPTION_PID,
	OPTION_DEMANGLE,
	OPTION_INLINE,
	OPTION_SRCLINE,
	OPTION_SYMFS,
	OPTION_ELF,
	OPTION_RAW,
	OPTION_MAPS,
	OPTION_CPU,
	OPTION_MTC_FREQ,
	OPTION_NOM_FREQ,
	OPTION_CPUID_EAX,
	OPTION_CPUID_EBX,
	OPTION_COLOR,
	OPTION_NO_PAGER,
	OPTION_OFF_CPU,
	OPTION_FORMAT,
	OPTION_BY,
	OPTION_HISTOGRAM,
	OPTION_DIFF,
	OPTION_CALLERS,
	OPTION_PERCENT_LIMIT,
	OPTION_FOLD,
	OPTION_RAW_TIMES,
	OPTION_LAST,
};

enum color_choice {
	COLOR_AUTO,
	COLOR_ALWAYS,
	COLOR_NEVER,
};

/* All zeros, apart from @show, is the defaults. */
struct viewing {
	view_fn *show;
	const char *input, *other_input, *output;
	struct pttrace_options trace;
	struct view_options view;
	enum color_choice color;
	bool no_pager;
	bool raw_times;
	bool just_recorded; /* the recorder has said the warnings that the file holds */
	int input_lock;     /* with @just_recorded, as in struct record_result */
	bool is_binary;
	bool has_no_header; /* the format has no place to name the engine */
};

/* Groups of options. The input of each is a struct viewing. */
extern const struct argp input_argp, filter_argp, name_argp, common_argp, tree_argp;

/* Adds to one of the lists in a struct viewing. */
void viewing_append(struct argp_state *state, const char *const **list, const char *text);

/* Settles which recording is meant. False, after saying why, if there is none. */
bool viewing_prepare(struct viewing *viewing);

/* Shows the recording, and returns the exit status. */
int viewing_run(struct viewing *viewing);

/* The same, in the terminal browser. */
int viewing_browse(struct viewing *viewing);

void viewing_free(struct viewing *viewing);
