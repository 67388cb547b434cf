#include "brokers/http/report/report_json.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <memory>
#include <string>

namespace mirrorbus::http {
namespace {

using testing::HasSubstr;

std::string WithSubscribers(const FullReport& report) {
  return ReportJson(report, [](const fb::TopicReportT&) { return true; });
}

fb::TopicReportT& AddTopicCalled(const std::string& name, FullReport& report) {
  fb::TopicReportT& topic = report.topics.emplace_back();
  topic.name = name;
  topic.delivery = std::make_unique<fb::DeliveryT>();
  return topic;
}

TEST(ReportJson, HasEveryMemberWhenTheBrokerIsEmpty) {
  FullReport report;
  report.broker.uptime_us = 1'234'567;
  EXPECT_EQ(WithSubscribers(report),
            R"({"uptime_seconds":1.235,"connections":0,"topic_count":0,"bytes_sent":0,)"
            R"("bytes_received":0,"upstreams":[],"refusals":{},"topics":[]})");
}

TEST(ReportJson, KeepsLargeNumbersExactAndReplacesInvalidUtf8) {
  FullReport report;
  AddTopicCalled("\xff]\xc3\xa9", report).commit = UINT64_MAX;
  AddTopicCalled("second", report);
  const std::string json = WithSubscribers(report);
  EXPECT_THAT(json, HasSubstr(R"("topics":[{"topic":"\ufffd]\u00e9","types":[],)"));
  EXPECT_THAT(json, HasSubstr(R"("commit":18446744073709551615,)"));
  EXPECT_THAT(json, HasSubstr(R"(},{"topic":"second",)"));
  EXPECT_THAT(json, testing::EndsWith("}]}"));
}

TEST(ReportJson, ListsSubscribersOnlyForAnAdmin) {
  FullReport report;
  fb::TopicReportT& topic = AddTopicCalled("t", report);
  EXPECT_THAT(WithSubscribers(report), testing::Not(HasSubstr(R"("subscribers")")));
  topic.admin = true;
  EXPECT_THAT(WithSubscribers(report), HasSubstr(R"("subscribers":[])"));
}

}  // namespace
}  // namespace mirrorbus::http
