#include "tests/cluster/fixture.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <iostream>

#include "absl/strings/str_cat.h"

namespace mirrorbus::test {

void ClusterTest::SetUp() {
  if (!WhyNoPostgres().empty()) GTEST_SKIP() << WhyNoPostgres();
  database_ = &primary_.emplace();
  for (Seat& seat : seats_) seat.url = primary_->url();
}

void ClusterTest::TearDown() {
  for (const Seat& seat : seats_) {
    if (HasFailure() && seat.process)
      std::cerr << "---- " << seat.endpoint << "\n" << seat.process->errors();
  }
}

void ClusterTest::StartMember(size_t index, const Args& flags) {
  Seat& seat = seats_.at(index);
  seat.process.reset();
  seat.process =
      Start(Args{"broker", "--listen", seat.endpoint, "--cluster", seat.url, "--takeover",
                 takeover_, "--http", absl::StrCat("127.0.0.1:", seat.http)} +
            flags);
  ASSERT_TRUE(Says(*seat.process, "inspector at"));
  ASSERT_TRUE(WaitFor([&] { return Healthy(index); })) << Healthz(index);
}

void ClusterTest::StartMembers(const Args& flags) {
  for (size_t index = 0; index < kBrokers; ++index) StartMember(index, flags);
}

void ClusterTest::StopMember(size_t index) {
  seats_.at(index).process->Signal(SIGTERM);
  ASSERT_EQ(seats_.at(index).process->Wait(), 0);
}

std::string ClusterTest::EndpointsFrom(size_t first) const {
  std::string endpoints;
  for (size_t i = 0; i < kBrokers; ++i)
    absl::StrAppend(&endpoints, i == 0 ? "" : ",", seats_.at((first + i) % kBrokers).endpoint);
  return endpoints;
}

size_t ClusterTest::HomeOf(const std::string& topic) const {
  const std::string endpoint = database_->Sql(
      absl::StrCat("SELECT encode(endpoint, 'escape') FROM mirrorbus.homes JOIN mirrorbus.brokers "
                   "ON id = broker WHERE name = '",
                   topic, "'"));
  return std::ranges::find(seats_, endpoint, &Seat::endpoint) - seats_.begin();
}

std::string ClusterTest::Healthz(size_t index) const {
  const Descriptor server = Connect(seats_.at(index).http);
  const std::string_view request = "GET /healthz HTTP/1.0\r\nHost: localhost\r\n\r\n";
  std::string response;
  if (write(server.get(), request.data(), request.size()) < 0) return response;
  std::array<char, 4096> block{};
  for (ssize_t size = 1; size > 0;) {
    size = read(server.get(), block.data(), block.size());
    if (size > 0) response.append(block.data(), size);
  }
  return response;
}

}  // namespace mirrorbus::test
