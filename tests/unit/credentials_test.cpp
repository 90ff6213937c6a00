// Which values are secrets without being listed, and which jobs get a secret.
#include <cstdlib>

#include "base/strings.hpp"
#include "model/secret_names.hpp"
#include "unit/checks.hpp"

namespace hpclaunch::test {
namespace {

using testing::UnorderedElementsAre;

TEST(SecretNames, AreThoseOfCredentials) {
  for (const char* name : {"TOKEN",
                           "CI_JOB_TOKEN",
                           "AWS_SECRET_ACCESS_KEY",
                           "AWS_SESSION_TOKEN",
                           "NGC_API_KEY",
                           "PASSWD",
                           "PGPASSWORD",
                           "MYSQL_PWD",
                           "DB_PASS",
                           "GITHUB_PAT",
                           "hf_token",
                           "githubToken",
                           "WANDB_KEY",
                           "APIKEY",
                           "SSH_PRIVATE_KEY",
                           "HF_TOKEN_RO",
                           "TOKEN2",
                           "CI_JOB_JWT_V2",
                           "DOCKER_AUTH_CONFIG",
                           "SLACK_WEBHOOK_URL",
                           "CLIENT_SECRET"})
    EXPECT_TRUE(looks_like_secret(name)) << name;
  for (const char* name : {"MAX_TOKENS", "TOKENIZERS_PARALLELISM", "TOKEN_FILE", "HF_TOKEN_PATH",
                           "PWD", "OLDPWD", "PATH", "EOS_TOKEN", "USE_AUTH_TOKEN", "MS_PER_TOKEN",
                           "CACHE_KEY", "SSH_PUBLIC_KEY", "SSH_AUTH_SOCK", "NCCL_IB_PKEY", "BYPASS",
                           "COMPAT", "SECRET_NAME", "GOOGLE_APPLICATION_CREDENTIALS"})
    EXPECT_FALSE(looks_like_secret(name)) << name;
}

class Credentials : public Files {
 protected:
  void SetUp() override {
    setenv("UNIT_API_KEY", "abc123", 1);
    setenv("UNIT_PLAIN", "abc123", 1);
  }

  static std::vector<std::string> secrets_of(const Job& job) {
    std::vector<std::string> names;
    names.reserve(job.secrets.size());
    for (const auto& secret : job.secrets) names.push_back(secret.name);
    return names;
  }
};

TEST_F(Credentials, FromTheEnvironmentAreNeverStored) {
  for (const std::string variables :
       {"A: '${env:UNIT_API_KEY}'", "A: 'x $B', B: '${env:UNIT_API_KEY}'",
        "A: '${env:UNIT_PLAIN}', HF_TOKEN: $A", "A: '--api-key=${env:UNIT_PLAIN}'"}) {
    const std::string map = "variables: {" + variables + "}";
    const std::string bare = "jobs: {a: {command: x}}";
    for (const auto& planned :
         {plan(text::join({map, bare}, "\n")), plan("jobs: {a: {command: x, " + map + "}}"),
          plan(bare, cluster(map)), plan(bare, cluster("defaults: {" + map + "}")),
          make_plan({.jobs = {{.name = "a", .body = ShellCommand{"x"}}}}, cluster(map))}) {
      EXPECT_THAT(to_json(planned) + explain(planned), Not(HasSubstr("abc123"))) << variables;
      EXPECT_THAT(secrets_of(planned.jobs().at(0)), testing::Contains("A")) << variables;
    }
  }
  for (const std::string keys :
       {"comment: '${env:UNIT_API_KEY}'", "sbatch: ['--export=ALL,TOKEN=${env:UNIT_PLAIN}']"}) {
    EXPECT_THAT(mistakes_in("jobs: {a: {command: x, " + keys + "}}"),
                AllOf(HasSubstr("made from the secret UNIT_"), Not(HasSubstr("abc123"))));
  }
}

TEST_F(Credentials, FromAFlagAreNeverStored) {
  const auto planned = plan("variables: {PASSWORD: $B}\njobs: {a: {command: x}}", {},
                            {.variables = {{"HF_TOKEN", "abc123"}, {"B", "abc123"}, {"N", "2"}}});
  EXPECT_THAT(secrets_of(planned.jobs().at(0)), UnorderedElementsAre("B", "HF_TOKEN", "PASSWORD"));
  EXPECT_THAT(planned.jobs().at(0).variables, ElementsAre(Pair("N", "2")));
}

TEST_F(Credentials, DoNotTurnTheRestOfAnAddressIntoSecrets) {
  const auto planned = plan(
      "variables: {URL: $N/$T}\njobs: {a: {command: x, nodes: $N}, b: {command: x, secrets: [URL, "
      "T]}}",
      {}, {.variables = {{"N", "2"}, {"T", "abc123"}}, .jobs = {"a"}});
  EXPECT_EQ(planned.jobs().at(0).nodes, 2);
  EXPECT_THAT(planned.jobs().at(0).secrets, IsEmpty());
  EXPECT_THAT(planned.secret_names(), ElementsAre("T", "URL"));
}

TEST_F(Credentials, ThatNoJobListsMayBeMissing) {
  setenv("UNIT_EMPTY_TOKEN", "", 1);
  const auto planned = plan(
      "variables: {A: '${env:UNIT_NO_SUCH_TOKEN}', B: '${env:UNIT_EMPTY_TOKEN}'}\n"
      "jobs: {a: {command: x}}");
  EXPECT_THAT(planned.jobs().at(0).secrets, IsEmpty());
  EXPECT_THAT(planned.warnings(), SizeIs(1));
}

TEST_F(Credentials, ThatAJobListsReachOnlyTheJobsThatAsk) {
  const std::string shared = "variables: {RAW: '${env:UNIT_PLAIN}', T: $RAW, URL: x/$T}\n";
  const std::string jobs =
      "jobs: {a: {command: x, secrets: T}, b: {command: x}, c: {command: x, variables: {U: $URL}}}";
  for (const auto& planned : {plan(shared + jobs), plan(jobs, cluster(shared))}) {
    EXPECT_THAT(secrets_of(planned.jobs().at(0)), testing::IsSupersetOf({"T", "URL"}));
    EXPECT_THAT(planned.jobs().at(1).secrets, IsEmpty());
    EXPECT_THAT(planned.jobs().at(1).variables, IsEmpty());
    EXPECT_THAT(secrets_of(planned.jobs().at(2)), testing::Contains("U"));
  }
}

TEST_F(Credentials, WhoseMaskWouldHideEvidenceAreRefused) {
  const auto suite = [](const std::string& value, const std::string& check) {
    return "jobs: {a: {command: x, secrets: S, variables: {S: " + value + "}, " + check + "}}";
  };
  EXPECT_THAT(mistakes_in(suite("postgres", "must_not_match: 'postgres: FATAL'")),
              HasSubstr("would hide"));
  EXPECT_THAT(mistakes_in(suite("1234", "metrics: {loss: 'loss (.*)'}")), HasSubstr("would hide"));
  EXPECT_THAT(plan(suite("1234", "must_not_match: FATAL")).jobs(), testing::SizeIs(1));
}

TEST_F(Credentials, OfJobsThatAreNotSelectedAreKnown) {
  const auto suite = load(R"(
jobs:
  plain: {command: x}
  .base: {secrets: [A], variables: {A: '${env:USER}:$B', B: '${env:BEHIND_B}'}}
  other: {command: x, clusters: {west: {variables: {DB_PASSWORD: '${env:BEHIND_DB}'}}}}
)",
                          cluster("variables: {C: '${env:BEHIND_C}'}\ndefaults: {secrets: [C]}"),
                          {.jobs = {"plain"}});
  EXPECT_THAT(suite.secret_names, ElementsAre("A", "BEHIND_B", "BEHIND_C", "BEHIND_DB", "C"));
}

}  // namespace
}  // namespace hpclaunch::test
