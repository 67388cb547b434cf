#include "brokers/storage/postgres/pq.h"

#include <poll.h>

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "schemas/status_macros.h"

namespace mirrorbus::storage {
namespace {

// Built-in types have these numbers in every version.
constexpr Oid kByteaOid = 17;
constexpr Oid kBigintOid = 20;
constexpr Oid kTextOid = 25;
constexpr Oid kByteaArrayOid = 1001;
constexpr Oid kBigintArrayOid = 1016;

constexpr int kBinaryFormat = 1;
constexpr Pq::Wait kMostPatience = std::chrono::minutes(5);
constexpr int kPollSliceMs = 100;

// Whatever the role's or the server's defaults are, a commit is synced, and waits for a synchronous
// standby if there is one.
constexpr char kSessionSettings[] = R"(
SELECT set_config('application_name', $1, false), set_config('lock_timeout', $2::text, false),
  set_config('statement_timeout', '0', false), set_config('client_min_messages', 'warning', false),
  set_config('default_transaction_isolation', 'read committed', false),
  set_config('jit', 'off', false),
  CASE WHEN current_setting('synchronous_commit') IN ('off', 'local')
    THEN set_config('synchronous_commit', 'on', false) END)";

// The server may not know that they were given up, and they may hold locks.
constexpr char kEndEarlierSessions[] = R"(
SELECT pg_terminate_backend(pid) FROM pg_stat_activity
WHERE application_name = $1 AND usename = session_user AND pid <> pg_backend_pid())";

void PutBigEndian(std::vector<uint8_t>& out, uint64_t number, int bytes) {
  while (bytes-- > 0) out.push_back(static_cast<uint8_t>(number >> 8 * bytes));
}

// One dimension, no nulls, the elements' type, their count, and the first index.
std::vector<uint8_t> ArrayHeader(Oid element, size_t count) {
  std::vector<uint8_t> out;
  for (const uint64_t field : std::array<uint64_t, 5>{1, 0, element, count, 1})
    PutBigEndian(out, field, 4);
  return out;
}

std::string OnOneLine(const char* text) {
  return absl::StrJoin(
      absl::StrSplit(text != nullptr ? text : "", absl::ByAnyChar(" \t\n"), absl::SkipEmpty()),
      " ");
}

absl::StatusCode CodeOfState(std::string_view state) {
  if (state == "MB001") return absl::StatusCode::kAborted;  // Our own functions raise it.
  if (state == "XX001" || state == "XX002") return absl::StatusCode::kDataLoss;
  if (state == "42501") return absl::StatusCode::kPermissionDenied;
  // No state is libpq's own error. The others: the connection, a deadlock, a shutdown, a wait for a
  // lock, and a primary that has become a standby.
  if (state.empty() || state.starts_with("08") || state.starts_with("40") ||
      state.starts_with("57") || state == "55P03" || state == "25006")
    return absl::StatusCode::kUnavailable;
  if (state.starts_with("53")) return absl::StatusCode::kResourceExhausted;
  return absl::StatusCode::kInternal;
}

absl::Status StatusOfResult(const PGresult* result) {
  const char* state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
  const char* message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
  return {CodeOfState(state != nullptr ? state : ""),
          OnOneLine(message != nullptr ? message : PQresultErrorMessage(result))};
}

// A commit whose wait for the standby is cancelled succeeds, with only a warning.
void OnServerNotice(void* unreplicated, const PGresult* notice) {
  const char* source = PQresultErrorField(notice, PG_DIAG_SOURCE_FUNCTION);
  if (source != nullptr && std::string_view(source) == "SyncRepWaitForLSN")
    *static_cast<bool*>(unreplicated) = true;
}

// Part of a password that has a bare / or @ ends up in one of these, which errors quote.
bool LooksMisread(std::string_view keyword, std::string_view value) {
  if (keyword == "port") return value.find_first_not_of("0123456789,") != std::string_view::npos;
  return (keyword == "host" || keyword == "dbname") && value.find('@') != std::string_view::npos;
}

}  // namespace

Pq::Value::Value(uint64_t number) : type(kBigintOid) {
  std::vector<uint8_t> out;
  PutBigEndian(out, number, 8);
  body = wire::Body::Own(std::move(out));
}

Pq::Value::Value(std::string_view bytes) : Value(wire::Body::Own({bytes.begin(), bytes.end()})) {}

Pq::Value::Value(wire::Body bytes) : type(kByteaOid), body(std::move(bytes)) {}

Pq::Value::Value(std::span<const uint64_t> numbers) : type(kBigintArrayOid) {
  std::vector<uint8_t> out = ArrayHeader(kBigintOid, numbers.size());
  for (const uint64_t number : numbers) {
    PutBigEndian(out, 8, 4);
    PutBigEndian(out, number, 8);
  }
  body = wire::Body::Own(std::move(out));
}

Pq::Value::Value(std::span<const std::string> strings) : type(kByteaArrayOid) {
  std::vector<uint8_t> out = ArrayHeader(kByteaOid, strings.size());
  for (const std::string& text : strings) {
    PutBigEndian(out, text.size(), 4);
    out.insert(out.end(), text.begin(), text.end());
  }
  body = wire::Body::Own(std::move(out));
}

Pq::Value Pq::Value::Text(std::string_view text) {
  Value value(text);
  value.type = kTextOid;
  return value;
}

std::string_view Pq::Rows::Bytes(int row, int column) const {
  return {PQgetvalue(result_.get(), row, column),
          static_cast<size_t>(PQgetlength(result_.get(), row, column))};
}

uint64_t Pq::Rows::Number(int row, int column) const {
  uint64_t number = 0;
  for (const char byte : Bytes(row, column)) number = number << 8 | static_cast<uint8_t>(byte);
  return number;
}

absl::Status Pq::CheckUrl(const std::string& url) {
  if (!url.starts_with("postgresql://") && !url.starts_with("postgres://"))
    return absl::InvalidArgumentError("the cluster's URL must start with postgresql://");
  char* error = nullptr;
  const std::unique_ptr<PQconninfoOption, void (*)(PQconninfoOption*)> options(
      PQconninfoParse(url.c_str(), &error), PQconninfoFree);
  if (!options) {
    const std::string cause = OnOneLine(error);
    PQfreemem(error);
    return absl::InvalidArgumentError(
        absl::StrCat("the cluster's URL is malformed: ", cause.substr(0, cause.find(": \""))));
  }
  for (const PQconninfoOption* option = options.get(); option->keyword != nullptr; ++option) {
    if (option->val != nullptr && LooksMisread(option->keyword, option->val)) {
      return absl::InvalidArgumentError(
          absl::StrCat("the cluster's URL has a bad ", option->keyword,
                       ". In a password, write / as %2F and @ as %40"));
    }
  }
  return absl::OkStatus();
}

Pq::Pq(Target target, std::string name, Wait patience, Wait lock_wait)
    : target_(std::move(target)),
      name_(std::move(name)),
      least_patience_(patience),
      lock_wait_(lock_wait),
      patience_(patience) {}

bool Pq::HasSeveralHosts() const {
  const std::unique_ptr<PQconninfoOption, void (*)(PQconninfoOption*)> options(
      PQconninfo(connection_), PQconninfoFree);
  for (const PQconninfoOption* option = options.get();
       option != nullptr && option->keyword != nullptr; ++option) {
    const std::string_view keyword = option->keyword;
    const std::string_view value = option->val != nullptr ? option->val : "";
    if ((keyword == "host" || keyword == "hostaddr") && value.find(',') != std::string_view::npos)
      return true;
  }
  return false;
}

absl::Status Pq::Broken(std::string_view cause) {
  absl::Status status = absl::UnavailableError(OnOneLine(std::string(cause).c_str()));
  PQfinish(std::exchange(connection_, nullptr));
  return status;
}

// Connecting blocks, because only then does libpq move on from a host that is silent.
absl::Status Pq::Connect() {
  // The URL overrides what comes before it. An empty value is ignored.
  const std::array<const char*, 5> keywords = {"connect_timeout", "target_session_attrs", "dbname",
                                               "password", nullptr};
  const std::array<const char*, 5> values = {"2", "read-write", target_.url.c_str(),
                                             target_.password.c_str(), nullptr};
  connection_ = PQconnectdbParams(keywords.data(), values.data(), /*expand_dbname=*/1);
  if (PQstatus(connection_) != CONNECTION_OK || PQsetnonblocking(connection_, 1) != 0 ||
      PQenterPipelineMode(connection_) != 1)
    return Broken(PQerrorMessage(connection_));
  PQsetNoticeReceiver(connection_, OnServerNotice, &unreplicated_);
  const absl::Status set =
      Exchange({{kSessionSettings, {Value::Text(name_), static_cast<uint64_t>(lock_wait_.count())}},
                {kEndEarlierSessions, {Value::Text(name_)}}})
          .status();
  return set.ok() ? set : Broken(std::string(set.message()));
}

absl::Status Pq::AwaitSocket(bool writing) {
  pollfd socket = {PQsocket(connection_), static_cast<short>(POLLIN | (writing ? POLLOUT : 0))};
  const auto start = std::chrono::steady_clock::now();
  while (socket.fd >= 0 && poll(&socket, 1, kPollSliceMs) <= 0) {
    const Wait patience = patience_;
    if (std::chrono::steady_clock::now() - start < patience) continue;
    patience_ = std::max(patience, std::min(2 * patience, kMostPatience));
    return Broken("it does not answer, or its commits wait for a standby that does not");
  }
  return PQconsumeInput(connection_) == 1 ? absl::OkStatus() : Broken(PQerrorMessage(connection_));
}

absl::Status Pq::Flush() {
  for (int left = PQflush(connection_); left != 0; left = PQflush(connection_)) {
    if (left < 0) return Broken(PQerrorMessage(connection_));
    MB_RETURN_IF_ERROR(AwaitSocket(/*writing=*/true));
  }
  return absl::OkStatus();
}

absl::Status Pq::Send(const Statement& statement) {
  std::vector<Oid> types;
  std::vector<const char*> data;
  std::vector<int> sizes;
  size_t bytes = 0;
  for (const Value& value : statement.values) {
    types.push_back(value.type);
    // A null pointer would stand for NULL.
    data.push_back(
        value.body.bytes.empty() ? "" : reinterpret_cast<const char*>(value.body.bytes.data()));
    sizes.push_back(static_cast<int>(value.body.size()));
    bytes += value.body.size();
  }
  const std::vector<int> formats(types.size(), kBinaryFormat);
  if (PQsendQueryParams(connection_, statement.text, static_cast<int>(types.size()), types.data(),
                        data.data(), sizes.data(), formats.data(), kBinaryFormat) != 1)
    return Broken(PQerrorMessage(connection_));
  // Flushing here means that libpq never holds a copy of a whole snapshot.
  constexpr size_t kFlushBytes = size_t{64} << 10;
  return bytes < kFlushBytes ? absl::OkStatus() : Flush();
}

// All that comes before a pipeline's sync is one transaction, whose commit the sync's answer
// follows.
absl::StatusOr<std::vector<Pq::Rows>> Pq::Exchange(const std::vector<Statement>& statements) {
  unreplicated_ = false;
  for (const Statement& statement : statements) MB_RETURN_IF_ERROR(Send(statement));
  if (PQpipelineSync(connection_) != 1) return Broken(PQerrorMessage(connection_));
  MB_RETURN_IF_ERROR(Flush());

  std::vector<Rows> all;
  absl::Status failure;
  for (ExecStatusType kind = PGRES_EMPTY_QUERY; kind != PGRES_PIPELINE_SYNC;) {
    while (PQisBusy(connection_) != 0) MB_RETURN_IF_ERROR(AwaitSocket(/*writing=*/false));
    if (PQstatus(connection_) != CONNECTION_OK) return Broken(PQerrorMessage(connection_));
    PGresult* result = PQgetResult(connection_);
    if (result == nullptr) continue;  // It parts one statement's results from the next's.
    Rows rows(result);
    kind = PQresultStatus(result);
    if (kind == PGRES_TUPLES_OK || kind == PGRES_COMMAND_OK) all.push_back(std::move(rows));
    if (kind != PGRES_FATAL_ERROR) continue;
    failure.Update(StatusOfResult(result));
    if (absl::IsUnavailable(failure)) return Broken(std::string(failure.message()));
  }
  MB_RETURN_IF_ERROR(failure);
  if (unreplicated_) return Broken("a commit's wait for the standby was cancelled");
  return all;
}

absl::StatusOr<std::vector<Pq::Rows>> Pq::Run(const std::vector<Statement>& statements) {
  if (!connected()) MB_RETURN_IF_ERROR(Connect());
  return Exchange(statements);
}

}  // namespace mirrorbus::storage
