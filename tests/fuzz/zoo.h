// Types with a field of every kind, lines that fill them, and a check that their values can be
// read.
#pragma once

#include <string_view>
#include <vector>

#include "bindings/cli/json/entity_json.h"
#include "schemas/descriptor/entity_type.h"

namespace mirrorbus::fuzz {

// One with a key, and one without.
const std::vector<schema::TypePtr>& ZooTypes();
// Each holds the lines of one commit, and builds on those before.
const std::vector<std::string_view>& ZooCommits();

// Reads every byte of an entity that passed the checks, as programs that print or export it do.
void Examine(const schema::EntityType& type, cli::StoredFields stored);

}  // namespace mirrorbus::fuzz
