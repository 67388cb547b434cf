#include "brokers/http/listener/request_target.h"

#include <gtest/gtest.h>

#include <string>

namespace mirrorbus::http {
namespace {

std::string Decoded(const std::string& value) { return RequestTarget("/?v=" + value).Text("v"); }

TEST(RequestTarget, SplitsThePathFromTheParameters) {
  const RequestTarget target("/api/entities?topic=a=b?c&&flag&%78=1&y=1&y=2");
  EXPECT_EQ(target.path(), "/api/entities");
  EXPECT_EQ(target.Text("topic"), "a=b?c");
  EXPECT_EQ(target.Text("flag"), "");
  EXPECT_EQ(target.Text("x"), "1");
  EXPECT_EQ(target.Text("y"), "2");
  EXPECT_EQ(target.Text("absent"), "");
}

TEST(RequestTarget, DecodesAsABrowserDoes) {
  EXPECT_EQ(Decoded("a+b%2B%26%c3%A9"), "a b+&\xc3\xa9");
  EXPECT_EQ(Decoded("%2541"), "%41");
  EXPECT_EQ(Decoded("%0A%0D%0D%0A%ff"), "\n\r\r\n\xff");
  EXPECT_EQ(Decoded("a%00b"), std::string("a\0b", 3));
}

TEST(RequestTarget, KeepsAPercentSignThatStartsNoEscape) {
  for (const std::string text : {"%", "100%", "%4", "%zz", "%4z"}) EXPECT_EQ(Decoded(text), text);
  EXPECT_EQ(Decoded("%%41%4%42%+"), "%A%4B% ");
}

TEST(RequestTarget, RefusesANumberThatIsMalformedOrTooLarge) {
  const RequestTarget target("/?fits=9&large=10&word=x");
  EXPECT_EQ(target.Number("fits", 5, 9).value(), 9U);
  EXPECT_EQ(target.Number("absent", 5, 9).value(), 5U);
  EXPECT_FALSE(target.Number("large", 5, 9).ok());
  EXPECT_FALSE(target.Number("word", 5, 9).ok());
}

}  // namespace
}  // namespace mirrorbus::http
