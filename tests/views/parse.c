#include "tests/views/parse.h"

#include <string.h>
#include <unistd.h>

json_t *parse_json(const char *document)
{
	static json_t *latest;
	json_error_t error;

	json_decref(latest);
	latest = json_loads(document, JSON_REJECT_DUPLICATES, &error);
	if (!latest)
		give_up("not JSON, at line %d: %s", error.line, error.text);
	return latest;
}

json_t *find_object(json_t *array, const char *key, const char *value)
{
	for (size_t i = 0; i < json_array_size(array); i++)
		if (!strcmp(string_in(json_array_get(array, i), key), value))
			return json_array_get(array, i);
	give_up("no %s is '%s'", key, value);
}

json_t *report_rows(const char *options)
{
	return json_object_get(parse_json(view("report --format json %s", options)), "rows");
}

int64_t integer_in(json_t *object, const char *key)
{
	if (!json_is_integer(json_object_get(object, key)))
		give_up("%s is not an integer", key);
	return json_integer_value(json_object_get(object, key));
}

const char *string_in(json_t *object, const char *key)
{
	const char *value = json_string_value(json_object_get(object, key));

	return value ? value : "";
}

const char *perfetto_text(const char *options)
{
	view("export -o out.pftrace %s", options);
	run_ok("protoc -I" SOURCE_DIR
	       "/src/view --decode perfetto.Trace perfetto.proto <out.pftrace >out.txt");
	return run_ok("tr -s ' \\n' ' ' <out.txt");
}

const char *in_browser(const char *options, const char *script)
{
	const char *page, *said;

	if (run("command -v chromium").status)
		skip_because("chromium is not installed");
	page = text(
		"%s<pre id=said></pre><script>"
		"const say = (...words) => document.getElementById('said').append(words.join(' ') + '\\n');"
		"try { %s } catch (error) { say(error) }</script>",
		view("export --format html %s", options), script);
	write_file("page.html", page, strlen(page));
	page = run_ok("chromium --headless --disable-gpu --disable-quic --no-first-run "
		      "--disable-background-networking --disable-component-update --disable-sync "
		      "--user-data-dir=\"$(mktemp -d -p .)\" %s --window-size=1200,800 "
		      "--dump-dom \"file://$PWD/page.html\"",
		      geteuid() ? "" : "--no-sandbox");
	said = strstr(page, "<pre id=\"said\">");
	require(said);
	said += strlen("<pre id=\"said\">");
	return text("%.*s", (int)strcspn(said, "<"), said);
}
