// Also the public Transaction and Deferred.
#include "lib/client/writes/workspace.h"

#include <algorithm>
#include <exception>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "lib/client/evolution/unknown_parts.h"
#include "lib/client/records.h"
#include "lib/client/writes/layer.h"
#include "lib/client/writes/packed_value.h"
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

class Workspace::Collection final : public detail::TransactionRows {
 public:
  Collection(const schema::TypePtr& type, Ground* ground, absl::Status& failure,
             const SenderSchemaPtr& sender)
      : type_(*type), ground_(ground), failure_(failure), sender_(sender), layer_(type) {}

  const schema::EntityType& type() const { return type_; }
  bool grounded() const { return ground_ != nullptr; }

  detail::RowView Get(state::Bytes key) override {
    const std::optional<uint32_t> place = layer_.Find(key);
    return place ? layer_.At(*place) : Below(key);
  }

  detail::RowEditor Edit(state::Bytes key) override {
    return layer_.Edit(Raise(key), failure_, HasUnknownParts(), sender_);
  }

  void Put(const detail::Record& record, std::optional<Cell> cell) override {
    if (absl::Status s = CheckRecord(record, type_, cell, /*allow_private=*/true); !s.ok())
      return failure_.Update(std::move(s));
    const state::Bytes key = *ValueOf(record, type_, *type_.key);
    std::optional<uint32_t> place = layer_.Find(key);
    const detail::RowView old = place ? layer_.At(*place) : Below(key);
    const auto assign = [&](const detail::Record& whole) {
      if (!place) {
        place = layer_.Add(key, {});
        if (old.Exists()) layer_.SetId(*place, old.Id());
      }
      layer_.Assign(*place, whole, cell.value_or(old.Exists() ? old.InCell() : 0));
    };
    if (!old.Exists() || (!sender_ && !HasUnknownParts())) return assign(record);
    const absl::StatusOr<detail::Record> kept = KeepUnknownParts(old, record, sender_.get());
    if (!kept.ok()) return failure_.Update(kept.status());
    assign(*kept);
  }

  bool Remove(state::Bytes key) override {
    if (!Get(key).Exists()) return false;
    if (const std::optional<uint32_t> place = layer_.Find(key)) {
      layer_.Assign(*place, {});
    } else {
      layer_.SetId(layer_.Add(key, {}), Below(key).Id());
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
    if (ground_ != nullptr) {
      const KeyOrder& order = ground_->Order();
      for (auto key = first ? order.lower_bound(*first) : order.begin();
           key != order.end() && within(*key) && rows.size() < range.limit; ++key) {
        if (layer_.Find(codec::BytesOf(*key))) continue;
        if (const detail::RowView row = Below(codec::BytesOf(*key)); row.Exists())
          rows.push_back(row);
      }
    }
    const size_t below = rows.size();
    for (uint32_t place = 0; place < layer_.size(); ++place) {
      if (layer_.At(place).Exists() && within(codec::TextOf(layer_.KeyAt(place))))
        rows.push_back(layer_.At(place));
    }
    if (rows.size() == below) return rows;
    std::sort(rows.begin(), rows.end(), [&less](const auto& a, const auto& b) {
      return less(codec::TextOf(KeyOf(a)), codec::TextOf(KeyOf(b)));
    });
    rows.resize(std::min(rows.size(), range.limit));
    return rows;
  }

  absl::Status CheckRoom() const {
    return ground_ != nullptr && !layer_.empty() ? ground_->CheckRoom(layer_.size())
                                                 : absl::OkStatus();
  }

  void Finish(bool keep) {
    if (layer_.empty()) return;
    for (uint32_t place = 0; keep && ground_ != nullptr && place < layer_.size(); ++place)
      ground_->Set(layer_.KeyAt(place), layer_.At(place));
    layer_.Clear();
  }

 private:
  bool HasUnknownParts() const { return ground_ != nullptr && ground_->rows().has_unknown_parts(); }

  detail::RowView Below(state::Bytes key) const {
    return ground_ != nullptr ? ground_->rows().FindKey(key) : detail::RowView();
  }

  std::optional<uint32_t> Raise(state::Bytes key) {
    if (const std::optional<uint32_t> place = layer_.Find(key)) return place;
    const detail::RowView row = Below(key);
    return row.Exists() ? std::optional(layer_.Add(key, row)) : std::nullopt;
  }

  const schema::EntityType& type_;  // The layer owns it.
  Ground* const ground_;
  absl::Status& failure_;
  const SenderSchemaPtr& sender_;
  Layer layer_;
};

absl::Status CheckMutatorName(std::string_view name) {
  if (!name.empty() && name.size() <= 255 && !IsBuiltinMutator(name)) return absl::OkStatus();
  return absl::InvalidArgumentError(
      R"(a mutator's name has 1 to 255 bytes, and does not start with "mb.")");
}

Workspace::Workspace(bool authority, FindGround find_ground)
    : authority_(authority), find_ground_(std::move(find_ground)) {}

Workspace::~Workspace() = default;

absl::Status Workspace::Add(std::string_view name, state::Bytes descriptor,
                            detail::RawMutator mutator) {  // NOLINT(*-value-param): it is moved.
  MB_ASSIGN_OR_RETURN(const schema::TypePtr type, schema::ReadDescriptor(descriptor));
  if (mutators_.try_emplace(std::string(name), type, std::move(mutator)).second)
    return absl::OkStatus();
  return absl::AlreadyExistsError(absl::StrCat("there is already a mutator \"", Absl(name), "\""));
}

Workspace::Collection& Workspace::Open(state::Bytes descriptor) {
  auto found = std::find_if(collections_.begin(), collections_.end(), [&](const auto& known) {
    return state::SameBytes(state::Bytes(known->type().descriptor), descriptor);
  });
  if (found == collections_.end()) {
    found = collections_.insert(
        found, std::make_unique<Collection>(schema::ReadDescriptor(descriptor).value(),
                                            find_ground_(descriptor), failure_, sender_));
  }
  // A client may share the mutator and not mirror all that it writes.
  if (authority_ && !(*found)->grounded()) {
    Fail(absl::FailedPreconditionError(
        absl::StrCat("the authority does not publish ", (*found)->type().name)));
  }
  return **found;
}

absl::Status Workspace::Run(const Caller& caller, std::string_view name, state::Bytes arguments) {
  return Run(caller, [&](Transaction& transaction) {
    const auto found = mutators_.find(name);
    if (found == mutators_.end()) {
      return absl::UnimplementedError(absl::StrCat(
          "the authority has no mutator \"", absl::CHexEscape(Absl(name.substr(0, 255))), "\""));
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

absl::Status Workspace::Run(const Caller& caller,
                            absl::FunctionRef<absl::Status(Transaction&)> body) {
  caller_ = &caller;
  result_.clear();
  continuation_.reset();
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
  if (!status.ok()) continuation_.reset();
  for (const auto& collection : collections_) collection->Finish(status.ok() && !continuation_);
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
  return workspace_.Open(descriptor);
}
void Transaction::Fail(absl::Status cause) { workspace_.Fail(std::move(cause)); }
bool Transaction::is_authority() const { return workspace_.authority_; }
ClientId Transaction::client() const { return workspace_.caller().client.value_or(ClientId()); }
std::string_view Transaction::user() const { return workspace_.caller().user; }
std::string Transaction::claims() const {
  const std::optional<ClientId> caller = workspace_.caller().client;
  return caller && workspace_.claims_of ? workspace_.claims_of(*caller) : "";
}
uint64_t Transaction::id() const { return workspace_.caller().id; }

void Transaction::SetResult(const MapValue& result) {
  if (!is_authority()) return;
  Fail(client::CheckMapValue(result));
  client::PackValue(result, workspace_.result_);
  if (const size_t size = workspace_.result_.size() - 1; size > kMaxResultBytes) {
    Fail(absl::OutOfRangeError(
        absl::StrCat("the result has ", size, " bytes, over the limit of ", kMaxResultBytes)));
  }
}

Deferred Transaction::Defer() {
  Deferred deferred;
  if (!is_authority()) return deferred;
  if (!workspace_.suspension_) {
    workspace_.continuation_ = std::make_shared<client::Continuation>();
    workspace_.suspension_ = std::make_shared<client::Suspension>();
    workspace_.suspension_->continuation = workspace_.continuation_;
    workspace_.suspension_->on_resume = workspace_.on_resume;
    workspace_.suspension_->restore_sender =
        [&workspace = workspace_, sender = workspace_.sender_] { workspace.sender_ = sender; };
  }
  deferred.suspension_ = workspace_.suspension_;
  return deferred;
}

}  // namespace mirrorbus
