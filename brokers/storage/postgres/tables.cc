// The stored format. A change here needs a new kTablesFormat, and docs/reference/file-formats.md.
#include "brokers/storage/postgres/tables.h"

#include "absl/strings/str_cat.h"
#include "schemas/status_macros.h"

namespace mirrorbus::storage {
namespace {

constexpr uint64_t kTablesFormat = 2;
constexpr uint64_t kTablesLock = 0x6d627573;  // "mbus". Brokers may start together.
constexpr Pq::Wait kTablesPatience = std::chrono::seconds(30);

constexpr char kMakeTables[] = R"sql(
DO $do$ BEGIN
IF EXISTS (SELECT FROM pg_tables WHERE schemaname = 'mirrorbus' AND tablename = 'version') THEN
  RETURN;
END IF;
IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'mirrorbus') THEN
  CREATE SCHEMA mirrorbus;
END IF;
CREATE TABLE mirrorbus.version(format bigint NOT NULL);
ALTER TABLE mirrorbus.version REPLICA IDENTITY FULL;
INSERT INTO mirrorbus.version VALUES (2);

CREATE TABLE mirrorbus.topics(
  name bytea PRIMARY KEY, id bigint GENERATED ALWAYS AS IDENTITY, epoch bigint NOT NULL,
  commit_number bigint NOT NULL, digest bigint NOT NULL, entities bigint NOT NULL,
  types bytea NOT NULL, flags bigint NOT NULL, checksum bigint NOT NULL, frames bigint NOT NULL);
CREATE TABLE mirrorbus.frames(
  topic bigint, number bigint, checksum bigint NOT NULL, bytes bytea NOT NULL,
  PRIMARY KEY (topic, number));
ALTER TABLE mirrorbus.frames ALTER bytes SET STORAGE EXTERNAL;
CREATE TABLE mirrorbus.prefixes(
  prefix bytea, username bytea, checksum bigint NOT NULL, PRIMARY KEY (prefix, username));

CREATE TABLE mirrorbus.brokers(
  id bigint PRIMARY KEY, endpoint bytea NOT NULL, expires timestamptz NOT NULL,
  renewals bigint NOT NULL);
-- Apart from its broker's row, so that a long write holds up no renewal.
CREATE TABLE mirrorbus.writers(
  broker bigint PRIMARY KEY REFERENCES mirrorbus.brokers ON DELETE CASCADE,
  writes bigint NOT NULL);
CREATE SEQUENCE mirrorbus.fences;
CREATE TABLE mirrorbus.homes(
  name bytea PRIMARY KEY, broker bigint NOT NULL REFERENCES mirrorbus.brokers ON DELETE CASCADE,
  fence bigint NOT NULL DEFAULT nextval('mirrorbus.fences'));
CREATE INDEX ON mirrorbus.homes(broker);

-- The topics that gained or lost a home, or were first stored or removed. Null is the prefixes.
CREATE TABLE mirrorbus.news(
  name bytea, xact xid8 NOT NULL DEFAULT pg_current_xact_id(),
  made timestamptz NOT NULL DEFAULT clock_timestamp());
ALTER TABLE mirrorbus.news REPLICA IDENTITY FULL;
CREATE INDEX ON mirrorbus.news(xact);
CREATE FUNCTION mirrorbus.announce() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
  IF TG_TABLE_NAME = 'prefixes' THEN
    INSERT INTO mirrorbus.news VALUES (NULL);
  ELSE
    INSERT INTO mirrorbus.news VALUES (coalesce(NEW.name, OLD.name));
  END IF;
  RETURN NULL;
END $$;
CREATE TRIGGER announce AFTER INSERT OR UPDATE OR DELETE ON mirrorbus.homes
  FOR EACH ROW EXECUTE FUNCTION mirrorbus.announce();
CREATE TRIGGER announce AFTER INSERT OR DELETE ON mirrorbus.topics
  FOR EACH ROW EXECUTE FUNCTION mirrorbus.announce();
CREATE TRIGGER announce AFTER INSERT OR DELETE ON mirrorbus.prefixes
  FOR EACH ROW EXECUTE FUNCTION mirrorbus.announce();

-- Every write starts with this. Its locks keep the homes as they are until the commit.
CREATE FUNCTION mirrorbus.begin_write(
  writer bigint, last_write bigint, this_write bigint, names bytea[], fences bigint[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  seen bigint;
BEGIN
  SELECT writes INTO seen FROM mirrorbus.writers WHERE broker = writer FOR NO KEY UPDATE;
  IF NOT FOUND THEN
    RAISE 'this broker has lost its lease' USING ERRCODE = 'MB001';
  ELSIF seen < last_write THEN
    RAISE 'the database has lost writes that it confirmed' USING ERRCODE = 'MB001';
  ELSIF seen >= this_write THEN
    RAISE 'an earlier try of this write has come through' USING ERRCODE = 'serialization_failure';
  END IF;
  UPDATE mirrorbus.writers SET writes = this_write WHERE broker = writer;
  FOR i IN 1 .. cardinality(names) LOOP
    PERFORM FROM mirrorbus.homes
      WHERE name = names[i] AND broker = writer AND fence = fences[i] FOR SHARE;
    IF NOT FOUND THEN
      RAISE 'it has passed to another broker' USING ERRCODE = 'MB001';
    END IF;
  END LOOP;
END $$;

CREATE FUNCTION mirrorbus.erase(bytea) RETURNS void LANGUAGE plpgsql AS $$ BEGIN
  DELETE FROM mirrorbus.frames WHERE topic = (SELECT id FROM mirrorbus.topics WHERE name = $1);
  DELETE FROM mirrorbus.topics WHERE name = $1;
END $$;

-- The record's columns, and the number of frames that put_frame will add.
CREATE FUNCTION mirrorbus.put_record(
  bytea, bigint, bigint, bigint, bigint, bytea, bigint, bigint, bigint)
RETURNS void LANGUAGE plpgsql AS $$ BEGIN
  UPDATE mirrorbus.topics SET epoch = $2, commit_number = $3, digest = $4, entities = $5,
    types = $6, flags = $7, checksum = $8, frames = frames + $9 WHERE name = $1;
  IF NOT FOUND THEN
    INSERT INTO mirrorbus.topics VALUES ($1, DEFAULT, $2, $3, $4, $5, $6, $7, $8, $9);
  END IF;
END $$;

-- The topic, the frame's place counted from the end, its checksum and its bytes.
CREATE FUNCTION mirrorbus.put_frame(bytea, bigint, bigint, bytea)
RETURNS void LANGUAGE plpgsql AS $$ BEGIN
  INSERT INTO mirrorbus.frames SELECT id, frames - $2, $3, $4 FROM mirrorbus.topics WHERE name = $1;
END $$;
END $do$)sql";

// Tables of format 1 keep their frames, but release 0.1 could not read those that are added now.
// The highest row counts, and adding one needs no replica identity, as an update would.
constexpr char kRaiseFormat[] =
    "INSERT INTO mirrorbus.version SELECT 2 FROM mirrorbus.version HAVING max(format) = 1";

constexpr char kSetReplicaIdentities[] = R"sql(
DO $do$ DECLARE
  keyless regclass;
BEGIN
  FOR keyless IN SELECT oid FROM pg_class
      WHERE oid IN ('mirrorbus.news'::regclass, 'mirrorbus.version'::regclass)
        AND relreplident = 'd' ORDER BY relname LOOP
    EXECUTE format('ALTER TABLE %s REPLICA IDENTITY FULL', keyless);
  END LOOP;
END $do$)sql";

}  // namespace

absl::Status AllowPublication(Pq& pq) { return pq.Run({{kSetReplicaIdentities}}).status(); }

absl::Status PrepareTables(const Pq::Target& target, const std::string& session_name) {
  Pq pq(target, session_name, kTablesPatience, Pq::Wait::zero());
  MB_ASSIGN_OR_RETURN(const std::vector<Pq::Rows> rows,
                      pq.Run({{"SELECT pg_advisory_xact_lock($1)", {kTablesLock}},
                              {kMakeTables},
                              {kRaiseFormat},
                              {"SELECT max(format) FROM mirrorbus.version"}}));
  const uint64_t format = rows.back().Number(0, 0);
  if (format == 0) return absl::DataLossError("it is damaged: mirrorbus.version is empty");
  if (format <= kTablesFormat) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat("its tables have format version ", format,
                                                    ", and this broker reads only up to ",
                                                    kTablesFormat, ": it needs a newer mirrorbus"));
}

}  // namespace mirrorbus::storage
