#include "brokers/placement/cluster/registry/postgres_registry.h"

#include "absl/strings/str_cat.h"
#include "brokers/storage/postgres/postgres.h"
#include "brokers/storage/postgres/tables.h"
#include "schemas/status_macros.h"

namespace mirrorbus::cluster {
namespace {

using storage::Pq;
using Results = std::vector<Pq::Rows>;

constexpr char kDeleteBroker[] = "DELETE FROM mirrorbus.brokers WHERE id = $1";
constexpr char kTakeSnapshot[] = "SELECT pg_current_snapshot()::text";

// A broker that was paused or cut off in the middle of a write still holds its locks.
constexpr char kEndExpiredSessions[] = R"(
SELECT pg_terminate_backend(pid) FROM pg_stat_activity, mirrorbus.brokers
WHERE expires < clock_timestamp() AND usename = session_user
  AND starts_with(application_name, 'mirrorbus ' || id || ' '))";

// Rendezvous hashing: an even spread, with no count to keep.
constexpr char kPlaceTopics[] = R"(
INSERT INTO mirrorbus.homes(name, broker)
SELECT name, (SELECT id FROM mirrorbus.brokers WHERE expires > clock_timestamp() OR id = $2
              ORDER BY endpoint = ANY($3), endpoint = ANY($3) AND id <> $2,
                sha256(endpoint || name), expires DESC LIMIT 1)
FROM unnest($1) AS name ON CONFLICT DO NOTHING)";

// Transactions commit in no order, so only a snapshot can say which have been seen. A restored dump
// has rows from transactions that this server has not reached.
constexpr char kLookAtTopics[] = R"(
SELECT name, epoch, commit_number, digest, entities, types, flags, broker, endpoint, fence
FROM (SELECT unnest($2) AS name UNION
      SELECT name FROM mirrorbus.news
      WHERE xact >= pg_snapshot_xmin($1::pg_snapshot)
        AND xact < pg_snapshot_xmax(pg_current_snapshot())
        AND NOT pg_visible_in_snapshot(xact, $1::pg_snapshot)) AS changed
  LEFT JOIN mirrorbus.topics USING (name) LEFT JOIN mirrorbus.homes USING (name)
  LEFT JOIN mirrorbus.brokers ON brokers.id = broker)";
constexpr int kBrokerColumn = 7;

Pq::Wait InMilliseconds(Duration time) { return std::chrono::ceil<Pq::Wait>(time); }

}  // namespace

std::string SessionName(uint64_t broker, const char* purpose) {
  return absl::StrCat("mirrorbus ", broker, " ", purpose);
}

// After a call that hangs there is still time to connect again and renew.
PostgresRegistry::PostgresRegistry(Pq::Target target, uint64_t broker, std::string endpoint,
                                   Duration lease)
    : pq_(std::move(target), SessionName(broker, "lease"), InMilliseconds(lease / 2),
          InMilliseconds(lease / 6)),
      broker_(broker),
      endpoint_(std::move(endpoint)),
      lease_ms_(InMilliseconds(lease).count()) {}

absl::StatusOr<std::string> PostgresRegistry::Join(Confirmed confirmed, uint64_t highest_fence) {
  MB_ASSIGN_OR_RETURN(
      const Results rows,
      pq_.Run({{kTakeSnapshot},
               {kDeleteBroker, {broker_}},
               {"INSERT INTO mirrorbus.brokers "
                "VALUES ($1, $2, clock_timestamp() + $3 * interval '1 ms', $4)",
                {broker_, endpoint_, lease_ms_, confirmed.renewals}},
               {"INSERT INTO mirrorbus.writers VALUES ($1, $2)", {broker_, confirmed.writes}},
               // A database that has lost its last commits would give out a fence again.
               {"SELECT count(nextval('mirrorbus.fences')) "
                "FROM generate_series((SELECT last_value FROM mirrorbus.fences), $1)",
                {highest_fence}}}));
  return std::string(rows[0].Bytes(0, 0));
}

absl::StatusOr<bool> PostgresRegistry::Renew(Confirmed confirmed) {
  MB_ASSIGN_OR_RETURN(
      const Results rows,
      pq_.Run({{"UPDATE mirrorbus.brokers "
                "SET expires = clock_timestamp() + $2 * interval '1 ms', renewals = $3 + 1 "
                "WHERE id = $1 AND renewals >= $3 "
                "AND (SELECT writes FROM mirrorbus.writers WHERE broker = $1) >= $4 RETURNING id",
                {broker_, lease_ms_, confirmed.renewals, confirmed.writes}}}));
  return rows[0].size() == 1;
}

absl::Status PostgresRegistry::Leave() { return pq_.Run({{kDeleteBroker, {broker_}}}).status(); }

absl::Status PostgresRegistry::Expel() {
  return pq_
      .Run({{kEndExpiredSessions},
            {"DELETE FROM mirrorbus.brokers WHERE expires < clock_timestamp() AND id <> $1",
             {broker_}}})
      .status();
}

absl::Status PostgresRegistry::Prune() {
  // Only a database with a publication needs this, and there the deletion says so.
  storage::AllowPublication(pq_).IgnoreError();
  return pq_
      .Run({{"DELETE FROM mirrorbus.news WHERE made < now() - $1 * interval '1 ms'",
             {static_cast<uint64_t>(InMilliseconds(kChangesKept).count())}}})
      .status();
}

absl::Status PostgresRegistry::Claim(std::span<const std::string> topics,
                                     std::span<const std::string> avoided) {
  return pq_
      .Run({{"UPDATE mirrorbus.homes SET fence = DEFAULT WHERE name = ANY($1) AND broker = $2",
             {topics, broker_}},
            {kPlaceTopics, {topics, broker_, avoided}}})
      .status();
}

absl::Status PostgresRegistry::Release(std::span<const std::string> topics,
                                       uint64_t highest_fence) {
  return pq_
      .Run({{"DELETE FROM mirrorbus.homes WHERE name = ANY($1) AND broker = $2 AND fence <= $3",
             {topics, broker_, highest_fence}}})
      .status();
}

absl::StatusOr<Registry::Changes> PostgresRegistry::Look(const std::string& position,
                                                         std::span<const std::string> topics,
                                                         bool with_prefixes) {
  MB_ASSIGN_OR_RETURN(const Results rows,
                      pq_.Run({{kTakeSnapshot},
                               {kLookAtTopics, {Pq::Value::Text(position), topics}},
                               {"SELECT id, endpoint, (expires < clock_timestamp())::int::bigint "
                                "FROM mirrorbus.brokers ORDER BY endpoint"}}));
  Changes changes{.position = std::string(rows[0].Bytes(0, 0))};
  const Pq::Rows& changed = rows[1];
  for (int row = 0; row < changed.size(); ++row) {
    if (!changed.Has(row, 0)) {
      with_prefixes = true;
      continue;
    }
    changes.rows.push_back(
        {std::string(changed.Bytes(row, 0)),
         changed.Has(row, 1) ? std::optional(storage::RecordAt(changed, row)) : std::nullopt,
         changed.Number(row, kBrokerColumn), std::string(changed.Bytes(row, kBrokerColumn + 1)),
         changed.Number(row, kBrokerColumn + 2)});
  }
  const Pq::Rows& members = rows[2];
  for (int row = 0; row < members.size(); ++row) {
    changes.members.push_back(
        {members.Number(row, 0), std::string(members.Bytes(row, 1)), members.Number(row, 2) != 0});
  }
  if (with_prefixes) {
    MB_ASSIGN_OR_RETURN(const Results prefixes, pq_.Run({{storage::kSelectPrefixes}}));
    MB_ASSIGN_OR_RETURN(changes.prefixes, storage::PrefixesIn(prefixes[0]));
  }
  return changes;
}

absl::StatusOr<std::vector<storage::TopicRecord>> PostgresRegistry::Page(const std::string& after,
                                                                         size_t most) {
  MB_ASSIGN_OR_RETURN(const Results rows,
                      pq_.Run({{"SELECT name, epoch, commit_number, digest, entities, types, flags "
                                "FROM mirrorbus.topics WHERE name > $1 ORDER BY name LIMIT $2",
                                {after, uint64_t{most}}}}));
  std::vector<storage::TopicRecord> page;
  page.reserve(rows[0].size());
  for (int row = 0; row < rows[0].size(); ++row) page.push_back(storage::RecordAt(rows[0], row));
  return page;
}

}  // namespace mirrorbus::cluster
