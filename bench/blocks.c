/* blocks RECORDING: finds all calls and returns with libipt's block decoder, in its fastest set-up
 * (cached sections, trace already in memory), and prints the seconds that decoding alone took. */
#include "decoder/model/recording.h"
#include "decoder/open.h"

#include <intel-pt.h>
#include <stdio.h>
#include <time.h>

struct tally {
	uint64_t calls, returns, errors;
	double seconds;
};

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void add_mappings(const struct recording *recording, int32_t pid,
			 struct pt_image_section_cache *sections, struct pt_image *image)
{
	struct space_view view = spaces_view(recording->spaces, pid, TIME_UNKNOWN - 1);
	const struct mapping *mapping;

	for (size_t i = 0; (mapping = space_mapping(&view, i)); i++) {
		int id = pt_iscache_add_file(sections, mapping->module->path, mapping->offset,
					     mapping->end - mapping->start, mapping->start);

		if (id > 0)
			pt_image_add_cached(image, sections, id, NULL);
	}
}

static void decode(struct pt_block_decoder *decoder, struct tally *tally)
{
	double start = now();
	struct pt_block block;
	struct pt_event event;
	int status;

	while ((status = pt_blk_sync_forward(decoder)) != -pte_eos) {
		while (status >= 0) {
			if (status & pts_event_pending) {
				status = pt_blk_event(decoder, &event, sizeof(event));
				continue;
			}
			block.ninsn = 0;
			status = pt_blk_next(decoder, &block, sizeof(block));
			tally->calls += block.ninsn && block.iclass == ptic_call;
			tally->returns += block.ninsn && block.iclass == ptic_return;
		}
		if (status == -pte_eos)
			break;
		tally->errors++;
	}
	tally->seconds += now() - start;
}

static bool decode_stream(const struct recording *recording, const struct aux_stream *stream,
			  struct pt_image_section_cache *sections, struct tally *tally)
{
	uint8_t *bytes = malloc(stream->size);
	struct pt_block_decoder *decoder = NULL;
	struct pttrace_error error;
	struct pt_config config;

	pt_config_init(&config);
	config.begin = bytes;
	config.end = bytes + stream->size;
	config.mtc_freq = recording->pt.mtc_period;
	config.nom_freq = recording->pt.nominal_ratio;
	config.cpuid_0x15_ebx = recording->pt.tsc_ratio_numerator;
	config.cpuid_0x15_eax = recording->pt.tsc_ratio_denominator;
	config.flags.variant.block.end_on_call = 1;
	if (bytes && !recording_read_aux(recording, stream, 0, bytes, stream->size, &error))
		decoder = pt_blk_alloc_decoder(&config);
	if (decoder) {
		add_mappings(recording, stream->pid, sections, pt_blk_get_image(decoder));
		decode(decoder, tally);
		pt_blk_free_decoder(decoder);
	}
	free(bytes);
	return decoder;
}

int main(int argc, char **argv)
{
	struct pt_image_section_cache *sections = pt_iscache_alloc(NULL);
	struct pttrace_options options = { .size = sizeof(options) };
	struct pttrace_error error = { .message = "usage: blocks RECORDING" };
	struct recording *recording = argc == 2 ? recording_open(argv[1], &options, &error) : NULL;
	struct tally tally = { 0 };
	bool decoded = recording && sections;

	pt_iscache_set_limit(sections, UINT64_MAX);
	for (size_t i = 0; decoded && i < recording->streams.count; i++)
		decoded = decode_stream(recording, &recording->streams.items[i], sections, &tally);
	if (decoded)
		printf("seconds: %f\ncall instructions: %lu\nreturn instructions: %lu\nerrors: %lu\n",
		       tally.seconds, tally.calls, tally.returns, tally.errors);
	else
		fprintf(stderr, "%s\n", recording ? "cannot decode" : error.message);
	recording_close(recording);
	pt_iscache_free(sections);
	return !decoded;
}
