// threads N: four threads each count, sort and index N made-up words.
#include <algorithm>
#include <cstdio>
#include <map>
#include <random>
#include <sstream>
#include <string>
#include <thread>
#include <unordered_map>
#include <vector>

static size_t work(unsigned seed, long count)
{
	std::minstd_rand random(seed);
	std::unordered_map<std::string, int> counts;
	std::map<std::string, size_t> index;
	std::vector<std::string> words;

	for (long i = 0; i < count; i++) {
		std::ostringstream word;

		word << "word" << random() % (count / 2 + 1);
		words.push_back(word.str());
		counts[words.back()]++;
	}
	std::sort(words.begin(), words.end());
	for (const std::string &word : words)
		index[word] += counts[word];
	return index.size();
}

int main(int argc, char **argv)
{
	long count = argc > 1 ? std::stol(argv[1]) : 1;
	std::vector<std::thread> threads;

	for (unsigned seed = 1; seed <= 4; seed++)
		threads.emplace_back([=] { std::printf("%zu\n", work(seed, count)); });
	for (std::thread &thread : threads)
		thread.join();
}
