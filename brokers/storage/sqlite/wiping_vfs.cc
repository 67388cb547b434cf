#include "brokers/storage/sqlite/wiping_vfs.h"

#include <sqlite3.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <mutex>

namespace mirrorbus::storage {
namespace {

constexpr char kVfsName[] = "mirrorbus-wiping";
constexpr int kWipedPageBytes = 4096;  // SQLite's default, which the broker never changes.

constexpr uint8_t kIndexLeaf = 0x0a;
constexpr uint8_t kTableLeaf = 0x0d;
constexpr size_t kLeafHeaderBytes = 8;
// Other pages start with a byte of 5 or less, or with a page's number. In a file of up to this many
// pages (512 GiB), that number cannot start as a leaf does.
constexpr sqlite3_int64 kMostPagesToTellApart = 0x08000000;

struct Wiping {
  sqlite3_vfs* real_vfs = nullptr;
  sqlite3_vfs vfs{};
  std::once_flag methods_copied;
  const sqlite3_io_methods* real_methods = nullptr;
  sqlite3_io_methods methods{};
};

Wiping& TheWiping() {
  static Wiping wiping;
  return wiping;
}

int WriteWiped(sqlite3_file* file, const void* bytes, int size, sqlite3_int64 offset) {
  const sqlite3_io_methods& real = *TheWiping().real_methods;
  const auto* given = static_cast<const uint8_t*>(bytes);
  sqlite3_int64 file_bytes = 0;
  if (size != kWipedPageBytes || offset % size != 0 ||
      (given[0] != kIndexLeaf && given[0] != kTableLeaf) ||
      real.xFileSize(file, &file_bytes) != SQLITE_OK || file_bytes / size > kMostPagesToTellApart) {
    return real.xWrite(file, bytes, size, offset);
  }
  std::array<uint8_t, kWipedPageBytes> page{};
  std::copy_n(given, page.size(), page.begin());
  WipeUnallocated(page);
  return real.xWrite(file, page.data(), size, offset);
}

int OpenWiping(sqlite3_vfs*, const char* name, sqlite3_file* file, int flags, int* flags_out) {
  Wiping& wiping = TheWiping();
  const int result = wiping.real_vfs->xOpen(wiping.real_vfs, name, file, flags, flags_out);
  if (result != SQLITE_OK || (flags & SQLITE_OPEN_MAIN_DB) == 0) return result;
  std::call_once(wiping.methods_copied, [&] {
    wiping.real_methods = file->pMethods;
    wiping.methods = *file->pMethods;
    wiping.methods.xWrite = WriteWiped;
  });
  if (file->pMethods == wiping.real_methods) file->pMethods = &wiping.methods;
  return result;
}

}  // namespace

void WipeUnallocated(std::span<uint8_t> page) {
  if (page[0] != kIndexLeaf && page[0] != kTableLeaf) return;
  const auto number_at = [page](size_t at) { return size_t{page[at]} << 8 | page[at + 1]; };
  const size_t pointers_end = kLeafHeaderBytes + 2 * number_at(3);
  const size_t cells_start = number_at(5);
  if (pointers_end < cells_start && cells_start <= page.size())
    std::ranges::fill(page.subspan(pointers_end, cells_start - pointers_end), 0);
}

const char* WipingVfs() {
  static const bool registered = [] {
    Wiping& wiping = TheWiping();
    wiping.real_vfs = sqlite3_vfs_find(nullptr);
    if (wiping.real_vfs == nullptr) return false;
    wiping.vfs = *wiping.real_vfs;
    wiping.vfs.zName = kVfsName;
    wiping.vfs.xOpen = OpenWiping;
    return sqlite3_vfs_register(&wiping.vfs, /*makeDflt=*/0) == SQLITE_OK;
  }();
  return registered ? kVfsName : nullptr;
}

}  // namespace mirrorbus::storage
