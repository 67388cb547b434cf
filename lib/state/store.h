// A topic's state: what a publisher, a broker and a mirror each hold.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "lib/state/cells.h"
#include "lib/state/freshness.h"
#include "lib/state/table.h"

namespace mirrorbus::state {

// What holds for a whole epoch.
struct Origin {
  std::vector<schema::TypePtr> types;
  // Applications see generations with this added, so that no id of one history resolves in another.
  uint32_t id_salt = 0;
  uint64_t continues_epoch = 0;
  uint64_t continues_commit = 0;
  bool authority = false;
  bool assigns_views = false;
  // One for each type, added to the salt, so that no id of one collection resolves in another. A
  // store chooses those that are missing.
  std::vector<uint32_t> id_offsets;
};

uint32_t UnusedIdOffset(const std::vector<uint32_t>& used);

absl::Status CheckTypes(const std::vector<schema::TypePtr>& types);

// What identifies and describes one commit.
struct Head {
  uint64_t epoch = 0;
  uint64_t commit = 0;
  uint64_t digest = 0;
  int64_t time = 0;
  uint64_t tick = 0;
  uint32_t generation_ceiling = 0;
  // The publisher's commit. For a view, `commit` counts the view's own steps instead.
  uint64_t published = 0;
};

// Where the tiers of a mirror's view are.
struct HeldTiers {
  struct Trailing {
    Head head;
    Freshness::Time as_of;
  };
  size_t count = 1;
  std::vector<uint8_t> of_cells;  // For each cell of the view. Empty if it has no tiers.
  // The first tier that is behind the store's head, or 0 if none is.
  size_t trailing_from = 0;
  std::vector<Trailing> trailing;  // By tier. Only those from `trailing_from` on are in use.
  // The part of `head.digest` that the trailing tiers make up, and that the source leaves out.
  uint64_t trailing_digest = 0;

  bool Trails(size_t tier) const { return trailing_from != 0 && tier >= trailing_from; }
};

class Store {
 public:
  explicit Store(Origin origin);

  const Origin& origin() const { return origin_; }
  uint32_t collections() const { return tables_.size(); }
  Table& table(size_t collection) const { return *tables()[collection]; }
  Table* Find(std::string_view type_name) const;
  uint32_t IdOffsetOf(std::string_view type_name) const;  // 0 if there is no such type.
  size_t entities() const;
  // These two are as listings show them: without the collection of events.
  size_t ListedEntities() const;
  std::vector<std::string> ListedTypes() const;
  size_t MemoryBytes() const;
  // The digest of what the store holds now. `head.digest` is what that should be.
  uint64_t Digest() const;

  void SetJournaling(bool on);
  void ClearJournals();

  // Unloads the cells that are outside `cells`, and empties those in `entered`, which arrive whole.
  void SetView(std::span<const Cell> cells, std::span<const Cell> entered);
  // About how many entities and cells that would look at.
  size_t CountUnloaded(const ViewChange& change) const;
  // 0 for a cell outside the view.
  size_t TierOf(Cell cell) const;
  const Head& HeadOfTier(size_t tier) const {
    return tiers.Trails(tier) ? tiers.trailing[tier].head : head;
  }
  // Takes the head of a frame that has been applied, and that left the tiers from `trailing_from`
  // on as they were. The digests then agree if those of the other tiers do.
  void SetHead(const Head& next, size_t trailing_from);
  // As Table's. No pointer to a row, or into a long value, outlasts Repack.
  bool NeedsRepack() const;
  void Repack();

  // Rehashes entities from scratch until it has read `budget` bytes or the last entity, going on
  // from where it stopped before. Returns the bytes that it read.
  size_t Scrub(size_t budget);
  void ScrubAll();

  // Gives a store that shares this one's tables, for another thread to change. Until TakeBack,
  // its counts of entities and bytes stay as they are, and any other use of the tables first calls
  // `wait`, which returns once that thread is done.
  std::unique_ptr<Store> Lend(std::function<void()> wait);
  void TakeBack(Store& borrower);
  bool lent() const { return loan_ != nullptr; }

  Head head;
  Freshness freshness;
  std::optional<CellSet> view;  // The cells that it holds, if it has a view. See SetView.
  HeldTiers tiers;

 private:
  using Tables = std::vector<std::shared_ptr<Table>>;
  struct Loan {
    std::function<void()> wait;
    size_t entities = 0;
    size_t bytes = 0;
    size_t listed_entities = 0;
  };
  const Tables& tables() const {
    if (loan_) [[unlikely]]
      loan_->wait();
    return tables_;
  }

  Origin origin_;
  Tables tables_;
  std::unique_ptr<Loan> loan_;
  uint32_t scrub_collection_ = 0;
  uint32_t scrub_slot_ = 0;
};

}  // namespace mirrorbus::state
