#include "lib/state/store.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "mirrorbus/tier.h"
#include "schemas/builtin_types.h"
#include "schemas/invariant.h"

namespace mirrorbus::state {

absl::Status CheckTypes(const std::vector<schema::TypePtr>& types) {
  if (types.empty() || types.size() > kMaxCollections) {
    return absl::InvalidArgumentError(
        absl::StrCat("a topic has 1 to ", kMaxCollections, " entity types, not ", types.size()));
  }
  std::set<std::string_view> names;
  for (const schema::TypePtr& type : types) {
    if (!names.insert(type->name).second) {
      return absl::InvalidArgumentError(absl::StrCat("type ", type->name, " is listed twice"));
    }
  }
  return absl::OkStatus();
}

uint32_t UnusedIdOffset(const std::vector<uint32_t>& used) {
  // Multiples of 2^32 over the golden ratio stay far apart, however many there are.
  constexpr uint32_t kStep = 0x9e3779b9;
  const std::set<uint32_t> taken(used.begin(), used.end());
  uint32_t offset = 0;
  while (taken.contains(offset)) offset += kStep;
  return offset;
}

Store::Store(Origin origin) : origin_(std::move(origin)) {
  while (origin_.id_offsets.size() < origin_.types.size())
    origin_.id_offsets.push_back(UnusedIdOffset(origin_.id_offsets));
  for (const schema::TypePtr& type : origin_.types) {
    tables_.push_back(std::make_shared<Table>(type, tables_.size()));
  }
}

Table* Store::Find(std::string_view type_name) const {
  for (const auto& table : tables()) {
    if (table->type()->name == type_name) return table.get();
  }
  return nullptr;
}

uint32_t Store::IdOffsetOf(std::string_view type_name) const {
  for (size_t i = 0; i < tables_.size(); ++i) {
    if (origin_.types[i]->name == type_name) return origin_.id_offsets[i];
  }
  return 0;
}

size_t Store::entities() const {
  if (loan_) return loan_->entities;
  size_t sum = 0;
  for (const auto& table : tables()) sum += table->size();
  return sum;
}

size_t Store::ListedEntities() const {
  if (loan_) return loan_->listed_entities;
  const Table* batches = Find(schema::kEventBatchName);
  return entities() - (batches != nullptr ? batches->size() : 0);
}

std::vector<std::string> Store::ListedTypes() const {
  std::vector<std::string> names;
  for (const schema::TypePtr& type : origin_.types) {
    if (type->name != schema::kEventBatchName) names.push_back(type->name);
  }
  return names;
}

size_t Store::MemoryBytes() const {
  if (loan_) return loan_->bytes;
  size_t sum = 0;
  for (const auto& table : tables_) sum += table->MemoryBytes();
  return sum;
}

std::unique_ptr<Store> Store::Lend(std::function<void()> wait) {
  MB_INVARIANT(!lent());  // Two threads would change the same tables.
  auto borrower = std::make_unique<Store>(Origin());
  borrower->origin_ = origin_;
  borrower->tables_ = tables_;
  borrower->head = head;
  borrower->view = view;
  loan_ =
      std::make_unique<Loan>(Loan{std::move(wait), entities(), MemoryBytes(), ListedEntities()});
  return borrower;
}

void Store::TakeBack(Store& borrower) {
  MB_INVARIANT(lent() && borrower.tables_ == tables_);
  view = std::move(borrower.view);
  borrower.tables_.clear();
  loan_.reset();
}

uint64_t Store::Digest() const {
  uint64_t sum = 0;
  for (const auto& table : tables()) sum += table->digest();
  return sum;
}

void Store::SetJournaling(bool on) {
  for (const auto& table : tables()) table->set_journaling(on);
}

void Store::ClearJournals() {
  for (const auto& table : tables()) table->ClearJournal();
}

void Store::SetView(std::span<const Cell> cells, std::span<const Cell> entered) {
  for (const auto& table : tables()) table->SetView({cells, entered});
  view = CellSet(cells.begin(), cells.end());
  tiers.count = 1;
  tiers.of_cells.clear();
}

size_t Store::TierOf(Cell cell) const {
  if (tiers.of_cells.empty()) return 0;
  const auto found = std::lower_bound(view->begin(), view->end(), cell);
  return found != view->end() && *found == cell ? tiers.of_cells[found - view->begin()] : 0;
}

void Store::SetHead(const Head& next, size_t trailing_from) {
  tiers.trailing_digest = 0;
  if (trailing_from != 0) {
    tiers.trailing.resize(kMaxTiers);
    for (size_t tier = trailing_from; tier < kMaxTiers && !tiers.Trails(tier); ++tier)
      tiers.trailing[tier] = {head, freshness.as_of};
    std::vector<Cell> brought;
    for (size_t i = 0; i < tiers.of_cells.size(); ++i) {
      if (tiers.of_cells[i] < trailing_from) brought.push_back((*view)[i]);
    }
    for (const auto& table : tables())
      tiers.trailing_digest += table->digest() - table->DigestOfCells(brought);
  }
  tiers.trailing_from = trailing_from;
  head = next;
  head.digest += tiers.trailing_digest;
}

size_t Store::CountUnloaded(const ViewChange& change) const {
  size_t sum = 0;
  for (const auto& table : tables()) sum += table->CountUnloaded(change);
  return sum;
}

bool Store::NeedsRepack() const {
  return view && std::ranges::any_of(tables(), &Table::NeedsRepack);
}

void Store::Repack() {
  for (const auto& table : tables()) table->Repack();
}

size_t Store::Scrub(size_t budget) {
  constexpr int kScrubAhead = 12;
  size_t bytes = 0;
  for (; scrub_collection_ < tables_.size(); ++scrub_collection_, scrub_slot_ = 0) {
    Table& table = *tables()[scrub_collection_];
    // The rows of a view lie in no order, so the processor would not look for the next.
    uint32_t ahead = scrub_slot_;
    const auto fetch = [&] {
      ahead = table.NextSlot(ahead);
      table.Prefetch(ahead++);
    };
    for (int i = 0; i < kScrubAhead; ++i) fetch();
    for (; (scrub_slot_ = table.NextSlot(scrub_slot_)) < table.slots(); ++scrub_slot_) {
      if (bytes >= budget) return bytes;
      fetch();
      bytes += table.RehashFromScratch(table.locator().Address(scrub_slot_));
    }
  }
  scrub_collection_ = 0;
  return bytes;
}

void Store::ScrubAll() {
  scrub_collection_ = scrub_slot_ = 0;
  Scrub(SIZE_MAX);
}

}  // namespace mirrorbus::state
