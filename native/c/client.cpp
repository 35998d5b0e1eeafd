#include "c/client.h"

#include <pthread.h>

#include "c/planner_process.h"
#include "core/threads.h"
#include "executor/lesson.h"
#include "executor/runtime.h"

namespace tilewise::c {
namespace {

using namespace executor;

Key key_of(const Question& question) {
  Key key(question.device, {}, question.refusals);
  key.signature.push_back(question.numbers.size());
  for (int64_t number : question.numbers) key.inputs.push_back(number);
  for (int64_t word : question.options) key.signature.push_back(word);
  for (int64_t word : question.alignments) key.signature.push_back(word);
  for (int64_t word : question.epilogue) key.signature.push_back(word);
  return key;
}

template <class Numbers>
std::string json_list(const Numbers& numbers) {
  std::string items;
  for (int64_t number : numbers) items += (items.empty() ? "" : ",") + std::to_string(number);
  return "[" + items + "]";
}

std::string request_for(const Question& question, size_t kernels) {
  std::string line = "[" + std::to_string(thread_count());
  for (const std::string& field :
       {std::to_string(kernels), std::to_string(question.device), json_list(question.options),
        json_list(question.numbers), json_list(question.alignments), json_list(question.epilogue),
        json_list(std::string_view(question.precision)), std::to_string(question.refusals)}) {
    line += "," + field;
  }
  return line + "]\n";
}

// A thread that is cancelled as it waits would leave its reply to the next question.
class Uncancellable {
 public:
  Uncancellable() { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state_); }
  ~Uncancellable() { pthread_setcancelstate(state_, nullptr); }
  Uncancellable(const Uncancellable&) = delete;

 private:
  int state_;
};

class Client {
 public:
  std::shared_ptr<const Job> job_for(const Question& question) {
    const Key key = key_of(question);
    if (auto job = executor_.find(key)) return job;
    const Uncancellable uncancellable;
    const std::lock_guard lock(asking_);
    if (auto job = executor_.find(key)) return job;
    if (planner_.is_running()) {
      try {
        return learn(key, question.device, ask(question));
      } catch (const PlannerLost&) {  // It may have been killed at any time, so try one more.
      }
    }
    start();
    return learn(key, question.device, ask(question));
  }

  void disconnect() { planner_.disconnect(); }

 private:
  struct Binary {
    std::string name;
    int64_t shared_memory;
    std::string code;
  };

  struct Reply {
    int64_t status;
    std::string text;
    std::vector<Binary> binaries;
  };

  void start() {
    set_processor_quota(planner_.start());
    // Each planner has numbers of its own for subroutines and kernels.
    executor_.forget();
    kernels_.clear();
  }

  Reply ask(const Question& question) {
    try {
      planner_.send(request_for(question, kernels_.size()));
      Reply reply{planner_.receive_word(), planner_.receive_text(), {}};
      for (int64_t count = planner_.receive_word(); count > 0; --count) {
        reply.binaries.push_back(
            {planner_.receive_text(), planner_.receive_word(), planner_.receive_text()});
      }
      return reply;
    } catch (const std::bad_alloc&) {  // The rest of this reply would pass for the next.
      planner_.disconnect();
      throw;
    }
  }

  std::shared_ptr<const Job> learn(const Key& key, int device, const Reply& reply) {
    if (reply.status) throw Failure(tilewiseStatus_t(reply.status), reply.text);
    std::vector<Lesson> lessons = read_lessons(reply.text);
    Lesson& own = lessons.back();
    for (Lesson* each = lessons.data(); each != &own; ++each) {
      executor_.learn_subroutine(each->subroutine, each->tape, std::move(each->recipe),
                                 executor_.era());
    }
    for (const auto& [name, shared_memory, code] : reply.binaries) {
      kernels_.push_back(std::make_shared<GpuKernel>(device, code.c_str(), name, shared_memory));
    }
    own.recipe.kernels = kernels_;
    return executor_.learn(key, own.tape, std::move(own.recipe), executor_.era());
  }

  Executor executor_;
  std::mutex asking_;  // Guards the rest. A known call does not wait for it.
  PlannerProcess planner_;
  std::vector<std::shared_ptr<GpuKernel>> kernels_;
};

// Never destroyed, as other threads may make calls while the process ends.
Client* client = new Client;

// Threads that the child lacks may hold the old one's locks.
[[maybe_unused]] const int fork_handler = pthread_atfork(nullptr, nullptr, [] {
  client->disconnect();
  client = new Client;
});

}  // namespace

std::shared_ptr<const Job> job_for(const Question& question) { return client->job_for(question); }

}  // namespace tilewise::c
