// Also the public Transaction and Deferred.
#include "lib/writes/mutator_runner.h"

#include <algorithm>
#include <exception>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "lib/events/event_writer.h"
#include "lib/rows/binding.h"
#include "lib/rows/unknown_parts.h"
#include "lib/writes/log_format.h"
#include "lib/writes/packed_value.h"
#include "lib/writes/row_overlay.h"
#include "mirrorbus/detail/codec.h"
#include "schemas/status_macros.h"

namespace mirrorbus::client {

struct Suspension {
  ~Suspension() {
    Resume([](Transaction&) { return absl::CancelledError("the authority gave up waiting"); });
  }
  void Resume(Continuation rest) {
    if (!rest) return;
    if (const auto waiting = std::exchange(continuation, {}).lock()) {
      *waiting = [restore = restore_sender, rest = std::move(rest)](Transaction& transaction) {
        restore();
        return rest(transaction);
      };
      on_resume();
    }
  }
  std::weak_ptr<Continuation> continuation;
  std::function<void()> on_resume;
  // The continuation writes for the same caller as the mutator did.
  std::function<void()> restore_sender;
};

class MutatorRunner::OverlaidRows final : public detail::TransactionRows {
 public:
  OverlaidRows(const schema::TypePtr& type, TransactionTarget* target, absl::Status& failure,
               const SenderSchemaPtr& sender)
      : type_(*type), target_(target), failure_(failure), sender_(sender), overlay_(type) {}

  const schema::EntityType& type() const { return type_; }
  bool has_target() const { return target_ != nullptr; }

  detail::RowView Get(state::Bytes key) override {
    const std::optional<uint32_t> place = overlay_.Find(key);
    return place ? overlay_.At(*place) : FindInTarget(key);
  }

  detail::RowEditor Edit(state::Bytes key) override {
    return overlay_.Edit(CopyToOverlay(key), failure_, HasUnknownParts(), sender_);
  }

  void Put(const detail::Record& record, std::optional<Cell> cell) override {
    if (absl::Status s = CheckRecord(record, type_, cell, /*allow_private=*/true); !s.ok())
      return failure_.Update(std::move(s));
    const state::Bytes key = *ValueOf(record, type_, *type_.key);
    std::optional<uint32_t> place = overlay_.Find(key);
    const detail::RowView old = place ? overlay_.At(*place) : FindInTarget(key);
    const auto assign = [&](const detail::Record& whole) {
      if (!place) {
        place = overlay_.Add(key, {});
        if (old.Exists()) overlay_.SetId(*place, old.Id());
      }
      overlay_.Assign(*place, whole, cell.value_or(old.Exists() ? old.InCell() : 0));
    };
    if (!old.Exists() || (!sender_ && !HasUnknownParts())) return assign(record);
    const absl::StatusOr<detail::Record> kept = KeepUnknownParts(old, record, sender_.get());
    if (!kept.ok()) return failure_.Update(kept.status());
    assign(*kept);
  }

  bool Remove(state::Bytes key) override {
    if (!Get(key).Exists()) return false;
    if (const std::optional<uint32_t> place = overlay_.Find(key)) {
      overlay_.Assign(*place, {});
    } else {
      overlay_.SetId(overlay_.Add(key, {}), FindInTarget(key).Id());
    }
    return true;
  }

  std::vector<detail::RowView> Scan(const KeyRange<state::Bytes>& range) override {
    if (!range.prefix.empty() && type_.fields[*type_.key].type.kind != schema::Kind::kString) {
      failure_.Update(absl::InvalidArgumentError(
          absl::StrCat("the key of a ", type_.name, " is no string, so it has no prefix")));
      return {};
    }
    const KeyLess less(type_);
    std::optional<std::string_view> first;
    if (range.from) first = codec::TextOf(*range.from);
    if (!range.prefix.empty() && (!first || *first < range.prefix)) first = range.prefix;
    const auto within = [&](std::string_view key) {
      return (!first || !less(key, *first)) && key.starts_with(range.prefix) &&
             (!range.before || less(key, codec::TextOf(*range.before)));
    };
    std::vector<detail::RowView> rows;
    if (target_ != nullptr) {
      const KeyOrder& order = target_->Order();
      for (auto key = first ? order.lower_bound(*first) : order.begin();
           key != order.end() && within(*key) && rows.size() < range.limit; ++key) {
        if (overlay_.Find(codec::BytesOf(*key))) continue;
        if (const detail::RowView row = FindInTarget(codec::BytesOf(*key)); row.Exists())
          rows.push_back(row);
      }
    }
    const size_t below = rows.size();
    for (uint32_t place = 0; place < overlay_.size(); ++place) {
      if (overlay_.At(place).Exists() && within(codec::TextOf(overlay_.KeyAt(place))))
        rows.push_back(overlay_.At(place));
    }
    if (rows.size() == below) return rows;
    std::sort(rows.begin(), rows.end(), [&less](const auto& a, const auto& b) {
      return less(codec::TextOf(KeyOf(a)), codec::TextOf(KeyOf(b)));
    });
    rows.resize(std::min(rows.size(), range.limit));
    return rows;
  }

  absl::Status CheckRoom() const {
    return target_ != nullptr && !overlay_.empty() ? target_->CheckRoom(overlay_.size())
                                                   : absl::OkStatus();
  }

  void Finish(bool keep) {
    if (overlay_.empty()) return;
    for (uint32_t place = 0; keep && target_ != nullptr && place < overlay_.size(); ++place)
      target_->Set(overlay_.KeyAt(place), overlay_.At(place));
    overlay_.Clear();
  }

 private:
  bool HasUnknownParts() const { return target_ != nullptr && target_->rows().has_unknown_parts(); }

  detail::RowView FindInTarget(state::Bytes key) const {
    return target_ != nullptr ? target_->rows().FindKey(key) : detail::RowView();
  }

  std::optional<uint32_t> CopyToOverlay(state::Bytes key) {
    if (const std::optional<uint32_t> place = overlay_.Find(key)) return place;
    const detail::RowView row = FindInTarget(key);
    return row.Exists() ? std::optional(overlay_.Add(key, row)) : std::nullopt;
  }

  const schema::EntityType& type_;  // The overlay owns it.
  TransactionTarget* const target_;
  absl::Status& failure_;
  const SenderSchemaPtr& sender_;
  RowOverlay overlay_;
};

absl::Status CheckMutatorName(std::string_view name) {
  if (!name.empty() && name.size() <= 255 && !IsBuiltinMutator(name)) return absl::OkStatus();
  return absl::InvalidArgumentError(
      R"(a mutator's name has 1 to 255 bytes, and does not start with "mb.")");
}

absl::StatusOr<std::string> EntryNameOfCall(std::string_view name) {
  if (name.empty() || name.size() > 255)
    return absl::InvalidArgumentError("a call's name has 1 to 255 bytes");
  return std::string(kCallPrefix).append(name);
}

MutatorRunner::MutatorRunner(bool authority, FindTarget find_target)
    : authority_(authority), find_target_(std::move(find_target)) {}

MutatorRunner::~MutatorRunner() = default;

absl::Status MutatorRunner::Add(
    std::string_view name, state::Bytes descriptor,
    detail::RawMutator mutator) {  // NOLINT(*-value-param): it is moved.
  MB_ASSIGN_OR_RETURN(const schema::TypePtr type, schema::ReadDescriptor(descriptor));
  if (mutators_.try_emplace(std::string(name), type, std::move(mutator)).second)
    return absl::OkStatus();
  return absl::AlreadyExistsError(absl::StrCat("there is already a mutator \"", Absl(name), "\""));
}

absl::Status MutatorRunner::AddCallHandler(
    std::string_view name, state::Bytes descriptor,
    detail::RawMutator handler) {  // NOLINT(*-value-param): it is moved.
  MB_ASSIGN_OR_RETURN(const std::string entry_name, EntryNameOfCall(name));
  MB_ASSIGN_OR_RETURN(const schema::TypePtr type, schema::ReadDescriptor(descriptor));
  if (call_handlers_.try_emplace(entry_name, type, std::move(handler)).second)
    return absl::OkStatus();
  return absl::AlreadyExistsError(
      absl::StrCat("there is already a call handler \"", Absl(name), "\""));
}

MutatorRunner::OverlaidRows& MutatorRunner::Open(state::Bytes descriptor) {
  auto found = std::find_if(collections_.begin(), collections_.end(), [&](const auto& known) {
    return HasDescriptor(known->type(), descriptor);
  });
  if (found == collections_.end()) {
    found = collections_.insert(
        found, std::make_unique<OverlaidRows>(schema::ReadDescriptor(descriptor).value(),
                                              find_target_(descriptor), failure_, sender_));
  }
  // A client may share the mutator and not mirror all that it writes.
  if (authority_ && !(*found)->has_target()) {
    Fail(absl::FailedPreconditionError(
        absl::StrCat("the authority does not publish ", (*found)->type().name)));
  }
  return **found;
}

absl::Status MutatorRunner::Run(const MutationCaller& caller, std::string_view name,
                                state::Bytes arguments) {
  return Run(caller, [&](Transaction& transaction) {
    auto& registered = caller.call ? call_handlers_ : mutators_;
    const auto found = registered.find(name);
    if (caller.call) name.remove_prefix(kCallPrefix.size());
    if (found == registered.end()) {
      return absl::UnimplementedError(
          absl::StrCat("the authority has no ", caller.call ? "call handler" : "mutator", " \"",
                       absl::CHexEscape(Absl(name.substr(0, 255))), "\""));
    }
    Registered& mutator = found->second;
    const detail::RowView row = mutator.codec.Decode(arguments);
    sender_ = mutator.codec.sender();
    if (row.Exists()) return mutator.run(transaction, row);
    return absl::InvalidArgumentError(
        absl::StrCat("the arguments of \"", Absl(name), "\" do not fit the authority's ",
                     mutator.codec.type().name, ": ", mutator.codec.fault().message()));
  });
}

absl::Status MutatorRunner::Run(const MutationCaller& caller,
                                absl::FunctionRef<absl::Status(Transaction&)> body) {
  caller_ = &caller;
  result_.clear();
  continuation_.reset();
  const size_t earlier_events = events != nullptr ? events->open_events() : 0;
  Transaction transaction(*this);
  absl::Status status;
  try {
    status = body(transaction);
  } catch (const std::exception& error) {
    status = absl::InternalError(absl::StrCat("the mutator threw: ", error.what()));
  } catch (...) {
    status = absl::InternalError("the mutator threw");
  }
  status.Update(std::exchange(failure_, absl::OkStatus()));
  for (const auto& collection : collections_) status.Update(collection->CheckRoom());
  if (caller.call && !continuation_ && result_.empty())
    status.Update(absl::InternalError("the call's handler gave no answer"));
  if (!status.ok()) continuation_.reset();
  for (const auto& collection : collections_) collection->Finish(status.ok() && !continuation_);
  if (events != nullptr && (!status.ok() || continuation_)) events->TruncateOpen(earlier_events);
  caller_ = nullptr;
  sender_.reset();
  suspension_.reset();
  return status;
}

}  // namespace mirrorbus::client

namespace mirrorbus {

void Deferred::Resume(std::function<absl::Status(Transaction&)> rest) const {
  if (suspension_) suspension_->Resume(std::move(rest));
}

detail::TransactionRows& Transaction::Rows(detail::Bytes descriptor) {
  return runner_.Open(descriptor);
}
void Transaction::Fail(absl::Status cause) { runner_.Fail(std::move(cause)); }
bool Transaction::is_authority() const { return runner_.authority_; }
ClientId Transaction::client() const { return runner_.caller().client.value_or(ClientId()); }
std::string_view Transaction::user() const { return runner_.caller().user; }
std::string Transaction::claims() const {
  const std::optional<ClientId> caller = runner_.caller().client;
  return caller && runner_.claims_of ? runner_.claims_of(*caller) : "";
}
uint64_t Transaction::id() const { return runner_.caller().id; }

void Transaction::EmitRecord(detail::Bytes descriptor, const detail::Record& record,
                             const EmitOptions& options) {
  if (!is_authority()) return;
  Fail(runner_.events != nullptr ? runner_.events->Emit(descriptor, record, options)
                                 : client::EventsNotEnabledError());
}

void Transaction::SetResult(const MapValue& result) {
  if (!is_authority()) return;
  if (runner_.caller().call)
    return Fail(absl::FailedPreconditionError("a call has a typed answer, and no result"));
  Fail(client::CheckMapValue(result));
  client::PackValue(result, runner_.result_);
  if (const size_t size = runner_.result_.size() - 1; size > kMaxResultBytes) {
    Fail(absl::OutOfRangeError(
        absl::StrCat("the result has ", size, " bytes, over the limit of ", kMaxResultBytes)));
  }
}

void Transaction::SetAnswerRecord(detail::Bytes descriptor, const detail::Record& record) {
  if (!runner_.caller().call)
    return Fail(
        absl::FailedPreconditionError("only a call has an answer: a mutation has a result"));
  const absl::StatusOr<client::InputCodec*> codec = runner_.answer_codecs_.Of(descriptor);
  if (!codec.ok()) return Fail(codec.status());
  const absl::StatusOr<detail::Bytes> fields = (*codec)->Encode(record, kMaxResultBytes);
  if (!fields.ok()) return Fail(fields.status());
  std::vector<uint8_t> answer;
  wire::LogEntry{.name = (*codec)->type().name, .fields = *fields}.AppendTo(answer);
  client::PackValue(std::move(answer), runner_.result_);
}

Deferred Transaction::Defer() {
  Deferred deferred;
  if (!is_authority()) return deferred;
  if (!runner_.suspension_) {
    runner_.continuation_ = std::make_shared<client::Continuation>();
    runner_.suspension_ = std::make_shared<client::Suspension>();
    runner_.suspension_->continuation = runner_.continuation_;
    runner_.suspension_->on_resume = runner_.on_resume;
    runner_.suspension_->restore_sender = [&runner = runner_, sender = runner_.sender_] {
      runner.sender_ = sender;
    };
  }
  deferred.suspension_ = runner_.suspension_;
  return deferred;
}

}  // namespace mirrorbus
