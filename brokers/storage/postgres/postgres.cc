#include "brokers/storage/postgres/postgres.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "brokers/storage/columns.h"
#include "brokers/storage/steps.h"
#include "lib/state/hash.h"
#include "schemas/status_macros.h"

namespace mirrorbus::storage {
namespace {

constexpr Pq::Wait kRestBetweenTries{100};
constexpr int kRecordChecksumColumn = 7;

absl::Status DamageInPostgres() {
  return absl::DataLossError("the database is damaged: a row is missing, or has a wrong checksum");
}

Pq::Statement PutRecord(const TopicRecord& record, uint64_t frames) {
  return {"SELECT mirrorbus.put_record($1, $2, $3, $4, $5, $6, $7, $8, $9)",
          {record.name, record.epoch, record.commit, record.digest, record.entities,
           TypesOf(record), FlagsOf(record), ChecksumOf(record), frames}};
}

// From rows of a checksum and bytes.
void AddSoundFrames(const Pq::Rows& rows, std::vector<wire::Body>& frames) {
  for (int row = 0; row < rows.size(); ++row) {
    const std::span<const uint8_t> bytes = BytesOf(rows.Bytes(row, 1));
    if (state::Hash(bytes) == rows.Number(row, 0)) frames.push_back(wire::Body::Copy(bytes));
  }
}

bool IsWhole(const Pq::Rows& record, const std::vector<wire::Body>& frames) {
  return ChecksumOf(RecordAt(record, 0)) == record.Number(0, kRecordChecksumColumn) &&
         frames.size() == record.Number(0, kRecordChecksumColumn + 1);
}

// From rows that start with a frame's size.
std::vector<Step> StepsOfRows(const Pq::Rows& rows) {
  std::vector<size_t> sizes(rows.size());
  for (int row = 0; row < rows.size(); ++row) sizes[row] = rows.Number(row, 0);
  return StepsOf(sizes);
}

}  // namespace

TopicRecord RecordAt(const Pq::Rows& rows, int row) {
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
  std::vector<wire::Body> frames;
  if (record.size() == 0) return frames;
  AddSoundFrames(rows[1], frames);
  if (!IsWhole(record, frames)) return DamageInPostgres();
  return frames;
}

absl::Status Postgres::Commit(std::span<const Write> writes) {
  std::vector<Pq::Statement> statements;
  for (const Write& write : writes) {
    const TopicRecord& record = write.record;
    if (write.kind != Write::Kind::kAppend)
      statements.push_back({"SELECT mirrorbus.erase($1)", {record.name}});
    if (write.kind == Write::Kind::kErase) continue;
    uint64_t left = write.frames.size();
    statements.push_back(PutRecord(record, left));
    for (const wire::Body& frame : write.frames) {
      statements.push_back({"SELECT mirrorbus.put_frame($1, $2, $3, $4)",
                            {record.name, left--, state::Hash(frame.bytes), frame}});
    }
  }
  return Store(writes, std::move(statements));
}

absl::StatusOr<std::vector<wire::Body>> Postgres::ReadInSteps(const std::string& topic,
                                                              const Pause& pause) {
  MB_ASSIGN_OR_RETURN(
      const std::vector<Pq::Rows> rows,
      Query(
          {{"SELECT name, epoch, commit_number, digest, entities, types, flags, checksum, frames, "
            "id FROM mirrorbus.topics WHERE name = $1",
            {topic}},
           {"SELECT octet_length(bytes)::bigint FROM mirrorbus.frames "
            "WHERE topic = (SELECT id FROM mirrorbus.topics WHERE name = $1) ORDER BY number",
            {topic}}}));
  const Pq::Rows& record = rows[0];
  std::vector<wire::Body> frames;
  if (record.size() == 0) return frames;
  for (const Step step : StepsOfRows(rows[1])) {
    pause();
    MB_ASSIGN_OR_RETURN(
        const std::vector<Pq::Rows> stored,
        Query({{"SELECT checksum, bytes FROM mirrorbus.frames "
                "WHERE topic = $1 AND number >= $2 AND number < $3 ORDER BY number",
                {record.Number(0, kRecordChecksumColumn + 2), step.first, step.end}}}));
    AddSoundFrames(stored[0], frames);
  }
  // If another broker has taken the topic and replaced its frames meanwhile, that is no damage.
  if (!IsWhole(record, frames) || frames.size() != static_cast<size_t>(rows[1].size()))
    return Read(topic);
  return frames;
}

absl::Status Postgres::Stage(const Write& write, uint64_t id, const Pause& pause) {
  for (const Step step : StepsOf(write.frames, &wire::Body::size)) {
    std::vector<Pq::Statement> statements;
    for (uint64_t number = step.first; number < step.end; ++number) {
      const wire::Body& frame = write.frames[number];
      statements.push_back({"INSERT INTO mirrorbus.frames VALUES ($1, $2, $3, $4)",
                            {id, number, state::Hash(frame.bytes), frame}});
    }
    MB_RETURN_IF_ERROR(Store({&write, 1}, std::move(statements)));
    pause();
  }
  return absl::OkStatus();
}

absl::Status Postgres::DropFrames(uint64_t id, const Pause& pause) {
  MB_ASSIGN_OR_RETURN(const std::vector<Pq::Rows> rows,
                      Query({{"SELECT octet_length(bytes)::bigint, number FROM mirrorbus.frames "
                              "WHERE topic = $1 ORDER BY number",
                              {id}}}));
  for (const Step step : StepsOfRows(rows[0])) {
    pause();
    MB_RETURN_IF_ERROR(
        Query({{"DELETE FROM mirrorbus.frames WHERE topic = $1 AND number BETWEEN $2 AND $3",
                {id, rows[0].Number(step.first, 1), rows[0].Number(step.end - 1, 1)}}})
            .status());
  }
  return absl::OkStatus();
}

absl::Status Postgres::DropStrayFrames(const Pause& pause) {
  MB_ASSIGN_OR_RETURN(const std::vector<Pq::Rows> rows,
                      Query({{"SELECT topic FROM mirrorbus.frames EXCEPT SELECT id FROM "
                              "mirrorbus.topics EXCEPT SELECT -fence FROM mirrorbus.homes"}}));
  for (int row = 0; row < rows[0].size(); ++row)
    MB_RETURN_IF_ERROR(DropFrames(rows[0].Number(row, 0), pause));
  return absl::OkStatus();
}

absl::Status Postgres::CommitInSteps(const Write& write, const Pause& pause) {
  const TopicRecord& record = write.record;
  // No other write has this fence, and no topic a negative id.
  const uint64_t staging_id = -record.fence;
  if (std::exchange(strays_possible_, false)) MB_RETURN_IF_ERROR(DropStrayFrames(pause));
  MB_RETURN_IF_ERROR(DropFrames(staging_id, pause));
  MB_ASSIGN_OR_RETURN(const std::vector<Pq::Rows> old,
                      Query({{"SELECT id FROM mirrorbus.topics WHERE name = $1", {record.name}}}));
  const bool replaces = write.kind != Write::Kind::kAppend;
  std::vector<Pq::Statement> last;
  if (replaces) last.push_back({"DELETE FROM mirrorbus.topics WHERE name = $1", {record.name}});
  if (write.kind != Write::Kind::kErase) {
    last.push_back(PutRecord(record, write.frames.size()));
    // The bytes are stored apart from their rows, so this does not copy them.
    last.push_back(
        {"UPDATE mirrorbus.frames f SET topic = t.id, number = t.frames - $3 + f.number "
         "FROM mirrorbus.topics t WHERE t.name = $1 AND f.topic = $2",
         {record.name, staging_id, write.frames.size()}});
  }
  absl::Status status = Stage(write, staging_id, pause);
  if (status.ok()) status = Store({&write, 1}, std::move(last));
  if (!status.ok()) {
    if (!DropFrames(staging_id, pause).ok()) strays_possible_ = true;
  } else if (replaces && old[0].size() != 0) {
    if (!DropFrames(old[0].Number(0, 0), pause).ok()) strays_possible_ = true;
  }
  return status;
}

absl::Status Postgres::ChangePrefixes(std::span<const Prefix> from, std::span<const Prefix> to) {
  std::vector<Pq::Statement> statements;
  for (const Prefix& prefix : from) {
    if (std::ranges::find(to, prefix) != to.end()) continue;
    statements.push_back({"DELETE FROM mirrorbus.prefixes WHERE prefix = $1 AND username = $2",
                          {prefix.text, prefix.user}});
  }
  for (const Prefix& prefix : to) {
    if (std::ranges::find(from, prefix) != from.end()) continue;
    statements.push_back(
        {"INSERT INTO mirrorbus.prefixes VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
         {prefix.text, prefix.user, ChecksumOf(prefix)}});
  }
  return Store({}, std::move(statements));
}

}  // namespace mirrorbus::storage
