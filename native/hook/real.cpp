#include "hook/real.h"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <new>

namespace tilewise::hook {
namespace {

std::atomic<Caller*> callers{nullptr};
std::atomic<int> slots_in_use{0};
Caller nameless;  // For code that lies in no file.

struct Image {
  uintptr_t address;  // That it holds.
  uintptr_t start = 0, end = 0;
  const char* path = nullptr;
};

// dladdr would also search the symbols, which takes milliseconds in a library such as PyTorch's.
int find_image(dl_phdr_info* info, size_t, void* wanted) {
  Image& image = *static_cast<Image*>(wanted);
  for (const auto* part = info->dlpi_phdr; part != info->dlpi_phdr + info->dlpi_phnum; ++part) {
    const uintptr_t start = info->dlpi_addr + part->p_vaddr;
    if (part->p_type == PT_LOAD && image.address - start < part->p_memsz) {
      image = {image.address, start, start + part->p_memsz, info->dlpi_name};
      return 1;
    }
  }
  return 0;
}

// Whether it lies in the hook or in a file that was loaded earlier, such as a preloaded tracer.
// That hands its calls on to the next in line, which is the hook.
bool leads_back(void* function) {
  constexpr int kFound = 1, kPassed = 2;
  const auto look = [](dl_phdr_info* info, size_t size, void* wanted) {
    Image theirs{uintptr_t(wanted)}, ours{uintptr_t(&leads_back)};
    return find_image(info, size, &theirs) ? kFound : find_image(info, size, &ours) ? kPassed : 0;
  };
  return dl_iterate_phdr(look, function) == kFound;
}

// It then stays loaded, so its addresses keep their meaning.
void* if_loaded(const char* library) { return dlopen(library, RTLD_LAZY | RTLD_NOLOAD); }

}  // namespace

Caller& Caller::at(const void* address) {
  for (Caller* each = callers.load(std::memory_order_acquire); each; each = each->next_) {
    if (uintptr_t(address) - each->start_ < each->size_) return *each;
  }
  Image image{uintptr_t(address)};
  void* memory = dl_iterate_phdr(find_image, &image) ? std::malloc(sizeof(Caller)) : nullptr;
  if (!memory) return nameless;
  Caller* caller = new (memory) Caller;
  caller->start_ = image.start, caller->size_ = image.end - image.start;
  caller->library_ = *image.path ? if_loaded(image.path) : nullptr;  // The program has no path.
  caller->is_cublas = std::strncmp(basename(image.path), "libcublas.so", 12) == 0;
  caller->next_ = callers;
  while (!callers.compare_exchange_weak(caller->next_, caller)) continue;
  return *caller;
}

void* Caller::seek(Function& function) {
  void* found = library_ ? dlsym(library_, function.name) : nullptr;
  if (!found || leads_back(found)) found = dlsym(RTLD_NEXT, function.name);
  for (const char* name :
       {"libcublas.so.13", "libcublasLt.so.13", "libcublas.so.12", "libcublasLt.so.12"}) {
    if (void* library = found ? nullptr : if_loaded(name)) found = dlsym(library, function.name);
  }
  // Of threads that race here, all but one waste a slot. Slot 0 stays empty.
  if (int none = 0; !function.slot && slots_in_use < kSlots - 1) {
    const int next = ++slots_in_use;
    if (next < kSlots) function.slot.compare_exchange_strong(none, next);
  }
  if (const int slot = function.slot) addresses_[slot] = found;
  return found;
}

}  // namespace tilewise::hook
