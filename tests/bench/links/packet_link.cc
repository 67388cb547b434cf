#include "tests/bench/links/packet_link.h"

#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <stdexcept>

#include "absl/strings/str_cat.h"
#include "tests/support/child_process.h"

namespace mirrorbus::bench {
namespace {

constexpr size_t kMostPacketBytes = 1500;
// A packet that would wait for longer than this, or than a round trip if that is more, is dropped.
constexpr std::chrono::milliseconds kLeastQueueTime(500);
// Places in an IPv4 header.
constexpr size_t kIpProtocolAt = 9;
constexpr size_t kIpSourceAt = 12;
constexpr size_t kIpDestinationAt = 16;
constexpr size_t kIpAddressBytes = 4;

std::string LinkAddress(uint8_t number, int end) {
  return absl::StrCat("10.0.", int{number}, ".", end);
}

void RunIp(std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), "ip");
  test::ChildProcess ip(std::move(arguments));
  if (ip.Wait() != 0) throw std::runtime_error("ip: " + ip.errors());
}

test::Descriptor OpenTun(uint8_t number) {
  test::Descriptor device(
      test::Checked(open("/dev/net/tun", O_RDWR | O_NONBLOCK | O_CLOEXEC), "/dev/net/tun"));
  ifreq request{};
  request.ifr_flags = IFF_TUN | IFF_NO_PI;
  test::Checked(ioctl(device.get(), TUNSETIFF, &request), "TUNSETIFF");
  const std::string name = request.ifr_name;
  RunIp({"address", "add", LinkAddress(number, 1), "peer", LinkAddress(number, 2), "dev", name});
  RunIp({"link", "set", name, "txqueuelen", "10000", "up"});
  return device;
}

}  // namespace

PacketLink::PacketLink(uint8_t number, uint16_t server_port, uint64_t bytes_per_second,
                       Clock::duration round_trip)
    : number_(number),
      server_port_(server_port),
      bytes_per_second_(bytes_per_second),
      round_trip_(round_trip),
      device_(OpenTun(number)),
      random_(number),
      thread_([this] { Run(); }) {}

PacketLink::~PacketLink() {
  stopping_ = true;
  thread_.join();
}

std::string PacketLink::endpoint() const {
  return absl::StrCat("tcp://", LinkAddress(number_, 2), ":", server_port_);
}

void PacketLink::Run() {
  std::array<uint8_t, kMostPacketBytes> buffer{};
  while (!stopping_) {
    for (ssize_t size = 0; (size = read(device_.get(), buffer.data(), buffer.size())) > 0;)
      Accept({buffer.begin(), buffer.begin() + size});
    const Clock::time_point now = Clock::now();
    std::chrono::nanoseconds wait = std::chrono::milliseconds(100);
    for (Direction& direction : directions_) {
      std::deque<Packet>& packets = direction.packets;
      for (; !packets.empty() && packets.front().due <= now; packets.pop_front()) {
        const std::vector<uint8_t>& bytes = packets.front().bytes;
        const ssize_t written = write(device_.get(), bytes.data(), bytes.size());
        if (written > 0 && &direction == &directions_[1]) bytes_to_clients_ += written;
      }
      if (!packets.empty())
        wait = std::min<std::chrono::nanoseconds>(wait, packets.front().due - now);
    }
    pollfd watched{device_.get(), POLLIN};
    const timespec timeout{.tv_nsec = wait.count()};
    ppoll(&watched, 1, &timeout, nullptr);
  }
}

void PacketLink::Accept(std::vector<uint8_t> bytes) {
  if (bytes[0] >> 4 != 4 || bytes[kIpProtocolAt] != IPPROTO_TCP) return;
  const size_t tcp_at = size_t{4} * (bytes[0] & 15);
  const bool from_server = (bytes.at(tcp_at) << 8 | bytes.at(tcp_at + 1)) == server_port_;
  Direction& direction = directions_[from_server ? 1 : 0];
  const Clock::time_point now = Clock::now();
  if (direction.free_at > now + std::max<Clock::duration>(round_trip_, kLeastQueueTime)) return;
  direction.free_at = std::max(direction.free_at, now) +
                      std::chrono::nanoseconds(bytes.size() * 1'000'000'000 / bytes_per_second_);
  if (std::bernoulli_distribution(loss_)(random_)) return;
  // The checksums are sums, which a swap leaves as they are.
  std::swap_ranges(&bytes[kIpSourceAt], &bytes[kIpSourceAt + kIpAddressBytes],
                   &bytes[kIpDestinationAt]);
  direction.packets.push_back({direction.free_at + round_trip_ / 2, std::move(bytes)});
}

}  // namespace mirrorbus::bench
