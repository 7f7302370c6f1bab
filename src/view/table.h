/* Rows of names and numbers, sorted and printed as a table, TSV or JSON. */
#pragma once

#include "src/view/view.h"

#define COLUMNS_MAX 16
#define UNKNOWN INT64_MIN

enum cell_type {
	CELL_TEXT,
	CELL_ID, /* a number that sorts upwards */
	CELL_COUNT,
	CELL_TIME,
	CELL_COUNT_CHANGE,
	CELL_TIME_CHANGE,
};

struct table_column {
	const char *name;  /* for -f and -s */
	const char *key;   /* for TSV and JSON */
	const char *title; /* for people */
	enum cell_type type;
};

union cell {
	const char *text;
	int64_t number; /* or UNKNOWN */
	uint64_t sum;   /* the number, for arithmetic that must not overflow */
};

struct table_row {
	union cell cells[COLUMNS_MAX];
	size_t order;
};

struct table {
	struct view *view;
	const struct table_column *declared;          /* as table_open() got them */
	struct table_column columns[COLUMNS_MAX + 1]; /* ends with a NULL name */
	int shown[COLUMNS_MAX], sort_keys[COLUMNS_MAX];
	size_t shown_count, sort_key_count;
	VEC(struct table_row) rows;
};

/* @shown has a bit for each column. Applies -f and -s, so that a mistake in them shows before a
 * long decode. */
void table_open(struct table *table, struct view *view, const struct table_column *columns,
		unsigned shown, const char *sort);
void table_close(struct table *table);

/* Changes the columns that are shown where -f does not say. */
void table_show(struct table *table, unsigned shown);

void table_add(struct table *table, const struct table_row *row);

/* Also applies -n. */
void table_sort(struct table *table);

void table_print(struct table *table);

/* A cell as people read it. */
char *put_cell(struct view *view, char *at, enum cell_type type, union cell cell);
const char *cell_color(enum cell_type type, union cell cell);

char *put_json_row(struct table *table, char *at, const struct table_row *row);

/* The "engine", "slowed" and "timed" members of a JSON object. */
char *put_json_engine(struct view *view, char *at);
