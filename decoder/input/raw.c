#include "decoder/input/raw.h"

#include "decoder/input/spool.h"
#include "decoder/model/cpu.h"
#include "decoder/model/limits.h"
#include "decoder/model/psb.h"
#include "support/error.h"
#include "support/maps.h"
#include "symbolize/elf/elf_file.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

bool raw_has_code_options(const struct pttrace_options *options)
{
	return (options->elf && *options->elf) || (options->raw && *options->raw) || options->maps;
}

/* Returns the file's full path, or NULL. */
static const char *open_code_file(struct recording *recording, const char *path, bool may_be_raw,
				  struct elf_file *file, struct pttrace_error *error)
{
	const char *problem = elf_file_open(file, path), *kept;
	char full[PATH_MAX];

	/* Pages saved from memory begin as the file does, but lack its end. */
	if (may_be_raw && (problem || !elf_file_has_sections(file))) {
		elf_file_close(file);
		problem = elf_file_open_bytes(file, path);
	}
	if (problem) {
		error_set(error, PTTRACE_EIO, "cannot open %s: %s", path, problem);
		return NULL;
	}
	kept = arena_printf(&recording->arena, "%s", realpath(path, full) ? full : path);
	if (!kept)
		error_nomem(error);
	return kept;
}

static int add_mapping(struct recording *recording, struct mapping mapping,
		       struct pttrace_error *error)
{
	if (!mapping.module)
		return error_nomem(error);
	if (mapping.end <= mapping.start)
		return error_set(error, PTTRACE_EINVAL, "%s does not fit at address %#" PRIx64,
				 mapping.module->path, mapping.start);
	return spaces_map(recording->spaces, 0, 0, &mapping) ? 0 : error_nomem(error);
}

static bool is_code(const struct segment *segment)
{
	return segment->executable && segment->size;
}

/* Takes ":NUMBER" off the end of @text, or ":NUMBER-NUMBER" too if @second is not NULL. */
static bool take_suffix(char *text, uint64_t *first, uint64_t *second)
{
	char *colon = strrchr(text, ':'), *end;
	uint64_t number, other = 0;

	if (!colon || !isdigit((unsigned char)colon[1]))
		return false;
	errno = 0;
	number = strtoull(colon + 1, &end, 0);
	if (second && *end == '-' && isdigit((unsigned char)end[1]))
		other = strtoull(end + 1, &end, 0);
	else if (second)
		other = *second;
	if (*end || errno)
		return false;
	*colon = '\0';
	*first = number;
	if (second)
		*second = other;
	return true;
}

/* As for ptxed, the base is where the lowest segment goes. */
static int add_elf(struct recording *recording, char *option, struct elf_file *file,
		   struct pttrace_error *error)
{
	uint64_t base = 0, lowest = UINT64_MAX;
	bool has_code = false;
	const char *path;

	take_suffix(option, &base, NULL);
	path = open_code_file(recording, option, false, file, error);
	if (!path)
		return -1;
	for (size_t i = 0; i < file->segments.count; i++)
		if (file->segments.items[i].address < lowest)
			lowest = file->segments.items[i].address;
	for (size_t i = 0; i < file->segments.count; i++) {
		const struct segment *segment = &file->segments.items[i];
		uint64_t start = segment->address + (base ? base - lowest : 0);
		struct mapping mapping = { start, start + segment->size, segment->offset };

		if (!is_code(segment))
			continue;
		has_code = true;
		mapping.module = symbolizer_module(recording->symbolizer, path, NULL);
		if (add_mapping(recording, mapping, error) < 0)
			return -1;
	}
	if (!has_code)
		return error_set(error, PTTRACE_EINVAL,
				 "--elf %s: not an ELF program or library; --raw takes plain code",
				 option);
	return 0;
}

/* A range that holds code of an ELF file gets its symbols. */
static int add_raw(struct recording *recording, char *option, struct elf_file *file,
		   struct pttrace_error *error)
{
	uint64_t base, from = 0, to = UINT64_MAX;
	struct mapping mapping;
	const char *path;

	if (!take_suffix(option, &base, NULL))
		return error_set(
			error, PTTRACE_EINVAL,
			"--raw %s: expected FILE[:FROM[-TO]]:BASE, such as code.bin:0x401000",
			option);
	take_suffix(option, &from, &to);
	path = open_code_file(recording, option, true, file, error);
	if (!path)
		return -1;
	to = to < file->size ? to : file->size;
	if (from >= to)
		return error_set(error, PTTRACE_EINVAL,
				 "--raw %s: the range holds none of the file's %zu bytes", option,
				 file->size);
	mapping = (struct mapping){ base, base + (to - from), from };
	for (size_t i = 0; i < file->segments.count && !mapping.module; i++) {
		const struct segment *segment = &file->segments.items[i];

		if (is_code(segment) && segment->offset < to &&
		    segment->offset + segment->size > from)
			mapping.module = symbolizer_module(recording->symbolizer, path, NULL);
	}
	if (!mapping.module)
		mapping.module =
			symbolizer_raw_module(recording->symbolizer, path, from, to - from);
	return add_mapping(recording, mapping, error);
}

static int add_each(struct recording *recording, const char *const *options,
		    int (*add)(struct recording *, char *, struct elf_file *,
			       struct pttrace_error *),
		    struct pttrace_error *error)
{
	int result = 0;

	for (; result == 0 && options && *options; options++) {
		char *option = arena_printf(&recording->arena, "%s", *options);
		struct elf_file file = { 0 };

		result = option ? add(recording, option, &file, error) : error_nomem(error);
		elf_file_close(&file);
	}
	return result;
}

static int add_maps_text(struct recording *recording, const char *path, char *text,
			 struct pttrace_error *error)
{

	bool has_code = false;

	for (char *line; (line = strsep(&text, "\r\n"));) {
		struct maps_line parsed;
		struct mapping mapping;

		if (!maps_parse_line(line, &parsed) || !parsed.is_executable)
			continue;
		has_code = true;
		mapping = (struct mapping){ parsed.start, parsed.end, parsed.offset };
		mapping.module = symbolizer_module(recording->symbolizer,
						   *parsed.path ? parsed.path : "//anon", NULL);
		if (add_mapping(recording, mapping, error) < 0)
			return -1;
	}
	if (!has_code)
		return error_set(error, PTTRACE_EINVAL,
				 "--maps %s: no line is an executable mapping as in /proc/PID/maps",
				 path);
	return 0;
}

static int add_maps(struct recording *recording, const char *path, struct pttrace_error *error)
{
	struct recording file = { .path = path };
	char *text = NULL;
	int result;

	file.fd = open_seekable(path, &file.file_size, error);
	if (file.fd < 0)
		return -1;
	if (file.file_size > MAPS_BYTES_MAX)
		result = error_set(error, PTTRACE_ELIMIT, "--maps %s is past the limit of %d MiB",
				   path, MAPS_BYTES_MAX >> 20);
	else if ((text = calloc(file.file_size + 1, 1)))
		result = recording_read(&file, 0, text, file.file_size, error);
	else
		result = error_nomem(error);
	if (result == 0)
		result = add_maps_text(recording, path, text, error);
	free(text);
	close(file.fd);
	return result;
}

static int set_clock(struct pt_setup *pt, const struct pttrace_options *options,
		     struct pttrace_error *error)
{
	if (options->mtc_freq > 15)
		return error_set(error, PTTRACE_EINVAL, "--mtc-freq must be from 0 to 15");
	if (options->nom_freq > UINT8_MAX)
		return error_set(error, PTTRACE_EINVAL,
				 "--nom-freq is in units of 100 MHz, and at most 255");
	if (!options->cpuid_0x15_eax != !options->cpuid_0x15_ebx)
		return error_set(error, PTTRACE_EINVAL,
				 "--cpuid-0x15.eax and --cpuid-0x15.ebx are needed together");
	pt->mtc_period = (uint8_t)options->mtc_freq;
	pt->nominal_ratio = (uint8_t)options->nom_freq;
	pt->tsc_ratio_numerator = options->cpuid_0x15_ebx;
	pt->tsc_ratio_denominator = options->cpuid_0x15_eax;
	if (options->nom_freq) {
		/* A tick is 10 / nom_freq nanoseconds. This shift is the most that always fits. */
		pt->time_shift = 28;
		pt->time_mult =
			((10U << pt->time_shift) + options->nom_freq / 2) / options->nom_freq;
	}
	return 0;
}

/* A ring that never filled can begin with any amount of zeros. */
static int check_for_psb(const struct recording *recording, struct pttrace_error *error)
{
	char chunk[64 << 10];

	for (uint64_t at = 0; at < recording->file_size; at += sizeof(chunk) - PSB_SIZE) {
		uint64_t left = recording->file_size - at;
		size_t size = left < sizeof(chunk) ? left : sizeof(chunk);

		if (recording_read(recording, at, chunk, size, error) < 0)
			return -1;
		if (memmem(chunk, size, PSB_BYTES, PSB_SIZE))
			return 0;
	}
	return error_set(
		error, PTTRACE_EFORMAT,
		"%s is not a recording: it is no perf.data, archive or ftrace text, and has "
		"no Intel PT sync packet",
		recording->path);
}

static bool add_stream(struct recording *recording)
{
	return vec_push(&recording->streams, (struct aux_stream){ .cpu = -1 }) &&
	       aux_append(recording->streams.items, 0, recording->file_size, 0) &&
	       cpu_describe(recording) &&
	       recording_set_fact(recording, "trace bytes", "%" PRIu64, recording->file_size);
}

int raw_read(struct recording *recording, const struct pttrace_options *options,
	     struct pttrace_error *error)
{
	if (options->cpu && !cpu_from_option(&recording->pt, options->cpu))
		return error_set(error, PTTRACE_EINVAL,
				 "--cpu %s: expected FAMILY/MODEL[/STEPPING], such as 6/151/2",
				 options->cpu);
	if (set_clock(&recording->pt, options, error) < 0 || check_for_psb(recording, error) < 0)
		return -1;
	if (!raw_has_code_options(options))
		return error_set(error, PTTRACE_EINVAL,
				 "%s is a raw Intel PT dump; say where its code was with --elf, "
				 "--raw or --maps",
				 recording->path);
	if ((options->maps && add_maps(recording, options->maps, error) < 0) ||
	    add_each(recording, options->elf, add_elf, error) < 0 ||
	    add_each(recording, options->raw, add_raw, error) < 0)
		return -1;
	recording->engine = "pt";
	recording->timed = recording->pt.time_mult != 0;
	return add_stream(recording) ? 0 : error_nomem(error);
}
