// A root at endpoint_, and relays on threads of the test.
#pragma once

#include <list>
#include <string>

#include "lib/dynamic/dynamic.h"
#include "report_generated.h"
#include "tests/process/fixture.h"

namespace mirrorbus::test {

class RelayTest : public BusTest {
 protected:
  // Returns its endpoint.
  std::string StartRelay(const std::string& upstream, BrokerOptions options = {}) {
    options.listen = {FreeEndpoint()};
    options.upstream = upstream;
    return relays_.emplace_back(Broker::Start(options).value()).endpoints().front();
  }
  // Starts the root and two relays in a chain, and returns the far one's endpoint.
  std::string StartChain(const BrokerOptions& options = {}) {
    StartBroker(options);
    return StartRelay(StartRelay(endpoint_, options), options);
  }
  Bus Via(const std::string& endpoints, const BusOptions& options = {}) {
    return Polled(Bus::ViaBroker(endpoints, options));
  }

  // Empty if that broker does not have the topic.
  static fb::TopicReportT ReportAt(const std::string& endpoint) {
    Bus bus = Bus::ViaBroker(endpoint).value();
    const auto parts = dynamic::Inspect(bus, kTopic, kPatience).value();
    fb::TopicReportT report;
    const auto* topics = flatbuffers::GetRoot<fb::ReportPart>(parts.at(0).data())->topics();
    if (topics != nullptr && topics->size() != 0) topics->Get(0)->UnPackTo(&report);
    return report;
  }

  static void PutIn(Writer& writer, Cell cell, const std::string& name, int64_t value) {
    Check(writer.items().Put({.name = name, .value = value}, cell).status());
  }

  std::list<Broker> relays_;
};

}  // namespace mirrorbus::test
