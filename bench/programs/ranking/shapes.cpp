// Virtual calls, standard containers and sorting.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <map>
#include <memory>
#include <random>
#include <string>
#include <unordered_map>
#include <vector>

struct Shape {
	virtual ~Shape() = default;
	virtual double area() const = 0;
	virtual std::string name() const = 0;
};

struct Circle : Shape {
	double radius;
	explicit Circle(double r) : radius(r)
	{
	}
	double area() const override
	{
		return M_PI * radius * radius;
	}
	std::string name() const override
	{
		return "circle of radius " + std::to_string(int(radius));
	}
};

struct Polygon : Shape {
	std::vector<double> sides;
	Polygon(int count, double side) : sides(count, side)
	{
	}
	double area() const override
	{
		double sum = 0;
		for (double side : sides)
			sum += std::sqrt(side);
		return sum;
	}
	std::string name() const override
	{
		return "polygon " + std::to_string(sides.size());
	}
};

extern "C" __attribute__((noinline)) unsigned hot_spot(unsigned value)
{
	for (int i = 0; i < 600; i++)
		value = value * 31 + (value >> 7);
	return value;
}

int main()
{
	std::mt19937 random(1);
	std::map<std::string, double> areas;
	std::unordered_map<int, int> counts;
	unsigned sum = 0;

	for (int round = 0; round < 400; round++) {
		std::vector<std::unique_ptr<Shape>> shapes;
		for (int i = 0; i < 2000; i++) {
			if (random() % 2)
				shapes.push_back(std::make_unique<Circle>(random() % 500));
			else
				shapes.push_back(std::make_unique<Polygon>(3 + random() % 9, i));
		}
		std::sort(shapes.begin(), shapes.end(),
			  [](auto &a, auto &b) { return a->area() < b->area(); });
		for (auto &shape : shapes) {
			areas[shape->name()] += shape->area();
			if (counts[int(shape->area())]++ % 2)
				sum = hot_spot(sum + 1);
		}
	}
	std::printf("%u %zu\n", sum, areas.size());
}
