#include "decoder/log/source.h"
#include "decoder/log/writer.h"
#include "decoder/model/recording.h"
#include "tests/lib/harness.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
	PID = 7,
	BASE = 0x400000,
	CODE_SIZE = 4096,
};

/* A recording in which process PID has some plain code at BASE. */
struct rig {
	struct recording recording;
	struct places *places;
	struct source_totals totals;
	source_list sources;
	struct pttrace_error error;
	struct log_page page;
	struct log_writer writer;
};

static bool save(struct log_writer *writer, const void *bytes, size_t size)
{
	struct recording *recording = writer->context;

	require(pwrite(recording->fd, bytes, size, recording->file_size) == (ssize_t)size);
	require(vec_push(&recording->log_chunks,
			 (struct log_chunk){ writer->id, size, recording->file_size }));
	recording->file_size += size;
	return true;
}

static int rig_open(void **state)
{
	struct rig *rig = calloc(1, sizeof(*rig));

	require(rig);
	*state = rig;
	rig->recording = (struct recording){
		.path = "made-up.data",
		.fd = memfd_create("log", MFD_CLOEXEC),
		.symbolizer = symbolizer_new(&(struct symbolizer_options){ 0 }),
		.spaces = spaces_new(),
	};
	rig->places = places_new(rig->recording.symbolizer);
	rig->writer = (struct log_writer){ 1, 0, &rig->page, save, &rig->recording };

	struct mapping code = { BASE, BASE + CODE_SIZE, 0,
				symbolizer_raw_module(rig->recording.symbolizer,
						      SOURCE_DIR "/tests/log/test_log.c", 0,
						      CODE_SIZE) };

	return spaces_map(rig->recording.spaces, PID, 0, &code) ? 0 : -1;
}

static void drop_sources(struct rig *rig)
{
	while (rig->sources.count) {
		struct source *source = rig->sources.items[--rig->sources.count];

		source->free(source);
	}
}

static int rig_close(void **state)
{
	struct rig *rig = *state;

	drop_sources(rig);
	vec_free(&rig->sources);
	vec_free(&rig->recording.log_chunks);
	places_free(rig->places);
	spaces_free(rig->recording.spaces);
	symbolizer_free(rig->recording.symbolizer);
	close(rig->recording.fd);
	free(rig);
	return 0;
}

static int add_sources(struct rig *rig)
{
	struct source_context context = { &rig->recording, &(struct pttrace_options){ 0 },
					  rig->places, &rig->totals, &rig->sources };

	drop_sources(rig);
	return log_add_sources(&context, &rig->error);
}

static struct source *read_back(struct rig *rig)
{
	require(log_flush(&rig->writer) && add_sources(rig) == 0 && rig->sources.count);
	return rig->sources.items[0];
}

static struct branch_batch next_batch(struct rig *rig, struct source *source)
{
	struct branch_batch batch = { 0 };
	int status = source->next(source, &batch, &rig->error);

	if (status < 0)
		give_up("%s", rig->error.message);
	return status ? batch : (struct branch_batch){ 0 };
}

static const char *name_at(struct rig *rig, const place_t *place)
{
	return symbolizer_describe(rig->recording.symbolizer, place->function_id).name;
}

static uint64_t random_place(struct rig *rig, uint64_t *seed)
{
	if (random_below(seed, 2))
		return BASE + 16 + random_below(seed, CODE_SIZE - 16);
	if (!rig->writer.names || !random_below(seed, 50))
		return log_name(&rig->writer, text("n%u", rig->writer.names), "m", "f", 3);
	return LOG_FIRST_NAME + random_below(seed, rig->writer.names);
}

static struct log_branch random_branch(struct rig *rig, uint64_t *seed, uint64_t time)
{
#define LIST_KIND(kind, code) kind,
	static const uint8_t kinds[] = { LOG_BRANCH_CODES(LIST_KIND) };
	struct log_branch branch = { time, .kind = kinds[random_below(seed, COUNT_OF(kinds))] };

	if (branch.kind == BRANCH_VALUES) /* tests/values has those */
		branch.kind = BRANCH_RETURN;
	branch.to = random_place(rig, seed);
	if (log_kind_has_value(branch.kind))
		branch.value = (int64_t)(random_below(seed, UINT64_MAX) << random_below(seed, 64));
	else if (random_below(seed, 2))
		branch.from = random_place(rig, seed);
	if (random_below(seed, 2))
		branch.stack_pointer = random_below(seed, UINT64_MAX);
	if (!random_below(seed, 4))
		branch.notes = random_below(seed, LOG_NOTES_KNOWN + 1);
	if (branch.kind == BRANCH_MARKER)
		branch.detail = random_below(seed, PTTRACE_MARKER_ASYNC_END + 1);
	branch.branch_size = random_below(seed, 4) ? 0 : 5;
	return branch;
}

static void assert_place(struct rig *rig, const place_t *place, uint64_t written)
{
	require(!place == !written);
	if (written >= LOG_FIRST_NAME)
		assert_string_equal(name_at(rig, place), text("n%u", (unsigned)written));
	else if (written)
		assert_int_equal(place->address, written - BASE);
}

static void assert_branch(struct rig *rig, const struct branch_batch *batch, size_t index,
			  const struct log_branch *written)
{
	const struct branch *branch = &batch->branches[index];

	assert_int_equal(branch->time, written->time);
	assert_int_equal(branch->kind, written->kind);
	assert_int_equal(branch->notes, written->notes);
	assert_int_equal(branch->detail, written->detail);
	assert_int_equal(batch->stack_pointers ? batch->stack_pointers[index] : 0,
			 written->stack_pointer);
	assert_place(rig, branch->to, written->to);
	if (log_kind_has_value(branch->kind))
		assert_int_equal(branch->value, written->kind == BRANCH_COST ? 0 : written->value);
	else
		assert_place(rig, branch->from, written->from);
}

static void random_branches_come_back(void **state)
{
	enum {
		COUNT = 30000
	};
	static struct log_branch written[COUNT];
	static int32_t tids[COUNT];
	struct rig *rig = *state;
	uint64_t seed = 1, time = 5;
	size_t read = 0;

	for (size_t i = 0; i < COUNT; i++) {
		tids[i] = i && random_below(&seed, 700) ? tids[i - 1] : (int32_t)i + 1;
		time += random_below(&seed, UINT64_C(1) << random_below(&seed, 40));
		written[i] = random_branch(rig, &seed, time);
		log_thread(&rig->writer, PID, tids[i]);
		log_branch(&rig->writer, &written[i]);
	}

	struct source *source = read_back(rig);

	assert_true(rig->recording.log_chunks.count > 3);
	assert_int_equal(source->first_time, written[0].time);
	for (struct branch_batch batch; (batch = next_batch(rig, source)).count;)
		for (size_t i = 0; i < batch.count; i++, read++) {
			require(read < COUNT && batch.pid == PID && batch.tid == tids[read]);
			assert_branch(rig, &batch, i, &written[read]);
		}
	assert_int_equal(read, COUNT);
	assert_int_equal(rig->totals.bytes_read, rig->recording.file_size);
}

static void write_sample(struct rig *rig)
{
	struct log_writer *writer = &rig->writer;
	uint64_t name = log_name(writer, "f", "m", "m.py", 3);

	log_thread(writer, PID, 8);
	log_branch(writer, &(struct log_branch){ 258, BASE + 21, BASE + 64, 4096,
						 .kind = BRANCH_CALL, .branch_size = 5 });
	log_branch(writer,
		   &(struct log_branch){ 260, .stack_pointer = 4096, .kind = BRANCH_RETURN });
	log_branch(writer,
		   &(struct log_branch){ 259, .to = name, .value = -2, .kind = BRANCH_MARKER,
					 .detail = PTTRACE_MARKER_COUNTER });
}

/* Worked out from docs/format.md. */
static void the_bytes_are_as_documented(void **state)
{
	/* clang-format off */
	static const uint8_t bytes[] = {
		1, 0, 2, 1, 0, 0, 0, 0, 0, 0,
		30, 3, 'f', 0, 'm', 0, 'm', '.', 'p', 'y', 0,
		29, 7, 8,
		31, 0, 0, 5,
		0xe1, 0, 0x80, 0x81, 0x80, 0x04, 0xaa, 0x80, 0x80, 0x04, 0x80, 0x40,
		0x82, 2, 0,
		31, 0, 3, 0,
		0x6d, 0, 0x80, 0xff, 0xff, 0xfb, 0xff, 0xff, 0xff, 0xff, 0x7f, 3,
	};
	/* clang-format on */
	struct rig *rig = *state;

	write_sample(rig);
	assert_int_equal(rig->page.size, sizeof(bytes));
	assert_memory_equal(rig->page.bytes, bytes, sizeof(bytes));
}

static void logs_and_turns_stay_apart(void **state)
{
	struct rig *rig = *state;
	struct log_branch branch = { 10, .to = BASE, .kind = BRANCH_CALL };

	log_thread(&rig->writer, PID, PID);
	log_branch(&rig->writer, &branch);
	log_thread(&rig->writer, PID, PID);
	log_branch(&rig->writer, &branch);
	log_thread_left(&rig->writer);
	log_branch(&rig->writer, &branch);
	log_flush(&rig->writer);
	rig->writer = (struct log_writer){ 2, LOG_INTERLEAVES, &rig->page, save, &rig->recording };
	log_branch(&rig->writer, &(struct log_branch){ 4, .kind = BRANCH_EXIT });

	struct source *source = read_back(rig);

	assert_int_equal(next_batch(rig, source).count, 2);
	assert_int_equal(next_batch(rig, source).count, 1);
	assert_int_equal(next_batch(rig, source).count, 0);
	assert_int_equal(rig->sources.count, 2);
	assert_false(source->interleaves);
	assert_true(rig->sources.items[1]->interleaves);
	assert_int_equal(rig->sources.items[1]->first_time, 4);
}

static void unmapped_code_is_one_gap(void **state)
{
	struct rig *rig = *state;

	log_thread(&rig->writer, PID, PID);
	log_branch(&rig->writer, &(struct log_branch){ 1, .to = 64, .kind = BRANCH_CALL });
	log_branch(&rig->writer, &(struct log_branch){ 2, .from = 80, .kind = BRANCH_RETURN });
	log_branch(&rig->writer, &(struct log_branch){ 2, .kind = BRANCH_RETURN });
	log_branch(&rig->writer, &(struct log_branch){ 3, .to = BASE, .kind = BRANCH_CALL });

	struct branch_batch batch = next_batch(rig, read_back(rig));

	require(batch.count == 2);
	assert_int_equal(batch.branches[0].kind, BRANCH_GAP);
	assert_contains(name_at(rig, batch.branches[0].to), "unmapped");
	assert_int_equal(batch.branches[1].kind, BRANCH_CALL);
}

static void long_names_are_cut(void **state)
{
	struct rig *rig = *state;
	const char *name = text("%*s", 100000, "");
	uint64_t place = log_name(&rig->writer, name, name, name, 1);

	log_branch(&rig->writer, &(struct log_branch){ .to = place, .kind = BRANCH_OPEN });

	struct branch_batch batch = next_batch(rig, read_back(rig));

	require(batch.count == 1);
	assert_int_equal(strlen(name_at(rig, batch.branches->to)), LOG_TEXT_MAX);
}

/* False if the log was refused. */
static bool reads_soundly(struct rig *rig)
{
	struct branch_batch batch;
	uint64_t time = 0;
	int status = add_sources(rig) < 0 ? -1 : 1;

	while (status > 0 && (status = rig->sources.items[0]->next(rig->sources.items[0], &batch,
								   &rig->error)) > 0)
		for (size_t i = 0; i < batch.count; time = batch.branches[i++].time) {
			require(batch.branches[i].time >= time);
			require(batch.branches[i].to || batch.branches[i].kind != BRANCH_CALL);
		}
	if (status < 0)
		assert_int_equal(rig->error.code, PTTRACE_EFORMAT);
	return status == 0;
}

static void any_changed_byte_or_cut_is_read_or_refused(void **state)
{
	struct rig *rig = *state;
	int fd = rig->recording.fd;
	size_t refused = 0;

	write_sample(rig);
	read_back(rig);
	for (size_t at = 0; at < rig->recording.file_size; at++) {
		for (unsigned byte = 0; byte < 256; byte += 3) {
			require(pwrite(fd, &byte, 1, at) == 1);
			refused += !reads_soundly(rig);
		}
		require(pwrite(fd, &rig->page.bytes[at], 1, at) == 1);
	}
	assert_true(refused > 500);
	assert_true(reads_soundly(rig));
	for (refused = 0; rig->recording.log_chunks.items[0].size--;)
		refused += !reads_soundly(rig);
	assert_true(refused > 40);
}

static void a_later_version_is_named(void **state)
{
	struct rig *rig = *state;

	write_sample(rig);
	rig->page.bytes[0]++;
	log_flush(&rig->writer);
	assert_int_equal(add_sources(rig), -1);
	assert_contains(rig->error.message, "use a newer pttrace");
}

#define rigged(test) cmocka_unit_test_setup_teardown(test, rig_open, rig_close)

int main(void)
{
	const struct CMUnitTest tests[] = {
		rigged(random_branches_come_back),
		rigged(the_bytes_are_as_documented),
		rigged(logs_and_turns_stay_apart),
		rigged(unmapped_code_is_one_gap),
		rigged(long_names_are_cut),
		rigged(any_changed_byte_or_cut_is_read_or_refused),
		rigged(a_later_version_is_named),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
