#include "tests/fuzz/actor.h"

#include "absl/strings/str_split.h"
#include "bank_mirrorbus.h"
#include "lib/dynamic/dynamic.h"
#include "tests/fuzz/zoo.h"

namespace mirrorbus::fuzz {
namespace {

constexpr size_t kStepsPerAct = 10;
constexpr size_t kActs = 4;

absl::Status Deposit(Transaction& transaction, bank::mb::AccountView account) {
  if (account.balance() < 0) return absl::OutOfRangeError("negative");
  transaction.Put<bank::Account>(account.ToValue());
  transaction.SetResult(static_cast<int64_t>(transaction.Scan<bank::Account>().size()));
  return absl::OkStatus();
}

void ExamineChange(const detail::RowChange& change) {
  for (const detail::RowView& row : {change.before, change.after}) {
    if (row.Exists()) Examine(row.Type(), [&row](size_t field) { return row.Stored(field); });
  }
}

}  // namespace

Actor::Actor(sim::Net& net, Role role) : Process(net, role < Role::kDirectPublisher), role_(role) {
  switch (role) {
    case Role::kPublisher:
    case Role::kDirectPublisher:
      OpenPublisher();
      break;
    case Role::kViewer:
    case Role::kDirectSubscriber:
      mirror_ = bus_.Subscribe<>("zoo").value();
      dynamic::OnAnyChange(*mirror_, ExamineChange);
      break;
    case Role::kAuthority:
      OpenAuthority();
      break;
    case Role::kWriter:
      OpenWriter();
      break;
    case Role::kMapClient:
      mirror_ = bus_.Subscribe<>("maps", {.maps = true}).value();
      mirror_->OnAnyMapChange([](const MapChange&) {});
      break;
    case Role::kOperator:
      directory_ = bus_.Watch().value();
      service_ = bus_.Serve("ma").value();
      service_->OnDemand([](const std::string&, bool) {});
  }
}

// Its handles then have nothing to wait for, or to report.
Actor::~Actor() { Kill(true); }

void Actor::OpenPublisher() {
  publisher_ = dynamic::Publish(bus_, "zoo", {.types = ZooTypes()}).value();
  lines_.emplace(std::vector{&dynamic::Writer(*publisher_, 0), &dynamic::Writer(*publisher_, 1)});
}

void Actor::OpenAuthority() {
  publisher_ = bus_.Publish<bank::Account>("bank", {.durable = true,
                                                    .authority = true,
                                                    .maps = true,
                                                    .auto_commit = true,
                                                    .admit = true})
                   .value();
  publisher_->AddMutator<bank::Account>("deposit", Deposit).IgnoreError();
  publisher_->OnInput<bank::Slip>([](ClientId, bank::mb::SlipView slip) { slip.ToValue(); });
  publisher_->OnViewed([](Cell, bool) {});
  publisher_->OnAnyMapChange([](const MapChange&) {});
  publisher_->OnApplicant([this](const Applicant& applicant) {
    (applicant.credential == "open" ? publisher_->Admit(applicant.ticket)
                                    : publisher_->Refuse(applicant.ticket, "shut"))
        .IgnoreError();
  });
}

void Actor::OpenWriter() {
  mirror_ = bus_.Subscribe<bank::Account>(
                    "bank", {.view = std::vector<Cell>{1}, .maps = true, .credential = "open"})
                .value();
  mirror_->AddMutator<bank::Account>("deposit", Deposit).IgnoreError();
  mirror_->Collection<bank::Account>().OnChange([](const auto& change) {
    change.before().ToValue();
    change.entity().ToValue();
  });
  mirror_->OnLobby([](const LobbyEntry&, bool) {});
  mirror_->OnAnyMapChange([](const MapChange&) {});
}

void Actor::WriteMaps(size_t act) {
  const SharedMap map = mirror_->Map("map").value();
  const SharedMap lazy = mirror_->Map("lazy", {.lazy = true}).value();
  map.Entries();
  lazy.Get("bytes");
  if (act == 0) {
    map.Put("json", JsonText{R"({"a":[1,"\n"]})"}).IgnoreError();
    map.Increment("number", 1.5).IgnoreError();
    lazy.Put("bytes", std::vector<uint8_t>(300, 7)).IgnoreError();
  } else if (act == 2) {
    map.CompareAndSet("text", true, std::string("rejected")).IgnoreError();
    map.Remove("json").IgnoreError();
  } else if (act == 3) {
    map.Clear().IgnoreError();
  }
}

// A peer that lies may have made any of these fail.
void Actor::Act(size_t act) {
  if (lines_) {
    for (const absl::string_view line :
         absl::StrSplit(std::string(ZooCommits()[act]), '\n', absl::SkipEmpty()))
      lines_->Apply({line.data(), line.size()}).IgnoreError();
    publisher_->Commit(act).IgnoreError();
  }
  if (role_ == Role::kViewer && act > 1) mirror_->SetView({act - 1}).IgnoreError();
  if (role_ == Role::kWriter) {
    const int64_t balance = act == 1 ? -1 : 1;
    mirror_->Mutate<bank::Account>("deposit", {"ada", balance}).IgnoreError();
    mirror_->Send<bank::Slip>({7}).IgnoreError();
  }
  if (role_ == Role::kWriter || role_ == Role::kMapClient) WriteMaps(act);
  if (role_ == Role::kOperator && act == 2) dynamic::Inspect(bus_, "", {}).IgnoreError();
  if (role_ == Role::kOperator && act == 3) bus_.RemoveTopic("zoo", {}).IgnoreError();
}

void Actor::Step() {
  Poll();
  if (directory_) directory_->topics();
  if (++steps_ % kStepsPerAct == 0 && acts_ < kActs) Act(acts_++);
}

bool Actor::Satisfied() const {
  if (publisher_)
    return publisher_->state() == PublisherState::kLive && publisher_->unacked_commits() == 0;
  if (mirror_)
    return mirror_->state() == MirrorState::kVerified && mirror_->pending_mutations() == 0;
  return !directory_->topics().empty();
}

}  // namespace mirrorbus::fuzz
