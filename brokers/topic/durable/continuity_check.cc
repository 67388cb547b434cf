#include "brokers/topic/durable/continuity_check.h"

#include "absl/strings/str_cat.h"

namespace mirrorbus::broker {
namespace {

Refusal NotDescended(const std::string& topic, const state::Head& stored) {
  return {Reason::kNotDescended,
          absl::FailedPreconditionError(absl::StrCat(
              "topic \"", topic, "\" is durable, and this publisher's state does not descend from ",
              "its stored commit ", stored.commit,
              ": continue from that (take_over), or replace it (overwrite, --replace)"))};
}

absl::Status CheckKept(const schema::EntityType& stored, const state::Origin& origin) {
  for (const schema::TypePtr& type : origin.types) {
    if (type->name != stored.name) continue;
    MB_RETURN_IF_ERROR(schema::CheckCompatible(*type, stored));
    for (const schema::Field& field : stored.fields) {
      if (!state::ColumnWithId(*type, field.id))
        return absl::NotFoundError(absl::StrCat(stored.name, ".", field.name, " is missing"));
    }
    return absl::OkStatus();
  }
  return absl::NotFoundError(absl::StrCat(stored.name, " is missing"));
}

}  // namespace

std::optional<Refusal> CheckOrigin(const std::string& topic, const state::Store& stored,
                                   const state::Origin& origin, uint64_t epoch) {
  if (epoch != stored.head.epoch && (origin.continues_epoch != stored.head.epoch ||
                                     origin.continues_commit != stored.head.commit)) {
    return NotDescended(topic, stored.head);
  }
  for (const schema::TypePtr& type : stored.origin().types) {
    if (const absl::Status kept = CheckKept(*type, origin); !kept.ok()) {
      return Refusal{Reason::kSchema, absl::FailedPreconditionError(absl::StrCat(
                                          "this publisher's types cannot hold what is stored of ",
                                          "topic \"", topic, "\": ", kept.message()))};
    }
  }
  return std::nullopt;
}

std::optional<Refusal> CheckHead(const std::string& topic, const state::Head& stored,
                                 const state::Head& head) {
  if (head.epoch != stored.epoch || head.commit > stored.commit ||
      (head.commit == stored.commit && head.digest == stored.digest)) {
    return std::nullopt;
  }
  return NotDescended(topic, stored);
}

}  // namespace mirrorbus::broker
