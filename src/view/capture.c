#include "src/view/capture.h"

static int append(void *context, const char *bytes, size_t size, struct pttrace_error *error)
{
	struct capture *capture = context;
	size_t used = capture->text.count;

	if (!vec_extend(&capture->text, used + size))
		return error_nomem(error);
	memcpy(capture->text.items + used, bytes, size);
	return 0;
}

static void ignore_progress(void *context, const struct pttrace_info *info)
{
	(void)context;
	(void)info;
}

void capture_init(struct capture *capture)
{
	*capture = (struct capture){ { append, ignore_progress, capture } };
}

const char *capture_take(struct capture *capture, struct view *view)
{
	bool is_whole;

	view_flush(view);
	is_whole = view_got(view, vec_push(&capture->text, '\0'));
	capture->text.count = 0;
	return is_whole ? capture->text.items : "";
}
