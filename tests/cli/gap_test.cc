// What `sub` prints across lost frames.
#include <zmq_addon.hpp>

#include "tests/cli/program.h"

namespace mirrorbus::test {
namespace {

using GapTest = ProgramTest;

// A proxy for the direct wiring, which can lose the publisher's messages.
class LossyProxy {
 public:
  LossyProxy(const std::string& publisher, const std::string& subscribers) {
    upstream_.set(zmq::sockopt::linger, 0);
    downstream_.set(zmq::sockopt::linger, 0);
    upstream_.connect(publisher);
    downstream_.bind(subscribers);
  }

  // Loses everything before the first message that holds this text.
  void LoseUntil(std::string text) { lose_until_ = std::move(text); }

  void Forward() {
    zmq::multipart_t message;
    while (message.recv(downstream_, ZMQ_DONTWAIT)) message.send(upstream_);
    while (message.recv(upstream_, ZMQ_DONTWAIT)) {
      for (const zmq::message_t& part : message) {
        if (Has(part.to_string(), {lose_until_})) lose_until_.clear();
      }
      if (lose_until_.empty()) message.send(downstream_);
    }
  }

 private:
  zmq::context_t context_;
  zmq::socket_t upstream_{context_, zmq::socket_type::xsub};
  zmq::socket_t downstream_{context_, zmq::socket_type::xpub};
  std::string lose_until_;
};

TEST_F(GapTest, KeySharedWhileUnverifiedIsStillThereOnceVerified) {
  const std::string proxied = FreeEndpoint();
  LossyProxy proxy(endpoint_, proxied);
  const Process pub = Start(Pub({"--bind", endpoint_}));
  const Process sub = Start({"sub", "t", "--connect", proxied});
  const auto forward_until_printed = [&](const std::string& text) {
    return WaitFor([&] {
      proxy.Forward();
      return Has(sub->output(), {text});
    });
  };
  pub->Write("{\"put\":{\"name\":\"twin\",\"hp\":1}}\n{\"commit\":1}\n");
  ASSERT_TRUE(forward_until_printed(R"("commit":1,"verified":true)"));

  // The filler takes the first twin's slot, so that the second gets another.
  proxy.LoseUntil("the last frame");
  pub->Write(R"({"remove":"twin"}
                {"commit":2}
                {"put":{"name":"filler"}}
                {"commit":3}
                {"put":{"name":"twin","hp":2}}
                {"put":{"name":"the last frame"}}
                {"commit":4}
  )");
  ASSERT_TRUE(forward_until_printed(R"("commit":4,"verified":true)")) << sub->output();

  const std::string output = sub->output();
  ASSERT_LT(output.find(R"("hp":2)"), output.find(R"({"remove":"twin"})")) << output;
  ASSERT_TRUE(Has(output, {R"("commit":4,"verified":false)", R"({"remove":"twin"})"}));
  Replay seen("name");
  ASSERT_TRUE(seen.Follow(*sub, 4));
  EXPECT_EQ(seen.entities(), Dump("name", {"--connect", endpoint_})) << output;
}

}  // namespace
}  // namespace mirrorbus::test
