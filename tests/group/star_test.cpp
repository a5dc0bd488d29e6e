// Meeting over TCP: who gets in, who does not, and what the others are told.

#include "group/hosts/star.hpp"

#include "ranks.hpp"

namespace peerloom::group {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;

const Key key{{1, 2, 3, 4}};

class Meeting : public testing::Test {
 protected:
  Star star(int rank, int size, std::chrono::nanoseconds timeout = 20s) const {
    return Star({"rank", rank, size, key, timeout}, {place_}, true);
  }

  const Endpoint place_{Address::loopback(), free_port()};
};

std::optional<Frame> next_frame(Connection& connection, const std::function<void()>& drive) {
  for (int turn = 0; turn < 5000 && !connection.ended(); ++turn) {
    drive();
    if (std::optional<Frame> frame = connection.receive()) return frame;
    std::this_thread::sleep_for(1ms);
  }
  return std::nullopt;
}

TEST(Key, IsHmacSha256) {
  // The second test case of RFC 4231.
  const Key mac = Key::hmac("Jefe", "what do ya want for nothing?");
  EXPECT_EQ(bytes_in(mac).substr(0, 8), "\x5b\xdc\xc1\x46\xbf\x60\x75\x4e");
  EXPECT_EQ(bytes_in(mac).substr(28), "\x64\xec\x38\x43");
  EXPECT_FALSE(mac.matches(Key{{mac.words[0], mac.words[1], mac.words[2], ~mac.words[3]}}));
}

TEST(HostAndPort, IsReadAsUsersWriteIt) {
  for (const char* good : {"node0:1", "127.0.0.1:65535", "[::1]:29400"}) {
    EXPECT_EQ(HostAndPort::parse("X", good).describe(), good);
  }
  for (const char* bad :
       {"", "80", "node0", "node0:", ":80", "node0:0", "node0:65536", "node0:8x", "::1:80"}) {
    EXPECT_THAT(error_of([&] { HostAndPort::parse("X", bad); }), HasSubstr("X takes ADDRESS:PORT")) << bad;
  }
}

TEST_F(Meeting, GathersRoundAfterRoundWhoeverComesFirst) {
  const auto body = [&](int rank) {
    std::this_thread::sleep_for(50ms * (2 - rank));
    Star exchange = star(rank, 3);
    for (const std::string& round : {std::string("a"), std::string(900, '\0')}) {
      EXPECT_THAT(exchange.all_gather(round + std::to_string(rank), {}),
                  ElementsAre(round + "0", round + "1", round + "2"));
    }
  };
  EXPECT_THAT(on_threads(3, body), all_fine());
}

TEST_F(Meeting, MoreSilentStrangersThanItKeepsDoNotStallIt) {
  Star centre = star(0, 2);
  std::vector<Connection> strangers;
  strangers.reserve(300);
  for (int count = 0; count < 300; ++count) strangers.push_back(Connection::dial(place_));
  const auto body = [&](int rank) { rank == 0 ? centre.all_gather("", {}) : star(1, 2).all_gather("", {}); };
  EXPECT_THAT(on_threads(2, body), all_fine());
}

TEST_F(Meeting, TellsARankThatIsHalfwayInWhyItHasFailed) {
  std::optional<Star> centre(std::in_place, Star::Terms{"rank", 0, 3, key, 20s}, std::vector{place_}, true);
  Caller caller({place_}, key, {1, 0, 3});
  std::optional<Connection> connection;
  while (!(connection = caller.advance())) centre->check();
  centre->abandon(Failure::death(std::array{2}));
  centre.reset();
  const std::optional<Frame> frame = next_frame(*connection, [] {});
  ASSERT_TRUE(frame);
  EXPECT_THAT(frame->body, HasSubstr("rank 2 died"));
}

TEST_F(Meeting, ListsTheMissingOnEveryRankThatCame) {
  const auto body = [&](int number) { star(2 * number, 5, number == 1 ? 1s : 20s).all_gather("", {}); };
  EXPECT_THAT(on_threads(3, body), all_say("for ranks 1 and 3, which did not arrive"));
  EXPECT_THAT(error_of([&] { star(1, 2, 100ms).all_gather("", {}); }),
              HasSubstr("rank 0, which did not arrive or cannot be reached (" + place_.describe()));
}

TEST_F(Meeting, RefusesTwoOfOneNumberAndTwoSizes) {
  EXPECT_THAT(on_threads(3, [&](int number) { star(std::min(number, 1), 3).all_gather("", {}); }),
              all_say("both say that they are rank 1"));
  EXPECT_THAT(on_threads(2, [&](int rank) { star(rank, 2 + rank).all_gather("", {}); }),
              all_say("rank 0 says 2, but rank 1 says 3"));
}

TEST_F(Meeting, ARecordedResponseOpensNoDoorAndAnEchoFoolsNoCaller) {
  std::string response;
  {
    const Listener impostor(place_.address, place_.port);
    Caller caller({place_}, key, {1, 0, 2});
    const auto call = [&] { EXPECT_FALSE(caller.advance()); };
    std::optional<Connection> line;
    while (!(line = impostor.accept())) call();
    line->send(Frame::Kind::challenge, bytes_in(Nonce{}));
    response = next_frame(*line, call).value().body;
    ASSERT_GT(response.size(), sizeof key);
    EXPECT_EQ(response.find(bytes_in(key)), std::string::npos);
    line->send(Frame::Kind::verdict, response.substr(response.size() - sizeof key));
    EXPECT_FALSE(next_frame(*line, call));
  }
  Door door(Listener(place_.address, place_.port), key, 0);
  const auto answer = [&] { EXPECT_TRUE(door.advance().empty()); };
  Connection line = Connection::dial(place_);
  ASSERT_TRUE(next_frame(line, answer));
  line.send(Frame::Kind::response, response);
  line.send(Frame::Kind::choice);
  while (const std::optional<Frame> verdict = next_frame(line, answer)) EXPECT_EQ(verdict->body, "");
  EXPECT_TRUE(line.ended());
}

/// A peer of another release, as far as the first round goes.
class OtherRelease final : public Exchange {
 public:
  std::vector<std::string> all_gather(const std::string& mine, const Tend& /*tend*/) override {
    return {mine, std::string(bytes_in(1)) + "99.0.0"};
  }
};

TEST(Hosts, RanksOfDifferentReleasesAreRefused) {
  OtherRelease exchange;
  const Settings settings;
  EXPECT_THAT(
      error_of([&] { const Member member(Id::create(), {.size = 2, .exchange = &exchange}, settings); }),
      HasSubstr("rank 0 and rank 1 run different releases"));
}

}  // namespace
}  // namespace peerloom::group
