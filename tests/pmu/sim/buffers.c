/* mmap() of events, the limit on locked memory, and the data ring. */
#include "tests/pmu/sim/sim.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define MLOCK_KB 516
#define CONTIGUOUS_MAX (4 << 20)

#define TIME_SHIFT 31
#define TIME_ZERO (-UINT64_C(17000000000)) /* as on real machines, where the TSC starts earlier */

static uint32_t time_mult(void)
{
	return (UINT64_C(10) << TIME_SHIFT) / model()->nominal_ratio;
}

static bool is_power_of_2(uint64_t number)
{
	return number && !(number & (number - 1));
}

static int lock_pages(uint64_t pages)
{
	uint64_t limit = (MLOCK_KB * CPUS + setting("SIM_MEMLOCK", 8192)) * 1024 / PAGE;

	if (setting("SIM_USER", 0) && sim.locked_pages + pages > limit)
		return EPERM;
	sim.locked_pages += pages;
	return 0;
}

static int map_base(struct event *event, size_t size, int protection, void **mapped)
{
	struct buffer *buffer;

	if (size % PAGE || !is_power_of_2(size / PAGE - 1) || event->buffer)
		return EINVAL;
	if (protection != (PROT_READ | PROT_WRITE))
		sim_panic("a data ring that overwrites");
	if (lock_pages(size / PAGE))
		return EPERM;
	buffer = event->buffer = calloc(1, sizeof(*buffer));
	*mapped = __real_mmap(NULL, size, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (!buffer || *mapped == MAP_FAILED)
		sim_panic("out of memory");
	event->is_mapped = true;
	buffer->control = *mapped;
	buffer->data_size = buffer->control->data_size = size - PAGE;
	buffer->control->data_offset = PAGE;
	buffer->control->lock = 2;
	if (event->attr.use_clockid || setting("SIM_UNSTABLE_TSC", 0))
		return 0;
	buffer->control->cap_user_time_zero = 1;
	buffer->control->time_shift = TIME_SHIFT;
	buffer->control->time_mult = time_mult();
	buffer->control->time_zero = TIME_ZERO;
	return 0;
}

static int check_aux(const struct event *event, size_t size, uint64_t offset, bool overwrites)
{
	const struct buffer *buffer = event->buffer;

	if (!buffer || buffer->aux || offset < PAGE + buffer->data_size ||
	    offset != buffer->control->aux_offset || size != buffer->control->aux_size ||
	    size % PAGE || !is_power_of_2(size))
		return EINVAL;
	if (event->attr.type != PT_TYPE)
		return EOPNOTSUPP;
	if (overwrites && !model()->is_modern && size > CONTIGUOUS_MAX)
		return ENOMEM;
	return setting("SIM_AUX_ERRNO", 0) ? setting("SIM_AUX_ERRNO", 0) : lock_pages(size / PAGE);
}

static int map_aux(struct event *event, size_t size, int protection, uint64_t offset, void **mapped)
{
	struct buffer *buffer = event->buffer;
	int cause = check_aux(event, size, offset, !(protection & PROT_WRITE)), fd;

	if (cause)
		return cause;
	fd = memfd_create("aux", MFD_CLOEXEC);
	if (ftruncate(fd, size))
		sim_panic("out of memory");
	buffer->aux = __real_mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	buffer->user_aux = *mapped = __real_mmap(NULL, size, protection, MAP_SHARED, fd, 0);
	__real_close(fd);
	buffer->aux_size = size;
	buffer->overwrites = !(protection & PROT_WRITE);
	buffer->aux_watermark = event->attr.aux_watermark ? event->attr.aux_watermark : size / 2;
	return 0;
}

void *__wrap_mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset);
void *__wrap_mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
	struct event *event = event_of(fd);
	void *mapped = MAP_FAILED;

	if (!event)
		return __real_mmap(address, size, protection, flags, fd, offset);
	if ((event->cpu < 0 && event->attr.inherit) || !(flags & MAP_SHARED))
		errno = EINVAL;
	else if (offset)
		errno = map_aux(event, size, protection, offset, &mapped);
	else
		errno = map_base(event, size, protection, &mapped);
	return mapped;
}

static void free_buffer(struct buffer *buffer)
{
	for (struct event *event = sim.events; event < sim.events + EVENTS_MAX; event++) {
		if (event->buffer == buffer) {
			event->buffer = NULL;
			event->is_mapped = false;
		}
	}
	sim.locked_pages -= 1 + buffer->data_size / PAGE;
	free(buffer);
}

int __wrap_munmap(void *address, size_t size);
int __wrap_munmap(void *address, size_t size)
{
	for (struct event *event = sim.events; event < sim.events + EVENTS_MAX; event++) {
		struct buffer *buffer = event->buffer;

		if (buffer && buffer->user_aux == address) {
			__real_munmap(buffer->aux, size);
			buffer->aux = buffer->user_aux = NULL;
			sim.locked_pages -= size / PAGE;
		} else if (buffer && (void *)buffer->control == address) {
			free_buffer(buffer);
		}
	}
	return __real_munmap(address, size);
}

void buffer_wake(const struct buffer *buffer)
{
	for (struct event *event = sim.events; event < sim.events + EVENTS_MAX; event++)
		if (event->buffer == buffer && write(event->wake_fd, "", 1) == 1)
			sim.woke = true;
}

/* The fields that the event's sample type selects, after the body. A sample's are not looked at. */
static size_t add_trailer(uint64_t *words, const struct event *event, const struct cpu *cpu,
			  int thread)
{
	uint64_t type = event->attr.sample_id_all ? event->attr.sample_type : 0;
	size_t count = 0;

	if (type & PERF_SAMPLE_TID)
		words[count++] = (uint64_t)sim.threads[thread].tid << 32 | sim.pid;
	if (type & PERF_SAMPLE_TIME)
		words[count++] =
			TIME_ZERO + (uint64_t)((__uint128_t)sim.tsc * time_mult() >> TIME_SHIFT);
	if (type & PERF_SAMPLE_CPU)
		words[count++] = cpu->number;
	if (type & PERF_SAMPLE_IDENTIFIER)
		words[count++] = 100 + (event - sim.events);
	return count;
}

static bool put_record(struct event *event, const struct cpu *cpu, int thread,
		       struct perf_event_header header, const void *body, size_t size)
{
	struct buffer *buffer = event->buffer;
	struct perf_event_mmap_page *control = buffer->control;
	uint64_t words[64] = { 0 }, count = 1 + (size + 7) / 8;

	if (size)
		memcpy(words + 1, body, size);
	count += add_trailer(words + count, event, cpu, thread);
	header.size = count * 8;
	memcpy(words, &header, sizeof(header));
	if (control->data_head + header.size - control->data_tail >= buffer->data_size)
		return false;
	for (size_t i = 0; i < count; i++, control->data_head += 8)
		memcpy((char *)control + PAGE + control->data_head % buffer->data_size, words + i,
		       8);
	return true;
}

void buffer_record(struct event *event, const struct cpu *cpu, int thread, uint32_t type,
		   uint16_t misc, const void *body, size_t size)
{
	struct buffer *buffer = event->buffer;

	if (!buffer)
		return;
	if (buffer->lost_records &&
	    put_record(event, cpu, thread, (struct perf_event_header){ PERF_RECORD_LOST },
		       (uint64_t[]){ 0, buffer->lost_records }, 16))
		buffer->lost_records = 0;
	if (buffer->lost_records ||
	    !put_record(event, cpu, thread, (struct perf_event_header){ type, misc }, body, size))
		buffer->lost_records++;
	if (buffer->control->data_head - buffer->data_wakeup > buffer->data_size / 2) {
		buffer->data_wakeup += buffer->data_size / 2;
		buffer_wake(buffer);
	} else if (type == PERF_RECORD_SAMPLE && event->attr.wakeup_events) {
		buffer_wake(buffer);
	}
}
