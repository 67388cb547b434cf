#include "tests/process/fixture.h"

#include <algorithm>

namespace mirrorbus {
void PrintTo(MirrorState state, std::ostream* out) { *out << ToString(state); }
}  // namespace mirrorbus

namespace mirrorbus::test {
namespace {

constexpr size_t kShownContents = 300;

std::vector<std::string> WithProgram(std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), MIRRORBUS_TEST_PEER);
  return arguments;
}

std::vector<std::string> Client(const std::string& role, const std::string& wiring,
                                const std::string& endpoint, int high_water_mark) {
  return {role, wiring, endpoint, kTopic, std::to_string(high_water_mark)};
}

}  // namespace

// Freed memory in AddressSanitizer's quarantine would count as resident.
Peer::Peer(std::vector<std::string> arguments)
    : ChildProcess(WithProgram(std::move(arguments)), {"ASAN_OPTIONS=quarantine_size_mb=1"}) {
  EXPECT_EQ(Answer(), "ready");
}

Peer::~Peer() {
  const std::optional<int> code = Wait(Timeout::zero());
  EXPECT_TRUE(!code || code == 0 || code == 128 + SIGKILL) << "a peer crashed: " << errors();
}

std::string Peer::Ask(const std::string& command) {
  Write(command + "\n");
  return Answer();
}

std::string Peer::Answer() {
  std::optional<std::string> line = ReadLine(4 * kPatience);
  if (!line) throw std::runtime_error("a peer did not answer: " + errors());
  return *line;
}

Events::Events(Mirror& mirror) : events_(std::make_shared<std::vector<std::string>>()) {
  mirror.Collection<world::Item>().OnChange([events = events_](const Change<world::Item>& change) {
    std::string event = change.kind() == ChangeKind::kAdded     ? "added "
                        : change.kind() == ChangeKind::kUpdated ? "updated "
                                                                : "removed ";
    event.append(change.entity().name()).append("=");
    if (change.kind() == ChangeKind::kUpdated) {
      event.append(std::to_string(change.before().value())).append(">");
    }
    events->push_back(event.append(std::to_string(change.entity().value())));
  });
}

std::string Events::Take() {
  std::ranges::sort(*events_);
  std::string text;
  for (const std::string& event : *events_) text.append(text.empty() ? "" : ", ").append(event);
  events_->clear();
  return text;
}

Mirror BusTest::Subscribe(Bus bus, std::string_view topic, const SubscribeOptions& options) {
  return bus.Subscribe<world::Item>(topic, options).value();
}

void BusTest::StartBroker(BrokerOptions options) {
  broker_.reset();
  options.listen = {endpoint_};
  broker_ = Broker::Start(options).value();
}

bool BusTest::Until(const std::function<bool()>& condition, Duration timeout) {
  const auto poll_all = [this] {
    bool news = false;
    for (Bus& bus : buses_) news |= bus.Poll();
    if (after_polling_) after_polling_();
    if (!news) std::this_thread::sleep_for(milliseconds(1));
  };
  return RunUntil(condition, poll_all, timeout);
}

void BusTest::PollFor(Duration duration) {
  std::ignore = Until([] { return false; }, duration);
}

testing::AssertionResult BusTest::Becomes(const Mirror& mirror, MirrorState state,
                                          Duration timeout) {
  return testing::AssertionResult(Until([&] { return mirror.state() == state; }, timeout))
         << "the mirror is " << ToString(mirror.state()) << ", " << mirror.status();
}

testing::AssertionResult BusTest::Becomes(Writer& writer, PublisherState state, Duration timeout) {
  return testing::AssertionResult(Until([&] { return writer->state() == state; }, timeout))
         << "the publisher is in state " << static_cast<int>(writer->state()) << ", "
         << writer->status();
}

testing::AssertionResult BusTest::Holds(Mirror& mirror, const std::string& contents,
                                        Duration timeout) {
  const auto holds = [&] {
    return mirror.state() == MirrorState::kVerified && ContentsOf(mirror) == contents;
  };
  if (Until(holds, timeout)) return testing::AssertionSuccess();
  return testing::AssertionFailure()
         << "the mirror is " << ToString(mirror.state()) << " (" << mirror.status()
         << ") at commit " << mirror.last_commit().number
         << " with: " << ContentsOf(mirror).substr(0, kShownContents)
         << "\nexpected: " << contents.substr(0, kShownContents);
}

testing::AssertionResult BusTest::Holds(Peer& subscriber, const std::string& contents) {
  std::string answer;
  const auto holds = [&] {
    answer = subscriber.Ask("contents");
    return answer == "verified " + contents;
  };
  if (Until(holds)) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "the subscriber is " << answer.substr(0, kShownContents)
                                     << "\nexpected: " << contents.substr(0, kShownContents);
}

void PrintTo(Wiring wiring, std::ostream* out) {
  *out << (wiring == Wiring::kDirect ? "Direct" : "Broker");
}

void WiringTest::StartBrokerIfWired(const BrokerOptions& options) {
  if (!Direct()) StartBroker(options);
}

Bus WiringTest::PublisherBus(const BusOptions& options) {
  return Direct() ? Polled(Bus::Bind(endpoint_, options)) : ViaBroker(options);
}

Bus WiringTest::SubscriberBus(const std::string& endpoint, const BusOptions& options) {
  return Polled(Direct() ? Bus::Connect(endpoint, options) : Bus::ViaBroker(endpoint, options));
}

std::vector<std::string> WiringTest::PublisherPeer(int high_water_mark) const {
  return Client("publish", Direct() ? "bind" : "via", endpoint_, high_water_mark);
}

std::vector<std::string> WiringTest::SubscriberPeer(int high_water_mark) const {
  return Client("subscribe", Direct() ? "connect" : "via", endpoint_, high_water_mark);
}

std::vector<std::string> BrokerClient(const std::string& role, const std::string& endpoint) {
  return Client(role, "via", endpoint, BusOptions().high_water_mark);
}

testing::AssertionResult Mentions(const absl::Status& status, std::string_view word) {
  return testing::AssertionResult(std::string(status.message()).find(word) != std::string::npos)
         << "the status is " << status;
}

}  // namespace mirrorbus::test
