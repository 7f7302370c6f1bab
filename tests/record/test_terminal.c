/* An interactive program under an interactive shell, on a pseudo-terminal. */
#include "tests/record/common.h"

#include <poll.h>
#include <pty.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define PATIENCE_MS 30000

struct terminal {
	int fd;
	pid_t shell;
	char seen[16384];
	size_t size, checked;
};

static void expect(struct terminal *terminal, const char *wanted)
{
	const char *found;

	while (!(found = strstr(terminal->seen + terminal->checked, wanted))) {
		struct pollfd input = { terminal->fd, POLLIN };
		ssize_t size = poll(&input, 1, PATIENCE_MS) < 1
				       ? 0
				       : read(terminal->fd, terminal->seen + terminal->size,
					      sizeof(terminal->seen) - 1 - terminal->size);

		if (size <= 0)
			give_up("'%s' did not come after:\n%s", wanted, terminal->seen);
		terminal->size += size;
	}
	terminal->checked = found - terminal->seen + strlen(wanted);
}

static void type(struct terminal *terminal, const char *keys, const char *answer)
{
	require(write(terminal->fd, keys, strlen(keys)) > 0);
	expect(terminal, answer);
}

static void start_shell(struct terminal *terminal)
{
	terminal->shell = forkpty(&terminal->fd, NULL, NULL, NULL);
	if (!terminal->shell) {
		execlp("env", "env", "--default-signal", "PS1=ready> ", "bash", "--norc",
		       "--noediting", "-b", "-i", NULL);
		_exit(127);
	}
	expect(terminal, "ready> ");
}

static void check_job_control(const char *engine)
{
	struct terminal terminal = { 0 };
	const char *command = text(PTTRACE " record --engine %s -- ./chat", engine);

	start_shell(&terminal);
	type(&terminal, text("%s\n", command), "<foreground>");
	type(&terminal, "one\n", "<heard one>");
	type(&terminal, "\003", "<interrupted>");
	type(&terminal, "two\n", "<heard two>");
	for (int i = 0; i < 2; i++) {
		type(&terminal, "\032", "Stopped");
		/* pttrace can stop before the program does, which would then read this line. */
		usleep(300000);
		type(&terminal, "fg\n", "<continued>");
	}
	type(&terminal, "three\n", "<heard three>");
	type(&terminal, "\004", "ready> ");
	type(&terminal, "echo status $?\n", "status 5");
	assert_int_equal(count_of(terminal.seen, "<interrupted>"), 1);
	assert_int_equal(count_of(terminal.seen, "<continued>"), 2);

	/* Reading the terminal stops a job in the background. */
	type(&terminal, text("%s &\n", command), "<background>");
	expect(&terminal, "Stopped");
	type(&terminal, "fg\n", "<continued>");
	type(&terminal, "four\n", "<heard four>");

	close(terminal.fd);
	waitpid(terminal.shell, NULL, 0);
	run_ok(AWAIT "await '! " PTTRACE " info 2>&1 | grep -q \"cut short\"'");
}

static void with_a_native_program(void **state)
{
	(void)state;
	check_job_control("none");
}

static void with_an_emulated_program(void **state)
{
	(void)state;
	need_emulator();
	check_job_control("emulate");
}

static void with_a_program_under_ptrace(void **state)
{
	(void)state;
	if (!strstr(run(PTTRACE " doctor").out, "ftrace   works"))
		skip_because("the ftrace engine does not work for this user");
	check_job_control("ftrace");
}

static int prepare(void **state)
{
	return enter_scratch(state) || run("cc -o chat " FIXTURES "/record/chat.c").status;
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(with_a_native_program),
		cmocka_unit_test(with_an_emulated_program),
		cmocka_unit_test(with_a_program_under_ptrace),
	};

	return cmocka_run_group_tests(tests, prepare, leave_scratch);
}
