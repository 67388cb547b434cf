#include "brokers/topic/views/subscriber_view.h"

#include "brokers/common/builtins.h"
#include "brokers/topic/views/lazy_values.h"
#include "lib/sync/fetch_ahead.h"
#include "lib/wire/groups/compression.h"
#include "schemas/builtin_types.h"

namespace mirrorbus::broker {
namespace {

// A subscriber that is further behind than this compares digests.
constexpr size_t kMaxSteps = 1024;
// Each frame of a stream lists its view anew, so listing more entities costs more than it saves.
constexpr size_t kMostListed = 32768;
constexpr size_t kMostFetchedCells = 32;

// The id of ClientRecord's `view` field, as in schemas/builtin.fbs.
constexpr uint16_t kRecordViewId = 4;

state::MaybeBytes AssignedTo(ClientId client, const state::Store& store) {
  const state::Table* records = store.Find(schema::kClientRecordName);
  if (records == nullptr) return std::nullopt;
  const uint8_t* record =
      records->FindKey({reinterpret_cast<const uint8_t*>(&client), sizeof client});
  const std::optional<uint32_t> column = state::ColumnWithId(*records->type(), kRecordViewId);
  return record != nullptr && column ? records->Read(record, *column) : std::nullopt;
}

}  // namespace

std::vector<ClientId> ReassignedBy(const state::ChangeSet& changes, const state::Store& store) {
  std::vector<ClientId> clients;
  const state::Table* records =
      store.origin().assigns_views ? store.Find(schema::kClientRecordName) : nullptr;
  if (records == nullptr) return clients;
  const std::optional<uint32_t> column = state::ColumnWithId(*records->type(), kRecordViewId);
  // A record is in its client's own cell.
  const auto add = [&clients](Cell cell) { clients.push_back(ClientId{cell - PrivateCellOf({})}); };
  for (const state::ChangeSet::Group& group : changes.groups) {
    if (&store.table(group.collection) != records) continue;
    if (IsDeparture(group.kind)) {
      std::ranges::for_each(changes.CellsLeftBy(group), add);
    } else if (group.kind == state::GroupKind::kWhole ||
               (column && std::ranges::binary_search(changes.FieldsOf(group), *column))) {
      for (const state::Id id : changes.IdsOf(group)) {
        if (const uint8_t* row = records->Row(id.slot)) add(state::CellOf(row));
      }
    }
  }
  std::ranges::sort(clients);
  return clients;
}

SubscriberView::SubscriberView(sync::TopicSource& source, CellIndex& index, Sections& sections,
                               ViewRequest request)
    : source_(source), index_(index), sections_(sections), request_(std::move(request)) {
  if (source.ready()) Restart();
}

SubscriberView::~SubscriberView() { Show({}); }

state::TieredCells ViewRequest::Allowed(const state::Store& store) const {
  std::vector<Cell> cells;
  std::shared_ptr<const state::TierPlan> plan;
  if (!store.origin().assigns_views) {
    cells = view.value_or(state::CellSet{state::kPublicCells});
    std::erase_if(cells, state::IsPrivate);
    if (!cells.empty() && cells.back() == state::kPublicCells) {
      cells = {state::kPublicCells};
    } else {
      cells.push_back(0);
      plan = tiers;
    }
  } else if (const state::MaybeBytes assigned =
                 client ? AssignedTo(*client, store) : std::nullopt) {
    cells.resize(std::min(assigned->size() / sizeof(Cell), kMaxViewCells + kMaxTiers));
    for (size_t i = 0; i < cells.size(); ++i)
      cells[i] = state::Load<Cell>(&(*assigned)[i * sizeof(Cell)]);
    state::TieredCells listed = state::ReadTieredCells(std::move(cells));
    cells = std::move(listed.cells);
    cells.resize(std::min(cells.size(), kMaxViewCells));
    plan = std::move(listed.tiers);
    std::erase(cells, state::kPublicCells);
    cells.push_back(0);
  }
  for (const Cell cell : view ? *view : std::span<const Cell>()) {
    if (state::IsLazy(cell) && cells.size() <= kMaxViewCells) cells.push_back(cell);
  }
  if (client) cells.push_back(PrivateCellOf(*client));
  return {state::MakeCellSet(std::move(cells)), std::move(plan)};
}

// A frame's view lists only cells that its sender holds.
state::TieredCells SubscriberView::Held() {
  state::TieredCells view =
      request_.stream ? state::TieredCells{stream_cells_} : request_.Allowed(store());
  state::CellSet& cells = view.cells;
  const std::optional<state::CellSet>& held = store().view;
  lacking_ = lacks_essential_ = false;
  if (!held) return view;
  // Until all the public cells come, it keeps those that it has.
  if (state::Covers(cells, state::kPublicCells) && !state::Covers(*held, state::kPublicCells)) {
    std::ranges::remove_copy_if(cells_, std::back_inserter(cells), state::IsPrivate);
    cells.push_back(0);
    cells = state::MakeCellSet(std::move(cells));
  }
  std::erase_if(cells, [&](Cell cell) {
    if (state::Covers(*held, cell)) return false;
    // A mirror counts on these being there at every commit.
    lacks_essential_ |=
        !request_.stream && (cell == 0 || state::IsClientCell(cell) ||
                             (store().origin().assigns_views && !state::IsLazy(cell)));
    lacking_ = true;
    return true;
  });
  return view;
}

state::TieredCells SubscriberView::Allowed() {
  state::TieredCells view = Held();
  if (!request_.stream) DropHiddenLazyCells(view.cells, store(), index_);
  return view;
}

ViewRequest SubscriberView::Resume() const {
  ViewRequest request = request_;
  if (head_.epoch == 0) return request;
  request.epoch = head_.epoch;
  request.step = head_.commit;
  return request;
}

SubscriberView::Memory SubscriberView::Remember() const {
  Memory memory{Resume(), cells_};
  for (const ViewedCell& viewed : viewed_) memory.since.push_back(viewed.since);
  // A relay unloads the cells that nobody views, and no stamps say what they lose meanwhile.
  if (Following() && !store().view) memory.steps = steps_;
  return memory;
}

void SubscriberView::Restore(const Memory& memory) {
  if (!source_.ready() || whole_ || memory.steps.empty()) return;
  if (request_.stream) SetStreamCells(memory.cells);
  steps_ = memory.steps;
  for (ViewedCell& viewed : viewed_) {
    const auto place = std::ranges::lower_bound(memory.cells, viewed.entry->cell);
    if (place != memory.cells.end() && *place == viewed.entry->cell)
      viewed.since = memory.since[place - memory.cells.begin()];
  }
}

bool SubscriberView::Shows(const state::TieredCells& view) const {
  return view.cells == cells_ &&
         (tiers_ ? view.tiers && *view.tiers == tiers_->plan() : !view.tiers);
}

// Call NextStep first.
void SubscriberView::Show(state::TieredCells view) {
  if (Shows(view)) return;
  SetCells(std::move(view.cells));
  view_since_ = head_.commit;
  SetTiered(view.tiers != nullptr);
  if (!view.tiers) return tiers_.reset();
  if (!tiers_) tiers_ = std::make_unique<ViewTiers>(source_, sections_, viewed_);
  tiers_->SetPlan(std::move(view.tiers));
}

void SubscriberView::SetCells(state::CellSet cells) {
  std::vector<ViewedCell> viewed;
  auto old = viewed_.begin();
  for (const Cell cell : cells) {
    for (; old != viewed_.end() && old->entry->cell < cell; ++old)
      index_.RemoveViewer(*old->entry, old->place);
    if (old != viewed_.end() && old->entry->cell == cell) {
      viewed.push_back(*old++);
    } else {
      const auto [entry, place] = index_.AddViewer(cell, this);
      viewed.push_back({entry, head_.commit, place});
    }
  }
  for (; old != viewed_.end(); ++old) index_.RemoveViewer(*old->entry, old->place);
  viewed_ = std::move(viewed);
  cells_ = std::move(cells);
}

void SubscriberView::UpdateHead() {
  const uint64_t step = std::exchange(head_, source_.head()).commit;
  at_ = std::exchange(head_.commit, step);
  head_.digest = 0;
  for (const ViewedCell& viewed : viewed_) head_.digest += viewed.entry->digest;
}

void SubscriberView::NextStep(uint64_t unchanged_until) {
  // With nothing changed since, a later base serves as well, and is one that other views share.
  if (Shown() && TrailingFrom() == 0) steps_.back().commit = unchanged_until;
  ++head_.commit;
}

void SubscriberView::Restart() {
  paused_ = false;
  SetLags(false);
  const uint64_t epoch = source_.head().epoch;
  if (epoch != head_.epoch)
    head_ = {.epoch = epoch, .commit = epoch == request_.epoch ? request_.step : 0};
  // Whole until now, its subscriber may hold any commit so far.
  if (whole_) head_.commit = std::max(head_.commit, source_.head().published);
  ++head_.commit;
  steps_.clear();
  tiers_.reset();
  SetTiered(false);
  whole_until_ = 0;
  whole_ = request_.IsWhole(store());
  lacking_ = false;
  lacks_essential_ = whole_ && store().view;
  if (whole_) return Show({});
  index_.Activate(store());
  Show(Allowed());
  for (ViewedCell& viewed : viewed_) viewed.since = head_.commit;
  view_since_ = head_.commit;
  UpdateHead();
}

void SubscriberView::SetView(state::TieredCells view) {
  request_.SetView(std::move(view));
  if (!Following() || request_.everything) return;
  if (whole_) {
    Restart();
    // A relay that holds only some cells counts steps, and has shown it none.
    if (!store().view) whole_until_ = source_.head().commit;
  } else {
    Reconsider();
  }
}

void SubscriberView::SetStreamCells(state::CellSet cells) {
  stream_cells_ = std::move(cells);
  if (Following() && !whole_) Reconsider();
}

void SubscriberView::Reconsider() {
  CatchUp();
  state::TieredCells view = Allowed();
  if (Shows(view)) return;
  NextStep(source_.head().commit);
  Show(std::move(view));
  UpdateHead();
}

void SubscriberView::OnCommit(const CommitNews& news) {
  if (paused_) return;
  if (!lags()) missed_ = {.after = news.previous, .since = news.time};
  SetLags(true);
  at_ = source_.head().commit;
  missed_.regrouped |= news.regrouped;
  missed_.lazy |= news.lazy;
  missed_.reassigned |=
      request_.client && std::ranges::binary_search(news.reassigned, *request_.client);
}

bool SubscriberView::CatchUp() {
  if (!lags()) return false;
  SetLags(false);
  const auto touched = [this](const ViewedCell& each) {
    return each.entry->touched_at > missed_.after;
  };
  if (!missed_.heartbeat && !(missed_.regrouped && lacking_) &&
      std::ranges::none_of(viewed_, touched)) {
    return false;
  }
  NextStep(missed_.after);
  if (missed_.regrouped || missed_.reassigned || lacks_essential_ ||
      (missed_.lazy && request_.view && std::ranges::any_of(*request_.view, state::IsLazy))) {
    Show(Allowed());
  }
  // No stamps say what a cell lost before it came whole.
  for (ViewedCell& viewed : missed_.regrouped ? viewed_ : std::span<ViewedCell>()) {
    if (viewed.entry->entered_at > missed_.after) viewed.since = view_since_ = head_.commit;
  }
  if (tiers_) tiers_->OnCommit(missed_.since);
  UpdateHead();
  return true;
}

sync::Time SubscriberView::NextTieredPush(uint64_t base) const {
  if (base < head_.commit) return tiers_->due(0);
  return TrailingFrom() != 0 ? std::max(tiers_->due(0), tiers_->due(TrailingFrom())) : sync::kNever;
}

void SubscriberView::ChooseTiers(uint64_t base, sync::Time allowed_at, sync::Time now) {
  // A step never changes once a subscriber may hold it, or its frame has been made.
  if (Shown() && base < head_.commit &&
      (TrailingFrom() == 0 || tiers_->trailing_base().step == base))
    return;
  if (Shown() || base == head_.commit) NextStep(source_.head().commit);
  UpdateHead();
  if (request_.client) {
    const auto record = FindClientRecord(store(), *request_.client);
    if (record && awaited_.Settle(*record)) tiers_->HurryAll();
  }
  // A frame that changes the view brings all of it.
  const std::optional<uint64_t> commit = view_since_ <= base ? CommitOf(base) : std::nullopt;
  head_.digest = tiers_->Choose(
      head_.commit, commit ? std::optional(ViewTiers::Base{base, *commit}) : std::nullopt,
      allowed_at, now);
}

void SubscriberView::ChooseAllTiers() {
  tiers_->OnReply();
  if (TrailingFrom() == 0) return;
  NextStep(source_.head().commit);
  UpdateHead();
}

bool SubscriberView::TouchedOwnCell() const {
  if (!request_.client) return false;
  const Cell own = PrivateCellOf(*request_.client);
  const auto place = std::ranges::lower_bound(cells_, own);
  return place != cells_.end() && *place == own &&
         viewed_[place - cells_.begin()].entry->touched_at == at_;
}

// Commits that touch nothing in the view cost it nothing, until a heartbeat tells of them.
bool SubscriberView::Refresh() {
  if (whole_ || !ready() || head_.published == source_.head().published) return false;
  if (lags()) {
    missed_.heartbeat = true;
    return false;
  }
  NextStep(source_.head().commit);
  UpdateHead();
  return true;
}

const SubscriberView::ViewStep* SubscriberView::FindStep(uint64_t number) const {
  // A subscriber that keeps up is at the newest.
  if (!steps_.empty() && steps_.back().number == number) return &steps_.back();
  const auto found =
      std::partition_point(steps_.begin(), steps_.end(),
                           [number](const ViewStep& step) { return step.number < number; });
  return found != steps_.end() && found->number == number ? &*found : nullptr;
}

std::optional<uint64_t> SubscriberView::CommitOf(uint64_t step) const {
  if (whole_ || (step != 0 && step <= whole_until_)) return step;
  if (step == head_.commit && TrailingFrom() != 0) return tiers_->trailing_base().commit;
  if (step == head_.commit) return lags() ? missed_.after : source_.head().commit;
  const ViewStep* found = FindStep(step);
  return found != nullptr ? std::optional(found->commit) : std::nullopt;
}

std::optional<uint64_t> SubscriberView::DigestAt(uint64_t step) const {
  if (whole_ || step <= whole_until_) return source_.DigestAt(step);
  const ViewStep* found = FindStep(step);
  return found != nullptr ? std::optional(found->digest) : std::nullopt;
}

uint64_t SubscriberView::TrimTo(uint64_t base) {
  if (base == UINT64_MAX || paused_) return UINT64_MAX;  // A recovery holds what it needs.
  while (steps_.size() > 1 && steps_.front().number < base) steps_.pop_front();
  return CommitOf(base).value_or(UINT64_MAX);
}

void SubscriberView::PinHistory(uint64_t requester, std::optional<uint64_t> step, sync::Time now) {
  source_.PinHistory(requester, step ? CommitOf(*step) : std::nullopt, now);
}

wire::Visible SubscriberView::Visible() const {
  size_t members = 0;
  for (const ViewedCell& viewed : viewed_) members += viewed.entry->members.size();
  // Listing a small view is cheaper than looking through the whole world for it.
  if (members > std::min(store().entities() / 8, kMostListed) ||
      std::binary_search(cells_.begin(), cells_.end(), state::kPublicCells)) {
    return [this](uint32_t collection, uint32_t slot) -> const uint8_t* {
      const state::Table& table = store().table(collection);
      const uint8_t* row = table.From(slot);
      while (row != nullptr && !state::Covers(cells_, state::CellOf(row)))
        row = table.From(state::SlotOf(row) + 1);
      return row;
    };
  }
  std::vector<CellIndex::Member> list;
  for (const ViewedCell& viewed : viewed_)
    list.insert(list.end(), viewed.entry->members.begin(), viewed.entry->members.end());
  std::sort(list.begin(), list.end());
  return [this, list = std::move(list)](uint32_t collection, uint32_t slot) -> const uint8_t* {
    const auto next =
        std::lower_bound(list.begin(), list.end(), CellIndex::MemberAt(collection, slot));
    return next != list.end() && *next >> 32 == collection ? store().table(collection).Row(*next)
                                                           : nullptr;
  };
}

wire::FrameSpec SubscriberView::Spec(wire::FrameKind kind, bool lasting) {
  if (whole_) return source_.Spec(kind, lasting);
  if (lasting && !Shown()) {
    if (steps_.size() == kMaxSteps) steps_.pop_front();
    steps_.push_back({head_.commit, *CommitOf(head_.commit), head_.digest});
  }
  wire::FrameSpec spec{.kind = kind, .view_head = &head_};
  if (tiers_) {
    spec.tiers = tiers_->cell_tiers();
    spec.tier_count = tiers_->count();
    spec.trailing_from = kind == wire::FrameKind::kDelta ? TrailingFrom() : 0;
  }
  if (kind == wire::FrameKind::kBaseline) spec.view = &cells_;
  if (kind != wire::FrameKind::kDelta && kind != wire::FrameKind::kMark) spec.visible = Visible();
  return spec;
}

size_t SubscriberView::WorkOf(uint64_t base, sync::RequestKind kind) const {
  if (whole_) return source_.WorkOf(base, kind);
  // Delta comes next.
  sync::FetchAhead(viewed_.data(),
                   std::min(viewed_.size(), kMostFetchedCells) * sizeof(ViewedCell));
  const uint64_t commit = CommitOf(base).value_or(0);
  const size_t work =
      source_.WorkOf(tiers_ ? tiers_->FirstCommitOf(head_.commit, {base, commit}) : commit, kind);
  if (view_since_ <= base && work < sync::kHeavyWork) return work;
  const size_t entities = std::max<size_t>(store().entities(), 1);
  size_t stayed = 0;
  size_t entered = 0;
  for (const ViewedCell& viewed : viewed_) {
    (viewed.since <= base ? stayed : entered) +=
        viewed.entry->cell == state::kPublicCells ? entities : viewed.entry->members.size();
  }
  // A view takes about its share of the changes, but they may all be in its cells.
  const bool digests = kind == sync::RequestKind::kCompare || kind == sync::RequestKind::kDigests;
  return (digests ? work : std::max(work / 8, work * stayed / entities)) +
         entered * wire::WorkOf(store()) / entities;
}

// As ViewTiers::AddGroups, for a view with no tiers.
bool SubscriberView::AddGroups(uint64_t base, uint64_t commit, size_t max_bytes,
                               wire::Section& groups, state::CellSet& entered) {
  for (const ViewedCell& viewed :
       std::span(viewed_).first(std::min(viewed_.size(), kMostFetchedCells))) {
    if (viewed.since <= base) sections_.FetchAhead(*viewed.entry, commit);
  }
  for (const ViewedCell& viewed : viewed_) {
    // Only a cell that has stayed in the view since the base can be given a delta.
    const bool stayed = viewed.since <= base;
    const wire::SectionRef section =
        stayed ? sections_.Changes(*viewed.entry, commit) : sections_.Contents(*viewed.entry);
    if (groups.value_bytes + section.value_bytes > max_bytes) return false;
    if (!stayed) entered.push_back(viewed.entry->cell);
    groups.Append(section);
  }
  return true;
}

std::optional<wire::Body> SubscriberView::Delta(uint64_t base, sync::RequestKind kind) {
  if (whole_) return source_.Delta(base, kind);
  const std::optional<uint64_t> commit = CommitOf(base);
  if (!commit || *commit < source_.history().oldest_base()) return std::nullopt;
  wire::Section& groups = sections_.BeginFrame();
  state::CellSet entered;
  const size_t max_bytes = std::min(sync::MaxDeltaBytes(kind), wire::kMaxExpandedBytes);
  if (tiers_ ? !tiers_->AddGroups(head_.commit, {base, *commit}, max_bytes, groups, entered)
             : !AddGroups(base, *commit, max_bytes, groups, entered)) {
    return std::nullopt;
  }
  wire::FrameSpec spec = Spec(wire::FrameKind::kDelta, true);
  spec.base = base;
  spec.groups = &groups;
  spec.entered = entered;
  // Ranges bring a mirror the entities of the view at `base`, but not its cells.
  if (view_since_ > base || kind == sync::RequestKind::kClose) spec.view = &cells_;
  spec.range_digests = kind == sync::RequestKind::kCompare;
  if (spec.range_digests) spec.visible = Visible();
  return wire::EncodeFrame(store(), spec);
}

}  // namespace mirrorbus::broker
