// The state that these tests store, and ways to write and read it.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "brokers/storage/database.h"
#include "mirrorbus/bus.h"
#include "shop_mirrorbus.h"
#include "tests/support/wait.h"
#include "tests/unit/schema/schema_text.h"

namespace mirrorbus::test {

inline constexpr char kShop[] = "shop";

void Ok(const absl::Status& status);  // Throws otherwise.
testing::AssertionResult Fails(const absl::Status& status, absl::StatusCode code,
                               std::string_view words);

// Waits until it is live.
Publisher OpenShop(Bus& bus, const PublishOptions& options = {.durable = true},
                   std::string_view topic = kShop);
// Puts, and commits. The note cannot be compressed away.
void Stock(Publisher& shop, const std::string& name, int64_t value, size_t note_bytes = 0);

// "a=1 b=2", by name.
std::string ItemsOf(Mirror& mirror);
// The same of what is stored, with every long field: "a=1,7". Or why it cannot be loaded.
std::string StoredItems(storage::Database& database, const std::string& topic = kShop);

// For tests of a database alone, to which frames are only bytes.
storage::Write WriteOf(storage::Write::Kind kind, const std::string& topic, uint64_t commit,
                       const std::vector<std::string>& frames);
std::vector<std::string> FramesOf(storage::Database& database, const std::string& topic);

}  // namespace mirrorbus::test
