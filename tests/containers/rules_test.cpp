// Image names, and what is refused before anything is submitted.
#include <fmt/format.h>

#include "plan/script/image.hpp"
#include "unit/checks.hpp"

namespace hpclaunch::test {
namespace {

TEST(ImageNames, BecomeWhatEachRuntimeNeeds) {
  const auto digest = "sha256:" + std::string(64, 'f');
  const std::vector<std::array<std::string, 3>> names{
      {"ubuntu", "ubuntu", "docker://ubuntu"},
      {" team/app:V1.0_x ", "team/app:V1.0_x", "docker://team/app:V1.0_x"},
      {"docker.io/library/ubuntu:24.04", "library/ubuntu:24.04", "docker://library/ubuntu:24.04"},
      {"r.org:5005/a/b/c:1", "r.org:5005#a/b/c:1", "docker://r.org:5005/a/b/c:1"},
      {"docker://r.org#a/b:1", "r.org#a/b:1", "docker://r.org/a/b:1"},
      {"localhost/a", "localhost#a", "docker://localhost/a"},
      {"hub#a", "hub#a", "docker://hub:443/a"},
      {"$oauthtoken@r.org#a", "$oauthtoken@r.org#a", "docker://r.org/a"},
      {"a@" + digest, "a:" + digest, "docker://a@" + digest},
      {"me@r.org/a:1@" + digest, "me@r.org#a:" + digest, "docker://r.org/a@" + digest},
      {"r.org#a:" + digest, "r.org#a:" + digest, "docker://r.org/a@" + digest},
      {"/my images/A#1.sqsh", "/my images/A#1.sqsh", "/my images/A#1.sqsh"},
      {"v1.2/a.sqsh", "./v1.2/a.sqsh", "./v1.2/a.sqsh"},
      {"dockerd://a", "dockerd://a", "dockerd://a"},
      {"oci-archive:/a.tar", "oci-archive:/a.tar", "oci-archive:/a.tar"}};
  for (const auto& [written, pyxis, apptainer] : names) {
    const auto image = script::Image::parse(written);
    EXPECT_EQ(image.for_pyxis(), pyxis);
    EXPECT_EQ(image.for_docker("docker://"), apptainer);
  }
  for (const char* bad :
       {"", "Ubuntu", "a b", "a:", "-a", "r.org/", "a@sha256:12", "a#b#c", "docker://", "a;id"})
    EXPECT_THROW(script::Image::parse(bad), InputError) << bad;
  EXPECT_THAT(error_of([] { script::Image::parse("me:hunter2@r.org/a"); }),
              AllOf(HasSubstr("password"), Not(HasSubstr("hunter2"))));
}

using RuntimeRules = Files;

const std::string least_runtime = "{run: r, mount: '-v {{source}}:{{target}}'}";

TEST_F(RuntimeRules, RefuseWhatTheRuntimeCannotDo) {
  const std::vector<std::array<std::string, 3>> cases{
      {"pyxis", "container: A", "suite.yaml:1:35: error: \"A\" is not an image"},
      {"pyxis", "container: /a.sif", "pyxis cannot run"},
      {"pyxis", "container: 'oras://r.org/a'", "pyxis cannot run"},
      {"pyxis", "container: a, mounts: '/a$$(id):/b'",
       "suite.yaml:1:46: error: pyxis cannot carry the $"},
      {"pyxis", "container: a, srun: --container-mounts=/a", "use the key mounts"},
      {"pyxis\nrun_dir: /a,b", "container: a", "comma"},
      {"apptainer", "container: a, mounts: '/a\"b:/b'", "apptainer cannot carry the \""},
      {"apptainer", "container: a, mounts: 'tmpfs:/b'", "apptainer cannot make the mount"},
      {"apptainer", "container: a, mounts: './a'", "apptainer cannot make the mount"},
      {"apptainer", "container: a, mounts: '/a:/b:rprivate'", "no flag but ro or rw"},
      {"apptainer", "container: a, variables: {HOME: /a}", "does not pass HOME"},
      {least_runtime, "container: a, mounts: '/a:/b:ro'", "needs read_only_mount"},
      {least_runtime, "container: a, workdir: /a", "needs workdir"},
      {least_runtime + "\nrun_dir: '/a:b'", "container: a", "colon"}};
  for (const auto& [runtime, keys, message] : cases) {
    EXPECT_THAT(mistakes_in(fmt::format("jobs: {{a: {{command: x, {}}}}}", keys),
                            cluster("container_runtime: " + runtime)),
                HasSubstr(message));
  }
}

TEST_F(RuntimeRules, ADescriptionsMistakesComeTogetherWithTheirPlaces) {
  EXPECT_THAT(
      error_of([&] {
        cluster(
            "image_cache: {folder: /c,\n  refresh: 0s}\ncontainer_runtime:\n"
            "  mount: -v {{src}}\n  workdir: -w\n  imag: x\n  variable_prefix: A;\n");
      }),
      AllOf(HasSubstr(":2:12: error: refresh"), HasSubstr("has no run"), HasSubstr("has no import"),
            HasSubstr(":4:10: error: in mount, there is no variable \"src\""),
            HasSubstr(":5:12: error: workdir does not use {{path}}"),
            HasSubstr("did you mean \"image\"?"), HasSubstr(":7:20: error: variable_prefix")));
  EXPECT_THAT(error_of([&] { cluster("container_runtime: aptainer"); }),
              HasSubstr("\"apptainer\""));
}

TEST_F(RuntimeRules, ADescriptionsWordsAndTheJobsPathsStayLiteral) {
  write_program(folder / "srun", "#!/bin/bash\nprintf '<%s>' \"$@\"\n");
  const auto site = cluster(R"(container_runtime:
  run: [r, '$$(id) ;']
  mount: ['`m` {{source}}', '{{target}}']
  variable: -e {{name}})");
  const auto text =
      render(plan("jobs: {a: {command: x, container: '/i *', mounts: '/a $$(id):/b', secrets: S}}",
                  site))
          .at(0)
          .text;
  const auto result =
      local_host()->run({.argv = {"env", "S=hidden", "HPCLAUNCH_OUTPUT_DIR=/o *",
                                  "PATH=" + folder.path().string(), "/bin/bash", "-c", text}});
  EXPECT_THAT(result.out, HasSubstr("<r><$(id) ;><`m` /a $(id)></b><`m` /o *></o "
                                    "*><-e><S><-e><HPCLAUNCH_OUTPUT_DIR></i *><bash>"));
}

}  // namespace
}  // namespace hpclaunch::test
