/* Splits text into words, counts them in a hash table and a tree, and sorts them. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define APART __attribute__((noinline))
#define BUCKETS 4096

struct word {
	char text[12];
	unsigned count;
	struct word *next, *children[2];
};

static struct word *buckets[BUCKETS], *root;
static uint64_t state = 1;

APART static unsigned next_random(unsigned bound)
{
	state = state * 6364136223846793005U + 1442695040888963407U;
	return (state >> 33) % bound;
}

APART static void make_word(char *text)
{
	unsigned length = 2 + next_random(4);

	for (unsigned i = 0; i < length; i++)
		text[i] = (char)('a' + next_random(7));
	text[length] = '\0';
}

APART static unsigned hash(const char *text)
{
	unsigned value = 5381;

	while (*text)
		value = value * 33 + (unsigned char)*text++;
	return value % BUCKETS;
}

APART static void insert(struct word **node, struct word *word)
{
	while (*node)
		node = &(*node)->children[strcmp(word->text, (*node)->text) > 0];
	*node = word;
}

APART static void count(const char *text)
{
	struct word **bucket = &buckets[hash(text)], *word = *bucket;

	while (word && strcmp(word->text, text) != 0)
		word = word->next;
	if (!word && (word = calloc(1, sizeof(*word)))) {
		snprintf(word->text, sizeof(word->text), "%s", text);
		word->next = *bucket;
		*bucket = word;
		insert(&root, word);
	}
	if (word)
		word->count++;
}

APART static unsigned walk(const struct word *word)
{
	return word ? word->count ^ (walk(word->children[0]) * 3 + walk(word->children[1])) : 0;
}

APART static unsigned hot_spot(unsigned value)
{
	for (int i = 0; i < 600; i++)
		value = value * 31 + (value >> 7);
	return value;
}

int main(void)
{
	unsigned sum = 0;
	char text[12];

	for (int i = 0; i < 6000000; i++) {
		make_word(text);
		count(text);
		if (i % 16 == 0)
			sum = hot_spot(sum + i);
		if (i % 20000 == 0)
			sum += walk(root);
	}
	printf("%u\n", sum);
}
