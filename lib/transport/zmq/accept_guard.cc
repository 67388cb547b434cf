#include "lib/transport/zmq/accept_guard.h"

#include <link.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>
#include <zmq.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <cstdint>
#include <map>
#include <mutex>
#include <span>
#include <string_view>
#include <thread>

namespace mirrorbus::transport {

#ifdef __LP64__
namespace {

// The listener stays readable, so without a pause its thread would do nothing but fail.
constexpr std::chrono::milliseconds kPauseWithoutDescriptors(1);

int AcceptOrPause(int listener, sockaddr* address, socklen_t* length, int flags) {
  const int fd = accept4(listener, address, length, flags);
  if (fd >= 0 || (errno != EMFILE && errno != ENFILE)) return fd;
  std::this_thread::sleep_for(kPauseWithoutDescriptors);
  errno = EAGAIN;
  return -1;
}

// A shared object, as the dynamic linker has loaded it.
class LoadedObject {
 public:
  explicit LoadedObject(const dl_phdr_info& info)
      : base_(info.dlpi_addr), segments_(info.dlpi_phdr, info.dlpi_phnum) {}

  bool InSegment(uint32_t type, const void* pointer) const {
    const uintptr_t offset = reinterpret_cast<uintptr_t>(pointer) - base_;
    return std::ranges::any_of(segments_, [&](const Elf64_Phdr& segment) {
      return segment.p_type == type && offset - segment.p_vaddr < segment.p_memsz;
    });
  }

  void ReplaceImport(std::string_view name, void* function) const {
    std::map<int64_t, uintptr_t> dynamic;
    for (const Elf64_Phdr& segment : segments_) {
      if (segment.p_type != PT_DYNAMIC) continue;
      for (auto* entry = At<Elf64_Dyn>(segment.p_vaddr); entry->d_tag != DT_NULL; ++entry)
        dynamic[entry->d_tag] = entry->d_un.d_ptr;
    }
    const auto* symbols = At<Elf64_Sym>(dynamic[DT_SYMTAB]);
    const auto* names = At<char>(dynamic[DT_STRTAB]);
    // An import is in the second table if the object was built without a PLT.
    for (const auto& [table, size] :
         {std::pair(DT_JMPREL, DT_PLTRELSZ), std::pair(DT_RELA, DT_RELASZ)}) {
      for (const Elf64_Rela& relocation :
           std::span(At<Elf64_Rela>(dynamic[table]), dynamic[size] / sizeof(Elf64_Rela))) {
        if (name == &names[symbols[ELF64_R_SYM(relocation.r_info)].st_name])
          Write(At<void*>(relocation.r_offset), function);
      }
    }
  }

 private:
  // Some linkers have added the base to the addresses in the dynamic section, and some have not.
  template <class T>
  T* At(uintptr_t address) const {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): ELF gives addresses as numbers.
    return reinterpret_cast<T*>(address < base_ ? base_ + address : address);
  }

  void Write(void** slot, void* function) const {
    const auto page_size = static_cast<size_t>(sysconf(_SC_PAGESIZE));
    char* page = reinterpret_cast<char*>(slot) - reinterpret_cast<uintptr_t>(slot) % page_size;
    // The linker protects only the pages whose end is in that segment.
    const bool read_only = InSegment(PT_GNU_RELRO, page + page_size - 1);
    if (read_only && mprotect(page, page_size, PROT_READ | PROT_WRITE) != 0) return;
    std::atomic_ref(*slot).store(function);
    if (read_only) mprotect(page, page_size, PROT_READ);
  }

  uintptr_t base_;
  std::span<const Elf64_Phdr> segments_;
};

int GuardIfLibzmq(dl_phdr_info* info, size_t /*size*/, void* /*data*/) {
  const LoadedObject object(*info);
  auto* const guard = reinterpret_cast<void*>(&AcceptOrPause);
  if (!object.InSegment(PT_LOAD, reinterpret_cast<void*>(&zmq_ctx_new))) return 0;
  if (!object.InSegment(PT_LOAD, guard)) object.ReplaceImport("accept4", guard);
  return 1;
}

}  // namespace

void GuardAccepts() {
  static std::once_flag once;
  std::call_once(once, [] { dl_iterate_phdr(GuardIfLibzmq, nullptr); });
}
#else
void GuardAccepts() {}
#endif

}  // namespace mirrorbus::transport
