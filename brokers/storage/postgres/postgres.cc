#include "brokers/storage/postgres/postgres.h"

#include <algorithm>
#include <thread>

#include "brokers/storage/columns.h"
#include "lib/state/hash.h"
#include "schemas/status_macros.h"

namespace mirrorbus::storage {
namespace {

constexpr Pq::Wait kRestBetweenTries{100};
constexpr int kRecordChecksumColumn = 7;

absl::Status DamageInPostgres() {
  return absl::DataLossError("the database is damaged: a row is missing, or has a wrong checksum");
}

Pq::Statement InsertPrefix(const Prefix& prefix) {
  return {"INSERT INTO mirrorbus.prefixes VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
          {prefix.text, prefix.user, ChecksumOf(prefix)}};
}

}  // namespace

Record RecordAt(const Pq::Rows& rows, int row) {
  return WithColumns({std::string(rows.Bytes(row, 0)), rows.Number(row, 1), rows.Number(row, 2),
                      rows.Number(row, 3), rows.Number(row, 4)},
                     rows.Bytes(row, 5), rows.Number(row, 6));
}

absl::StatusOr<std::vector<Prefix>> PrefixesIn(const Pq::Rows& rows) {
  std::vector<Prefix> prefixes;
  for (int row = 0; row < rows.size(); ++row) {
    prefixes.push_back({std::string(rows.Bytes(row, 0)), std::string(rows.Bytes(row, 1))});
    if (ChecksumOf(prefixes.back()) != rows.Number(row, 2)) return DamageInPostgres();
  }
  return prefixes;
}

Postgres::Postgres(Pq::Target target, std::string session_name, uint64_t broker, Pq::Wait patience,
                   OnTrouble on_trouble)
    : pq_(std::move(target), std::move(session_name), patience, Pq::Wait::zero()),
      broker_(broker),
      on_trouble_(std::move(on_trouble)) {}

void Postgres::StopWaiting() {
  stopping_ = true;
  pq_.ResetPatience();
}

absl::Status Postgres::Persist(const std::function<absl::Status()>& attempt) {
  for (int tries = 1; !gave_up_; ++tries) {
    const bool last = stopping_;
    const bool fresh = !pq_.connected();
    absl::Status status = attempt();
    if (!absl::IsUnavailable(status)) {
      if (tries > 1) on_trouble_(absl::OkStatus());
      pq_.ResetPatience();
      return status;
    }
    on_trouble_(status);
    // An old connection may have closed long ago, which says nothing of the database now.
    gave_up_ = last && fresh;
    if (last) pq_.ResetPatience();
    if (fresh) std::this_thread::sleep_for(kRestBetweenTries);
  }
  return absl::AbortedError("the broker is stopping, and the database is away");
}

absl::StatusOr<std::vector<Pq::Rows>> Postgres::Query(
    const std::vector<Pq::Statement>& statements) {
  absl::StatusOr<std::vector<Pq::Rows>> rows;
  MB_RETURN_IF_ERROR(Persist([&] {
    rows = pq_.Run(statements);
    return rows.status();
  }));
  return rows;
}

absl::Status Postgres::Store(std::span<const Write> fenced, std::vector<Pq::Statement> statements) {
  std::vector<std::string> names;
  std::vector<uint64_t> fences;
  for (const Write& write : fenced) {
    names.push_back(write.record.name);
    fences.push_back(write.record.fence);
  }
  const uint64_t number = ++started_;
  statements.insert(
      statements.begin(),
      Pq::Statement{"SELECT mirrorbus.begin_write($1, $2, $3, $4, $5)",
                    {broker_, confirmed(), number, std::span<const std::string>(names),
                     std::span<const uint64_t>(fences)}});
  bool tried = false;
  MB_RETURN_IF_ERROR(Persist([&]() -> absl::Status {
    if (std::exchange(tried, true)) {
      // It asks by writing. That waits for an earlier try which still runs, and for the standby to
      // have one which only the primary has.
      MB_ASSIGN_OR_RETURN(
          const std::vector<Pq::Rows> rows,
          pq_.Run(
              {{"UPDATE mirrorbus.writers SET writes = writes WHERE broker = $1 RETURNING writes",
                {broker_}}}));
      if (rows[0].size() == 1 && rows[0].Number(0, 0) == number) return absl::OkStatus();
    }
    return pq_.Run(statements).status();
  }));
  confirmed_ = number;
  return absl::OkStatus();
}

absl::StatusOr<Catalog> Postgres::List() {
  MB_ASSIGN_OR_RETURN(
      const std::vector<Pq::Rows> rows,
      Query({{"SELECT name, epoch, commit_number, digest, entities, types, flags, checksum "
              "FROM mirrorbus.topics ORDER BY name"},
             {kSelectPrefixes}}));
  Catalog catalog;
  for (int row = 0; row < rows[0].size(); ++row) {
    catalog.topics.push_back(RecordAt(rows[0], row));
    if (ChecksumOf(catalog.topics.back()) != rows[0].Number(row, kRecordChecksumColumn))
      return DamageInPostgres();
  }
  MB_ASSIGN_OR_RETURN(catalog.prefixes, PrefixesIn(rows[1]));
  return catalog;
}

// Only the home writes a topic, so for the home the two queries agree.
absl::StatusOr<std::vector<wire::Body>> Postgres::Read(const std::string& topic) {
  MB_ASSIGN_OR_RETURN(
      const std::vector<Pq::Rows> rows,
      Query({{"SELECT name, epoch, commit_number, digest, entities, types, flags, checksum, frames "
              "FROM mirrorbus.topics WHERE name = $1",
              {topic}},
             {"SELECT checksum, bytes FROM mirrorbus.frames "
              "WHERE topic = (SELECT id FROM mirrorbus.topics WHERE name = $1) ORDER BY number",
              {topic}}}));
  const Pq::Rows& record = rows[0];
  const Pq::Rows& stored = rows[1];
  std::vector<wire::Body> frames;
  if (record.size() == 0) return frames;
  for (int row = 0; row < stored.size(); ++row) {
    const std::span<const uint8_t> bytes = BytesOf(stored.Bytes(row, 1));
    if (state::Hash(bytes) == stored.Number(row, 0)) frames.push_back(wire::Body::Copy(bytes));
  }
  if (ChecksumOf(RecordAt(record, 0)) != record.Number(0, kRecordChecksumColumn) ||
      frames.size() != record.Number(0, kRecordChecksumColumn + 1))
    return DamageInPostgres();
  return frames;
}

absl::Status Postgres::Commit(std::span<const Write> writes) {
  std::vector<Pq::Statement> statements;
  for (const Write& write : writes) {
    const Record& record = write.record;
    if (write.kind != Write::Kind::kAppend)
      statements.push_back({"SELECT mirrorbus.erase($1)", {record.name}});
    if (write.kind == Write::Kind::kErase) continue;
    uint64_t left = write.frames.size();
    statements.push_back({"SELECT mirrorbus.put_record($1, $2, $3, $4, $5, $6, $7, $8, $9)",
                          {record.name, record.epoch, record.commit, record.digest, record.entities,
                           TypesOf(record), FlagsOf(record), ChecksumOf(record), left}});
    for (const wire::Body& frame : write.frames) {
      statements.push_back({"SELECT mirrorbus.put_frame($1, $2, $3, $4)",
                            {record.name, left--, state::Hash(frame.bytes), frame}});
    }
  }
  return Store(writes, std::move(statements));
}

absl::Status Postgres::SetPrefixes(std::span<const Prefix> prefixes) {
  std::vector<Pq::Statement> statements = {{"DELETE FROM mirrorbus.prefixes"}};
  for (const Prefix& prefix : prefixes) statements.push_back(InsertPrefix(prefix));
  return Store({}, std::move(statements));
}

absl::Status Postgres::ChangePrefixes(std::span<const Prefix> from, std::span<const Prefix> to) {
  std::vector<Pq::Statement> statements;
  for (const Prefix& prefix : from) {
    if (std::ranges::find(to, prefix) != to.end()) continue;
    statements.push_back({"DELETE FROM mirrorbus.prefixes WHERE prefix = $1 AND username = $2",
                          {prefix.text, prefix.user}});
  }
  for (const Prefix& prefix : to) {
    if (std::ranges::find(from, prefix) == from.end()) statements.push_back(InsertPrefix(prefix));
  }
  return Store({}, std::move(statements));
}

}  // namespace mirrorbus::storage
