// How the schema of the client that sent an input or a mutation falls short of this program's.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "schemas/descriptor/entity_type.h"

namespace mirrorbus::client {

// Tables and unions go by this program's names for them, which hold across its entity types.
struct SenderSchema {
  bool Lacks(const schema::Composite& composite, uint16_t id) const {
    const auto found = lacking.find(composite.name);
    return found != lacking.end() && found->second.contains(id);
  }

  std::map<std::string, std::set<uint16_t>> lacking;  // Ids of fields, and tags of members.
  // The types of which the sender can send a vector.
  std::set<std::string> listed;
};

// Null if the sender lacks nothing.
using SenderSchemaPtr = std::shared_ptr<const SenderSchema>;

}  // namespace mirrorbus::client
