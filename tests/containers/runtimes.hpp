// The real runtimes, and images for them.
#pragma once

#include <unistd.h>

#include <stdexcept>

#include "base/shell.hpp"
#include "e2e/harness.hpp"

namespace hpclaunch::test {

/// The folder that holds apptainer and mksquashfs. Throws when they are missing.
inline std::string apptainer_bin() {
  const std::filesystem::path bin = source_dir() + "/build/apptainer/bin";
  if (!std::filesystem::exists(bin / "apptainer"))
    throw std::runtime_error("there is no apptainer in " + bin.string() +
                             "; run tools/setup.sh test");
  return bin;
}

/// `format` is one of make_image.sh's. With `program`, the image has the libraries that it needs.
inline std::string make_image(const Site& site, const std::string& format, const std::string& name,
                              const std::string& program = {}) {
  const std::string maker = source_dir() + "/tests/containers/make_image.sh";
  const auto image = site.dir() / name;
  site.sh("PATH=$PATH:" + text::shell_quote(apptainer_bin()) + " " +
          text::shell_join({"bash", maker, format, image, program}));
  return image;
}

/// apptainer shares /tmp, and with it the whole sandbox, unless it is told to contain the job.
/// As root it uses a user namespace only on request, and otherwise wants every capability.
/// Without /dev/fuse, which an ordinary user may not have, it must unpack image files.
inline void use_apptainer(const Site& site, const std::string& runtime = "apptainer") {
  std::string setup = "export APPTAINER_CONTAIN=1 APPTAINER_USERNS=1";
  if (access("/dev/fuse", R_OK | W_OK) != 0) setup += " APPTAINER_UNSQUASH=1";
  setup += " PATH=$PATH:" + text::shell_quote(apptainer_bin());
  site.configure("container_runtime", runtime);
  site.configure("job_setup", Json(setup).dump());
}

/// The report and all logs, for a failed check to show.
inline std::string with_logs(const Site& site, const Finished& finished) {
  return finished.err + finished.out + site.shell("tail -n 30 runs/*/jobs/*/*/*log").out;
}

}  // namespace hpclaunch::test
