#include "lib/client/mirror/local/record_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "lib/state/hash.h"
#include "lib/state/ids.h"
#include "lib/wire/columns.h"
#include "mirrorbus/detail/codec.h"

namespace mirrorbus::client {
namespace {

constexpr std::string_view kStoreName = "mirrorbus local store ";
constexpr std::string_view kStoreSignature = "mirrorbus local store 1\n";
// A record is its size, that size's complement, its body, and the body's hash.
constexpr size_t kRecordHeadBytes = 2 * sizeof(uint32_t);
constexpr size_t kRecordTailBytes = sizeof(uint64_t);

// These return an errno, or 0.
int WriteWhole(int fd, std::span<const uint8_t> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(fd, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return errno;
    bytes = bytes.subspan(std::max<ssize_t>(written, 0));
  }
  return 0;
}

int WriteRecord(int fd, RecordFile::Record body) {
  std::vector<uint8_t> bytes(kRecordHeadBytes + body.size() + kRecordTailBytes);
  const auto size = static_cast<uint32_t>(body.size());
  state::Save(bytes.data(), size);
  state::Save(bytes.data() + sizeof size, ~size);
  state::Save(wire::PutBytes(bytes.data() + kRecordHeadBytes, body), state::Hash(body));
  return WriteWhole(fd, bytes);
}

int ReadWhole(const std::string& path, std::vector<uint8_t>& bytes) {
  const FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (file.get() < 0) return errno;
  std::array<uint8_t, 16384> block;
  for (ssize_t size = 0; (size = read(file.get(), block.data(), block.size())) != 0;) {
    if (size < 0 && errno != EINTR) return errno;
    bytes.insert(bytes.end(), block.begin(), block.begin() + std::max<ssize_t>(size, 0));
  }
  return 0;
}

}  // namespace

FileDescriptor::~FileDescriptor() {
  if (fd_ >= 0) close(fd_);
}

void SyncNames(const std::string& folder) {
  const FileDescriptor opened(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (opened.get() >= 0) fsync(opened.get());
}

absl::StatusOr<std::vector<wire::Body>> RecordFile::Read(const std::string& path) {
  std::vector<wire::Body> records;
  std::vector<uint8_t> bytes;
  if (const int error = ReadWhole(path, bytes); error != 0) {
    if (error == ENOENT) return records;
    return absl::ErrnoToStatus(error, absl::StrCat("cannot read ", path));
  }
  const std::string_view text = codec::TextOf(bytes);
  if (!text.starts_with(kStoreSignature) && text.starts_with(kStoreName) &&
      text.size() >= kStoreSignature.size()) {
    return absl::FailedPreconditionError(
        absl::StrCat(path, " has a format that this version of mirrorbus does not know"));
  }
  size_t at = text.starts_with(kStoreSignature) ? kStoreSignature.size() : 0;
  bool damaged = at == 0;
  while (!damaged && bytes.size() - at >= kRecordHeadBytes) {
    const auto size = state::Load<uint32_t>(&bytes[at]);
    const bool sized = state::Load<uint32_t>(&bytes[at + sizeof size]) == ~size;
    const size_t tail = at + kRecordHeadBytes + (sized ? size : 0);
    if (sized && tail + kRecordTailBytes > bytes.size()) break;
    const Record body(bytes.data() + at + kRecordHeadBytes, bytes.data() + tail);
    if (!sized || state::Load<uint64_t>(&bytes[tail]) != state::Hash(body)) {
      // A power cut can leave zeros in place of the end of an append.
      damaged = text.find_first_not_of('\0', tail) != std::string_view::npos;
      break;
    }
    records.push_back(wire::Body::Copy(body));
    at = tail + kRecordTailBytes;
  }
  // No crash cuts the first record short, since the file gets its name only after that.
  if (!damaged && !records.empty()) return records;
  return absl::DataLossError(absl::StrCat(path, " is damaged at byte ", at));
}

absl::Status RecordFile::Fail(int error) {
  file_ = FileDescriptor();
  return absl::ErrnoToStatus(error, absl::StrCat("cannot write to ", path_));
}

absl::Status RecordFile::Replace(std::span<const Record> records) {
  const std::string scratch = path_ + ".new";
  file_ = FileDescriptor(
      open(scratch.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0600));
  if (!appendable()) return Fail(errno);
  int error = WriteWhole(file_.get(), codec::BytesOf(kStoreSignature));
  for (const Record& record : records) {
    if (error == 0) error = WriteRecord(file_.get(), record);
  }
  if (error == 0 && (fsync(file_.get()) != 0 || rename(scratch.c_str(), path_.c_str()) != 0))
    error = errno;
  if (error != 0) {
    unlink(scratch.c_str());
    return Fail(error);
  }
  SyncNames(std::filesystem::path(path_).parent_path());
  synced_ = true;
  return absl::OkStatus();
}

absl::Status RecordFile::Append(Record record) {
  synced_ = false;
  const int error = WriteRecord(file_.get(), record);
  return error == 0 ? absl::OkStatus() : Fail(error);
}

absl::Status RecordFile::Sync() {
  return std::exchange(synced_, true) || fdatasync(file_.get()) == 0 ? absl::OkStatus()
                                                                     : Fail(errno);
}

}  // namespace mirrorbus::client
