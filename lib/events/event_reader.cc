#include "lib/events/event_reader.h"

#include <algorithm>
#include <iterator>
#include <limits>
#include <set>

#include "schemas/builtin_types.h"

namespace mirrorbus::client {
namespace {

using std::chrono::microseconds;

// How far off the estimate of the publisher's clock is taken to be, at most.
constexpr Duration kPublisherClockDoubt = std::chrono::milliseconds(100);
// Progress is kept for at least this many series beyond those in the state, since a former epoch
// may come back.
constexpr size_t kSpareProgress = 4096;

// Times come from the network, so arithmetic on them saturates.
int64_t MicrosAfter(int64_t time, Duration span) {
  const int64_t micros = std::chrono::floor<microseconds>(span).count();
  int64_t sum = 0;
  if (!__builtin_add_overflow(time, micros, &sum)) return sum;
  return micros > 0 ? std::numeric_limits<int64_t>::max() : std::numeric_limits<int64_t>::min();
}

int64_t StartOfSeries(const BatchHeader& header) {
  return static_cast<int64_t>(StartOfEpoch(header.epoch) + header.series * 1000);
}

}  // namespace

void EventReader::Rebind(const state::Store& store, const std::vector<schema::TypePtr>& types) {
  store_ = &store;
  table_ = FindEventBatches(store);
  shown_.clear();
  decoders_.clear();
  changed_slots_.clear();
  if (table_ == nullptr) return;
  for (const schema::TypePtr& stored : store.origin().types) {
    const auto own = std::ranges::find_if(
        types, [&stored](const auto& type) { return type->name == stored->name; });
    const bool adopted = types.empty() && !schema::IsBuiltinName(stored->name);
    shown_.push_back(own != types.end() ? *own : adopted ? stored : nullptr);
  }
  decoders_.resize(shown_.size());
  for (const uint8_t* row = table_->From(0); row != nullptr;
       row = table_->From(state::SlotOf(row) + 1)) {
    changed_slots_.insert(state::SlotOf(row));
  }
}

void EventReader::BeforeChange() {
  if (table_ != nullptr) table_->set_journaling(true);
}

void EventReader::AfterChange() {
  if (table_ == nullptr || table_->journal_empty()) return;
  table_->ForEachTouched([this](const uint8_t*, const uint8_t* row) {
    if (state::GenerationOf(row) != 0) changed_slots_.insert(state::SlotOf(row));
  });
}

EventReader::News EventReader::TakeNews(const Subscriber& subscriber, Time now) {
  News news;
  ++states_;
  if (table_ == nullptr) {
    followed_.reset();
    return news;
  }
  const int64_t publisher_now = PublisherNow(now, Duration::zero());
  const JoinTimes join = {MicrosAfter(publisher_now, subscribed_at_ - now), JoinedAt(now)};
  for (const ParsedBatch& batch : TakeChangedBatches()) {
    if (!Advance(batch, subscriber, join, news.missed)) continue;
    const BatchHeader& header = batch.header;
    const size_t earlier = news.events.size();
    for (const PackedEvent& event : EventsOf(batch)) {
      EventInfo info{batch.cell, header.commit, header.tick,
                     decltype(EventInfo::time)(microseconds(header.time))};
      if (event.lifetime_ms != 0) info.lifetime = std::chrono::milliseconds(event.lifetime_ms);
      const bool late = info.lifetime && MicrosAfter(header.time, *info.lifetime) < publisher_now;
      if (!late && event.collection < shown_.size()) news.events.push_back({info, event});
    }
    news.missed += header.count - (news.events.size() - earlier);
  }
  std::ranges::stable_sort(news.events, {}, [](const DueEvent& event) {
    return std::pair(event.info.commit, event.packed.place);
  });
  epoch_ = store_->head.epoch;
  FollowView(subscriber.wished_view);
  if (progress_.size() > progress_limit_ + kSpareProgress) ForgetEndedSeries();
  return news;
}

std::vector<ParsedBatch> EventReader::TakeChangedBatches() {
  std::vector<ParsedBatch> batches;
  for (const uint32_t slot : changed_slots_) {
    const uint8_t* row = table_->Row(slot);
    if (row == nullptr) continue;
    if (const auto batch = ParseBatch(*table_, row, store_->head.epoch)) batches.push_back(*batch);
  }
  changed_slots_.clear();
  std::ranges::sort(batches, {}, [](const ParsedBatch& batch) { return batch.header.commit; });
  return batches;
}

bool EventReader::Advance(const ParsedBatch& batch, const Subscriber& subscriber, JoinTimes join,
                          uint64_t& missed) {
  const BatchHeader& header = batch.header;
  const auto [entry, added] = progress_.try_emplace({header.epoch, batch.cell});
  Progress& progress = entry->second;
  if (header.series < progress.series) return false;
  if (header.series > progress.series) progress = {.series = header.series};

  const bool first_state = states_ == 1;
  const bool inherited = header.epoch != store_->head.epoch;
  const bool gained = followed_ && !state::Covers(*followed_, batch.cell);
  // The series may have begun before the mirror joined, or before it had the cell.
  if (gained || (added && (first_state || (!inherited && header.epoch != epoch_))))
    progress.joining_in = states_;
  if (progress.joining_in == states_) {
    const bool timed = !gained && !inherited;
    // An authority can emit to a client as it joins, before the client has any state.
    const bool addressed = subscriber.client && batch.cell == PrivateCellOf(*subscriber.client) &&
                           header.opener == static_cast<uint32_t>(subscriber.opener) &&
                           (!subscriber.opener_is_stored || header.time >= join.subscribed);
    if (!addressed && !(timed && header.time >= join.joined)) {
      progress.next = std::max(progress.next, header.end());
      return false;
    }
    if (!timed || StartOfSeries(header) < join.joined)
      progress.next = std::max(progress.next, header.first);
    progress.joining_in = 0;
  }
  if (header.first < progress.next) return false;
  missed += header.first - progress.next;
  progress.next = header.end();
  return true;
}

// The commit that the mirror holds was made before now, whatever the estimate says.
int64_t EventReader::PublisherNow(Time now, Duration doubt) const {
  const std::optional<int64_t>& clock = store_->freshness.publisher_clock;
  if (!clock) return store_->head.time;
  return std::max(store_->head.time, MicrosAfter(*clock, now.time_since_epoch() - doubt));
}

int64_t EventReader::JoinedAt(Time now) const {
  const Duration waited = now - subscribed_at_;
  // A mirror that was there before this epoch's state leaves out only what is surely older than it.
  // A thousandth allows for clocks that run at different rates.
  const Duration at_most = waited + waited / 1000 + std::chrono::milliseconds(1);
  if (states_ > 1) return MicrosAfter(store_->head.time, -at_most);
  if (was_absent_) return MicrosAfter(PublisherNow(now, kPublisherClockDoubt), -at_most);
  // Any other takes only what is surely newer.
  if (!store_->freshness.publisher_clock) return std::numeric_limits<int64_t>::max();
  return MicrosAfter(PublisherNow(now, Duration::zero()),
                     std::max(waited / 2, kPublisherClockDoubt) - waited);
}

// A relay may lack a cell for a while. As long as the mirror wishes for it, it keeps its place.
void EventReader::FollowView(const std::optional<std::vector<Cell>>& wished_view) {
  if (!store_->view) return followed_.reset();
  if (followed_ == store_->view) return;
  std::vector<Cell> cells = *store_->view;
  if (states_ > 1 && !store_->origin().assigns_views) {
    const state::CellSet all_public = {state::kPublicCells};
    const state::CellSet wished = state::MakeCellSet(wished_view.value_or(all_public));
    const state::CellSet& followed = followed_ ? *followed_ : all_public;
    std::ranges::copy_if(wished, std::back_inserter(cells),
                         [&followed](Cell cell) { return state::Covers(followed, cell); });
    std::ranges::copy_if(followed, std::back_inserter(cells),
                         [&wished](Cell cell) { return state::Covers(wished, cell); });
  }
  // A client that returns to the lobby may have no assigned view at first.
  if (followed_ && state::Covers(*followed_, 0)) cells.push_back(0);
  followed_ = state::MakeCellSet(std::move(cells));
}

void EventReader::ForgetEndedSeries() {
  std::set<std::pair<uint64_t, Cell>> present;
  for (const uint8_t* row = table_->From(0); row != nullptr;
       row = table_->From(state::SlotOf(row) + 1)) {
    if (const auto batch = ParseBatch(*table_, row, epoch_))
      present.emplace(batch->header.epoch, batch->cell);
  }
  std::erase_if(progress_, [&](const auto& entry) {
    const Cell cell = entry.first.second;
    const bool lacking =
        followed_ && state::Covers(*followed_, cell) && !state::Covers(*store_->view, cell);
    return !lacking && !present.contains(entry.first);
  });
  progress_limit_ = 2 * progress_.size();
}

detail::RowView EventReader::Decode(const DueEvent& event) {
  const uint32_t collection = event.packed.collection;
  std::unique_ptr<EventDecoder>& decoder = decoders_[collection];
  if (!decoder)
    decoder =
        std::make_unique<EventDecoder>(store_->origin().types[collection], shown_[collection]);
  return decoder->Decode(event.packed.fields, event.info.cell);
}

}  // namespace mirrorbus::client
