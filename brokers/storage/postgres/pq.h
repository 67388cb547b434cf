// libpq's calls, with absl::Status for errors and a limit on every wait.
#pragma once

#include <libpq-fe.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "lib/wire/body.h"

namespace mirrorbus::storage {

// A connection that is made when it is needed, and again after it breaks.
class Pq {
 public:
  using Wait = std::chrono::milliseconds;

  struct Target {
    std::string url;
    std::string password;  // If not empty, it takes the place of the URL's.
  };
  // No error quotes the URL, which may hold a password.
  static absl::Status CheckUrl(const std::string& url);

  // A bound parameter.
  struct Value {
    Value(uint64_t number);         // A bigint with the same bits.
    Value(std::string_view bytes);  // These two are bytea.
    Value(const std::string& bytes) : Value(std::string_view(bytes)) {}
    Value(wire::Body bytes);
    Value(std::span<const uint64_t> numbers);  // These two are arrays.
    Value(std::span<const std::string> strings);
    static Value Text(std::string_view text);

    Oid type;
    wire::Body body;
  };
  struct Statement {
    const char* text;
    std::vector<Value> values;
  };

  // Its columns are bigint, bytea or text. A null reads as 0, or as empty.
  class Rows {
   public:
    explicit Rows(PGresult* result) : result_(result, PQclear) {}
    int size() const { return PQntuples(result_.get()); }
    bool Has(int row, int column) const { return PQgetisnull(result_.get(), row, column) == 0; }
    uint64_t Number(int row, int column) const;
    std::string_view Bytes(int row, int column) const;

   private:
    std::unique_ptr<PGresult, void (*)(PGresult*)> result_;
  };

  // `name` is unique to this object, and shows in pg_stat_activity. A call fails once nothing has
  // moved for `patience`, or a lock has been waited for for `lock_wait` (0: no limit).
  Pq(Target target, std::string name, Wait patience, Wait lock_wait);
  Pq(const Pq&) = delete;
  Pq& operator=(const Pq&) = delete;
  ~Pq() { PQfinish(connection_); }

  // One transaction in one round trip, with rows for each statement. After Unavailable it may or
  // may not have been committed, and another try can succeed. After other errors it has not.
  absl::StatusOr<std::vector<Rows>> Run(const std::vector<Statement>& statements);
  bool connected() const { return connection_ != nullptr; }
  // Whether the URL, or else libpq's environment, lists more than one. Needs connected().
  bool HasSeveralHosts() const;

  // Patience doubles each time that it runs out, so that slow work ends too. This takes it back,
  // even for a call that is waiting. It is safe from any thread.
  void ResetPatience() { patience_ = least_patience_; }

 private:
  absl::Status Connect();
  absl::StatusOr<std::vector<Rows>> Exchange(const std::vector<Statement>& statements);
  absl::Status Send(const Statement& statement);
  absl::Status Flush();
  absl::Status AwaitSocket(bool writing);
  absl::Status Broken(std::string_view cause);

  const Target target_;
  const std::string name_;
  const Wait least_patience_;
  const Wait lock_wait_;
  std::atomic<Wait> patience_;
  PGconn* connection_ = nullptr;
  bool unreplicated_ = false;  // The server gave up waiting for its standby.
};

}  // namespace mirrorbus::storage
