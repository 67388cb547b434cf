// Two editors and a guest share a list. Each step has them write at the same time, prints what they
// predict and what the authority decides, and checks both. The exit code is 1 if a check fails.
#include <algorithm>
#include <cstdio>
#include <map>
#include <stdexcept>
#include <string>

#include "examples/list/mutators.h"
#include "mirrorbus/broker.h"
#include "mirrorbus/bus.h"

namespace list {
namespace {

using mirrorbus::Bus;
using mirrorbus::ClientId;
using mirrorbus::Mirror;
using mirrorbus::Mutator;
using mirrorbus::Outcome;
using mirrorbus::Publisher;
using mirrorbus::Transaction;

constexpr const char* kEndpoint = "inproc://list";
constexpr const char* kTopic = "lists/shopping";
constexpr std::chrono::seconds kPatience(30);

void Must(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

// The authority's version of a mutator may differ: this one also looks at who is calling.
template <class Arguments>
Mutator<Arguments> ForEditors(ClientId guest, Mutator<Arguments> mutator) {
  return [=](Transaction& tx, const auto& arguments) {
    if (tx.is_authority() && tx.client() == guest)
      return absl::PermissionDeniedError("a guest may only comment");
    return mutator(tx, arguments);
  };
}

// For a Mirror or a Publisher.
void AddMutators(auto& handle, ClientId guest = {}) {
  Must(handle.template AddMutator<Amount>("click", ForEditors<Amount>(guest, Click)));
  Must(handle.template AddMutator<Amount>("score", ForEditors<Amount>(guest, Score)));
  Must(handle.template AddMutator<Insert>("insert", ForEditors<Insert>(guest, InsertItem)));
  Must(handle.template AddMutator<Delete>("delete", ForEditors<Delete>(guest, DeleteItem)));
  Must(handle.template AddMutator<Remark>("comment", AddComment));
}

std::string Describe(Mirror& mirror) {
  std::map<uint32_t, std::string> items;
  for (const auto item : mirror.Collection<Item>()) {
    items[item.position()].append(item.text()).append(item.comments(), '*').append(" ");
  }
  std::string text = "[ ";
  for (const auto& [position, item] : items) text += item;
  text += "] comments=" + std::to_string(mirror.Collection<Comment>().size());
  for (const char* name : {"clicks", "high score"}) {
    if (const auto number = mirror.Collection<Number>().Find(name))
      text.append(" ").append(name).append("=").append(std::to_string(number->value()));
  }
  return text;
}

// One bus keeps this program short, and makes the order of arrival that of the calls. In real use
// each of the four has a process of its own.
class Story {
 public:
  Story() {
    AddMutators(authority_, *guest_.client_id());
    for (Mirror* mirror : {&first_, &second_, &guest_}) AddMutators(*mirror);
    // A client sends nothing until it is in the lobby.
    while (authority_.lobby().size() < 3) Poll();
    Settle("[ ] comments=0");
  }

  void Tell() {
    std::puts("Both editors insert at the top; an insertion past the end goes last.");
    Must(first_.Mutate<Insert>("insert", {.id = "m", .text = "milk"}));
    Must(second_.Mutate<Insert>("insert", {.id = "e", .text = "eggs"}));
    Expect("the second editor predicts", second_, "[ eggs ] comments=0");
    Settle("[ eggs milk ] comments=0");
    Must(first_.Mutate<Insert>("insert", {.id = "t", .text = "tea", .position = 1}));
    Must(second_.Mutate<Insert>("insert", {.id = "j", .text = "jam", .position = 9}));
    Settle("[ eggs tea milk jam ] comments=0");

    std::puts("The guest may comment, but not edit.");
    Must(guest_.Mutate<Delete>("delete", {.id = "j"}, Rejected("a guest may only comment")));
    Must(guest_.Mutate<Remark>("comment", {.item = "t", .text = "green?"}));
    Expect("the guest predicts", guest_, "[ eggs tea* milk ] comments=1");
    Settle("[ eggs tea* milk jam ] comments=1");

    std::puts("An item is deleted while the guest comments on it: no comment is orphaned.");
    Must(first_.Mutate<Delete>("delete", {.id = "t"}));
    Must(guest_.Mutate<Remark>("comment", {.item = "t", .text = "black?"},
                               Rejected("that item is gone")));
    Expect("the guest predicts", guest_, "[ eggs tea** milk jam ] comments=2");
    Settle("[ eggs milk jam ] comments=0");

    std::puts("Both click, and both claim the high score.");
    Must(first_.Mutate<Amount>("score", {.value = 90}));
    Must(second_.Mutate<Amount>("score", {.value = 70}));
    for (Mirror* editor : {&first_, &second_}) Must(editor->Mutate<Amount>("click", {.value = 1}));
    Expect("the second editor predicts", second_,
           "[ eggs milk jam ] comments=0 clicks=1 high score=70");
    Settle("[ eggs milk jam ] comments=0 clicks=2 high score=90");
  }

 private:
  Mirror Join() { return bus_.Subscribe<Item, Comment, Number>(kTopic, {.join = true}).value(); }

  void Poll() {
    if (std::chrono::steady_clock::now() > deadline_) throw std::runtime_error("timed out");
    bus_.Poll(std::chrono::milliseconds(10));
  }

  static mirrorbus::OnOutcome Rejected(const char* reason) {
    return [reason](const Outcome& outcome) {
      if (outcome.fate != mirrorbus::Fate::kRejected || outcome.reason.message() != reason)
        throw std::runtime_error(std::string("expected the rejection: ").append(reason));
      std::printf("  %-28s %s\n", "rejected", reason);
    };
  }

  static void Expect(const char* who, Mirror& mirror, const std::string& expected) {
    const std::string shown = Describe(mirror);
    if (who != nullptr) std::printf("  %-28s %s\n", who, shown.c_str());
    if (shown != expected) throw std::runtime_error(shown + " should be " + expected);
  }

  void Settle(const std::string& expected) {
    const auto mirrors = {&first_, &second_, &guest_};
    while (std::ranges::any_of(mirrors, [this](const Mirror* mirror) {
      return mirror->pending_mutations() != 0 ||
             mirror->last_commit().number != authority_.last_commit().number;
    })) {
      Poll();
    }
    for (Mirror* mirror : mirrors)
      Expect(mirror == &guest_ ? "all see" : nullptr, *mirror, expected);
  }

  const std::chrono::steady_clock::time_point deadline_ =
      std::chrono::steady_clock::now() + kPatience;
  // With BrokerOptions::data and PublishOptions::durable, the list would outlast this program.
  mirrorbus::Broker broker_ = mirrorbus::Broker::Start({.listen = {kEndpoint}}).value();
  Bus bus_ = Bus::ViaBroker(kEndpoint).value();
  Publisher authority_ =
      bus_.Publish<Item, Comment, Number>(kTopic, {.authority = true, .auto_commit = true}).value();
  Mirror first_ = Join();
  Mirror second_ = Join();
  Mirror guest_ = Join();
};

}  // namespace
}  // namespace list

int main() {
  try {
    list::Story().Tell();
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "mirrorbus-list: %s\n", error.what());
    return 1;
  }
}
