#include "executor/lesson.h"

#include <cstring>
#include <stdexcept>

namespace tilewise::executor {
namespace {

struct Heading {
  int64_t subroutine;
  int threads_read;
  bool is_one_off;
};

template <class T>
void append_items(std::string& bytes, const std::vector<T>& items) {
  const size_t count = items.size();
  bytes.append(reinterpret_cast<const char*>(&count), sizeof count);
  bytes.append(reinterpret_cast<const char*>(items.data()), count * sizeof(T));
}

template <class T>
std::vector<T> take_items(std::string_view& bytes) {
  const auto take = [&](void* target, size_t size) {
    if (size > bytes.size()) throw std::logic_error("a lesson is cut short");
    if (size) std::memcpy(target, bytes.data(), size);
    bytes.remove_prefix(size);
  };
  size_t count;
  take(&count, sizeof count);
  std::vector<T> items(count);
  take(items.data(), count * sizeof(T));
  return items;
}

}  // namespace

void append_lesson(std::string& bytes, int64_t subroutine, const Tape& tape, const Recipe& recipe) {
  append_items<Heading>(bytes, {{subroutine, tape.threads_read(), tape.is_one_off}});
  append_items(bytes, tape.code());
  append_items(bytes, tape.values());
  append_items(bytes, recipe.numbers);
  append_items(bytes, recipe.blanks);
}

std::vector<Lesson> read_lessons(const std::string& bytes) {
  std::vector<Lesson> lessons;
  for (std::string_view rest = bytes; !rest.empty();) {
    const Heading heading = take_items<Heading>(rest).at(0);
    lessons.push_back(
        {heading.subroutine,
         Tape{take_items<Instruction>(rest), take_items<Number>(rest), heading.threads_read},
         Recipe{take_items<Number>(rest), take_items<Recipe::Blank>(rest), {}}});
    lessons.back().tape.is_one_off = heading.is_one_off;
  }
  return lessons;
}

}  // namespace tilewise::executor
